"""One mesh with its values, from whichever library read it, weighted by its cells' sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import factorial
from typing import NamedTuple

import meshio
import numpy as np

from uq_core.arrays import Array
from uq_core.data.cells import plain_kind
from uq_core.data.geometry import Geometry, Mesh, Quantity
from uq_core.errors import InputError
from uq_files.formats.solver_files import masks

WEDGE_ORDER = [0, 2, 1, 3, 5, 4]  # from VTK's to meshio's, and back

# Each cell as simplices of its corners, in VTK's numbering. Curved cells count as straight.
_SIMPLICES: dict[str, list[tuple[int, ...]]] = {
    "line": [(0, 1)],
    "triangle": [(0, 1, 2)],
    "quad": [(0, 1, 2), (0, 2, 3)],
    "tetra": [(0, 1, 2, 3)],
    "pyramid": [(0, 1, 2, 4), (0, 2, 3, 4)],
    "wedge": [(0, 1, 2, 3), (1, 2, 3, 4), (2, 3, 4, 5)],
    "hexahedron": [(0, a, b, 6) for a, b in ((1, 2), (2, 3), (3, 7), (7, 4), (4, 5), (5, 1))],
}


@dataclass(frozen=True, eq=False)
class MeshValues:
    points: Array  # (points, axes)
    connectivity: Array  # the nodes of all cells, end to end
    on_points: Mapping[str, Array]
    on_cells: Mapping[str, Array]
    geometries: Callable[[], dict[str, Geometry]]  # for "point" and for "cell"
    notes: tuple[str, ...] = ()

    def variables(self) -> dict[str, tuple[str, Array]]:
        """Each array's place, and its (points or cells, components) values."""
        found = {name: ("point", values) for name, values in self.on_points.items()}
        for name, values in self.on_cells.items():
            found[f"cell/{name}" if name in found else name] = ("cell", values)
        return {name: (at, values.reshape(len(values), -1)) for name, (at, values) in found.items()}


class Step(NamedTuple):
    time: float | None
    read: Callable[[], MeshValues]
    name: str  # for messages


def from_meshio(mesh: meshio.Mesh) -> MeshValues:
    blocks = [b.data[:, WEDGE_ORDER] if b.type == "wedge" else b.data for b in mesh.cells]
    return masked(
        MeshValues(
            mesh.points,
            np.concatenate([np.empty(0, int), *map(np.ravel, blocks)]).astype(np.int64),
            mesh.point_data,
            {name: np.concatenate(blocks) for name, blocks in mesh.cell_data.items()},
            lambda: {"point": point_mesh(mesh), "cell": cell_mesh(mesh)},
        ),
        np.repeat([block.shape[-1] for block in blocks], list(map(len, blocks))).astype(int),
    )


def masked(mesh: MeshValues, corners: Array) -> MeshValues:
    """With NaN for hidden values and copies. `corners` counts each cell's nodes."""
    check_nodes(mesh.connectivity, len(mesh.points))
    arrays = {"point": mesh.on_points, "cell": mesh.on_cells}
    of_points = masks.marks(mesh.on_points, len(mesh.points))
    of_cells = masks.marks(mesh.on_cells, len(corners))
    notes = list(mesh.notes)
    for place, blank in masks.blanks(of_points, of_cells, mesh.connectivity, corners).items():
        arrays[place] = masks.blanked(arrays[place], blank)
        if blank.any() and arrays[place]:
            notes.append(
                f"{blank.sum():,} of {len(blank):,} {place}s are marked as invalid, hidden or "
                "ghosts, and their values were read as missing."
            )
    return replace(mesh, on_points=arrays["point"], on_cells=arrays["cell"], notes=tuple(notes))


def check_nodes(nodes: Array, points: int) -> None:
    if len(nodes) and not 0 <= nodes.min() <= nodes.max() < points:
        raise ValueError(f"its cells use points other than its {points:,}")


def point_mesh(mesh: meshio.Mesh) -> Mesh:
    """Each cell gives equal shares of its size to its nodes."""
    axes, vertices, cells = _parts(mesh)
    weights = None
    if sizes := _sizes(vertices, cells):
        weights = np.zeros(len(vertices))
        for (_, nodes), size in zip(cells, sizes, strict=True):
            np.add.at(weights, nodes, size[:, None] / nodes.shape[1])
    return Mesh(axes, vertices, weights, None, cells)


def cell_mesh(mesh: meshio.Mesh) -> Mesh:
    axes, vertices, cells = _parts(mesh)
    sizes = _sizes(vertices, cells)
    centres = np.concatenate([vertices[:0], *(vertices[nodes].mean(axis=1) for _, nodes in cells)])
    return Mesh(axes, centres, None if sizes is None else np.concatenate(sizes), vertices, cells)


def _parts(mesh: meshio.Mesh) -> tuple[tuple[Quantity, ...], Array, tuple[tuple[str, Array], ...]]:
    vertices = np.array(mesh.points, dtype=np.float64)
    if not np.isfinite(vertices).all():
        raise InputError("The mesh has points whose coordinates are not finite. Write it again.")
    if vertices.shape[1] == 3 and not vertices[:, 2].any():  # VTU pads plane meshes
        vertices = np.ascontiguousarray(vertices[:, :2])
    cells = tuple((block.type, np.array(block.data, dtype=np.int64)) for block in mesh.cells)
    return tuple(map(Quantity, "xyz"[: vertices.shape[1]])), vertices, cells


def _sizes(vertices: Array, cells: tuple[tuple[str, Array], ...]) -> list[Array] | None:
    """Cells of lower dimension than the rest, such as boundary faces, have size 0."""
    pieces = [_simplices(kind, nodes.shape[1]) for kind, nodes in cells]
    order = max((len(simplices[0]) - 1 for simplices in pieces if simplices), default=0)
    sizes = []
    for (_, nodes), simplices in zip(cells, pieces, strict=True):
        size = np.zeros(len(nodes))
        for first, *others in (corners for corners in simplices if len(corners) == order + 1):
            edges = vertices[nodes[:, others]] - vertices[nodes[:, [first]]]
            gram = np.linalg.det(edges @ edges.swapaxes(1, 2))
            size += np.sqrt(np.maximum(gram, 0)) / factorial(order)
        sizes.append(size)
    return sizes if any(size.any() for size in sizes) else None


def _simplices(kind: str, nodes: int) -> list[tuple[int, ...]]:
    if kind == "polygon":
        return [(0, corner, corner + 1) for corner in range(1, nodes - 1)]
    return _SIMPLICES.get(plain_kind(kind), [])
