"""The margins that a study's trials call for, and the limits that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.crossing import Margin
from uq_core.conformal.designs.trial import QUANTITIES, Trial
from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.conformal.pooled import Pooled
from uq_core.conformal.score import PredictiveDistribution
from uq_core.conformal.simultaneous import Simultaneous


@dataclass(frozen=True, eq=False)
class DesignBands:
    """Errors are worst at a design's extremes, so those have margins of their own."""

    field: Margin
    highest: Margin
    lowest: Margin
    quantities: Margin  # of one point, with a channel for each quantity of each channel

    @classmethod
    def fit(cls, trials: Sequence[Trial], method: Method, crossed: bool) -> "DesignBands":
        """Unless they are `crossed`, the trials count as those of one model."""
        folds = np.array([trial.fold * crossed for trial in trials])
        on_average = Method("pooled", Level(method.level.alpha), Pooled())
        scores = np.array([trial.scores for trial in trials])
        if isinstance(method.rule, Simultaneous):  # it would give each quantile its own threshold
            scores = scores[:, -1:]
        ends = np.stack([trial.extreme_scores for trial in trials], axis=1)
        derived = np.array([trial.quantity_scores.reshape(1, -1) for trial in trials])
        others = (_margin(own, folds, on_average) for own in (*ends, derived))
        return cls(_margin(scores, folds, method), *others)

    def limits(self, mean: Array, scale: Array, marks: Array) -> Array:
        """From (models, points, channels) predictions to the (2, points, channels) limits.

        `marks` are those of `extremes`.
        """
        limits = _limits(self.field, mean, scale)
        for margin, own in zip((self.highest, self.lowest), marks, strict=True):
            at = np.flatnonzero(own.any(axis=1))
            lower, upper = np.where(own[at], _limits(margin, mean[:, at], scale[:, at]), np.nan)
            limits[:, at] = np.fmin(limits[0, at], lower), np.fmax(limits[1, at], upper)
        return limits

    def quantity_limits(self, values: Array, scales: Array) -> Array:
        """From (models, quantities, channels) to (2, quantities, channels)."""
        flat = (own.reshape(len(own), 1, -1) for own in (values, scales))
        return _limits(self.quantities, *flat).reshape(2, len(QUANTITIES), -1)


def _limits(margin: Margin, means: Array, scales: Array) -> Array:
    return np.array(margin.limits(list(map(PredictiveDistribution, means, scales))))


def _margin(scores: Array, folds: Array, method: Method) -> Margin:
    if folds.any() and method.loss_is_share:
        return Margin.crossed(scores, folds, folds.max() + 1, method.level.alpha)
    thresholds = method.rule.thresholds(scores, np.ones(scores.shape[1:]), method.level)
    return Margin.widest(thresholds.max(axis=0), folds.max() + 1)
