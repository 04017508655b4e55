"""Files of arrays, their hashes, and the cache folder."""

import errno
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy

from uq_core.arrays import Array


def cache_folder() -> Path:
    """Where simulations, checkpoints and scratch arrays are kept."""
    return Path(os.environ.get("UQ_CACHE_DIR") or platformdirs.user_cache_dir("uq"))


def settings_key(settings: object) -> str:
    """A short name that differs whenever the JSON values do."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:20]


def file_hash(path: Path) -> str:
    """The SHA-256 of the file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def prefixed(prefix: str, record: Any) -> dict[str, Array]:
    """The arrays of a dictionary or a dataclass, which may be None, under longer names."""
    if record is not None and not isinstance(record, Mapping):
        record = {field.name: getattr(record, field.name) for field in fields(record)}
    items = (record or {}).items()
    return {f"{prefix}.{name}": value for name, value in items if isinstance(value, np.ndarray)}


def unprefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Undo `prefixed`."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def restored(kind: Callable[..., Any], prefix: str, arrays: Mapping[str, Array]) -> Any:
    """The dataclass that was `prefixed`, or None if none was."""
    return kind(**entries) if (entries := unprefixed(prefix, arrays)) else None


def save_arrays(path: Path, arrays: Mapping[str, Array], about: Mapping[str, Any]) -> None:
    """Write a safetensors file, with JSON values in its header."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # safetensors makes its files private; a file made in the ordinary way shows the user's umask.
    path.touch()
    mode = path.stat().st_mode
    try:
        safetensors.numpy.save_file(contiguous, path, metadata={"about": json.dumps(about)})
    except safetensors.SafetensorError as error:  # how it reports a full disk
        raise OSError(errno.EIO, str(error).rpartition(": ")[2], str(path)) from error
    path.chmod(mode)


def load_arrays(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the JSON values that `save_arrays` wrote."""
    with safetensors.safe_open(path, framework="numpy") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["about"])
