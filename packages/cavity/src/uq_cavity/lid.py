"""Smooth random lid-speed histories."""

import numpy as np
from scipy.special import ndtr

from uq_core.arrays import Array

STEPS = 90
FASTEST = 1.0  # m/s


def draw_history(rng: np.random.Generator, slowest: float, smoothness: float) -> Array:
    """Lid speeds (STEPS,) at equal intervals, each uniform between `slowest` and FASTEST.

    A Gaussian process with a squared-exponential covariance, mapped through its own distribution
    function. `smoothness` is its correlation time as a share of the duration. Its Fourier series
    has twice the duration as its period, so the two ends are not tied together.
    """
    frequencies = np.pi * np.arange(np.ceil(3 / smoothness))  # the next weighs under 1e-9
    weights = np.exp(-((frequencies * smoothness) ** 2) / 4)
    weights[0] /= np.sqrt(2)
    weights /= np.linalg.norm(weights)
    phases = np.outer(np.linspace(0, 1, STEPS), frequencies)
    cosines, sines = weights * rng.standard_normal((2, len(weights)))
    process = np.cos(phases) @ cosines + np.sin(phases) @ sines
    return slowest + (FASTEST - slowest) * ndtr(process)
