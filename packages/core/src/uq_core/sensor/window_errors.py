"""What is known of one window's errors, in a form that later truths can add to or correct."""

import json
import zlib
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array

# Stands for a value that was observed and does not count, since it kept its constant.
UNCOUNTED = -1.0


class WindowErrors(NamedTuple):
    """Each error is the least multiplier whose band covers it, or NaN where none was observed."""

    field: bytes = b""  # (points, channels) in half precision, compressed
    probes: bytes = b"{}"  # JSON: each probe's place and instant, to its value for each channel

    @classmethod
    def of_field(cls, ratios: Array) -> "WindowErrors":
        with np.errstate(over="ignore"):
            rounded = ratios.astype(np.float16)
        # Rounding up cannot turn a miss into a hit.
        rounded = np.where(rounded < ratios, np.nextafter(rounded, np.float16(np.inf)), rounded)
        rounded[np.isnan(rounded)] = np.nan  # one bit pattern, so that equal truths compare equal
        return cls(zlib.compress(rounded.tobytes(), 1))

    @classmethod
    def of_probes(cls, places: list[str], ratios: Array) -> "WindowErrors":
        rounded = ratios.astype(np.float32).tolist()
        return cls(probes=_packed(dict(zip(places, rounded, strict=True))))

    def over(self, earlier: "WindowErrors") -> "WindowErrors":
        """Join with earlier truths of the window. Where both have a value, this one's stands."""
        field, probes = self.field or earlier.field, json.loads(earlier.probes)
        if self.field and earlier.field:
            field = self.of_field(_newer(self._field(), earlier._field())).field
        for place, values in json.loads(self.probes).items():
            probes[place] = _newer(np.array(values), probes.get(place, values)).tolist()
        return WindowErrors(field, _packed(probes))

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

    def _field(self) -> Array:
        return np.frombuffer(self.field and zlib.decompress(self.field), np.float16)


def _newer(new: Array, old: Array) -> Array:
    return np.where(np.isnan(new), old, new)


def _packed(probes: dict[str, list[float]]) -> bytes:
    return json.dumps(probes, sort_keys=True).encode()
