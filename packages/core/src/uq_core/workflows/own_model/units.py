"""Which samples count, where they have dates or come in groups."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.score import Score
from uq_core.data.dataset import time_label
from uq_core.data.splits import folds_in_order
from uq_core.errors import InputError
from uq_core.io.labels import Labels, is_labelled, is_table
from uq_core.workflows.sample_selection import one_of_each_group


@dataclass(frozen=True, eq=False)
class Units:
    times: Array | None  # (samples,) dates of any calendar, or numbers
    groups: Array | None

    @classmethod
    def of(
        cls, times: Any, groups: Any, sources: list[Any], labels: Labels | None, count: int
    ) -> "Units":
        """Each has a value for every sample, or names a coordinate. Dates are found unasked."""
        known = _coordinates(sources, labels)
        if times is None:
            timed = (own for name, own in known.items() if _are_times(name, own))
            times = next(timed, None)
        times, groups = (
            _vector("times", times, known, count),
            _vector("groups", groups, known, count),
        )
        if times is not None and times.dtype.kind not in "iufmM" and not _is_calendar(times):
            times = _parsed(times)
        return cls(times if times is not None and (times != times[0]).any() else None, groups)

    def chosen(self, truths: Array, score: Score) -> Array:
        """The samples' numbers in time order, with one at random for each group.

        A sample with no observed value shows nothing, and is left out.
        """
        rows = np.flatnonzero((score.counted & ~np.isnan(truths)).any(axis=(1, 2)))
        rows = rows if self.groups is None else one_of_each_group(rows, self.groups)
        return rows if self.times is None else rows[np.argsort(self.times[rows], kind="stable")]


def periods(times: Array) -> list[tuple[Array, str, str]]:
    """Blocks of ascending times, as `backtest` takes them. Samples of one time stay together."""
    blocks = (np.flatnonzero(fold.held) for fold in folds_in_order(len(times), units=times))
    return [(rows, _label(times[rows[0]]), _label(times[rows[-1]])) for rows in blocks]


def _label(time: Any) -> str:
    return time_label(time) if isinstance(time, np.datetime64 | np.floating) else str(time)


def _coordinates(sources: list[Any], labels: Labels | None) -> dict[Any, Any]:
    """All that the objects say of their samples, by name."""
    found: dict[Any, Any] = {}
    for source in sources:
        if is_table(source):
            index = source.index
            found |= {name or at: index.get_level_values(at) for at, name in enumerate(index.names)}
        elif labels and is_labelled(source):
            found |= {
                n: own for n, own in source.coords.items() if own.dims == (labels.sample_dim,)
            }
    return found


def _are_times(name: Any, values: Any) -> bool:
    """Dates of any type, dates as ISO text, or numbers that are named as times."""
    values = np.asarray(values)
    if values.dtype.kind in "iufmM" or not values.size:
        return values.dtype.kind == "M" or str(name).lower() in ("time", "t")
    return hasattr(values[0], "year") or bool(re.match(r"\d{4}-\d\d-\d\d", str(values[0])))


def _is_calendar(times: Array) -> bool:
    """A model's calendar has days that no other has, and its dates sort as they are."""
    return hasattr(times[0], "calendar")


def _parsed(times: Array) -> Array:
    import pandas

    try:
        index = pandas.Index(times)
        stamps = index.to_timestamp() if isinstance(index, pandas.PeriodIndex) else index
        return pandas.to_datetime(stamps, utc=True, format="ISO8601").tz_localize(None).to_numpy()
    except (ValueError, TypeError):
        raise InputError(
            f"times holds {times[0]!r}, but must hold numbers, or dates such as 2024-01-31."
        ) from None


def _vector(name: str, given: Any, known: dict[Any, Any], count: int) -> Array | None:
    if given is None:
        return None
    if isinstance(given, str) and given not in known:
        raise InputError(f"{name} is '{given}', but the samples' coordinates are {list(known)}.")
    import pandas

    values = np.asarray(known[given] if isinstance(given, str) else given)
    if values.shape != (count,) or pandas.isna(values).any():
        raise InputError(
            f"{name} has shape {values.shape} or a gap, but must hold one value for each of the "
            f"{count} samples."
        )
    return values
