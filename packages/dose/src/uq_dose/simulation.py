"""Simulated solar activity and the counts that it would cause."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from uq_core.arrays import Array
from uq_dose.stations import STATIONS

DAYS = pd.date_range("2001-01-01", periods=8400, unit="s")
_CYCLE_DAYS = 11 * 365.25
_NOISE = 0.0025  # from day to day, as a share of the rate; real stations show 0.2-0.4%
_DRIFT = 0.004  # slow changes of efficiency


def simulate(seed: int) -> tuple[pd.DataFrame, Array]:
    """Return daily counts of the twelve stations, and the solar activity index W behind them."""
    rng = np.random.default_rng(seed)
    activity = _activity(rng)
    counts = {}
    for name, station in STATIONS.items():
        efficiency = 1 + _DRIFT * _wander(rng, 700) + _NOISE * rng.standard_normal(len(DAYS))
        counts[name] = station.quiet_rate * (1 - station.sensitivity * activity / 100) * efficiency
    return pd.DataFrame(counts, index=DAYS), activity


def _wander(rng: np.random.Generator, days: float) -> Array:
    """A stationary random series of unit variance that forgets over so many days."""
    memory = np.exp(-1 / days)
    shocks = np.sqrt(1 - memory**2) * rng.standard_normal(len(DAYS))
    shocks[0] = rng.standard_normal()
    return lfilter([1], [1, -memory], shocks)


def _activity(rng: np.random.Generator) -> Array:
    day = np.arange(len(DAYS))
    cycle = (1 + np.cos(2 * np.pi * (day - 400) / _CYCLE_DAYS)) / 2
    slow = 10 + 80 * cycle * (1 + 0.12 * _wander(rng, 1500)) + 2.5 * _wander(rng, 120)
    rotation = (1.5 + 3 * cycle) * np.sin(2 * np.pi * day / 27 + _wander(rng, 200))
    # Forbush decreases: sudden, commoner at solar maximum, and gone within a week or two.
    onsets = rng.random(len(DAYS)) < 0.003 + 0.025 * cycle
    storms = lfilter([1], [1, -np.exp(-1 / 4)], onsets * rng.gamma(1.5, 11, len(DAYS)))
    return np.clip(slow + rotation + storms + 1.5 * _wander(rng, 3), 0, 200)
