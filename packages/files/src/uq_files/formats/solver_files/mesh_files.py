"""The meshes and values in a solver's file, one time after the other."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import meshio

from uq_files.formats.guards import reading
from uq_files.formats.solver_files import vtk_readers
from uq_files.formats.solver_files.collection import collection_steps
from uq_files.formats.solver_files.markup import XDMF_SUFFIXES, Markup
from uq_files.formats.solver_files.mesh_values import MeshValues, Step, from_meshio
from uq_files.formats.solver_files.openfoam import is_foam_case
from uq_files.formats.solver_files.vtu import read_vtu

MESH_SUFFIXES = (*XDMF_SUFFIXES, ".pvd", *vtk_readers.SUFFIXES)


def mesh_files(files: list[Path]) -> list[Path]:
    """The solver files among these. Those that a collection lists are read through it."""
    found = [f for f in files if f.suffix.lower() in MESH_SUFFIXES or is_foam_case(f)]
    for suffix in (".pvd", *vtk_readers.LIST_SUFFIXES):
        if collections := [file for file in found if file.suffix.lower() == suffix]:
            return collections
    return found


@contextmanager
def steps_of(path: Path, notes: list[str]) -> Iterator[list[Step]]:
    """The steps may be read only while the file is open."""
    suffix = path.suffix.lower()
    with reading(path):
        if path.is_dir():
            yield vtk_readers.vtk_steps(path, notes)
        elif suffix == ".pvd":
            yield collection_steps(path, _parts, notes)
        elif suffix in vtk_readers.XML_SUFFIXES:
            yield [Step(None, partial(_parts, [path]), path.name)]
        elif suffix not in XDMF_SUFFIXES:
            yield vtk_readers.vtk_steps(path, notes)
        elif Markup(path).temporal:
            with meshio.xdmf.TimeSeriesReader(path) as series:
                yield _xdmf_steps(series, path.name)
        else:
            yield [Step(None, lambda: from_meshio(meshio.xdmf.read(str(path))), path.name)]


def _parts(files: list[Path]) -> MeshValues:
    if len(files) > 1 or files[0].suffix.lower() != ".vtu":
        return vtk_readers.merged(files)
    with reading(files[0]):
        return read_vtu(files[0], Markup(files[0]))


def _xdmf_steps(series: Any, name: str) -> list[Step]:
    """FEniCS gives each function its own collection or grid, and meshio sees only the last."""
    points, cells = series.read_points_cells()
    collections = [grid for grid in series.domain if grid.get("CollectionType") == "Temporal"]
    series.collection = [grid for collection in collections for grid in collection.findall("Grid")]
    grids = defaultdict(list)
    for at, grid in enumerate(series.collection):
        grids[float(grid.find("Time").get("Value"))].append(at)

    def read(time: float) -> MeshValues:
        on_points: dict[str, Any] = {}
        on_cells: dict[str, Any] = {}
        for _, own_points, own_cells in map(series.read_data, grids[time]):
            on_points |= own_points
            on_cells |= own_cells
        return from_meshio(meshio.Mesh(points, cells, on_points, on_cells))

    return [Step(time, partial(read, time), f"time {time:g} of {name}") for time in sorted(grids)]
