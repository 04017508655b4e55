"""How far a measured coverage can be trusted. The unit of evidence is the field."""

from math import log, sqrt
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.ranks import conformal_rank

TAIL = 0.025
CONSISTENT_TAIL = 0.0005


def coverage_interval(shares: Array, ordered: bool = False) -> tuple[float, float]:
    """A 95% interval on the expected value of per-field shares in [0, 1].

    Independent passes and failures get Clopper-Pearson. Other shares get Hoeffding's KL bound,
    which holds however the points of a field are correlated. In a time series, each block of
    sqrt(n) consecutive fields counts as one.
    """
    from scipy.special import betaincinv

    count = len(shares)
    mean = float(np.mean(shares))
    if not ordered and np.isin(shares, (0, 1)).all():
        passes = round(mean * count)
        low = betaincinv(passes, count - passes + 1, TAIL) if passes else 0.0
        high = betaincinv(passes + 1, count - passes, 1 - TAIL) if passes < count else 1.0
        return float(low), float(high)
    return share_interval(mean, sqrt(count) if ordered else count)


def share_interval(mean: float, count: float) -> tuple[float, float]:
    """Hoeffding's KL interval, at 95%, for the mean of so many independent shares."""
    from scipy.optimize import brentq

    budget = log(1 / TAIL) / count

    def excess(share: float) -> float:
        return surprise(mean, share) - budget

    def bound(end: float, inside: float) -> float:
        return float(brentq(excess, inside, mean)) if excess(inside) > 0 else end

    return bound(0.0, 1e-12), bound(1.0, 1 - 1e-12)


def surprise(seen: Any, due: float) -> Any:
    """The Kullback-Leibler divergence of a share that was seen from the one that was due.

    By Chernoff's bound, n independent shares have such a mean by a chance of exp(-n times this).
    """
    pairs = ((seen, due), (1 - seen, 1 - due))
    return sum(share * np.log((share + 1e-300) / (usual + 1e-300)) for share, usual in pairs)


def consistent_range(
    risk: float,
    calibration: int,
    test: int,
    confidence: float | None = None,
    tail: float = CONSISTENT_TAIL,
) -> tuple[float, float]:
    """Where the pass rate of a valid band falls 99.9% of the time: a beta-binomial range."""
    from scipy.special import betaln

    rank = min(conformal_rank(risk, calibration, confidence), calibration)
    passes = np.arange(test + 1)
    logs = betaln(passes + rank, test - passes + calibration + 1 - rank)
    logs -= betaln(passes + 1, test - passes + 1)
    mass = np.exp(logs - logs.max())
    low, high = np.searchsorted(np.cumsum(mass / mass.sum()), [tail, 1 - tail])
    return float(low / test), float(high / test)
