"""Exact ranks. Floats would be off by one at, for example, alpha = 0.18 and n = 149."""

from fractions import Fraction
from math import ceil, log, log1p

import numpy as np

from uq_core.arrays import Array


def exact(share: float) -> Fraction:
    """The fraction that the user meant by a decimal."""
    return Fraction(share).limit_denominator(10**9)


def conformal_rank(risk: float, n: int, confidence: float | None = None) -> int:
    """Return k such that the k-th smallest of n scores is exceeded with probability <= risk.

    With `confidence`, that holds for this calibration set rather than on average over sets
    (Vovk 2012). A result above n means that n is too small.
    """
    if confidence is None:
        return ceil((1 - exact(risk)) * (n + 1))
    from scipy.special import bdtr

    tolerable = bdtr(np.arange(n), n, risk) <= float(1 - exact(confidence)) * (1 + 1e-12)
    return max(n + 1 - int(tolerable.sum()), conformal_rank(risk, n))


def samples_needed(risk: float, confidence: float | None = None) -> int:
    """The smallest n whose conformal rank is at most n."""
    needed = ceil(1 / exact(risk)) - 1
    if confidence is None:
        return needed
    return max(needed, ceil(log(1 - exact(confidence)) / log1p(-risk) - 1e-9))


def kth_smallest(values: Array, k: int, axis: int = 0) -> Array:
    return np.partition(values, k - 1, axis=axis).take(k - 1, axis=axis)


def relative_weights(weights: Array) -> Array:
    """Scale each channel's weights so that equal ones are exactly 1, and their sums are counts."""
    largest = weights.max(axis=0)
    return weights / np.where(largest > 0, largest, 1.0)


def allowance(share: Fraction, weights: Array) -> float:
    """The weight that may be missed, if `share` of the total may."""
    return float(share * Fraction(float(weights.sum())))
