"""New inputs for `uq predict`, in any format that training takes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from uq_core.data.layout import Layout
from uq_files.formats.tables import read_any_cells
from uq_files.options import is_table_file


def read_readings(path: Path) -> Callable[[Layout], object]:
    """How a file is read depends on the run."""
    return partial(_read, path)


def _read(path: Path, layout: Layout) -> object:
    if not is_table_file(path.name):
        # These libraries are slow to load.
        from uq_files.predicting.array_readings import read_arrays
        from uq_files.sources.catalogue import READERS

        if path.suffix.lower() in READERS:
            return read_arrays(path, layout)
    return read_any_cells(path, layout.inputs.tables)
