"""Exact ranks. Floats would be off by one at, for example, alpha = 0.18 and n = 149."""

from fractions import Fraction
from math import ceil, floor, log, log1p

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError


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


def signed_bounds(errors: Array, alpha: float) -> tuple[Array, Array]:
    """Return bounds that hold a new signed error with probability 1 - alpha, along axis 0.

    Errors keep their sign because a smooth prediction understates a peak. Where they are too few
    to bound each side by itself, the bounds are symmetric.
    """
    if len(errors) < samples_needed(alpha):
        raise InputError(
            f"There are {len(errors)} calibration samples, but an interval on a derived quantity "
            f"at alpha {alpha} needs at least {samples_needed(alpha)}. Recalibrate with a "
            "larger alpha, or give more data."
        )
    skipped = floor(exact(alpha) / 2 * (len(errors) + 1))
    if skipped == 0:
        half = kth_smallest(np.abs(errors), conformal_rank(alpha, len(errors)))
        return -half, half
    ordered = np.sort(errors, axis=0)
    return ordered[skipped - 1], ordered[-skipped]


def kth_smallest(values: Array, k: int, axis: int = 0) -> Array:
    return np.partition(values, k - 1, axis=axis).take(k - 1, axis=axis)


def relative_weights(weights: Array) -> Array:
    """Scale each channel's weights so that equal ones are exactly 1, and their sums are counts."""
    largest = weights.max(axis=0)
    return weights / np.where(largest > 0, largest, 1.0)


def allowance(share: Fraction, weights: Array) -> float:
    """The weight that may be missed, if `share` of the total may."""
    return float(share * Fraction(float(weights.sum())))
