"""How wrong it is to interpolate a run's grid, measured by leaving its own points out."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.ranks import conformal_rank, kth_smallest
from uq_core.data.geometry import Geometry, Grid
from uq_core.data.interpolation import Probes

_LEAST_TICKS = 5
# An axis is fine if its points follow from their neighbours to this share of the field's spread.
_FINE = 0.5
# A new place may be worse than its nearest points, so it takes the largest error of about so many.
_POOLED_POINTS = 20


@dataclass(frozen=True, eq=False)
class InterpolationError:
    """What to add to each side of an interpolated band, in units of the window's mean scale."""

    allowances: Array  # (axes, points, channels), and NaN where nothing could be measured

    @classmethod
    def measure(
        cls, geometry: Geometry, truths: Array, sizes: Array, alpha: float
    ) -> "InterpolationError | None":
        """Take (samples, points, channels) truths, and the (samples, channels) mean scales.

        Meshes and stations have no such measure: their points may lie across a hole or a valley.
        """
        if not isinstance(geometry, Grid) or geometry.names is not None:
            return None
        if max(geometry.shape, default=0) < _LEAST_TICKS:
            return None
        fields = truths.reshape(len(truths), *geometry.shape, -1)
        sizes = sizes.reshape(len(sizes), *[1] * len(geometry.shape), -1).astype(np.float32)
        spread = _root_mean_square(fields - _mean(fields))
        allowances = np.full((len(geometry.shape), *fields.shape[1:]), np.nan, np.float32)
        for axis, ticks in enumerate(geometry.ticks):
            if len(ticks) >= _LEAST_TICKS:
                errors = _left_out(fields, ticks, axis + 1)
                fine = _root_mean_square(errors) <= _FINE * spread
                inner = (*[slice(None)] * axis, slice(1, -1))
                found = _with_steps(_quantile(errors / sizes, alpha))
                allowances[axis][inner] = np.where(fine, found, np.nan)
                allowances[axis] = _largest_nearby(allowances[axis])
        if np.isnan(allowances).all():
            return None
        return cls(allowances.reshape(len(allowances), *truths.shape[1:]))

    def at(self, grid: Grid, probes: Probes) -> Array:
        """(probes, channels): the sum over the axes along which each lies between points."""
        between = np.ptp(np.unravel_index(probes.neighbours, grid.shape), axis=2) > 0
        largest = self.allowances[:, probes.neighbours].max(axis=2)
        return np.where(between[..., None], largest, 0).sum(axis=0)


def _left_out(fields: Array, ticks: Array, axis: int) -> Array:
    """The error at each inner point. Its neighbours are twice as far apart as a new place's."""
    fields = np.moveaxis(fields, axis, -1)
    weights = ((ticks[1:-1] - ticks[:-2]) / (ticks[2:] - ticks[:-2])).astype(fields.dtype)
    errors = fields[..., 1:-1] - fields[..., :-2] - weights * (fields[..., 2:] - fields[..., :-2])
    return np.moveaxis(np.abs(errors), -1, axis)


def _quantile(errors: Array, alpha: float) -> Array:
    """Along the samples. With gaps, it is the largest of at least 1 / alpha values."""
    rank = min(len(errors), conformal_rank(alpha, len(errors)))
    gaps = np.isnan(errors).sum(axis=0)
    largest = np.where(len(errors) - gaps >= 1 / alpha - 1, np.fmax.reduce(errors), np.nan)
    return np.where(gaps > 0, largest, kth_smallest(errors, rank))


def _with_steps(errors: Array) -> Array:
    """Double what exceeds the usual error: a point beside a step shows only half of it."""
    usual = np.ma.median(np.ma.masked_invalid(errors.reshape(-1, errors.shape[-1])), axis=0)
    return errors + np.maximum(errors - usual.filled(0), 0)


def _largest_nearby(values: Array) -> Array:
    axes = [axis for axis, size in enumerate(values.shape[:-1]) if size > 1]
    reach = max(1, ceil((_POOLED_POINTS ** (1 / len(axes)) - 2.5) / 2))
    for axis in axes * reach:
        values = np.moveaxis(values, axis, 0)
        padded = np.concatenate([values[:1], values, values[-1:]])
        values = np.moveaxis(np.fmax(np.fmax(padded[:-2], padded[2:]), values), 0, axis)
    return values


def _mean(values: Array) -> Array:
    """For each channel, over the values that there are."""
    flat = values.reshape(-1, values.shape[-1])
    known = ~np.isnan(flat)
    total = flat.sum(axis=0, dtype=np.float64, where=known)
    return (total / np.maximum(known.sum(axis=0), 1)).astype(values.dtype)


def _root_mean_square(values: Array) -> Array:
    return np.sqrt(_mean(values**2))
