"""Naming what seems to be wrong with a sensor that was set aside."""

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.reasons import Cause, Reason


def name_fault(
    window: Array, expected: Array, at: int, faulty: tuple[int, ...], names: list[str]
) -> Reason:
    """`window` and `expected` are (steps, sensors), and `at` is one of the `faulty` sensors."""
    name = (names[at],)
    seen = np.isfinite(window[:, at])
    readings = window[seen, at]
    errors = np.abs(readings - expected[seen, at])
    if len(readings) < len(window) / 2 or errors.max() > 3 * np.median(errors):
        return Reason(Cause.SPIKING, name)
    for other in faulty:
        if np.abs(readings - expected[seen, other]).mean() < errors.mean() / 3:
            return Reason(Cause.SWAPPED, name, {"other": names[other]})
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = readings / expected[seen, at]
    ratio = np.median(ratios)
    if ratio > 0 and not 0.6 < ratio < 1.6 and np.ptp(ratios) < 0.2 * ratio:
        return Reason(Cause.OTHER_UNITS, name, {"ratio": float(ratio)})
    return Reason(Cause.DISAGREES, name)
