"""Calibration with the site as the unit."""

from bisect import bisect_left

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.ranks import exact


def site_threshold(scores: Array, alpha: float) -> float:
    """The least score at which sites miss at most `alpha` of their steps, on average over sites.

    `scores` is (steps, sites), with NaN at gaps. The unseen site counts as one more, which misses
    as often as the worst of these. For one survey that is the usual conformal rank. For a record,
    the proof would take it to miss always, and 20 stations would then need a 99.75% band.
    """
    known = ~np.isnan(scores)
    counts = known.sum(axis=0)
    order = np.argsort(scores[known])
    sites = np.nonzero(known)[1][order]
    allowed = float(exact(alpha) * (int(np.count_nonzero(counts)) + 1)) * (1 + 1e-12)

    def suffices(rank: int) -> bool:
        missed = np.bincount(sites[rank + 1 :], minlength=len(counts)) / np.maximum(counts, 1)
        return bool(missed.sum() + missed.max() <= allowed)

    return float(scores[known][order[bisect_left(range(len(order)), True, key=suffices)]])
