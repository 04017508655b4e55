"""The points that the network works on: the whole grid, or a regular selection from it."""

from dataclasses import dataclass
from math import ceil, prod, sqrt

import numpy as np
from scipy.ndimage import distance_transform_edt

from uq_core.arrays import Array
from uq_core.data.interpolation import bracket


@dataclass(frozen=True)
class WorkingGrid:
    """Nodes spread evenly along each axis of `full`, both ends included."""

    full: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def within(cls, full: tuple[int, ...], points: int) -> "WorkingGrid":
        """The finest grid with one stride for all axes and at most so many points."""
        for stride in range(1, max(full) + 1):
            shape = tuple(ceil((size - 1) / stride) + 1 for size in full)
            if prod(shape) <= points:
                break
        return cls(full, shape)

    @property
    def _ticks(self) -> list[Array]:
        return [
            np.rint(np.linspace(0, size - 1, count)).astype(int)
            for size, count in zip(self.full, self.shape, strict=True)
        ]

    @property
    def nodes(self) -> Array:
        """(nodes,): their numbers in the full grid."""
        return np.ravel_multi_index(np.ix_(*self._ticks), self.full).ravel()

    def sources(self, varying: Array) -> tuple[Array, Array]:
        """Return the point that each node learns from, and whether it has one.

        `varying` is (points, channels), and both results are (nodes, channels). A node on a wall
        or on land takes the nearest point that varies, because its value is interpolated there.
        """
        stride = max(np.diff(ticks).max(initial=1) for ticks in self._ticks)
        reach = (stride - 1) * sqrt(len(self.full)) + 1e-9
        points = np.repeat(self.nodes[:, None], varying.shape[1], axis=1)
        found = np.zeros(points.shape, dtype=bool)
        for channel in np.flatnonzero(varying.any(axis=0)):
            fixed = ~varying[:, channel].reshape(self.full)
            distance, nearest = distance_transform_edt(fixed, return_indices=True)
            found[:, channel] = distance.ravel()[self.nodes] <= reach
            points[:, channel] = np.ravel_multi_index(nearest, self.full).ravel()[self.nodes]
        return points, found

    def interpolate(self, values: Array) -> Array:
        """Map (samples, nodes, channels) to (samples, points, channels), linearly in each axis."""
        samples, _, channels = values.shape
        values = values.reshape(samples, *self.shape, channels)
        # The last axis goes first, so that the largest pass copies whole rows.
        for axis, ticks in reversed(list(enumerate(self._ticks))):
            if len(ticks) == self.full[axis]:
                continue
            below, above, share = bracket(ticks, np.arange(self.full[axis]))
            rise = values.take(above, axis=axis + 1)
            values = values.take(below, axis=axis + 1)
            rise -= values
            rise *= share.astype(values.dtype).reshape(-1, *[1] * (len(self.full) - axis))
            values += rise
        return values.reshape(samples, prod(self.full), channels)
