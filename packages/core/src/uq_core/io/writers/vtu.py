"""VTK's unstructured grid, for ParaView. Several samples become the components of each array."""

import json
from math import prod
from pathlib import Path

import meshio
import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import joined
from uq_core.data.dataset import time_label
from uq_core.data.geometry import Geometry, Grid
from uq_core.errors import InputError
from uq_core.io.outputs import MARK, Output, identifier

MOST_VALUES = 2**26
_SQUARE = [(0, 0), (0, 1), (1, 1), (1, 0)]
# A grid cell's corners in VTK's order, as offsets along (z, y, x).
_CELLS: dict[int, tuple[str, list[tuple[int, ...]]]] = {
    1: ("line", [(0,), (1,)]),
    2: ("quad", [*_SQUARE]),
    3: ("hexahedron", [(z, *corner) for z in (0, 1) for corner in _SQUARE]),
}


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16))
        return f'"{MARK}"'.encode() in file.read()


def write(path: Path, output: Output) -> None:
    layout, geometry = output.layout, output.layout.geometry
    if not geometry.axes:
        raise InputError("Derived quantities have no place on a mesh. Write .csv, .nc or .npz.")
    if output.samples * prod(layout.field_shape) > MOST_VALUES:
        raise InputError(
            f"{output.samples} fields are over a .vtu file's limit of {MOST_VALUES:,} values. "
            "Write a .nc file, or add --last."
        )
    band = joined(output.bands, output.samples)
    arrays = {}
    for part, values in output.fields(band).items():
        by_channel = values.reshape(output.samples, geometry.points, -1).T
        for channel, columns in zip(layout.channels, by_channel, strict=True):
            name = part if len(layout.channels) == 1 else f"{part}_{identifier(channel.name)}"
            arrays[name] = columns[:, 0] if output.samples == 1 else columns

    points, cells, on_cells = _topology(geometry)
    mesh = meshio.Mesh(np.pad(points.astype(float), ((0, 0), (0, 3 - points.shape[1]))), cells)
    if on_cells:
        cuts = np.cumsum([len(block) for _, block in cells])[:-1]
        mesh.cell_data = {name: np.split(values, cuts) for name, values in arrays.items()}
    else:
        mesh.point_data = arrays
    meshio.write(path, mesh, file_format="vtu")

    notes = {
        "channels": [channel.label for channel in layout.channels],
        "times": None if band.times is None else [time_label(time) for time in band.times],
        "status": band.status,
        "reason": band.reasons,
        **output.about(band),
    }
    # Two hyphens would end an XML comment.
    comment = json.dumps(notes, indent=1).replace("--", "-\\u002d")
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n<!-- {comment} -->\n")


def _topology(geometry: Geometry) -> tuple[Array, list[tuple[str, Array]], bool]:
    """Return the vertices, the cells, and whether the field lives on the cells."""
    points, names = geometry.coordinates, [axis.name.lower() for axis in geometry.axes]
    if isinstance(geometry, Grid):  # its axes run (z, y, x), unless their names say otherwise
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
