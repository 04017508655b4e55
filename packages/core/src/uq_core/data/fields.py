"""Target fields, read on demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.errors import InputError
from uq_core.runtime.disk_arrays import Scratch


@dataclass(frozen=True, eq=False)
class Fields:
    """A (samples, points, channels) array in physical units that may live on disk or in a formula.

    Points outside the domain, such as land in a sea temperature, are NaN in every sample.
    """

    source: Callable[[Array, slice], Array]  # (row numbers, points) -> (rows, points, channels)
    rows: Array  # the source's row for each sample
    points: int
    channels: int
    dtype: np.dtype

    @classmethod
    def from_array(cls, values: Scratch) -> "Fields":
        """Wrap a (samples, points, channels) array, in memory or on disk."""
        samples, points, channels = values.shape
        dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
        return cls(lambda rows, at: values[rows, at], np.arange(samples), points, channels, dtype)

    @classmethod
    def from_npy(cls, path: Path) -> "Fields":
        """Read (samples, points[, channels]). Each read maps the file anew, to release pages."""

        def mapped() -> Array:
            return np.atleast_3d(np.load(path, mmap_mode="r", allow_pickle=False))

        return replace(cls.from_array(mapped()), source=lambda rows, at: mapped()[rows, at])

    def write_npy(self, path: Path) -> None:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for batch in self.batches():
                file.write(np.ascontiguousarray(self.read(batch)).data)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (len(self), self.points, self.channels)

    def take(self, samples: Array | slice) -> "Fields":
        """Select samples without reading them."""
        return Fields(self.source, self.rows[samples], self.points, self.channels, self.dtype)

    def read(self, samples: Array | slice = slice(None), points: slice = slice(None)) -> Array:
        return np.asarray(self.source(self.rows[samples], points), dtype=self.dtype)

    def batches(self) -> list[slice]:
        """Slices of samples that are small enough to work on at once."""
        return list(row_blocks(len(self), self.points * self.channels))

    def check_values(self, present: Array) -> None:
        """Refuse NaN or infinity at the marked (points, channels)."""
        for batch in self.batches():
            bad = (present & ~np.isfinite(self.read(batch))).any(axis=(1, 2))
            if bad.any():
                raise InputError(
                    f"Field {self.rows[batch][bad][0]} of the data (counting from 0) holds NaN or "
                    "infinity where the training fields have values. Remove or correct it."
                )
