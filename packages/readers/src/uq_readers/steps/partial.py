"""Finding the steps whose mean rests on only a part of them, such as a day up to noon."""

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.layout import Step
from uq_readers.steps.dated import step_labels
from uq_readers.tables.columns import in_time_order

# Shares of a step. One lost reading lies between its neighbours, so it hardly moves the mean.
_HOLE = 0.05
_HOLE_OF_ONE_READING = 0.3
_UNFINISHED = 0.02
_SLACK = 0.25  # of the spacing, for clocks that waver


def partly_logged(readings: pd.DataFrame, record: pd.DataFrame, step: Step) -> Array | None:
    """(steps, sensors): where a mean in `record` has a hole in its `readings`. None if nowhere."""
    if step.instants or _filled(readings) <= _filled(record):
        return None
    readings = in_time_order(readings)
    starts = _seconds(record.index)
    ends = _seconds(record.index + pd.DateOffset(months=step.months, seconds=step.seconds))
    times = _seconds(readings.index)
    steps = record.index.get_indexer(step_labels(readings.index, step, slow=True))
    found = np.zeros(record.shape, dtype=bool)
    known: dict[bytes, Array] = {}  # most sensors report together
    for at, filled in enumerate(readings.notna().to_numpy().T):
        if (key := filled.tobytes()) not in known:
            known[key] = _with_holes(times[filled], steps[filled], starts, ends)
        found[:, at] = known[key]
    found &= record.notna().to_numpy()
    return found if found.any() else None


def _filled(table: pd.DataFrame) -> int:
    return int(np.count_nonzero(pd.notna(table.to_numpy())))


def _seconds(times: pd.DatetimeIndex) -> Array:
    return times.as_unit("us").asi8 / 1e6


def _with_holes(times: Array, steps: Array, starts: Array, ends: Array) -> Array:
    """For one sensor. A reading stands for the interval that starts at its time."""
    found = np.zeros(len(starts), dtype=bool)
    if len(times) < 2:
        return found
    gaps = np.diff(times)
    nearest = pd.Series(np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf]))
    spacing = nearest.groupby(steps).transform("median").to_numpy()
    lengths = (ends - starts)[steps]
    before = times - np.maximum(np.r_[-np.inf, times[:-1]] + spacing, starts[steps])
    after = np.minimum(np.r_[times[1:], np.inf], ends[steps]) - (times + spacing)
    lost = np.floor(np.maximum(before, after) / spacing + _SLACK)
    share = lost * spacing / lengths
    holed = np.where(lost > 1, share >= _HOLE, share >= _HOLE_OF_ONE_READING)
    if steps[-1] == len(starts) - 1:
        still_due = np.floor(after[-1] / spacing[-1] + _SLACK) * spacing[-1]
        holed[-1] |= still_due >= _UNFINISHED * lengths[-1]
    found[steps[holed]] = True
    return found
