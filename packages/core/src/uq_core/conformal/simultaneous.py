"""The `simultaneous` rule: a band that holds at every point at once."""

from functools import reduce

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import Level, percent
from uq_core.conformal.ranks import conformal_rank, kth_smallest, samples_needed
from uq_core.conformal.scoring import Scores, map_points

_TYPICAL_SCORES = 4
_TINY = np.finfo(np.float64).tiny


class Simultaneous:
    """The widest rule. Choose it to reason about peaks or regions picked after seeing the band."""

    # One error where the model was all but certain would otherwise set the whole field's width.
    relative_floor = 1.0

    def samples_needed(self, level: Level, channels: int) -> int:
        return samples_needed(level.alpha)

    def thresholds(self, scores: Scores, weights: Array, level: Level) -> Array:
        return joint_thresholds(scores, level.alpha)

    def loss(self, missed: Array, weights: Array, level: Level) -> float:
        return float(missed.any())

    def risk(self, level: Level) -> float:
        return level.alpha

    def promise(self, level: Level, by_area: bool) -> str:
        return (
            f"with probability at least {percent(1 - level.alpha)}, every point of a field lies "
            "within the band at once"
        )


def joint_thresholds(scores: Scores, risk: float) -> Array:
    """Return thresholds that a new (points, channels) field exceeds anywhere with at most `risk`.

    Each point's shape is the root sum of squares of its scores. A field is scored against the
    shape of the other fields, as a new one will be, which keeps the scores exchangeable.
    """

    fields, points, _ = scores.shape
    energies = sum(map_points(lambda values: (values**2).sum(axis=1), scores, 2**20))
    # A point whose scores are all 0 gets the shape of a few typical scores, or its first error
    # would count as infinite. The other fields fix that too.
    typical = np.asarray(energies / points * min(0.25, _TYPICAL_SCORES / fields))[:, None]
    least = _TINY + _sums_of_others(typical)

    def worst_and_shape(values: Array) -> tuple[Array, Array]:
        squares = values**2
        worst = (values / np.sqrt(np.maximum(_sums_of_others(squares), least))).max(axis=(1, 2))
        return worst, np.sqrt(np.maximum(squares.sum(axis=0), _TINY + typical.sum(axis=0)))

    worst, shape = zip(*map_points(worst_and_shape, scores, 2**20), strict=True)
    factor = kth_smallest(reduce(np.maximum, worst), conformal_rank(risk, len(scores)))
    return factor * np.concatenate(shape)


def _sums_of_others(values: Array) -> Array:
    """Add those before and after each field: subtracting its own from the total would cancel."""
    others = np.zeros_like(values)
    others[1:] += np.cumsum(values[:-1], axis=0)
    others[:-1] += np.cumsum(values[:0:-1], axis=0)[::-1]
    return others
