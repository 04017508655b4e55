"""Checking a user's file before it is read, and reading .npy."""

from pathlib import Path

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError

MOST_BYTES = 2**30
MOST_ARRAY_BYTES = 2**33


def check_file(path: Path, most_bytes: int = MOST_BYTES) -> None:
    """Refuse what is not a file, or is too large."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if path.stat().st_size > most_bytes:
        raise InputError(
            f"{path} has {path.stat().st_size:,} bytes, and the limit is {most_bytes:,}. "
            "Split it, or export it at a coarser resolution."
        )


def read_npy(path: Path) -> Array:
    """Map a .npy file of numbers into memory. A pickle is refused."""
    check_file(path, MOST_ARRAY_BYTES)
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a complete .npy array of numbers: {error}") from None
