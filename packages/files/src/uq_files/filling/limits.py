"""From the scores of hidden readings to the limits of the real gaps."""

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal import samples_needed, signed_bounds

_STRATA = 5
_MISSES_PER_STRATUM = 30
_FAR = 1.5
_LEAST_REGIONS = 6
_ONE_SIDED_95 = 1.645


def score_limits(scores: Array, spreads: Array, wanted: Array, alpha: float) -> Array:
    """(2, gaps): the lower and upper score, from the hidden readings of a like difficulty.

    Hidden readings lie beside real gaps, and so are harder than those on the whole. Strata keep
    that from widening the bands of easy gaps.

    Args:
        spreads: the filler's own, at the hidden readings.
        wanted: likewise, at the real gaps.
    """
    least = _MISSES_PER_STRATUM / alpha
    edges: list[float] = []
    for edge in np.quantile(wanted, np.arange(1, _STRATA) / _STRATA):
        below = (spreads < edge) & (spreads >= max(edges, default=-np.inf))
        if below.sum() >= least and (spreads >= edge).sum() >= least:
            edges.append(edge)
    strata = np.digitize(spreads, edges)
    bounds = np.array([signed_bounds(scores[strata == at], alpha) for at in range(len(edges) + 1)])
    lower, upper = bounds[np.digitize(wanted, edges)].T
    return np.array([np.minimum(lower, 0), np.maximum(upper, 0)])


def margin(scores: Array, regions: Array, alpha: float) -> float:
    """A factor on the width, since errors are alike within a region and there are few regions.

    It is the 95% bound on how far the limit of one set of such regions lies from another's. The
    ranks already allow for the scatter of independent scores, which shuffling them measures.
    """
    numbers, counts = np.unique(regions, return_counts=True)
    numbers = numbers[counts >= 2 / alpha]
    if len(numbers) < _LEAST_REGIONS:
        return 1.0

    def variance(labels: Array) -> float:
        limits = [np.quantile(np.abs(scores[labels == at]), 1 - alpha) for at in numbers]
        # A region with next to no error, such as a dry season, is no reason to widen.
        return float(np.log(np.maximum(limits, np.mean(limits) / 2 + 1e-300)).var(ddof=1))

    excess = variance(regions) - variance(np.random.default_rng(0).permutation(regions))
    return float(np.exp(_ONE_SIDED_95 * np.sqrt(2 * max(excess, 0) / len(numbers))))


def within_reach(calibrated: Array, wanted: Array, alpha: float) -> Array:
    """Whether each real gap is about as far from data as some of the hidden ones were.

    Where every other step is missing, say, no trial can make a gap as short as the real ones.
    """
    ordered = np.sort(calibrated, axis=0)
    enough = samples_needed(alpha)
    nearer = _FAR * wanted[:, 0] < ordered[enough - 1, 0]
    # A few such gaps are only the easy end of those that were tested.
    return (wanted <= _FAR * ordered[-enough]).all(axis=1) & ~(nearer & (nearer.mean() > 0.5))
