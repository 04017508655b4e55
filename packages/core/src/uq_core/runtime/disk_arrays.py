"""Working arrays of (samples, points, channels) that go to disk when they are large."""

import tempfile
import threading
import weakref
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import Array
from uq_core.runtime.drafts import naming_failures
from uq_core.runtime.files import cache_folder

MOST_BYTES_IN_MEMORY = 2**30


class DiskArray:
    """Takes `[samples] = values`, and gives `[samples]` or `[samples, consecutive points]`.

    It reads rather than maps its file, so memory holds only what was asked for and a full disk is
    an ordinary error. The file has no name, and vanishes even if the process is killed.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        # The system's temporary folder is often held in memory.
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._position = threading.Lock()

    def __len__(self) -> int:
        return self.shape[0]

    def __setitem__(self, samples: slice, values: Array) -> None:
        with self._position, naming_failures(cache_folder()):
            for row, field in zip(range(len(self))[samples], values, strict=True):
                self._seek(row, 0)
                self._file.write(np.ascontiguousarray(field, self.dtype).data)
            self._file.flush()

    def __getitem__(self, key: Any) -> Array:
        samples, points = key if isinstance(key, tuple) else (key, slice(None))
        rows = np.arange(len(self))[samples]
        span = range(self.shape[1])[points]
        if not isinstance(span, range) or span.step != 1:
            raise IndexError(f"Points on disk are read as one consecutive slice, not {points!r}.")
        values = np.empty((rows.size, len(span), self.shape[2]), self.dtype)
        with self._position:
            for row, field in zip(rows.ravel().tolist(), values, strict=True):
                self._seek(row, span.start)
                self._file.readinto(field.data)
        return values.reshape(*rows.shape, *values.shape[1:])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def _seek(self, row: int, point: int) -> None:
        _, points, channels = self.shape
        self._file.seek((row * points + point) * channels * self.dtype.itemsize)


Scratch: TypeAlias = Array | DiskArray


def scratch(shape: tuple[int, ...], dtype: DTypeLike) -> Scratch:
    """Return an array to be filled by samples."""
    if prod(shape) * np.dtype(dtype).itemsize <= MOST_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    return DiskArray(shape, dtype)
