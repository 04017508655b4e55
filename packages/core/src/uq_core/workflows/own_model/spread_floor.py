"""A floor on an ensemble's spread, where a small spread does not mean a small error.

A weather ensemble can agree closely and be far off. A multiple of its spread that covers those
cases would make every other band many times too wide.
"""

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.conformal.score import PredictiveDistribution, Score

_FLOORS = (0.25, 0.5, 1.0, 2.0, 4.0)  # as multiples of each point's root mean square spread
_LEAST_GAIN = 0.1  # in the logarithm of the width, beyond what chance could give
_MOST_VALUES = 2**20
_MOST_PER_FIELD = 10  # independent values that one field can count for
_LEAST_EVIDENCE = 200  # with fewer, the choice follows the very scores that set the threshold


def spread_floor(score: Score, truths: Array, predicted: PredictiveDistribution) -> Array | None:
    """Return a (points, channels) floor, or None where the spread does about as well by itself."""
    usual = np.where(score.present, np.sqrt(np.square(predicted.scale).mean(axis=0)), 0)
    places = np.argwhere(score.counted)
    points, channels = places[scattered(len(places), max(1, _MOST_VALUES // len(truths)))].T
    errors = np.abs(truths[:, points, channels] - predicted.mean[:, points, channels])
    spreads = predicted.scale[:, points, channels]
    seen = np.isfinite(errors)
    erring = np.any(errors > 0, axis=0, where=seen)
    evidence = len(truths) * min(int(erring.sum()), _MOST_PER_FIELD)
    if evidence < _LEAST_EVIDENCE:
        return None

    def log_width(multiple: float) -> float:
        """Once each point has its own factor. Means follow the tail less by chance than ranks."""
        scales = np.maximum(spreads, multiple * usual[points, channels])[:, erring]
        known = seen[:, erring]
        factors = np.mean(errors[:, erring] / scales, axis=0, where=known)
        return float(np.log(factors * scales).mean(where=known))

    widths = list(map(log_width, _FLOORS))
    if log_width(0) - min(widths) < _LEAST_GAIN + 2 / np.sqrt(evidence):
        return None
    return _FLOORS[int(np.argmin(widths))] * usual
