"""What a prediction returns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.errors import InputError

NO_BAND = "no band"
PARTS = ("mean", "lower", "upper")
_PER_SAMPLE = ("status", "faulty_sensors", "missing_sensors", "p_value", "reasons")


@dataclass(frozen=True, eq=False)
class Band:
    """Fields in physical units, with samples on the first axis. Limits are inclusive.

    A virtual sensor also fills the tuples, with one entry a sample. A sample with no band is NaN.
    """

    mean: Array
    lower: Array
    upper: Array
    guarantee: str
    times: Array | None = None  # of each window's last step, where the readings had dates
    calibrated: bool = True
    multiplier: float = 1.0  # of the calibrated width, by the drift tracker
    status: tuple[str, ...] = ()  # "ok", "degraded" or "suspect"
    faulty_sensors: tuple[tuple[str, ...], ...] = ()  # missing or set aside
    missing_sensors: tuple[tuple[str, ...], ...] = ()
    p_value: tuple[float, ...] = ()  # of the input, against the calibration inputs
    reasons: tuple[str, ...] = ()  # in words; "" where all is well

    @property
    def width(self) -> Array:
        return self.upper - self.lower

    @property
    def has_band(self) -> Array:
        """For each of a virtual sensor's windows, whether it got a band."""
        return np.array([not reason.startswith(NO_BAND) for reason in self.reasons], dtype=bool)

    def covers(self, truth: Any) -> Array:
        if hasattr(truth, "detach"):  # a torch tensor
            truth = truth.detach().cpu().numpy()
        return (self.lower <= truth) & (truth <= self.upper)

    def decide(self, limit: float) -> Array:
        """Return -1 where the whole band is under the limit, 1 where it is over, and else 0."""
        if not isfinite(limit):
            raise InputError(f"The limit is {limit}, but must be a finite number.")
        exact = np.float64(limit)  # a plain float would be rounded to the band's precision
        return (self.lower > exact).astype(np.int8) - (self.upper < exact).astype(np.int8)


def joined(batches: Iterable[Band], samples: int) -> Band:
    """Put consecutive batches together, holding only one of them at a time."""
    fields: dict[str, Any] = {}
    lists: dict[str, list[Any]] = {name: [] for name in (*_PER_SAMPLE, "times")}
    for band in batches:
        if len(band.mean) == samples:
            fields = {part: getattr(band, part) for part in PARTS}
        else:
            shape, start = (samples, *band.mean.shape[1:]), len(lists["status"])
            fields = fields or {part: np.empty(shape, band.mean.dtype) for part in PARTS}
            for part in PARTS:
                fields[part][start : start + len(band.mean)] = getattr(band, part)
        for name, values in lists.items():
            values.extend(() if getattr(band, name) is None else getattr(band, name))
    fields |= {name: tuple(lists[name]) for name in _PER_SAMPLE}
    return replace(band, **fields, times=None if band.times is None else np.array(lists["times"]))


class Problems:
    """Gathers which windows were not `ok`, to tell the user in a few lines."""

    MOST_LINES = 8

    def __init__(self) -> None:
        self.windows = self.banded = 0
        self._places: dict[tuple[str, str], list[str]] = {}

    def add(self, band: Band) -> "Problems":
        for at, (status, reason) in enumerate(zip(band.status, band.reasons, strict=True)):
            if status != "ok":
                place = (
                    f"sample {self.windows}" if band.times is None else time_label(band.times[at])
                )
                self._places.setdefault((status, reason), []).append(place)
            self.windows += 1
        self.banded += int(band.has_band.sum())
        return self

    def __bool__(self) -> bool:
        return bool(self._places)

    def __str__(self) -> str:
        counts = {
            name: sum(len(places) for (status, _), places in self._places.items() if status == name)
            for name in ("degraded", "suspect")
        }
        lines = [
            f"Of {self.windows} windows, {counts['degraded']} are degraded, {counts['suspect']} "
            f"are suspect and {self.windows - self.banded} have no band:"
        ]
        # The gravest first: no band, then wild readings, then other alarms.
        ranked = sorted(
            self._places,
            key=lambda k: (NO_BAND not in k[1], " reads " not in k[1], k[0] != "suspect"),
        )
        for status, reason in ranked[: self.MOST_LINES]:
            first, *others = self._places[status, reason]
            lines.append(
                f"  {first}{f' and {len(others)} more' * bool(others)}: {status}: {reason}"
            )
        if len(ranked) > self.MOST_LINES:
            lines.append(f"  and {len(ranked) - self.MOST_LINES} other reasons")
        return "\n".join(lines)
