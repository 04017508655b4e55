"""The score: from a prediction and a truth to a number, and from a threshold back to limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError

_NOT_FINITE = (
    "A truth, mean or scale is NaN or infinite at a point that is not masked. Remove that sample, "
    "or mask the point in every sample."
)
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class PredictiveDistribution:
    """A model's prediction: a `mean` and a `scale`, each (samples, points, channels).

    The scale says where the error is likely to be large. Only its shape matters, since calibration
    gives it a floor and a multiple. Where errors are skewed, `scale_above` is for truths over the
    mean, and `scale` is then for those under it. Indexing selects samples.
    """

    mean: Array
    scale: Array
    scale_above: Array | None = None

    @property
    def above(self) -> Array:
        """The scale for truths over the mean."""
        return self.scale if self.scale_above is None else self.scale_above

    def __getitem__(self, key: Any) -> "PredictiveDistribution":
        above = None if self.scale_above is None else self.scale_above[key]
        return PredictiveDistribution(self.mean[key], self.scale[key], above)


@dataclass(frozen=True, eq=False)
class Score:
    """All that defines the score. It is fixed before any calibration sample is seen."""

    floor: Array  # the least scale; broadcasts to (points, channels)
    present: Array  # (points, channels): False outside the domain
    weights: Array  # (points, channels): areas, and 0 where a point is absent or constant
    assumed: Array | None = None  # (points, channels): constant in the training fields
    bounds: Array | None = None  # (2, channels): the least and the greatest possible value
    # The floor is also this share of the field's own root mean square scale.
    relative_floor: float = 0.0
    inferred: Array | None = None  # (2, channels): the bounds that only the training data suggests

    @cached_property
    def counted(self) -> Array:
        """(points, channels): whether a point counts towards coverage whatever its truth."""
        return self.weights > 0

    @cached_property
    def certain(self) -> "Score":
        """This score with only the bounds that were stated."""
        if self.bounds is None or self.inferred is None:
            return self
        unbounded = np.array([[-np.inf], [np.inf]])
        return replace(self, bounds=np.where(self.inferred, unbounded, self.bounds), inferred=None)

    @property
    def by_area(self) -> bool:
        """Whether the points that count have unequal weights."""
        return bool(np.ptp(self.weights[self.counted]) > 0)

    def weights_for(self, truth: Array, mean: Array) -> Array:
        """One field's weights: 0 where it has a gap, and positive where a constant has changed."""
        weights = self.weights
        if self.assumed is not None:
            changed = self.assumed & (np.abs(truth - mean) >= self.floor)
            if changed.any():
                weights = np.where(changed, weights[self.counted].mean(), weights)
        gaps = np.isnan(truth) & self.present
        return np.where(gaps, 0, weights) if gaps.any() else weights

    def floored(self, scale: Array) -> Array:
        """Return a (..., points, channels) scale in float64, raised to the floor."""
        floor = self.floor
        if self.relative_floor:
            squares = np.square(scale).sum(axis=-2, keepdims=True, where=self.counted)
            typical = np.sqrt(squares / np.maximum(self.counted.sum(axis=0), 1))
            floor = np.maximum(floor, self.relative_floor * typical)
        return np.maximum(scale, floor, dtype=np.float64)

    def of(self, truth: Array, predicted: PredictiveDistribution, slack: Any = None) -> Array:
        """Return |truth - mean| / scale in float64: NaN at gaps, and 0 at absent points.

        `slack` bounds the error of truths that were stored in compact form. The score is then the
        largest that the exact truth could have had.
        """
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = np.subtract(truth, predicted.mean, dtype=np.float64)
            if predicted.scale_above is None:
                np.abs(scores, out=scores)
                if slack is not None:
                    scores += slack
                scores /= self.floored(predicted.scale) if self.floor.any() else predicted.scale
            else:
                slack = 0 if slack is None else slack
                under = (slack - scores) / self.floored(predicted.scale)
                scores += slack
                scores /= self.floored(predicted.scale_above)
                np.maximum(scores, under, out=scores)
        if not self.present.all():
            scores[..., ~self.present] = 0
        sound = np.isfinite(scores.max(initial=0)) or (np.isfinite(scores) | np.isnan(truth)).all()
        if not sound:
            raise InputError(_NOT_FINITE)
        return scores

    def reach(self, predicted: PredictiveDistribution, thresholds: Array) -> tuple[Array, Array]:
        """Return how far under and how far over the mean the score stays within the thresholds."""
        below = self.floored(predicted.scale) * thresholds
        above = predicted.scale_above
        return below, below if above is None else self.floored(above) * thresholds

    def limits(self, predicted: PredictiveDistribution, thresholds: Array) -> tuple[Array, Array]:
        """Return the least and the greatest possible truth whose score is within the thresholds.

        They are rounded outward, so that a truth exactly at the threshold stays inside.
        """
        below, above = self.reach(predicted, thresholds * (1 + 4 * _EPSILON))
        rounding = np.abs(predicted.mean) * np.float64(4 * _EPSILON)
        lower, upper = predicted.mean - (below + rounding), predicted.mean + (above + rounding)
        return self.bounded(lower), self.bounded(upper)

    def limits_at(
        self, points: Array, predicted: PredictiveDistribution, thresholds: Array
    ) -> tuple[Array, Array]:
        """Return `limits` at some points, working out no others if possible."""
        if self.relative_floor:
            lower, upper = self.limits(predicted, thresholds)
            return lower[..., points, :], upper[..., points, :]
        return self.at(points).limits(predicted[..., points, :], thresholds[points])

    def at(self, points: Array | slice) -> "Score":
        """This score at some points, for scales that were raised to any relative floor."""
        floor = np.broadcast_to(self.floor, self.present.shape)
        return Score(floor[points], self.present[points], self.weights[points], bounds=self.bounds)

    def beyond(self, fields: Array) -> Array:
        """Mark the (..., channels) values that pass the bounds by more than a conversion rounds."""
        if self.bounds is None:
            return np.zeros(fields.shape, dtype=bool)
        within = self.bounded(fields)
        return np.abs(fields - within) > 1e-6 * np.abs(within) + np.min(self.floor)

    def bounded(self, fields: Array) -> Array:
        """Return (..., channels) values moved within the bounds."""
        return fields if self.bounds is None else np.clip(fields, *self.bounds)
