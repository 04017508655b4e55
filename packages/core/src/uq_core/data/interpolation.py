"""Reading a field at chosen coordinates, or at another resolution."""

import itertools
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import EAST, Geometry, Grid, Mesh
from uq_core.errors import InputError

MOST_POINTS = 1_000_000
_ON_POINT = 1e-6  # as a share of the spacing


@dataclass(frozen=True, eq=False)
class Probes:
    """Each chosen point as a weighted mean of some of the geometry's points."""

    coordinates: Array  # (probes, axes)
    neighbours: Array  # (probes, k)
    weights: Array  # (probes, k)

    @classmethod
    def at(cls, geometry: Geometry, coordinates: object) -> "Probes":
        """Take (probes, axes) coordinates. One outside the geometry is an `InputError`."""
        names = ", ".join(axis.name for axis in geometry.axes)
        try:
            points = np.array(coordinates, dtype=np.float64, ndmin=2)
        except (TypeError, ValueError):
            raise InputError(f"Each point must be numbers for ({names}).") from None
        if points.shape[1:] != (len(geometry.axes),) or not np.isfinite(points).all():
            raise InputError(
                f"The points have shape {points.shape}, but must be rows of finite ({names})."
            )
        if not 0 < len(points) <= MOST_POINTS:
            raise InputError(f"There are {len(points):,} points; give 1 to {MOST_POINTS:,}.")
        if isinstance(geometry, Grid):
            neighbours, weights = _multilinear(geometry, points)
        else:
            neighbours, weights = _inverse_distance(geometry, points)
        weights = np.where(weights < _ON_POINT, 0, weights)
        # An unused neighbour may be NaN, so it is replaced by one that is used.
        heaviest = np.take_along_axis(neighbours, weights.argmax(axis=1)[:, None], axis=1)
        neighbours = np.where(weights > 0, neighbours, heaviest)
        if (np.count_nonzero(weights, axis=1) == 1).all():
            return cls(points, heaviest, np.ones(heaviest.shape))
        return cls(points, neighbours, weights / weights.sum(axis=1, keepdims=True))

    @property
    def exact(self) -> bool:
        """Whether every probe is one of the geometry's own points."""
        return self.weights.shape[1] == 1

    def read(self, field: Array) -> Array:
        """(..., points, channels) -> (..., probes, channels)"""
        values = field[..., self.neighbours.ravel(), :]
        values = values.reshape(*field.shape[:-2], *self.neighbours.shape, field.shape[-1])
        return (values * self.weights[..., None]).sum(axis=-2)


def bracket(ticks: Array, values: Array) -> tuple[Array, Array, Array]:
    """Return the ascending ticks' indices below and above each value, and the upper's weight."""
    position = np.interp(values, ticks, np.arange(len(ticks)))
    below = position.astype(int)
    return below, np.minimum(below + 1, len(ticks) - 1), position - below


def resample(values: Array, shape: tuple[int, ...]) -> Array:
    """Resize the axes after the first to `shape` by linear interpolation, keeping their ends."""
    for axis, size in enumerate(shape, start=1):
        old = values.shape[axis]
        if old != size:
            below, above, weight = bracket(np.arange(old), np.linspace(0, old - 1, size))
            weight = weight.reshape(-1, *[1] * (values.ndim - axis - 1))
            values = values.take(below, axis) * (1 - weight) + values.take(above, axis) * weight
    return values


def _multilinear(grid: Grid, points: Array) -> tuple[Array, Array]:
    sides = []
    for axis, ticks, values in zip(grid.axes, grid.ticks, points.T, strict=True):
        low, high = ticks.min(), ticks.max()
        if axis.standard_units == EAST:
            values = np.where((values < low) | (values > high), (values - low) % 360 + low, values)
        slack = _ON_POINT * (high - low)
        outside = (values < low - slack) | (values > high + slack)
        if outside.any():
            raise InputError(
                f"{axis.name} = {values[outside][0]:g} is outside the field's span of {low:g} to "
                f"{high:g}. Points are given as {', '.join(axis.name for axis in grid.axes)}."
            )
        order = np.argsort(ticks)
        below, above, weight = bracket(ticks[order], values)
        sides.append([(order[below], 1 - weight), (order[above], weight)])
    corners = [list(zip(*corner, strict=True)) for corner in itertools.product(*sides)]
    neighbours = [np.ravel_multi_index(indices, grid.shape) for indices, _ in corners]
    return np.column_stack(neighbours), np.column_stack([np.prod(w, axis=0) for _, w in corners])


def _inverse_distance(mesh: Mesh, points: Array) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    tree = KDTree(mesh.coordinates)
    nearest = range(1, min(mesh.points, 2 ** len(mesh.axes)) + 1)
    distances, neighbours = tree.query(points, k=list(nearest))
    spacing = tree.query(mesh.coordinates[neighbours[:, 0]], k=list(nearest))[0][:, -1]
    outside = distances[:, 0] > spacing
    if not mesh.cells:  # a gap among scattered stations is no hole in the domain
        outside &= ((points < tree.mins) | (points > tree.maxes)).any(axis=1)
    if outside.any():
        raise InputError(f"The point {points[outside][0].tolist()} is outside the mesh.")
    weights = 1 / (distances + 1e-12 * spacing[:, None] + 1e-100) ** 2
    return neighbours, weights / weights.sum(axis=1, keepdims=True)
