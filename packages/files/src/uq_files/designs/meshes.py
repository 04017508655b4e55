"""One design from a solver's file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry
from uq_core.errors import InputError
from uq_files.formats.solver_files.mesh_files import steps_of
from uq_files.formats.solver_files.mesh_values import MeshValues
from uq_readers import listing


def last_mesh(path: Path) -> MeshValues:
    """The mesh and the values of the file's last time."""
    with steps_of(path, []) as steps:
        return steps[-1].read()


def place_of(on_cells: bool) -> str:
    return "cell" if on_cells else "point"


def columns_of(mesh: MeshValues, arrays: Sequence[str], on_cells: bool, origin: str) -> list[Array]:
    """Each array's (points or cells, components) values."""
    place = place_of(on_cells)
    held = {name: values for name, (at, values) in mesh.variables().items() if at == place}
    held |= {name.removeprefix("cell/"): values for name, values in held.items()}
    for name in arrays:
        if name not in held:
            raise InputError(
                f"{origin} has no {name} on its {place}s. It has: {listing(held)}. Save the file "
                "with that array, or take it out of the folder."
            )
    return [held[name] for name in arrays]


def side_by_side(columns: Sequence[Array], points: int) -> Array:
    """(points, all their components), in float64."""
    return np.hstack([np.empty((points, 0)), *columns])


def in_cells(geometry: Geometry, on_cells: bool) -> Array | None:
    """Marks the nodes of the shape, if there are others, such as a load's reference point."""
    weights = geometry.weights
    return None if on_cells or weights is None or weights.all() else weights > 0
