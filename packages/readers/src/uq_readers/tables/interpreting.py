"""From cells to readings: the one path of every table, in training and in service."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from uq_core.data.table_options import UNSTATED, TableOptions
from uq_readers.tables.comsol import with_length_units, with_times_as_rows
from uq_readers.tables.quality import without_bad
from uq_readers.tables.table import Table
from uq_readers.tables.text import read_cells
from uq_readers.tables.time_columns import with_times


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
    table.frame = with_times_as_rows(with_length_units(frame, table.titles))
    with_times(table, [*taken, *keys])
    without_bad(table, [*taken, *keys], keys)
    return table
