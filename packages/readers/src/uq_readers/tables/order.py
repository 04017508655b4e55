"""Signs that a table's rows follow in time, where no column was read as its time."""

from collections.abc import Sequence
from math import prod

import numpy as np
import pandas as pd

from uq_readers.tables.columns import TIMELY, named_like


def unread_times(frame: pd.DataFrame) -> list[int]:
    """The columns that are named like a time and that run one way, or are distinct texts."""

    def runs(column: pd.Series) -> bool:
        if column.nunique() <= max(2, len(column) / 2):
            return False
        one_way = column.is_monotonic_increasing or column.is_monotonic_decreasing
        return column.dtype.kind == "O" or one_way

    return [at for at in named_like(frame, TIMELY) if runs(frame.iloc[:, at].dropna())]


def looks_ordered(inputs: Sequence[pd.Series]) -> bool:
    """Whether one input counts evenly, or most resemble their last rows, unless it is a sweep."""
    varied = [column.dropna() for column in inputs if column.nunique() > 1]
    rows = max(map(len, varied), default=0)
    factorial = len(varied) > 1 and prod(column.nunique() for column in varied) <= 2 * rows
    if rows < 20 or factorial:
        return False
    steps = [np.diff(column) for column in varied]
    even = any(np.ptp(own) < 0.1 * abs(own.mean()) for own in steps if len(own) > 1)
    # Von Neumann's ratio is 2 for independent rows, with a standard error of 2 / sqrt(rows).
    limit = 2 - max(0.2, 7 / np.sqrt(rows))
    smooth = [
        np.mean(own**2) < limit * column.var() for own, column in zip(steps, varied, strict=True)
    ]
    return even or 2 * sum(smooth) > len(smooth)
