"""Signs that a table's rows follow in time."""

from math import prod

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_readers.tables.columns import TIMELY, is_text, named_like


def unread_times(frame: pd.DataFrame) -> list[int]:
    """The columns that are named like a time and that run one way, or are distinct texts."""

    def runs(column: pd.Series) -> bool:
        if column.nunique() <= max(2, len(column) / 2):
            return False
        return is_text(column) or _is_sorted(column)

    return [at for at in named_like(frame, TIMELY) if runs(frame.iloc[:, at].dropna())]


def is_like_a_clock(numbers: Array) -> bool:
    """Whether they mostly run one way, or are mostly evenly spaced, as no parameter is."""
    ways = np.sign(np.diff(numbers[:10_000]))
    if min(np.count_nonzero(ways > 0), np.count_nonzero(ways < 0)) <= 1 + 0.1 * len(ways):
        return True
    gaps = np.diff(np.unique(numbers))
    return bool(np.isclose(gaps, np.nanmedian(gaps), 0.1).mean() > 0.5)


def looks_ordered(readings: pd.DataFrame, inputs: pd.DataFrame) -> bool:
    """Whether a column counts evenly, or most resemble their last rows, unless it is a sweep."""
    levels = [count for count in inputs.nunique() if count > 1]
    crossed = len(levels) > 1 and prod(levels) <= 2 * len(inputs) <= 8 * len(
        inputs.drop_duplicates()
    )
    if len(readings) < 20 or crossed:
        return False
    varied = [column.dropna() for _, column in readings.items() if column.nunique() > 2]
    if any(np.ptp(steps) < 0.1 * abs(steps.mean()) for steps in map(np.diff, varied)):
        return True
    # Von Neumann's ratio is 2 for independent rows, with a standard error of 2 / sqrt(rows).
    limit = 2 - max(0.2, 7 / np.sqrt(len(readings)))
    unsorted = [column for column in varied if not _is_sorted(column)]  # as designs often are
    smooth = [np.mean(np.diff(column) ** 2) < limit * column.var() for column in unsorted]
    return 2 * sum(smooth) > len(smooth)


def _is_sorted(column: pd.Series) -> bool:
    return bool(column.is_monotonic_increasing or column.is_monotonic_decreasing)
