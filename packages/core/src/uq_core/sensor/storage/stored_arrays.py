"""Records of arrays, and models, as the entries of a run folder's safetensors files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from uq_core.arrays import Array
from uq_core.protocols import ModelState
from uq_core.runtime.files import load_arrays, save_arrays, unprefixed
from uq_core.sensor.records import ModelRecord
from uq_core.sensor.storage.manifest import Manifest, damaged, verified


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
