"""A geometry as named arrays."""

import json
from collections.abc import Mapping

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity

_MESH_ARRAYS = ("coordinates", "weights", "vertices")


def geometry_arrays(geometry: Geometry) -> dict[str, Array]:
    arrays: dict[str, Array | None]
    if isinstance(geometry, Grid):
        arrays = {f"ticks{axis}": ticks for axis, ticks in enumerate(geometry.ticks)}
        arrays["weights"] = geometry.weights
        arrays["geographic"] = geometry.geographic
    else:
        arrays = {name: getattr(geometry, name) for name in _MESH_ARRAYS}
        arrays |= {
            f"cells.{at:06d}.{kind}": cells for at, (kind, cells) in enumerate(geometry.cells)
        }
        arrays["morphed"] = np.array([True]) if geometry.morphed else None
    if geometry.names is not None:  # safetensors holds only numbers
        arrays["names"] = np.frombuffer(json.dumps(geometry.names).encode(), np.uint8)
    return {f"geometry.{name}": array for name, array in arrays.items() if array is not None}


def geometry_from(kind: str, axes: tuple[Quantity, ...], arrays: Mapping[str, Array]) -> Geometry:
    encoded = arrays.get("geometry.names")
    names = None if encoded is None else tuple(json.loads(encoded.tobytes()))
    if kind == Grid.kind:
        ticks = tuple(arrays[f"geometry.ticks{axis}"] for axis in range(len(axes)))
        return Grid(
            axes, ticks, arrays.get("geometry.weights"), names, arrays.get("geometry.geographic")
        )
    blocks = sorted(name for name in arrays if name.startswith("geometry.cells."))
    cells = tuple((name.rpartition(".")[2], arrays[name]) for name in blocks)
    weights = arrays.get("geometry.weights")
    vertices = arrays.get("geometry.vertices")
    morphed = "geometry.morphed" in arrays
    return Mesh(axes, arrays["geometry.coordinates"], weights, vertices, cells, names, morphed)
