"""Target fields, read on demand."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock
from typing import Literal

import numpy as np

from uq_core.arrays import BLOCK_VALUES, Array, row_blocks
from uq_core.errors import InputError
from uq_core.runtime.disk_arrays import Scratch

_READING = RLock()  # a case's source may use a library that takes one thread at a time


@dataclass(frozen=True, eq=False)
class Factors:
    """Fields as `origin + coefficients @ modes`, which is within `error` of the exact ones."""

    origin: Array  # (points, channels), NaN outside the domain
    modes: Array  # (modes, points, channels)
    coefficients: Array  # (rows, modes)
    error: Array  # (points, channels)


@dataclass(frozen=True, eq=False)
class Fields:
    """A (samples, points, channels) array in physical units that may live on disk or in a formula.

    Points outside the domain, such as land in a sea temperature, are NaN in every sample. NaN
    in some samples only is a gap, which core fills before a backend sees it.
    """

    source: Callable[[Array, slice], Array]  # (row numbers, points) -> (rows, points, channels)
    rows: Array  # the source's row for each sample
    points: int
    channels: int
    dtype: np.dtype
    factors: Factors | None = None  # where the source is in compact form

    @classmethod
    def from_factors(cls, factors: Factors, dtype: np.dtype) -> "Fields":
        """Wrap fields that are in compact form."""
        origin = factors.origin.astype(dtype)

        def read(rows: Array, at: slice) -> Array:
            values = np.tensordot(factors.coefficients[rows].astype(dtype), factors.modes[:, at], 1)
            values += origin[at]
            return values

        points, channels = origin.shape
        return cls(read, np.arange(len(factors.coefficients)), points, channels, dtype, factors)

    @classmethod
    def from_array(cls, values: Scratch) -> "Fields":
        """Wrap a (samples, points, channels) array, in memory or on disk."""
        samples, points, channels = values.shape
        dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
        return cls(lambda rows, at: values[rows, at], np.arange(samples), points, channels, dtype)

    @classmethod
    def from_npy(cls, path: Path) -> "Fields":
        """Read (samples, points[, channels]). A large file is mapped anew for each read."""
        first = np.load(path, mmap_mode="r", allow_pickle=False)
        if first.size <= BLOCK_VALUES:
            return cls.from_array(np.atleast_3d(np.array(first)))
        order: Literal["C", "F"] = "C" if first.flags.c_contiguous else "F"
        form = {"dtype": first.dtype, "offset": first.offset, "shape": first.shape}

        def mapped() -> Array:  # which releases the pages once they are read
            return np.atleast_3d(np.asarray(np.memmap(str(path), mode="r", order=order, **form)))

        return replace(cls.from_array(mapped()), source=lambda rows, at: mapped()[rows, at])

    def write_npy(self, path: Path) -> None:
        """Write the fields batch by batch, as one .npy file."""
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for batch in self.batches():
                file.write(np.ascontiguousarray(self.read(batch)).data)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(samples, points, channels)"""
        return (len(self), self.points, self.channels)

    def take(self, samples: Array | slice) -> "Fields":
        """Select samples without reading them."""
        return replace(self, rows=self.rows[samples])

    def read(self, samples: Array | slice = slice(None), points: slice = slice(None)) -> Array:
        """Return the chosen samples at consecutive points, as (samples, points, channels)."""
        with _READING if self.factors is None else nullcontext():
            values = self.source(self.rows[samples], points)
        return np.asarray(values, dtype=self.dtype)

    def batches(self) -> list[slice]:
        """Slices of samples that are small enough to work on at once."""
        return list(row_blocks(len(self), self.points * self.channels))

    def observed(self, present: Array) -> Array:
        """Count each sample's values at the marked (points, channels). Refuses infinity."""
        counts = np.full(len(self), np.count_nonzero(present))
        for batch in self.batches() if self.factors is None else ():
            values = self.read(batch)
            infinite = (present & np.isinf(values)).any(axis=(1, 2))
            if infinite.any():
                raise InputError(
                    f"Field {self.rows[batch][infinite][0]} of the data (counting from 0) holds "
                    "infinity. Correct it, or use NaN for a value that was not observed."
                )
            counts[batch] -= np.count_nonzero(present & np.isnan(values), axis=(1, 2))
        return counts
