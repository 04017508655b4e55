"""The score: from a prediction and a truth to a number, and from a threshold back to limits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import Array
from uq_core.errors import InputError

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class PredictiveDistribution:
    """A model's prediction: a `mean` and a `scale`, each (samples, points, channels).

    The scale says where the error is likely to be large. Only its shape matters, since calibration
    gives it a floor and a multiple. Indexing selects samples.
    """

    mean: Array
    scale: Array

    def __getitem__(self, key: Any) -> "PredictiveDistribution":
        return PredictiveDistribution(self.mean[key], self.scale[key])


@dataclass(frozen=True, eq=False)
class Score:
    """All that defines the score. It is fixed before any calibration sample is seen."""

    floor: Array  # the least scale; broadcasts to (points, channels)
    present: Array  # (points, channels): False outside the domain
    weights: Array  # (points, channels): areas, and 0 where a point is absent or constant

    @property
    def counted(self) -> Array:
        """(points, channels): whether a point counts towards coverage."""
        return self.weights > 0

    @property
    def by_area(self) -> bool:
        """Whether the points that count have unequal weights."""
        return bool(np.ptp(self.weights[self.counted]) > 0)

    def floored(self, scale: Array) -> Array:
        """Return the scale in float64, raised to the floor."""
        return np.maximum(scale, self.floor, dtype=np.float64)

    def of(self, truth: Array, predicted: PredictiveDistribution) -> Array:
        """Return |truth - mean| / scale in float64, and 0 at absent points."""
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = np.subtract(truth, predicted.mean, dtype=np.float64)
            np.abs(scores, out=scores)
            scores /= self.floored(predicted.scale) if self.floor.any() else predicted.scale
        if not self.present.all():
            scores[..., ~self.present] = 0
        if not np.isfinite(scores.max(initial=0)):
            raise InputError(
                "A truth, mean or scale is NaN or infinite at a point that is not masked. "
                "Remove that sample, or mask the point in every sample."
            )
        return scores

    def limits(self, predicted: PredictiveDistribution, thresholds: Array) -> tuple[Array, Array]:
        """Return the least and the greatest truth whose score is within the thresholds.

        They are rounded outward, so that a truth exactly at the threshold stays inside.
        """
        reach = self.floored(predicted.scale) * thresholds
        reach += 4 * _EPSILON * (np.abs(predicted.mean) + reach)
        return predicted.mean - reach, predicted.mean + reach


@dataclass(frozen=True, eq=False)
class ComputedScores:
    """Scores of arrays that are already in memory. Storing them would take longer than this."""

    score: Score
    truth: Array
    predicted: PredictiveDistribution

    @property
    def shape(self) -> tuple[int, ...]:
        return self.truth.shape

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, key: Any) -> Array:
        at, own = key[1] if isinstance(key, tuple) else slice(None), self.score
        floor = np.broadcast_to(own.floor, own.present.shape)
        part = replace(own, floor=floor[at], present=own.present[at])
        return part.of(self.truth[key], self.predicted[key])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
