"""Target fields, read on demand."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, row_blocks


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
    def from_array(cls, values: Array) -> "Fields":
        """Wrap a (samples, points, channels) array or memory map."""
        samples, points, channels = values.shape
        dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
        return cls(lambda rows, at: values[rows, at], np.arange(samples), points, channels, dtype)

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
