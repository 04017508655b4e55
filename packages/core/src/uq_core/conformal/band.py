"""What a prediction returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.errors import InputError

NO_BAND = "no band"
PARTS = ("mean", "lower", "upper")
OUTSIDE = "outside the promise"
_TIMES = ("times", "valid_times")
_PER_SAMPLE = (
    *("status", "faulty_sensors", "missing_sensors", "p_value", "reasons"),
    *("expected", "multipliers", "has_band", "within_promise"),
)


@dataclass(frozen=True, eq=False)
class Band:
    """Predicted fields and their inclusive limits, in physical units.

    `mean`, `lower` and `upper` are (samples, *field), and NaN for a sample with no band. A virtual
    sensor also fills the tuples, with one entry a sample.

    Example:
        >>> mean = np.array([[1.0, 5.0]])
        >>> Band(mean, mean - 1, mean + 1, "").decide(4.5).tolist()
        [[-1, 0]]
    """

    mean: Array
    lower: Array
    upper: Array
    promise: str  # holds only for the samples that are `within_promise`; print `guarantee`
    times: Array | None = None  # of each window's last step, where the readings had dates
    calibrated: bool = True
    valid_times: Array | None = None  # (samples, leads): the times that a dated forecast is for
    multipliers: tuple[float, ...] = ()  # of the calibrated width, by the drift tracker
    status: tuple[str, ...] = ()  # "ok", "degraded" or "suspect"
    faulty_sensors: tuple[tuple[str, ...], ...] = ()  # missing or set aside
    missing_sensors: tuple[tuple[str, ...], ...] = ()
    # For each sensor that was set aside, its last reading and what the others expect of it.
    expected: tuple[dict[str, tuple[float, float]], ...] = ()
    p_value: tuple[float, ...] = ()  # of the input, against the calibration inputs
    reasons: tuple[str, ...] = ()  # in words; "" where all is well
    # (samples,) booleans, all True unless given.
    has_band: Array = field(default_factory=lambda: np.array(True))
    within_promise: Array = field(default_factory=lambda: np.array(True))
    # Booleans in the shape of one field, or None where there are no such points.
    masked: Array | None = None  # outside the domain
    assumed: Array | None = None  # constant in training, so the band assumes that they stay so
    axes: Any = None  # the rows and columns of the table that the band was made for

    def __post_init__(self) -> None:
        fields = next(iter(getattr(self.mean, "data_vars", {}).values()), self.mean)
        for name in ("has_band", "within_promise"):
            flags = np.asarray(getattr(self, name), dtype=bool)
            object.__setattr__(self, name, flags if flags.ndim else np.full(len(fields), flags))

    @property
    def guarantee(self) -> str:
        """What the band promises, and for how many of its windows it does not."""
        return guarantee_for(self.promise, int(self.within_promise.sum()), len(self.has_band))

    @property
    def multiplier(self) -> float:
        """The drift tracker's factor on the width; the least, where the windows differ in it."""
        return min(self.multipliers, default=1.0)

    @property
    def width(self) -> Array:
        """`upper - lower`."""
        return self.upper - self.lower

    def covers(self, truth: Any) -> Array:
        """Return whether each true value lies within its limits."""
        if hasattr(truth, "detach"):  # a torch tensor
            truth = truth.detach().cpu().numpy()
        if self.axes and hasattr(truth, "iloc") and not all(map(_same, self.axes, truth.axes)):
            raise InputError(
                "The truth's rows or columns are not those of the mean, in the same order. Use "
                "truth.reindex_like(mean)."
            )
        return (self.lower <= truth) & (truth <= self.upper)

    def decide(self, limit: float) -> Array:
        """Return -1 where the whole band is under the limit, 1 where it is over, and else 0.

        A window outside the promise is 0, undecided, throughout. The result is a masked int8 array,
        masked at points outside the domain. For labelled fields it is labelled, and NaN there.
        """
        if not isfinite(limit):
            raise InputError(f"The limit is {limit}, but must be a finite number.")
        exact = np.float64(limit)  # a plain float would be rounded to the band's precision
        sides: Any = (self.lower > exact).astype(np.int8) - (self.upper < exact).astype(np.int8)
        unknown = np.isnan(self.lower)
        if not isinstance(sides, np.ndarray):
            return sides.where(~unknown)
        sides[~self.within_promise] = 0
        unknown[~self.has_band] = False if self.masked is None else self.masked
        return np.ma.MaskedArray(sides, unknown, fill_value=-128)


def _same(ours: Any, theirs: Any) -> bool:
    return ours.equals(theirs)


def guarantee_for(promise: str, inside: int, windows: int) -> str:
    """The sentence to print for so many windows, of which `inside` are within the promise."""
    if inside == windows:
        return promise
    if inside == 0:
        return f"NO GUARANTEE: the readings are {OUTSIDE}, so any limits are only a guide."
    return (
        f"NO GUARANTEE for {windows - inside} of the {windows} windows, which are marked as "
        f"{OUTSIDE}. For the others: {promise}"
    )


def joined(batches: Iterable[Band], samples: int) -> Band:
    """Put consecutive batches together, holding only one of them at a time."""
    fields: dict[str, Any] = {}
    lists: dict[str, list[Any]] = {name: [] for name in (*_PER_SAMPLE, *_TIMES)}
    for band in batches:
        if len(band.mean) == samples:
            return band
        shape, start = (samples, *band.mean.shape[1:]), len(lists["status"])
        fields = fields or {part: np.empty(shape, band.mean.dtype) for part in PARTS}
        for part in PARTS:
            fields[part][start : start + len(band.mean)] = getattr(band, part)
        for name, values in lists.items():
            values.extend(() if getattr(band, name) is None else getattr(band, name))
    fields |= {name: tuple(lists[name]) for name in _PER_SAMPLE}
    fields |= {name: np.array(lists[name]) for name in _TIMES if lists[name]}
    return replace(band, **fields)


class Problems:
    """Gathers which windows were not `ok`, to tell the user in a few lines."""

    MOST_LINES = 8

    def __init__(self) -> None:
        self.windows = self.banded = self.within_promise = 0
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
        self.within_promise += int(band.within_promise.sum())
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
