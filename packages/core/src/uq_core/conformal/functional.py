"""The `functional` rule: UQNO's promise (Ma et al. 2024), with exact ranks."""

from math import floor

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.level import Level, percent, with_confidence
from uq_core.conformal.ranks import (
    allowance,
    conformal_rank,
    exact,
    kth_smallest,
    relative_weights,
    samples_needed,
)
from uq_core.conformal.scoring import Scores
from uq_core.conformal.simultaneous import joint_thresholds


class Functional:
    """Choose it when most of each field must be right. Channels pass or fail together."""

    takes_gaps = True

    def samples_needed(self, level: Level, channels: int) -> int:
        if level.confidence is None:
            return samples_needed(self.risk(level))
        return samples_needed(*self._shared_out(level, channels))

    def thresholds(self, scores: Scores, weights: Array, level: Level) -> Array:
        fields, _, channels = scores.shape
        needs = _field_thresholds(scores, relative_weights(weights), level.alpha)
        if channels > 1 and level.confidence is None:
            factors = joint_thresholds(needs[:, None], self.risk(level))[0]
        else:
            risk, confidence = self._shared_out(level, channels)
            factors = kth_smallest(needs, conformal_rank(risk, fields, confidence))
        return np.broadcast_to(factors, weights.shape).copy()

    def loss(self, missed: Array, weights: Array, level: Level) -> float:
        return float(not field_passes(missed, weights, level.alpha))

    def risk(self, level: Level) -> float:
        return level.alpha if level.delta is None else level.delta

    def promise(self, level: Level, by_area: bool) -> str:
        return (
            f"with probability at least {percent(1 - self.risk(level))}{with_confidence(level)}, "
            f"a field has at least {percent(1 - level.alpha)} of its "
            f"{'area' if by_area else 'points'} within the band"
        )

    def _shared_out(self, level: Level, channels: int) -> tuple[float, float | None]:
        """Each channel's risk and confidence, by the union bound."""
        confidence = level.confidence and 1 - (1 - level.confidence) / channels
        return self.risk(level) / channels, confidence


def field_passes(missed: Array, weights: Array, alpha: float) -> bool:
    """Whether each channel of one field misses at most `alpha` of its weight."""
    # The margin absorbs the different order in which calibration summed the same weights.
    return all(
        areas[misses].sum() <= allowance(exact(alpha), areas) * (1 + 1e-12)
        for misses, areas in zip(missed.T, relative_weights(weights).T, strict=True)
    )


def _field_thresholds(scores: Scores, weights: Array, alpha: float) -> Array:
    """Return the smallest threshold at which each field passes, as (fields, channels)."""
    fields, points, channels = scores.shape
    needs = np.zeros((fields, channels))
    for channel, column in enumerate(weights.T):
        counted = column > 0
        areas = column[counted]
        if len(areas) == 0:
            continue
        allowed = allowance(exact(alpha), areas)
        for batch in row_blocks(fields, points):
            values = scores[batch][:, :, channel].compress(counted, axis=1)
            if (areas == 1).all() and not np.isnan(values.max()):
                needs[batch, channel] = kth_smallest(values, len(areas) - floor(allowed), axis=1)
            else:
                needs[batch, channel] = _weighted_thresholds(values, areas, alpha)
    return needs


def _weighted_thresholds(values: Array, areas: Array, alpha: float) -> Array:
    """For (fields, points) scores. A field may miss its share of the area that was observed."""
    order = np.argsort(-values, axis=1)  # gaps go last
    ordered = np.take_along_axis(values, order, axis=1)
    seen = np.where(np.isnan(ordered), 0, areas[order])
    allowed = np.array([allowance(exact(alpha), own) for own in seen])
    first_kept = (np.cumsum(seen, axis=1)[:, :-1] <= allowed[:, None]).sum(axis=1)
    return np.nan_to_num(ordered[np.arange(len(values)), first_kept])
