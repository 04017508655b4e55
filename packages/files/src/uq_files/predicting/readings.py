"""New inputs for `uq predict`, in any format that training takes."""

from pathlib import Path

import pandas as pd

from uq_core.arrays import Array
from uq_files.formats.tables import read_any_table
from uq_files.options import is_table_file


def read_readings(path: Path) -> pd.DataFrame | Array:
    """A table; or a file of logs along a time axis, which becomes one; or a file of one array."""
    if is_table_file(path.name):
        return read_any_table(path)
    from uq_files.predicting.array_readings import read_arrays  # its libraries are slow to load

    return read_arrays(path)
