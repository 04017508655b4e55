"""One mesh with its values, from whichever library read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import meshio
import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry
from uq_files.formats.solver_files.cells import cell_mesh, point_mesh


@dataclass(frozen=True, eq=False)
class MeshValues:
    points: Array  # (points, axes)
    connectivity: Array  # the nodes of all cells, end to end
    on_points: Mapping[str, Array]
    on_cells: Mapping[str, Array]
    geometries: Callable[[], dict[str, Geometry]]  # for "point" and for "cell"

    def variables(self) -> dict[str, tuple[str, Array]]:
        """Each array's place, and its (points or cells, components) values."""
        found = {name: ("point", values) for name, values in self.on_points.items()}
        for name, values in self.on_cells.items():
            found[f"cell/{name}" if name in found else name] = ("cell", values)
        return {name: (at, values.reshape(len(values), -1)) for name, (at, values) in found.items()}


# Each time of a file, or None if it has none, with the function that reads it.
MeshSteps = list[tuple[float | None, Callable[[], MeshValues]]]


def from_meshio(mesh: meshio.Mesh) -> MeshValues:
    blocks = [np.ravel(b.data) for b in mesh.cells]
    return MeshValues(
        mesh.points,
        np.concatenate([np.empty(0, int), *blocks]),
        mesh.point_data,
        {name: np.concatenate(blocks) for name, blocks in mesh.cell_data.items()},
        lambda: {"point": point_mesh(mesh), "cell": cell_mesh(mesh)},
    )
