"""The `pooled` rule: conformal risk control (Angelopoulos et al. 2024) of the missed share."""

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.level import Level, percent
from uq_core.conformal.ranks import allowance, exact, relative_weights, samples_needed
from uq_core.conformal.scoring import Scores

_DIGIT_BITS = 16


class Pooled:
    """One multiple of the scale for each channel. Choose it when the scale has the right shape."""

    loss_is_share = True

    def samples_needed(self, level: Level, channels: int) -> int:
        return samples_needed(level.alpha)

    def thresholds(self, scores: Scores, weights: Array, level: Level) -> Array:
        # The unseen field may miss everything, which uses up one field's worth of the allowance.
        fields_missed = exact(level.alpha) * (len(scores) + 1) - 1
        factors = [
            _smallest_sufficient(scores, channel, areas, allowance(fields_missed, areas))
            for channel, areas in enumerate(relative_weights(weights).T)
        ]
        return np.broadcast_to(factors, weights.shape).copy()

    def loss(self, missed: Array, weights: Array, level: Level) -> float:
        return float(weights[missed].sum() / weights.sum())

    def risk(self, level: Level) -> float:
        return level.alpha

    def promise(self, level: Level, by_area: bool) -> str:
        return (
            f"on average over fields, at least {percent(1 - level.alpha)} of a field's "
            f"{'area lies' if by_area else 'points lie'} within the band"
        )


def _smallest_sufficient(scores: Scores, channel: int, weights: Array, allowed: float) -> float:
    """Return the smallest score such that those above it weigh at most `allowed`.

    Non-negative floats sort like their bit patterns, so four histograms of 16 bits each find it
    exactly, with no copy or sort of all the scores.
    """
    prefix = 0
    digits = 1 << _DIGIT_BITS
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        histogram = np.zeros(digits)
        for batch in row_blocks(len(scores), len(weights)):
            leading = np.ascontiguousarray(scores[batch][:, :, channel]).view(np.int64) >> shift
            inside = leading >> _DIGIT_BITS == prefix
            shares = np.broadcast_to(weights, leading.shape)[inside]
            histogram += np.bincount(leading[inside] & (digits - 1), shares, minlength=digits)
        above = np.append(np.cumsum(histogram[:0:-1])[::-1], 0.0)
        digit = int(np.argmax(above <= allowed))
        allowed -= above[digit]
        prefix = prefix << _DIGIT_BITS | digit
    return float(np.int64(prefix).view(np.float64))
