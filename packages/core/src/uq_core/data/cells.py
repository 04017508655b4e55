"""The cells of a geometry, and the faces of each kind of cell."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid

_SQUARE = [(0, 0), (0, 1), (1, 1), (1, 0)]
# A grid cell's corners in VTK's order, as offsets along (z, y, x).
_CELLS: dict[int, tuple[str, list[tuple[int, ...]]]] = {
    1: ("line", [(0,), (1,)]),
    2: ("quad", [*_SQUARE]),
    3: ("hexahedron", [(z, *corner) for z in (0, 1) for corner in _SQUARE]),
}
_FACES = {
    "line": ["0", "1"],
    "tetra": ["012", "013", "023", "123"],
    "pyramid": ["0123", "014", "124", "234", "304"],
    "wedge": ["012", "345", "0143", "1254", "2035"],
    "hexahedron": ["0123", "4567", "0154", "1265", "2376", "3047"],
}
_POLYGON_CORNERS = {"triangle": 3, "quad": 4}
_OTHER_NAMES = {"quadrilateral": "quad", "tetrahedron": "tetra", "curve": "line"}


def topology(geometry: Geometry) -> tuple[Array, list[tuple[str, Array]], bool]:
    """Return the vertices, the cells, and whether the field lives on the cells."""
    points = geometry.coordinates
    if isinstance(geometry, Grid):  # its axes run (z, y, x), unless their names say otherwise
        names = [axis.name.lower() for axis in geometry.axes]
        points = points[:, np.argsort(names)] if set(names) <= set("xyz") else points[:, ::-1]
    if isinstance(geometry, Grid) and min(geometry.shape) > 1:
        kind, offsets = _CELLS[len(geometry.shape)]
        numbers = np.arange(geometry.points).reshape(geometry.shape)
        corners = [numbers[tuple(slice(at, at - 1 or None) for at in corner)] for corner in offsets]
        return points, [(kind, np.column_stack([corner.ravel() for corner in corners]))], False
    if isinstance(geometry, Grid) or not geometry.cells:
        return points, [("vertex", np.arange(geometry.points)[:, None])], False
    if geometry.vertices is None:
        return points, list(geometry.cells), False
    return geometry.vertices, list(geometry.cells), True


def plain_kind(kind: str) -> str:
    """meshio's name for the straight cell that has the same corners."""
    name = kind.rstrip("0123456789").removeprefix("VTK_LAGRANGE_").lower()
    return _OTHER_NAMES.get(name, name)


def faces_of(kind: str, nodes: int) -> list[list[int]]:
    """The corners around each face of a cell with so many nodes. An unknown kind has none."""
    name = plain_kind(kind)
    if name == "polygon" or name in _POLYGON_CORNERS:
        corners = _POLYGON_CORNERS.get(name, nodes)
        return [[corner, (corner + 1) % corners] for corner in range(corners)]
    return [list(map(int, face)) for face in _FACES.get(name, ())]


def same_cells(one: Geometry, other: Geometry) -> bool:
    """Whether they differ at most in where their points are."""
    if one.kind != other.kind or one.shape != other.shape:
        return False
    nodes = ([block.ravel() for _, block in getattr(own, "cells", ())] for own in (one, other))
    ours, theirs = (np.concatenate([np.empty(0, int), *own]) for own in nodes)
    return np.array_equal(ours, theirs)
