"""Finding the meshes that a table of new designs names."""

from contextlib import suppress
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from uq_core.data.designs import DesignForm
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_files.axes.vocabulary import natural_order
from uq_files.designs.words import file_column
from uq_files.formats.solver_files.mesh_files import MESH_SUFFIXES, mesh_files
from uq_files.formats.solver_files.openfoam import is_foam_case
from uq_files.pairing.table_inputs import samples_named
from uq_files.sources.catalogue import READERS
from uq_readers import (
    SAMPLE_NAME,
    find_columns,
    listing,
    text_of,
)


def entries_of(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if not file.name.startswith((".", "~$")))
    return sorted(files, key=lambda file: natural_order(file.name))


def shape_files(folder: Path) -> list[Path]:
    files = entries_of(folder)
    return mesh_files(files) or [file for file in files if file.suffix.lower() in READERS]


def listed_files(
    table: pd.DataFrame, folder: Path, kind: Histories, form: DesignForm
) -> list[Path]:
    """Those of the column `file`, or of the one other that names meshes. There may be none."""
    beside = shape_files(folder)
    labels = np.array([file.name for file in beside])
    taken = {at for at, _ in find_columns(table, [own.name for own in kind.channels]).values()}
    stated = file_column(table)
    options: dict[str, list[Path | str]] = {}
    for at, (name, column) in enumerate(table.items()):
        numbered = is_numeric_dtype(column)
        if (name != stated) if stated else (at in taken or (numbered and form.morphed)):
            continue
        texts = [text_of(cell).strip() for cell in column]
        near = samples_named(column, labels, len(labels)) if beside else np.full(len(texts), -1)
        alike = [beside[own] if own >= 0 else None for own in near]
        found = [_file(text, folder, own) or text for text, own in zip(texts, alike, strict=True)]
        named = any(isinstance(own, Path) or own.lower().endswith(MESH_SUFFIXES) for own in found)
        if named and (stated or not numbered or SAMPLE_NAME.fullmatch(str(name))):
            options[str(name)] = found
    if len({tuple(own) for own in options.values()}) > 1:
        raise InputError(
            f"Any of {listing(options)} may name the meshes. Call the right one `file`."
        )
    files = next(iter(options.values()), [])
    if absent := [own or "an empty cell" for own in files if isinstance(own, str)]:
        raise InputError(
            f"These meshes were not found from {folder.resolve()}: {listing(absent, 5)}. Give each "
            "one's path, from the folder of the table."
        )
    return list(map(Path, files))


def _file(text: str, folder: Path, alike: Path | None) -> Path | None:
    """A bare name may also lack its ending, or be in another letter case."""
    typed = PureWindowsPath(text)
    path = folder / Path(typed.as_posix()).expanduser()
    with suppress(OSError):  # a remark may be too long for a name
        if text and (path.is_file() or is_foam_case(path)):
            return path
    return alike if len(typed.parts) == 1 else None
