"""From cells to readings: the one path of every table, in training and in service."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from uq_core.data.table_options import UNSTATED, TableOptions
from uq_readers.tables.quality import without_bad
from uq_readers.tables.table import Table
from uq_readers.tables.text import read_cells
from uq_readers.tables.time_columns import with_times

_AT_TIME = re.compile(r"(.*) @ (?:t|time)=([-+.\de]+)(?: \w+)?", re.IGNORECASE)


def read_table(path: Path, options: TableOptions = UNSTATED) -> pd.DataFrame:
    """Read a CSV file. The index is its timestamps in UTC, if it has any."""
    return interpreted(read_cells(path, options)).frame


def interpreted(table: Table, taken: Sequence[str] = (), keys: Sequence[str] = ()) -> Table:
    """Apply the columns of time and of quality.

    Args:
        taken: the names of columns that are readings, whatever they look like.
        keys: those of columns that place or group the rows, and so are never bad.
    """
    frame = table.frame
    for at, kind in enumerate(frame.dtypes if table.options.missing_words else ()):
        if kind.kind in "OU":
            frame = frame.copy(deep=False)
            cells = frame.iloc[:, at]
            frame.isetitem(at, cells.mask(cells.isin(table.options.missing_words)))
    table.frame = _with_times_as_rows(frame)
    with_times(table, [*taken, *keys])
    without_bad(table, [*taken, *keys], keys)
    return table


def _with_times_as_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """COMSOL writes a column for each quantity and time, as `T (K) @ t=0.5`."""
    found = [_AT_TIME.fullmatch(str(label)) for label in frame.columns]
    timed = np.array([bool(own) for own in found], dtype=bool)
    if not timed.any():
        return frame
    labels = pd.MultiIndex.from_tuples(
        [(own[2], own[1]) for own in found if own], names=["t", None]
    )
    values = frame.loc[:, timed].set_axis(labels, axis=1)
    # At an event, it writes the solutions before and after.
    values = values.loc[:, ~labels.duplicated(keep="last")].stack("t", future_stack=True)
    fixed = frame.loc[values.index.get_level_values(0), ~timed].reset_index(drop=True)
    times = pd.to_numeric(values.index.get_level_values("t"), errors="coerce")
    return pd.concat([fixed, values.set_axis(times).reset_index()], axis=1)
