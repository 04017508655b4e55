"""Records of arrays, models and geometries, as the entries of a run folder's safetensors files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity
from uq_core.protocols import ModelState
from uq_core.runtime.files import load_arrays, save_arrays, unprefixed
from uq_core.sensor.records import ModelRecord
from uq_core.sensor.storage.manifest import Manifest, damaged, verified

_MESH_ARRAYS = ("coordinates", "weights", "vertices")


def load(folder: Path, manifest: Manifest, name: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read one of the run's files, if it is the one that was written."""
    try:
        return load_arrays(verified(folder, manifest, name))
    except SafetensorError as error:
        raise damaged(folder, f"{name} cannot be read ({error})") from None


def label(record: ModelRecord) -> dict[str, Any]:
    """What every file says of its origin, in case it is found by itself."""
    return {"source": record.source.description, "covers": record.source.covers}


def save_states(path: Path, states: Sequence[ModelState], record: ModelRecord) -> None:
    first, *more = states
    arrays = dict(first.arrays)
    for at, state in enumerate(more):
        arrays |= {f"#{at}.{name}": array for name, array in state.arrays.items()}
    configs = {"config": dict(first.config), "more": [dict(state.config) for state in more]}
    save_arrays(path, arrays, label(record) | configs)


def load_states(folder: Path, manifest: Manifest, name: str) -> list[ModelState]:
    arrays, header = load(folder, manifest, name)
    first = ModelState(header["config"], {n: a for n, a in arrays.items() if n[0] != "#"})
    more = enumerate(header.get("more", ()))
    return [first, *(ModelState(config, unprefixed(f"#{at}", arrays)) for at, config in more)]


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
    weights = arrays.get("geometry.weights")
    if kind == Grid.kind:
        ticks = tuple(arrays[f"geometry.ticks{axis}"] for axis in range(len(axes)))
        return Grid(axes, ticks, weights, names, arrays.get("geometry.geographic"))
    blocks = sorted(name for name in arrays if name.startswith("geometry.cells."))
    cells = tuple((name.rpartition(".")[2], arrays[name]) for name in blocks)
    vertices = arrays.get("geometry.vertices")
    morphed = "geometry.morphed" in arrays
    return Mesh(axes, arrays["geometry.coordinates"], weights, vertices, cells, names, morphed)
