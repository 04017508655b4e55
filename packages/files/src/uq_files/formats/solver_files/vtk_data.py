"""From VTK's data sets to arrays and geometries."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import meshio
import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity
from uq_files.formats.solver_files.mesh_values import MeshValues, from_meshio

# VTK's cell types as meshio names them, with the order of their nodes where that differs.
_CELLS: dict[int, tuple[str, list[int] | slice]] = {
    **{number: (name, slice(None)) for number, name in {
        1: "vertex", 3: "line", 5: "triangle", 9: "quad", 10: "tetra", 12: "hexahedron",
        14: "pyramid", 21: "line3", 22: "triangle6", 23: "quad8", 24: "tetra10",
        25: "hexahedron20", 28: "quad9", 29: "hexahedron27",
    }.items()},
    8: ("quad", [0, 1, 3, 2]),
    11: ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6]),
    13: ("wedge", [0, 2, 1, 3, 5, 4]),
}  # fmt: skip
_NODE_NUMBERS = "ImplicitNodeId"


def from_vtk(outputs: list[Any]) -> MeshValues:
    """All blocks of these outputs, as one mesh."""
    from vtkmodules.vtkFiltersCore import vtkAppendFilter

    blocks = [block for output in outputs for block in _blocks(output)]
    if not blocks:
        raise ValueError("it holds no points")
    append = vtkAppendFilter()
    for block in blocks:
        append.AddInputData(block)
    append.Update()
    mesh = append.GetOutput()
    points = _numbers(mesh.GetPoints().GetData())
    nodes = _numbers(mesh.GetCells().GetConnectivityArray())
    on_points = _arrays(mesh.GetPointData())
    if _NODE_NUMBERS in on_points:  # Exodus gives each block its own copy of the nodes
        numbers = on_points.pop(_NODE_NUMBERS)
        _, kept, renumbered = np.unique(numbers, return_index=True, return_inverse=True)
        points = points[kept]
        nodes = renumbered[nodes]
        on_points = {name: values[kept] for name, values in on_points.items()}

    def geometries() -> dict[str, Geometry]:
        grids = _grids(blocks[0], points) if len(blocks) == 1 else None
        return grids or _meshes(mesh, points, nodes)

    return MeshValues(points, nodes, on_points, _arrays(mesh.GetCellData()), geometries)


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
        if array is not None and array.GetName() and not array.GetName().startswith("vtk")
    }


def _grids(block: Any, points: Array) -> dict[str, Geometry] | None:
    """Images and rectilinear grids stay grids. VTK numbers their points as C does (z, y, x)."""
    if not (block.IsA("vtkImageData") or block.IsA("vtkRectilinearGrid")):
        return None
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
        return from_meshio(meshio.Mesh(points, cells)).geometries()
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
    return {
        "point": Mesh(axes, points.astype(np.float64), shares),
        "cell": Mesh(axes, middles, weights),
    }
