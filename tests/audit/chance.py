"""The range that chance allows."""

from math import ceil

from scipy.stats import betabinom

# For one check. A find of this kind must also recur on fresh data: see search.py.
CHANCE = 1e-3


def most_misses(windows: int, risk: float, calibration: float, dependence: float, units=1) -> float:
    """How many of so many windows a sound band may miss, at the worst of so many units.

    A band calibrated on n fields has a miss rate that is beta-distributed around `risk`. Windows
    that depend on one another count as fewer, in calibration and in service alike.
    """
    trials, fields = ceil(windows / dependence), calibration / dependence + 1
    allowed = betabinom.ppf(1 - CHANCE / units, trials, risk * fields, (1 - risk) * fields)
    return dependence * float(allowed)
