"""New designs, which hold no results: a table of their files and parameters, or their shapes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import cycle
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.designs import Design, DesignForm, DesignSource
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_core.io import array_observations, read_npy
from uq_files.designs.listed_files import entries_of, listed_files, shape_files
from uq_files.designs.new_shapes import parameters_beside, shapes_in
from uq_files.designs.words import chosen, read_words
from uq_files.formats.solver_files.openfoam import is_foam_case
from uq_files.formats.tables import read_any_cells
from uq_files.options import is_table_file
from uq_files.sources.catalogue import READERS
from uq_readers import (
    NoNumbersError,
    Table,
    as_table,
    column_names,
    find_columns,
    listing,
    sensor_columns,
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
    parameters, words = _with_choices(designs, table, layout, form, units)
    if mesh is not None:
        each = mesh if isinstance(mesh, list) else [mesh]
        shapes = [shape for given in each for shape in shapes_in(given, layout, form)]
    else:
        files = [] if table is None else listed_files(table, folder, kind, form)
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


def _with_choices(
    designs: Any, table: pd.DataFrame | None, layout: Layout, form: DesignForm, units: str
) -> tuple[Array, list[dict[str, str]]]:
    """All the (designs, parameters), and each design's choices in its own words."""
    kind = layout.inputs
    assert isinstance(kind, Histories)
    plain = replace(kind, channels=kind.channels[: form.numbers(layout)])
    numbers = _parameters(designs if table is None else table, plain, units)
    given = pd.DataFrame(index=range(len(numbers))) if table is None else table
    if not form.choices:
        return numbers, [{}]
    kinds = chosen(given, form.choices)
    found = find_columns(given, form.choices)
    words = pd.DataFrame({name: given.iloc[:, at].to_numpy() for name, (at, _) in found.items()})
    numbers = np.broadcast_to(numbers, (len(kinds), len(plain.channels)))
    return np.c_[numbers, kinds], words.to_dict("records") or [{}]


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
        tables = [file for file in entries_of(path) if is_table_file(file.name)]
        if not kind.channels:
            return None, shape_files(path), path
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
        windows = array[:, None] if array.ndim == 2 else array
        values = array_observations(windows, kind, units).inputs[:, 0]
    for row, column in np.argwhere(~np.isfinite(values)):
        raise InputError(f"The design in row {row + 1} has no {names[column]}. Fill it in.")
    if not len(values):
        raise InputError("The table has no rows. Give one for each design.")
    return values
