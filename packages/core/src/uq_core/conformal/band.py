"""What a prediction returns."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any, Protocol

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.guarantee import Guarantee, guarantee_for, weakest
from uq_core.conformal.level import percent
from uq_core.conformal.reasons import Cause, Reason, in_words
from uq_core.data.dataset import time_label
from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_core.runtime.facts import as_html, as_text, some

PARTS = ("mean", "lower", "upper")
_TIMES = ("times", "valid_times")
_PER_SAMPLE = (
    *("status", "faulty_sensors", "missing_sensors", "p_value", "reasons", "causes"),
    *("expected", "multipliers", "has_band", "within_promise"),
)


class Form(Protocol):
    """Knows where a band's values lie. Whatever makes the band supplies it."""

    @property
    def channels(self) -> tuple[Quantity, ...]: ...

    def dataset(self, band: "Band", limit: float | None) -> Any: ...

    def plot(
        self, band: "Band", ax: Any, sample: Any, step: Any, truth: Any, **choice: Any
    ) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False)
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
    calibrated: bool = True  # False if the place of some value is outside the promise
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
    within_promise: Array = field(default_factory=lambda: np.array(True))  # at all of its points
    # Booleans in the shape of one field, or None where there are no such points.
    masked: Array | None = None  # outside the domain
    assumed: Array | None = None  # constant in training, so the band assumes that they stay so
    axes: Any = None  # the rows and columns of the table that the band was made for
    terms: Guarantee | None = None  # `promise` as a value
    causes: tuple[tuple[Reason, ...], ...] = ()  # `reasons` as values
    # In the shape of `mean`, if a window outside the promise has values that are within it.
    partly_promised: Array | None = None
    filled: Array | None = None  # in the shape of `mean`, where `uq fill` put a value in a gap
    form: Form | None = None  # for `to_xarray` and `plot`

    def __post_init__(self) -> None:
        fields = one_variable(self.mean)
        for name in ("has_band", "within_promise"):
            flags = np.asarray(getattr(self, name), dtype=bool)
            object.__setattr__(self, name, flags if flags.ndim else np.full(len(fields), flags))

    @property
    def guarantee(self) -> str:
        """What the band promises, and for how many of its windows it does not."""
        inside = int(self.within_promise.sum())
        some_values = self.partly_promised is not None
        return guarantee_for(self.promise, inside, len(self.has_band), some_values)

    @property
    def promised(self) -> Array:
        """Booleans in the shape of `mean`: whether the guarantee applies to each value.

        They are false at masked points, which have no value and do not bear on `within_promise`.
        """
        shape = one_variable(self.mean).shape
        flags = self.partly_promised
        if flags is None:
            flags = np.broadcast_to(self.within_promise.reshape(-1, *[1] * (len(shape) - 1)), shape)
        return flags if self.masked is None else flags & ~self.masked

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
        pairs = zip(self.axes or (), truth.axes if hasattr(truth, "iloc") else (), strict=False)
        if not all(ours.equals(theirs) for ours, theirs in pairs):
            raise InputError(
                "The truth's rows or columns are not those of the mean, in the same order. Use "
                "truth.reindex_like(mean)."
            )
        if isinstance(truth, np.ndarray) and isinstance(self.lower, np.ndarray):  # not by name
            _require_alike(truth.shape, self.lower.shape)
        return (self.lower <= truth) & (truth <= self.upper)

    def decide(self, limit: float) -> Array:
        """Return -1 where the whole band is under the limit, 1 where it is over, and else 0.

        A value outside the promise is 0, undecided. The result is a masked int8 array, masked at
        points outside the domain. For labelled fields it is labelled, and NaN there.
        """
        if not isfinite(limit):
            raise InputError(f"The limit is {limit}, but must be a finite number.")
        exact = np.float64(limit)  # a plain float would be rounded to the band's precision
        sides: Any = (self.lower > exact).astype(np.int8) - (self.upper < exact).astype(np.int8)
        unknown = np.isnan(self.lower)
        if not isinstance(sides, np.ndarray):
            return sides.where(~unknown)
        sides *= self.promised
        unknown[~self.has_band] = False if self.masked is None else self.masked
        return np.ma.MaskedArray(sides, unknown, fill_value=-128)

    def to_xarray(self, limit: float | None = None) -> Any:
        """Return a Dataset with the variables of the NetCDF output. A `limit` adds `decision`."""
        return self._form().dataset(self, limit)

    def plot(
        self,
        ax: Any = None,
        *,
        sample: Any = None,
        step: int | None = None,
        point: Any = None,
        channel: int | str | None = None,
        part: str | None = None,
        truth: Any = None,
    ) -> Any:
        """Draw one field, or a series at a point, and return the first of matplotlib's axes.

        A field on one axis is a curve within its band. Any other is a map of the mean, with one of
        the width beside it. Values outside the promise are marked.

        Args:
            ax: the axes to draw on. On one, a map shows the mean; on two, the width too; and on
                three, the mean between its limits.
            sample: the field's number or date; the last if unset. For rollouts, the trajectory.
            step: the number of a rollout's step; the last if unset.
            point: a number, a name or a dictionary of coordinates, for the series at the nearest
                point. A list gives several.
            channel: a number or a name; the first if unset.
            part: "mean", "lower", "upper" or "width", for one map of just that.
            truth: true values in the shape of `mean`, to add to a curve.
        """
        return self._form().plot(
            self, ax, sample, step, truth, point=point, channel=channel, part=part
        )

    def __repr__(self) -> str:
        return as_text(self._title(), self._facts())

    def _repr_html_(self) -> str:
        problems = Problems().add(self)
        more = {"reasons": str(problems) if problems else "", "guarantee": self.guarantee}
        return as_html(self._title(), self._facts() | more)

    def _form(self) -> Form:
        if self.form is None:
            raise InputError(
                "This band does not know where its values lie. Use one that a sensor's `predict` "
                "or a calibration's `band` returned."
            )
        return self.form

    def _title(self) -> str:
        of = f" for {some([own.label for own in self.form.channels], 4)}" if self.form else ""
        return f"Band{of}, of shape {one_variable(self.mean).shape}"

    def _facts(self) -> dict[str, str]:
        widths = getattr(self.width, "data_vars", {"": self.width}).values()
        means = [np.ma.masked_invalid(np.asarray(own, float)).mean() for own in widths]
        inside, count = int(self.within_promise.sum()), len(self.within_promise)
        terms = self.terms
        return {
            "times": ""
            if self.times is None
            else " to ".join(map(time_label, self.times[[0, -1]])),
            "level": f"{percent(1 - terms.level.alpha)} (basis: {terms.basis.value})"
            if terms
            else "",
            "mean width": some([f"{own:.3g}" for own in means if own is not np.ma.masked]),
            "status": ", ".join(f"{n:,} {status}" for status, n in Counter(self.status).items()),
            "promised": "all"
            if inside == count
            else f"NO GUARANTEE for {count - inside:,} of {count:,} samples, in whole or in part",
        }


def one_variable(fields: Any) -> Any:
    """The first variable of a Dataset, or else the array itself."""
    return next(iter(getattr(fields, "data_vars", {}).values()), fields)


def joined(batches: Iterable[Band], samples: int) -> Band:
    """Put consecutive batches together, holding only one of them at a time."""
    fields: dict[str, Any] = {}
    lists: dict[str, list[Any]] = {name: [] for name in (*_PER_SAMPLE, *_TIMES)}
    terms: list[Guarantee] = []
    partly = False
    for band in batches:
        if len(band.mean) == samples:
            return band
        start = len(lists["status"])
        for part in (*PARTS, "promised"):
            values = getattr(band, part)
            if start == 0:
                fields[part] = np.empty((samples, *values.shape[1:]), values.dtype)
            fields[part][start : start + len(values)] = values
        for name, listed in lists.items():
            listed.extend(() if getattr(band, name) is None else getattr(band, name))
        partly = partly or band.partly_promised is not None
        terms += [band.terms] if band.terms else []
    promised = fields.pop("promised")
    fields |= {name: tuple(lists[name]) for name in _PER_SAMPLE}
    fields |= {name: np.array(lists[name]) for name in _TIMES if lists[name]}
    if terms:
        fields |= {"terms": weakest(terms), "promise": str(weakest(terms))}
    return replace(band, **fields, partly_promised=promised if partly else None)


class Problems:
    """Gathers which windows were not `ok`, to tell the user in a few lines."""

    MOST_LINES = 8

    def __init__(self) -> None:
        self.windows = self.banded = self.within_promise = 0
        self._places: dict[tuple[int, str, str], list[str]] = {}

    def add(self, band: Band) -> "Problems":
        for at, (status, causes) in enumerate(zip(band.status, band.causes, strict=True)):
            if status != "ok":
                times = band.times
                place = f"sample {self.windows}" if times is None else time_label(times[at])
                key = (_gravity(status, causes), status, in_words(causes))
                self._places.setdefault(key, []).append(place)
            self.windows += 1
        self.banded += int(band.has_band.sum())
        self.within_promise += int(band.within_promise.sum())
        return self

    def __bool__(self) -> bool:
        return bool(self._places)

    def __str__(self) -> str:
        counts: Counter[str] = Counter()
        for (_, status, _), places in self._places.items():
            counts[status] += len(places)
        lines = [
            f"Of {self.windows} windows, {counts['degraded']} are degraded, {counts['suspect']} "
            f"are suspect and {self.windows - self.banded} have no band:"
        ]
        ranked = sorted(self._places.items(), key=lambda item: item[0][0])
        for (_, status, reason), (first, *others) in ranked[: self.MOST_LINES]:
            where = f"{first} and {len(others)} more" if others else first
            lines.append(f"  {where}: {status}: {reason}")
        if len(ranked) > self.MOST_LINES:
            lines.append(f"  and {len(ranked) - self.MOST_LINES} other reasons")
        return "\n".join(lines)


def _gravity(status: str, reasons: Iterable[Reason]) -> int:
    """The gravest first: no band, then wild readings, then other alarms."""
    causes = {reason.cause for reason in reasons}
    banded = causes.isdisjoint({Cause.NO_BAND, Cause.NO_BAND_FOR_OUTAGE})
    return 4 * banded + 2 * (Cause.WILD_READING not in causes) + (status != "suspect")


def _require_alike(truth: tuple[int, ...], band: tuple[int, ...]) -> None:
    """One may stretch to the other. NumPy would stretch both, as with a column and a row."""
    with suppress(ValueError):
        if np.broadcast_shapes(truth, band) in (truth, band):
            return
    raise InputError(
        f"The truth has shape {truth}, but the band has {band}. Use "
        "truth.reshape(band.mean.shape) if they hold the same values in the same order."
    )
