"""From VTK's data sets to arrays and geometries."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import meshio
import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity
from uq_files.formats.solver_files import masks
from uq_files.formats.solver_files.mesh_values import (
    WEDGE_ORDER,
    MeshValues,
    cell_mesh,
    check_nodes,
    masked,
    point_mesh,
)

# VTK's cell types as meshio names them, with the order of their nodes where that differs.
_CELLS: dict[int, tuple[str, list[int] | slice]] = {
    **{number: (name, slice(None)) for number, name in {
        1: "vertex", 3: "line", 5: "triangle", 9: "quad", 10: "tetra", 12: "hexahedron",
        14: "pyramid", 21: "line3", 22: "triangle6", 23: "quad8", 24: "tetra10",
        25: "hexahedron20", 28: "quad9", 29: "hexahedron27",
    }.items()},
    8: ("quad", [0, 1, 3, 2]),
    11: ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6]),
    13: ("wedge", WEDGE_ORDER),
}  # fmt: skip
_NODE_NUMBERS = "ImplicitNodeId"


def from_vtk(outputs: list[Any]) -> MeshValues:
    """All blocks of these outputs, as one mesh. A grid keeps its ghosts, as missing values."""
    blocks = [block for output in outputs for block in _blocks(output)]
    if not blocks:
        raise ValueError("it holds no points")
    is_grid = not blocks[1:] and any(map(blocks[0].IsA, ("vtkImageData", "vtkRectilinearGrid")))
    mesh, notes = _joined(blocks)
    ghosts = masks.duplicates(_arrays(mesh.GetCellData()), mesh.GetNumberOfCells())
    if ghosts.any() and not is_grid:
        mesh = _only(mesh, np.flatnonzero(~ghosts))
        notes.append(f"{ghosts.sum():,} ghost cells, which are copies of others, were left out.")
    points = _numbers(mesh.GetPoints().GetData())
    nodes = _numbers(mesh.GetCells().GetConnectivityArray())
    corners = np.diff(_numbers(mesh.GetCells().GetOffsetsArray()))
    on_points = _arrays(mesh.GetPointData())
    if not is_grid and (shared := _shared_points(points, on_points)):
        kept, renumbered = shared
        points = points[kept]
        nodes = renumbered[nodes]
        on_points = {name: values[kept] for name, values in on_points.items()}

    def geometries() -> dict[str, Geometry]:
        grids = _grids(blocks[0], points) if is_grid else None
        return grids or _meshes(mesh, points, nodes)

    on_cells = _arrays(mesh.GetCellData())
    return masked(MeshValues(points, nodes, on_points, on_cells, geometries, (*notes,)), corners)


def _joined(blocks: list[Any]) -> tuple[Any, list[str]]:
    from vtkmodules.vtkFiltersCore import vtkAppendFilter

    append = vtkAppendFilter()
    copies = [_prepared(block) for block in blocks]
    for copy in copies:
        append.AddInputData(copy)
    append.Update()
    mesh = append.GetOutput()
    if lost := set().union(*map(_names, copies)) - _names(mesh):
        return mesh, [f"Not every part holds {', '.join(sorted(lost))}, which was left out."]
    return mesh, []


def _names(block: Any) -> set[str]:
    both = (block.GetPointData(), block.GetCellData())
    names = (data.GetArrayName(at) for data in both for at in range(data.GetNumberOfArrays()))
    return {name for name in names if name and not name.startswith("vtk")}


def _prepared(block: Any) -> Any:
    """Joining keeps only arrays that every block has, and empties the cells that it sees hidden."""
    from vtkmodules.util.numpy_support import numpy_to_vtk

    if block.IsA("vtkUnstructuredGrid") and block.GetNumberOfCells():
        check_nodes(_numbers(block.GetCells().GetConnectivityArray()), block.GetNumberOfPoints())
    copy = block.NewInstance()
    copy.ShallowCopy(block)
    for data, count in (
        (copy.GetPointData(), copy.GetNumberOfPoints()),
        (copy.GetCellData(), copy.GetNumberOfCells()),
    ):
        own = {name: _numbers(data.GetArray(name)) for name in masks.MARKS if data.HasArray(name)}
        marks = numpy_to_vtk(masks.marks(own, count), deep=True)
        marks.SetName(masks.PACKED)
        for name in own:
            data.RemoveArray(name)
        data.AddArray(marks)
    return copy


def _only(mesh: Any, cells: Array) -> Any:
    from vtkmodules.vtkFiltersCore import vtkExtractCells

    if not len(cells):
        raise ValueError("all its cells are ghosts")
    step = vtkExtractCells()
    step.SetInputData(mesh)
    step.SetCellIds(cells.tolist(), len(cells))
    step.Update()
    return step.GetOutput()


def _shared_points(points: Array, arrays: dict[str, Array]) -> tuple[Array, Array] | None:
    """Where blocks have copies of points: those to keep, and each point's new number."""
    if _NODE_NUMBERS in arrays:  # as in Exodus
        return np.unique(arrays.pop(_NODE_NUMBERS), return_index=True, return_inverse=True)[1:]
    ghosts = masks.duplicates(arrays, len(points))
    if not ghosts.any():
        return None
    arrays[masks.PACKED] &= ~np.uint8(masks.DUPLICATE)  # a ghost with no original stands for it
    order = np.argsort(ghosts, kind="stable")
    _, first, place = np.unique(points[order], axis=0, return_index=True, return_inverse=True)
    originals = np.arange(len(points))
    originals[ghosts] = order[first[place.ravel()]][ghosts[order]]
    return np.unique(originals, return_inverse=True)


def _blocks(data: Any) -> Iterator[Any]:
    if data is not None and data.IsA("vtkMultiBlockDataSet"):
        for at in range(data.GetNumberOfBlocks()):
            yield from _blocks(data.GetBlock(at))
    elif data is not None and data.GetNumberOfPoints():
        yield data


def _numbers(array: Any) -> Array:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    return np.array(vtk_to_numpy(array))


def _arrays(data: Any) -> dict[str, Array]:
    arrays = (data.GetArray(at) for at in range(data.GetNumberOfArrays()))
    return {
        array.GetName(): _numbers(array)
        for array in arrays
        if array is not None and array.GetName()
    }


def _grids(block: Any, points: Array) -> dict[str, Geometry] | None:
    """Images and rectilinear grids stay grids. VTK numbers their points as C does (z, y, x)."""
    counts = np.diff(np.reshape(block.GetExtent(), (3, 2))).ravel()[::-1] + 1
    places = points.astype(np.float64).reshape(*counts, 3)
    lines = {"z": places[:, 0, 0, 2], "y": places[0, :, 0, 1], "x": places[0, 0, :, 0]}
    if not np.allclose(np.stack(np.meshgrid(*lines.values(), indexing="ij")[::-1], -1), places):
        return None  # a rotated image

    def grid(ticks: dict[str, Array], lengths: dict[str, Array]) -> Grid:
        ticks = {name: own for name, own in ticks.items() if len(own) > 1}
        weights = np.abs(np.prod(np.meshgrid(*(lengths[n] for n in ticks), indexing="ij"), 0))
        areas = None if np.ptp(weights) <= 1e-3 * weights.mean() else weights.ravel()
        return Grid(tuple(map(Quantity, ticks)), tuple(ticks.values()), areas)

    lines = {name: ticks for name, ticks in lines.items() if len(ticks) > 1}
    centres = {name: (ticks[1:] + ticks[:-1]) / 2 for name, ticks in lines.items()}
    return {
        "point": grid(lines, {name: np.gradient(ticks) for name, ticks in lines.items()}),
        "cell": grid(centres, {name: np.diff(ticks) for name, ticks in lines.items()}),
    }


def _meshes(mesh: Any, points: Array, nodes: Array) -> dict[str, Geometry]:
    from vtkmodules.vtkFiltersCore import vtkCellCenters
    from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter

    kinds = np.fromiter(map(mesh.GetCellType, range(mesh.GetNumberOfCells())), int)
    starts = _numbers(mesh.GetCells().GetOffsetsArray())
    if set(kinds.tolist()) <= set(_CELLS):
        cells = []
        for first, end in pairwise([*np.flatnonzero(np.diff(kinds, prepend=-1)), len(kinds)]):
            name, order = _CELLS[kinds[first]]
            corners = nodes[starts[first] : starts[end]].reshape(end - first, -1)
            cells.append((name, corners[:, order]))
        plain = meshio.Mesh(points, cells)
        return {"point": point_mesh(plain), "cell": cell_mesh(plain)}
    # Polyhedra and the like become scattered points, weighted by their cells' sizes.
    centres = vtkCellCenters()
    sizes = vtkCellSizeFilter()
    for step in (centres, sizes):
        step.SetInputData(mesh)
        step.Update()
    on_cells = sizes.GetOutput().GetCellData()
    measures = (_numbers(on_cells.GetArray(name)) for name in ("Volume", "Area", "Length"))
    weights = np.abs(next((measure for measure in measures if measure.any()), np.ones(len(kinds))))
    shares = np.bincount(nodes, np.repeat(weights / np.diff(starts), np.diff(starts)), len(points))
    axes = tuple(map(Quantity, "xyz"))
    middles = _numbers(centres.GetOutput().GetPoints().GetData()).astype(np.float64)
    skin = _skin(mesh) if _numbers(on_cells.GetArray("Volume")).any() else None
    return {
        "point": Mesh(axes, points.astype(np.float64), shares, skin=skin),
        "cell": Mesh(axes, middles, weights, skin=skin),
    }


def _skin(mesh: Any) -> Array:
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

    for step in (vtkGeometryFilter(), vtkTriangleFilter()):
        step.SetInputData(mesh)
        step.Update()
        mesh = step.GetOutput()
    corners = _numbers(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return _numbers(mesh.GetPoints().GetData()).astype(np.float64)[corners]
