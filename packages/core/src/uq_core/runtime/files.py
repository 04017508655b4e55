"""Writing files whole or not at all, and the cache folder."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy

from uq_core.arrays import Array


def cache_folder() -> Path:
    return Path(os.environ.get("UQ_CACHE_DIR") or platformdirs.user_cache_dir("uq"))


def settings_key(settings: object) -> str:
    """A short name that differs whenever the JSON values do."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:20]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hidden_sibling(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name[-100:]}")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a path for a new file or folder, which takes the name `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = hidden_sibling(path)
    try:
        yield draft
        for file in draft.iterdir() if draft.is_dir() else [draft]:
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def save_arrays(path: Path, arrays: Mapping[str, Array], about: Mapping[str, Any]) -> None:
    """Write a safetensors file, with JSON values in its header."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # safetensors makes its files private; a file made in the ordinary way shows the user's umask.
    path.touch()
    mode = path.stat().st_mode
    safetensors.numpy.save_file(contiguous, path, metadata={"about": json.dumps(about)})
    path.chmod(mode)


def load_arrays(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    with safetensors.safe_open(path, framework="numpy") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["about"])
