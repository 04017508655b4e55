"""The meshes and values in a solver's file, one time after the other."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import meshio

from uq_core.errors import InputError
from uq_files.formats.guards import reading
from uq_files.formats.solver_files import vtk_readers
from uq_files.formats.solver_files.markup import XDMF_SUFFIXES, Markup
from uq_files.formats.solver_files.mesh_values import MeshSteps, MeshValues, from_meshio
from uq_files.formats.solver_files.openfoam import is_foam_case
from uq_files.formats.solver_files.vtu import read_vtu

MESH_SUFFIXES = (".vtu", *XDMF_SUFFIXES, ".pvd", *vtk_readers.SUFFIXES)
_COLLECTIONS = (".pvd", ".pvtu", ".vtm")


def mesh_files(files: list[Path]) -> list[Path]:
    """The solver files among these. Those that a collection lists are read through it."""
    found = [f for f in files if f.suffix.lower() in MESH_SUFFIXES or is_foam_case(f)]
    for suffix in _COLLECTIONS:
        if collections := [file for file in found if file.suffix.lower() == suffix]:
            return collections
    return found


@contextmanager
def steps_of(path: Path) -> Iterator[MeshSteps]:
    """The steps may be read only while the file is open."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".pvd":
            yield _collection(path)
        elif suffix in vtk_readers.SUFFIXES or path.is_dir():
            yield vtk_readers.vtk_steps(path)
        elif (markup := Markup(path)).temporal:
            with meshio.xdmf.TimeSeriesReader(path) as series:
                yield _xdmf_steps(series)
        else:
            yield [(None, partial(_single, path, markup))]


def _single(path: Path, markup: Markup) -> MeshValues:
    if path.suffix.lower() != ".vtu":
        return from_meshio(meshio.xdmf.read(str(path)))
    if markup.needs_vtk:
        return vtk_readers.vtk_steps(path)[0][1]()
    return from_meshio(read_vtu(path, markup))


def _collection(path: Path) -> MeshSteps:
    def read(files: list[Path]) -> MeshValues:
        if len(files) > 1:
            return vtk_readers.merged(files)
        with steps_of(files[0]) as steps:
            return steps[0][1]()

    parts = defaultdict(list)
    for file, about in Markup(path).members:
        if file.suffix.lower() not in (".vtu", *vtk_readers.XML_SUFFIXES):
            raise InputError(f"{path.name} lists {file.name}, which is no VTK XML file.")
        parts[float(about.get("timestep") or 0)].append(file)
    if not parts:
        raise InputError(f"{path.name} lists no files.")
    return [(time, partial(read, parts[time])) for time in sorted(parts)]


def _xdmf_steps(series: Any) -> MeshSteps:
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

    return [(time, partial(read, time)) for time in sorted(grids)]
