"""What is known of one window's errors, in a form that later truths can add to or correct."""

import json
import zlib
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from uq_core.arrays import Array

# Stands for a value that was observed and does not count, since it kept its constant.
UNCOUNTED = -1.0

Locate: TypeAlias = Callable[[str], int]
"""From a probe's coordinates, as JSON, to the nearest point of the field."""


class WindowErrors(NamedTuple):
    """Each error is the least multiplier whose band covers it, or NaN where none was observed."""

    field: bytes = b""  # (points, channels) in half precision, compressed
    probes: bytes = b"{}"  # JSON: each probe's place and instant, to its value for each channel
    under: bytes = b""  # a bit for each value of the field: whether the truth is under the mean
    readings: bytes = b""  # the window, so that the field can be told from its errors

    @classmethod
    def of_field(cls, ratios: Array, under: Array, readings: Array) -> "WindowErrors":
        window = zlib.compress(readings.astype("<f8").tobytes(), 1)
        return cls(_packed_field(ratios), under=np.packbits(under).tobytes(), readings=window)

    @classmethod
    def of_probes(cls, coordinates: Array, instants: Array, ratios: Array) -> "WindowErrors":
        pairs = zip(coordinates.tolist(), instants.tolist(), strict=True)
        keys = [f"{place} {instant}" for place, instant in pairs]
        rounded = ratios.astype(np.float32).tolist()
        return cls(probes=_packed(dict(zip(keys, rounded, strict=True))))

    def over(self, earlier: "WindowErrors") -> "WindowErrors":
        """Join with earlier truths of the window. Where both have a value, this one's stands."""
        if earlier == WindowErrors():
            return self
        probes = json.loads(earlier.probes)
        for key, values in json.loads(self.probes).items():
            probes[key] = _newer(np.array(values), probes.get(key, values)).tolist()
        joined = (self if self.field else earlier)._replace(probes=_packed(probes))
        if not (self.field and earlier.field):
            return joined
        new, old = self._field(), earlier._field()
        joined = joined._replace(field=_packed_field(_newer(new, old)))
        if not earlier.under:  # of format 2, which kept no signs
            return joined._replace(under=b"", readings=b"")
        under = np.where(np.isnan(new), earlier._under(len(old)), self._under(len(new)))
        return joined._replace(under=np.packbits(under).tobytes())

    def counted(self, weights: Array) -> tuple[Array, Array, bool]:
        """Return the field's and then the probes' errors, their weights, and if the field is whole.

        `weights` is the score's. A probe, or a point that was constant, weighs as a usual point.
        """
        probes = np.reshape(list(json.loads(self.probes).values()), (-1, weights.shape[1]))
        field = self._field().reshape(-1, weights.shape[1])
        usual = weights[weights > 0].mean()
        areas = [np.where(weights > 0, weights, usual)[: len(field)], np.full(probes.shape, usual)]
        ratios = np.concatenate([field, probes], dtype=np.float64)
        whole = bool(self.field) and not np.isnan(field[weights > 0]).any()
        return ratios, np.concatenate(areas) * (ratios >= 0), whole

    def points(self, count: int, locate: Locate) -> Array:
        """The point of each row that `counted` gives, in a field of `count` points."""
        probed = [locate(key.rpartition(" ")[0]) for key in json.loads(self.probes)]
        return np.concatenate([np.arange(count if self.field else 0), np.array(probed, dtype=int)])

    def at_points(self, shape: tuple[int, ...], locate: Locate) -> Array:
        """(points, channels) in half precision. A point with several probes gets their mean."""
        field = self._field().reshape(shape).copy() if self.field else np.full(shape, np.nan, "f2")
        field[np.signbit(field)] = 0
        by_point: dict[int, list[list[float]]] = {}
        for key, values in json.loads(self.probes).items():
            by_point.setdefault(locate(key.rpartition(" ")[0]), []).append(values)
        for point, rows in by_point.items():
            known = ~np.isnan(rows)
            with np.errstate(invalid="ignore", over="ignore"):
                mean = np.sum(np.maximum(rows, 0), axis=0, where=known) / known.sum(axis=0)
                field[point] = np.fmax(field[point], mean)
        return field

    def signed(self, shape: tuple[int, ...]) -> Array:
        """The field's errors as (points, channels), negative where the truth is under the mean."""
        sizes = np.maximum(self._field().astype(np.float64), 0)
        return np.where(self._under(len(sizes)), -sizes, sizes).reshape(shape)

    def window(self, shape: tuple[int, ...]) -> Array:
        """The readings."""
        return np.frombuffer(zlib.decompress(self.readings), "<f8").reshape(shape)

    def scaled(self, factors: Array, locate: Locate) -> "WindowErrors":
        """These errors, for a band that is narrower by the (points, channels) factors."""

        def times(ratios: Array, by: Array) -> Array:
            return np.where(ratios > 0, ratios * by, ratios)

        probes = {
            key: times(np.array(values), factors[locate(key.rpartition(" ")[0])]).tolist()
            for key, values in json.loads(self.probes).items()
        }
        field = self.field and _packed_field(times(self._field(), factors.ravel()))
        return self._replace(field=field, probes=_packed(probes))

    def _field(self) -> Array:
        return np.frombuffer(self.field and zlib.decompress(self.field), np.float16)

    def _under(self, count: int) -> Array:
        return np.unpackbits(np.frombuffer(self.under, np.uint8), count=count).view(bool)


def _newer(new: Array, old: Array) -> Array:
    return np.where(np.isnan(new), old, new)


def _packed_field(ratios: Array) -> bytes:
    with np.errstate(over="ignore"):
        rounded = ratios.astype(np.float16)
        # Rounding up cannot turn a miss into a hit.
        rounded = np.where(rounded < ratios, np.nextafter(rounded, np.float16(np.inf)), rounded)
    rounded[np.isnan(rounded)] = np.nan  # one bit pattern, so that equal truths compare equal
    return zlib.compress(rounded.tobytes(), 1)


def _packed(probes: dict[str, list[float]]) -> bytes:
    return json.dumps(probes, sort_keys=True).encode()
