"""New inputs for `uq predict`, in any format that training takes."""

from functools import partial
from pathlib import Path

from uq_files.formats.tables import read_any_cells
from uq_files.options import is_table_file


def read_readings(path: Path) -> object:
    """What reads a table by the run's options; a table of a file's logs; or a file's one array."""
    if is_table_file(path.name):
        return partial(read_any_cells, path)
    # These libraries are slow to load.
    from uq_files.predicting.array_readings import read_arrays
    from uq_files.sources.catalogue import READERS

    return read_arrays(path) if path.suffix.lower() in READERS else partial(read_any_cells, path)
