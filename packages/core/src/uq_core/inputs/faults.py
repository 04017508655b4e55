"""Saying in words what seems to be wrong with a sensor that was set aside."""

import numpy as np

from uq_core.arrays import Array


def name_fault(
    window: Array, expected: Array, at: int, faulty: tuple[int, ...], names: list[str]
) -> str:
    """`window` and `expected` are (steps, sensors), and `at` is one of the `faulty` sensors."""
    name, seen = names[at], np.isfinite(window[:, at])
    readings = window[seen, at]
    errors = np.abs(readings - expected[seen, at])
    if len(readings) < len(window) / 2 or errors.max() > 3 * np.median(errors):
        return f"{name} is spiking"
    for other in faulty:
        if np.abs(readings - expected[seen, other]).mean() < errors.mean() / 3:
            return f"{name} seems swapped with {names[other]}"
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = readings / expected[seen, at]
    ratio = np.median(ratios)
    if ratio > 0 and not 0.6 < ratio < 1.6 and np.ptp(ratios) < 0.2 * ratio:
        return f"{name} seems to be in other units, at {ratio:.3g} times the expected reading"
    return f"{name} disagrees with the other sensors"
