"""What a model made of one design that it had not seen, in a size that no mesh can swell."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, scattered

HOT_POINTS = 20
QUANTITIES = ("peak", "minimum", "mean")
_QUANTILES = 1000
_KEPT_POINTS = 2048


def extremes(mean: Array) -> Array:
    """(2, points, channels) marks of the highest values of each channel, and of the lowest."""
    count = min(HOT_POINTS, len(mean))
    marks = np.zeros((2, *mean.shape), dtype=bool)
    for own, signed in zip(marks, (-mean, mean), strict=True):
        np.put_along_axis(own, np.argpartition(signed, count - 1, axis=0)[:count], True, axis=0)
    return marks


def quantities_of(values: Array, volumes: Array) -> Array:
    """From (points, channels) to (quantities, channels)."""
    return np.array([values.max(axis=0), values.min(axis=0), np.average(values, 0, volumes)])


def quantity_scales(mean: Array, scale: Array, volumes: Array) -> Array:
    """That of an extreme is the scale around it, since the true one may be at a neighbour."""
    at_ends = [np.mean(scale, axis=0, where=marks) for marks in extremes(mean)]
    return np.array([*at_ends, np.average(scale, 0, volumes)])


@dataclass(frozen=True, eq=False)
class Trial:
    """The last axis of each array is that of the channels."""

    fold: Array  # (): the number of the model
    scores: Array  # (quantiles, ...), each rounded up
    extreme_scores: Array  # (2, HOT_POINTS, ...)
    quantities: Array  # (3, quantities, ...): the truth, the prediction and its scale
    errors: Array  # (4, ...): mean square, mean and largest size, and the truth's mean square
    # At the points of a small mesh, or at a random sample of a large one's.
    points: Array  # (3, points, ...): the truth, the prediction and its scale
    marks: Array  # (2, points, ...), as `extremes` gives them

    @classmethod
    def of(
        cls, fold: int, truth: Array, mean: Array, scale: Array, volumes: Array, assumed: Array
    ) -> "Trial":
        """Take (points, channels) arrays. Points with no result do not count.

        `assumed` are the volumes as the model knows them, which are not always the true ones.
        """
        known = np.isfinite(truth).all(axis=1)
        truth, mean, scale = truth[known], mean[known], scale[known]
        errors = np.abs(truth - mean, dtype=np.float64)
        scores = errors / scale
        marks = extremes(mean)
        at_ends = [scores.T[own.T].reshape(scores.shape[1], -1).T for own in marks]
        derived = [quantities_of(truth, volumes[known]), quantities_of(mean, assumed[known])]
        energy = np.square(truth, dtype=np.float64).mean(axis=0)
        kept = scattered(len(truth), _KEPT_POINTS)
        return cls(
            np.array(fold),
            _quantiles(scores, _QUANTILES),
            np.array([_quantiles(own, HOT_POINTS) for own in at_ends]),
            np.array([*derived, quantity_scales(mean, scale, assumed[known])]),
            np.array([np.square(errors).mean(0), errors.mean(0), errors.max(0), energy]),
            np.array([truth[kept], mean[kept], scale[kept]]),
            marks[:, kept],
        )

    @property
    def quantity_scores(self) -> Array:
        truth, predicted, scale = self.quantities
        return np.abs(truth - predicted) / scale


def _quantiles(scores: Array, count: int) -> Array:
    """No threshold is exceeded by a smaller share of these than of the scores themselves."""
    ranks = -(-np.arange(1, count + 1) * len(scores) // count)
    return np.sort(scores, axis=0)[ranks - 1]
