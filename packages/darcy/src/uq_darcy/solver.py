"""-div(a grad u) = f on the unit square, with u = 0 on the boundary."""

import numpy as np
from scipy.linalg import solveh_banded

from uq_core.arrays import Array

TERMS = 12


def random_permeability(rng: np.random.Generator, nodes: int) -> Array:
    """Return exp of a sum of plane waves, rescaled to [0.1, 1], as (y, x).

    The draws do not depend on `nodes`, so one seed is the same medium at every resolution.
    """
    p, q = rng.integers(1, 6, size=(2, TERMS, 1, 1))
    phase = rng.uniform(0, 2 * np.pi, (TERMS, 1, 1))
    amplitude = rng.uniform(0.1, 1, (TERMS, 1, 1))
    x = np.linspace(0, 1, nodes)
    raw = np.exp((amplitude * np.sin(np.pi * (p * x + q * x[:, None]) + phase)).sum(axis=0))
    return 0.1 + 0.9 * (raw - raw.min()) / np.ptp(raw)


def pressure(permeability: Array, forcing: Array | float = 1.0) -> Array:
    """Solve the five-point flux form, with arithmetic face averages, on (y, x) nodes."""
    rows, columns = permeability.shape
    across = (permeability[1:-1, 1:] + permeability[1:-1, :-1]) / 2 * (columns - 1) ** 2
    upward = (permeability[1:, 1:-1] + permeability[:-1, 1:-1]) / 2 * (rows - 1) ** 2

    width = columns - 2
    bands = np.zeros((width + 1, rows - 2, width))
    bands[0] = across[:, 1:] + across[:, :-1] + upward[1:] + upward[:-1]
    bands[1, :, :-1] = -across[:, 1:-1]
    bands[width, :-1] = -upward[1:-1]
    load = np.broadcast_to(forcing, permeability.shape)[1:-1, 1:-1].ravel()
    interior = solveh_banded(bands.reshape(width + 1, -1), load, lower=True)
    return np.pad(interior.reshape(rows - 2, width), 1)
