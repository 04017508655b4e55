"""The `pointwise` rule: CMCO (Kobayashi et al. 2025, Eqs. 4 and 5), without Eq. 6's extra 1.96."""

from functools import cache

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import Level, percent, with_confidence
from uq_core.conformal.ranks import conformal_rank, samples_needed
from uq_core.conformal.scoring import Scores, map_points


class Pointwise:
    """Choose it when each point is read by itself. It says nothing about one field as a whole."""

    loss_is_share = True

    def samples_needed(self, level: Level, channels: int) -> int:
        return samples_needed(level.alpha, level.confidence)

    def thresholds(self, scores: Scores, weights: Array, level: Level) -> Array:
        fields, _, channels = scores.shape
        index = conformal_rank(level.alpha, fields, level.confidence) - 1

        def select(values: Array) -> Array:
            # Selection is several times faster along contiguous rows that fit in the cache.
            rows = values.reshape(fields, -1).T.copy()
            rows.partition(index, axis=1)
            return rows[:, index].copy()

        return np.concatenate(map_points(select, scores, 2**17)).reshape(-1, channels)

    def thresholds_with_gaps(self, scores: Scores, level: Level) -> Array:
        """Calibrate each point on the scores that it has. NaN where those are too few."""
        fields, _, channels = scores.shape
        rank = cache(lambda count: conformal_rank(level.alpha, count, level.confidence))

        def select(values: Array) -> Array:
            rows = np.full((values[0].size, fields + 1), np.nan)
            rows[:, :-1] = values.reshape(fields, -1).T
            rows.sort(axis=1)  # NaN goes last, where a rank over the count finds it
            ranks = [rank(count) for count in np.isfinite(rows).sum(axis=1).tolist()]
            return rows[np.arange(len(rows)), np.subtract(ranks, 1)]

        return np.concatenate(map_points(select, scores, 2**17)).reshape(-1, channels)

    def loss(self, missed: Array, weights: Array, level: Level) -> float:
        counted = weights > 0
        return float(np.count_nonzero(missed & counted) / np.count_nonzero(counted))

    def risk(self, level: Level) -> float:
        return level.alpha

    def promise(self, level: Level, by_area: bool) -> str:
        return (
            "each point, taken by itself, lies within its band with probability at least "
            f"{percent(1 - level.alpha)}{with_confidence(level)}"
        )
