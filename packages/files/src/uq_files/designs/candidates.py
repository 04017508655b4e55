"""New designs, which hold no results: a table of their files and parameters, or their shapes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import cycle
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_numeric_dtype

from uq_core.arrays import Array
from uq_core.data.designs import Design, DesignForm, DesignSource
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_core.io import array_observations, read_npy
from uq_files.axes.vocabulary import natural_order
from uq_files.designs.new_shapes import parameters_beside, shapes_in
from uq_files.designs.words import chosen, file_column, read_words
from uq_files.formats.solver_files.mesh_files import MESH_SUFFIXES, mesh_files
from uq_files.formats.solver_files.openfoam import is_foam_case
from uq_files.formats.tables import read_any_cells
from uq_files.options import is_table_file
from uq_files.pairing.table_inputs import samples_named
from uq_files.sources.catalogue import READERS
from uq_readers import (
    SAMPLE_NAME,
    NoNumbersError,
    Table,
    as_table,
    column_names,
    find_columns,
    listing,
    sensor_columns,
    text_of,
)


def read_designs(
    designs: Any, mesh: Any, layout: Layout, form: DesignForm, units: str
) -> Sequence[DesignSource]:
    """The case's `design_reader`. `DesignSensor` lists what `designs` may be."""
    kind = layout.inputs
    assert isinstance(kind, Histories)
    folder = Path()
    if isinstance(designs, str | PathLike):
        designs, mesh, folder = _of_path(Path(designs).expanduser(), mesh, kind, form)
    elif isinstance(designs, xr.Dataset) and mesh is None:
        designs, mesh = parameters_beside(designs, kind), designs
    table = _frame(designs, kind)
    numbers = replace(kind, channels=kind.channels[: form.numbers(layout)])
    parameters = _parameters(designs if table is None else table, numbers, units)
    words: list[dict[str, str]] = [{}]
    if form.choices:
        given = pd.DataFrame(index=range(len(parameters))) if table is None else table
        kinds = chosen(given, form.choices)
        parameters = np.c_[np.broadcast_to(parameters, (len(kinds), len(numbers.channels))), kinds]
        found = find_columns(given, form.choices)
        columns = {name: given.iloc[:, at].to_numpy() for name, (at, _) in found.items()}
        words = pd.DataFrame(columns).to_dict("records") or words
    if mesh is not None:
        each = mesh if isinstance(mesh, list) else [mesh]
        shapes = [shape for given in each for shape in shapes_in(given, layout, form)]
    else:
        files = [] if table is None else _files(table, folder, kind, form)
        shapes = [shape for file in files for shape in shapes_in(file, layout, form, folder)]
    if not shapes and form.morphed:
        shapes = [partial(_unplaced, at, layout) for at in range(len(parameters))]
    if not shapes:
        raise InputError(
            "No design has a mesh. Add a column `file` with the path of each one's mesh, or give "
            "one design's with --mesh FILE, which is `mesh=` in Python."
        )
    count = max(len(shapes), len(parameters))
    if {len(shapes), len(parameters)} - {1, count}:
        raise InputError(
            f"There are {len(shapes)} shapes and {len(parameters)} rows of parameters. Give one "
            "row for each shape."
        )
    shapes = shapes if len(shapes) == count else [cache(shapes[0])] * count
    rows = np.broadcast_to(parameters, (count, len(kind.channels)))
    return [partial(_with, form, *own) for own in zip(shapes, rows, cycle(words))]


def _with(
    form: DesignForm, shape: DesignSource, parameters: Array, words: dict[str, str]
) -> Design:
    design = replace(shape(), parameters=parameters, words=words)
    form.check(design)
    return design


def _unplaced(row: int, layout: Layout) -> Design:
    return Design(
        f"row {row + 1}", layout.geometry, np.empty(0), np.empty((layout.geometry.points, 0))
    )


def _of_path(path: Path, mesh: Any, kind: Histories, form: DesignForm) -> tuple[Any, Any, Path]:
    """The parameters and the meshes that a path stands for, and the folder of any named files."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() and not is_foam_case(path):
        tables = [file for file in _listed(path) if is_table_file(file.name)]
        if not kind.channels:
            return None, _shape_files(path), path
        if len(tables) != 1:
            raise InputError(
                f"{path} has {len(tables)} tables, but the run needs "
                f"{listing(own.name for own in kind.channels)}. Give the table of the designs."
            )
        (path,) = tables
    if is_table_file(path.name):
        try:
            return read_any_cells(path, kind.tables), mesh, path.parent
        except NoNumbersError:
            return read_words(path), mesh, path.parent
    if path.suffix.lower() == ".npy" and not (form.cut_out and mesh is None):
        return read_npy(path), mesh, path.parent
    if form.morphed and path.suffix.lower() in READERS:
        return parameters_beside(path, kind), mesh, path.parent
    return parameters_beside(path, kind), path, path.parent


def _listed(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if not file.name.startswith((".", "~$")))
    return sorted(files, key=lambda file: natural_order(file.name))


def _shape_files(folder: Path) -> list[Path]:
    files = _listed(folder)
    return mesh_files(files) or [file for file in files if file.suffix.lower() in READERS]


def _frame(designs: Any, kind: Histories) -> pd.DataFrame | None:
    if isinstance(designs, pd.Series):
        designs = designs.to_dict()
    if not isinstance(designs, pd.DataFrame | dict | Table):
        return None
    if isinstance(designs, pd.DataFrame) and designs.index.name:
        designs = designs.reset_index()
    unmarked = kind.tables.model_copy(update={"quality": ("none",)})  # parameters have no marks
    return as_table(designs, replace(kind, tables=unmarked), kind.channels).frame


def _parameters(given: Any, kind: Histories, units: str) -> Array:
    """(designs, parameters)"""
    names = [own.name for own in kind.channels]
    if not names:
        return np.empty((1, 0))
    if isinstance(given, pd.DataFrame) or given is None:
        table = pd.DataFrame() if given is None else given
        if absent := [name for name in names if name not in find_columns(table, names)]:
            raise InputError(
                f"The run needs each design's {listing(absent)}, but was given "
                f"{listing(column_names(table))}. Give a table with a column for each parameter."
            )
        values = sensor_columns(table, kind, units).to_numpy(np.float64)
    else:
        array = np.asarray(given)
        values = array_observations(
            array[:, None] if array.ndim == 2 else array, kind, units
        ).inputs[:, 0]
    for row, column in np.argwhere(~np.isfinite(values)):
        raise InputError(f"The design in row {row + 1} has no {names[column]}. Fill it in.")
    if not len(values):
        raise InputError("The table has no rows. Give one for each design.")
    return values


def _files(table: pd.DataFrame, folder: Path, kind: Histories, form: DesignForm) -> list[Path]:
    """Those of the column `file`, or of the one other that names meshes. There may be none."""
    beside = _shape_files(folder)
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
