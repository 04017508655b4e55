"""Whether a test shows that the promise was kept, that it was missed, or too little to tell."""

from math import isqrt, sqrt
from statistics import NormalDist
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.guarantee import Guarantee
from uq_core.evaluation.intervals import (
    CONSISTENT_TAIL,
    TAIL,
    consistent_range,
    coverage_interval,
    share_interval,
)
from uq_core.evaluation.verdict import Verdict

# Multiples of the promised miss rate. A band has missed if it surely misses more than the first
# on a record, or than the second where its calibration samples may have been unlucky.
_MISSED_IN_TIME = 1.2
_MISSED = 2.0
# It has kept its promise if it missed no more than the first, and surely less than the second.
_KEPT = 1.5
_SURELY_KEPT = 3.0
_MOST_PER_FIELD = 10  # independent values that one field can count for


def judged(
    kept: Array, risk: float, calibration: Calibration | Guarantee, ordered: bool, failing: int
) -> dict[str, Any]:
    """The entry `promised` of metrics.json.

    Args:
        kept: for each test field, its share of the promised kind.
        failing: how many values were promised a rate of their own, and surely missed it.
    """
    rate = float(kept.mean())
    low, high = _interval(kept, ordered)
    confidence = calibration.level.confidence
    # The range assumes independent fields, so it says nothing of a time series.
    expected = None
    if not ordered:
        expected = consistent_range(risk, calibration.samples, len(kept), confidence)
    missed = high < 1 - risk * (_MISSED_IN_TIME if ordered else _MISSED)
    if failing or missed or (expected and rate < expected[0] - 1e-12):
        verdict = Verdict.MISSED
    elif len(kept) + 1 >= 1 / risk and rate >= 1 - _KEPT * risk and low >= 1 - _SURELY_KEPT * risk:
        verdict = Verdict.KEPT
    else:
        verdict = Verdict.TOO_FEW
    return {
        "target": 1 - risk,
        "rate": rate,
        "interval": (low, high),
        "expected_range": expected,
        "failing_values": failing,
        "verdict": verdict.value,
        "met": verdict is not Verdict.MISSED,
    }


def failing_values(misses: Array, counts: Array, calibration: Calibration, ordered: bool) -> Array:
    """(points, channels): where the test missed more often than chance allows at any of them."""
    failing = np.zeros(counts.shape, dtype=bool)
    independent = np.ceil(np.sqrt(counts) if ordered else counts).astype(int)
    tail = CONSISTENT_TAIL / max(1, int(np.count_nonzero(counts)))
    for count in np.unique(independent[counts > 0]).tolist():
        alike = independent == count
        least = consistent_range(calibration.level.alpha, calibration.samples, count, tail=tail)[0]
        failing[alike] = 1 - misses[alike] / counts[alike] < least - 1e-12
    return failing


def _interval(shares: Array, ordered: bool) -> tuple[float, float]:
    """Shares that are steadier than passes and failures count as more than one of those each."""
    count = len(shares)
    groups = np.array_split(shares, isqrt(count) if ordered else count)
    if len(groups) < 4 or (not ordered and np.isin(shares, (0, 1)).all()):
        return coverage_interval(shares, ordered)
    mean = float(shares.mean())
    if mean == 1:  # nothing is then known of how misses would gather
        return share_interval(mean, count)
    from scipy.special import stdtrit

    student = stdtrit(len(groups) - 1, 1 - TAIL) / NormalDist().inv_cdf(1 - TAIL)
    variance = student**2 * np.var([group.mean() for group in groups], ddof=1) / len(groups)
    alike = mean * (1 - mean) / max(float(variance), 1e-300)
    least = sqrt(count) if ordered else count
    return share_interval(mean, float(np.clip(alike, least, _MOST_PER_FIELD * count)))
