"""Linear interpolation between grids that span the same domain."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Grid


def resample(values: Array, shape: tuple[int, ...]) -> Array:
    """Resize the axes after the first to `shape`, keeping their end points."""
    for axis, size in enumerate(shape, start=1):
        old = values.shape[axis]
        if old != size:
            position = np.linspace(0, old - 1, size)
            below = np.minimum(position.astype(int), old - 2)
            weight = (position - below).reshape(-1, *[1] * (values.ndim - axis - 1))
            values = values.take(below, axis) * (1 - weight) + values.take(below + 1, axis) * weight
    return values


def resampled_grid(grid: Grid, shape: tuple[int, ...]) -> Grid:
    ticks = (resample(old[None], (size,))[0] for old, size in zip(grid.ticks, shape, strict=True))
    return Grid(grid.axes, tuple(ticks))
