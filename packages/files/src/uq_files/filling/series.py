"""Looking along time in a (steps, points) array that has NaN at its gaps."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from uq_core.arrays import Array
from uq_core.data.layout import DAY

_YEAR = 365.25 * DAY
# Each cycle's length, its most harmonics, and how many of it a record must span.
_CYCLES = ((DAY, 3, 4), (_YEAR, 2, 1.9))
_ALTERNATIONS = 3


def calendar_terms(times: Array | None, steps: int) -> Array:
    """(steps, terms): a constant, and the harmonics of the day and year that the record shows."""
    terms = [np.ones(steps)]
    if times is None or steps < 2:
        return np.column_stack(terms)
    seconds = (times - times[0]) / np.timedelta64(1, "s")
    spacing = np.median(np.diff(seconds))
    for length, most, repeats in _CYCLES:
        for harmonic in range(1, most + 1):
            if seconds[-1] >= repeats * length and 3 * harmonic * spacing <= length:
                angle = 2 * np.pi * harmonic * seconds / length
                terms += [np.cos(angle), np.sin(angle)]
    return np.column_stack(terms)


def nearest_readings(known: Array) -> tuple[Array, Array]:
    """The steps of the last reading up to each step, and of the next from it on.

    Where there is none, the step lies a whole record's length outside.
    """
    length = len(known)
    steps = np.arange(length, dtype=np.int32)[:, None]
    before = np.maximum.accumulate(np.where(known, steps, -length))
    after = np.minimum.accumulate(np.where(known, steps, 2 * length)[::-1])[::-1]
    return before, after


def steps_from_reading(known: Array) -> Array:
    before, after = nearest_readings(known)
    steps = np.arange(len(known), dtype=np.int32)[:, None]
    return np.minimum(steps - before, after - steps)


def bridged(values: Array) -> Array:
    """Straight lines across the gaps, level at the ends, and 0 at a point with no reading."""
    known = ~np.isnan(values)
    result = np.nan_to_num(values)
    before, after = nearest_readings(known)
    steps, points = np.nonzero(~known & known.any(axis=0))
    first = before[steps, points]
    last = after[steps, points]
    first = np.where(first < 0, last, first)
    last = np.where(last >= len(values), first, last)
    share = (steps - first) / np.maximum(last - first, 1)
    start = values[first, points]
    result[steps, points] = start + share * (values[last, points] - start)
    return result


def running_mean(values: Array, width: int) -> Array:
    """Of the readings in a centred window, and NaN where it holds none."""
    counts = uniform_filter1d(np.isfinite(values).astype(np.float32), width, 0, mode="constant")
    sums = uniform_filter1d(np.nan_to_num(values), width, 0, mode="constant")
    return sums / np.where(counts > 0.5 / width, counts, np.nan)


def mean_of_readings(values: Array, axis: int) -> Array:
    """Like `np.nanmean` with the axis kept, and silent where there is no reading."""
    counts = np.isfinite(values).sum(axis=axis, keepdims=True).astype(values.dtype)
    return np.nansum(values, axis=axis, keepdims=True) / np.where(counts > 0, counts, np.nan)


def levels_and_swing(values: Array, learning: Array | slice = slice(None)) -> tuple[Array, Array]:
    """Each point's level as (1, points), and what all points share at each step as (steps, 1)."""
    levels = np.zeros((1, values.shape[1]), values.dtype)
    for _ in range(_ALTERNATIONS):
        swing = bridged(mean_of_readings(values - levels, axis=1))
        levels = np.nan_to_num(mean_of_readings((values - swing)[learning], axis=0))
    return levels, swing


def cycles_of(whole: Array, terms: Array, learning: Array) -> Array:
    """(terms, points): each point's mean and harmonics, from a record with no gaps."""
    seen = terms[learning]
    ridge = np.diag([0.0] + [1.0] * (terms.shape[1] - 1))
    return np.linalg.solve(seen.T @ seen + ridge, seen.T @ whole[learning])
