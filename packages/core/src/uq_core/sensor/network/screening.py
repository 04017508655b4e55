"""Finding the readings, and the steps, that are unlike any in a network's record."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.network import Reports
from uq_core.models.kriging.place_model import PlaceModel, Posterior

_ROUNDS = 4
# A wrong reading makes its neighbours look wrong too, but less so.
_NEARLY_WORST = 0.6
_GAUSSIAN_MEDIAN = 0.6745


@dataclass(frozen=True, eq=False)
class Screened:
    """Some steps, with the readings that disagree set aside."""

    posterior: Posterior
    disagreeing: Array  # (steps, stations)
    expected: Array  # (steps, stations): what the others made of those, on the model's scale
    largest: Array  # (steps,): the largest surprise of all readings
    left: Array  # (steps,): that of the readings that are in use


def screen(model: PlaceModel, reports: Reports, limit: float) -> Screened:
    """Set aside the most surprising readings in turn, until none is over the limit."""
    disagreeing = np.zeros(reports.values.shape, dtype=bool)
    expected = np.full(reports.values.shape, np.nan)
    posterior = model.given(reports)
    found = surprises(posterior)
    largest = found.max(axis=1)
    for _ in range(_ROUNDS):
        worst = (found > limit) & (found >= _NEARLY_WORST * found.max(axis=1, keepdims=True))
        if not worst.any():
            break
        disagreeing |= worst
        expected[worst] = posterior.left_out.mean[worst]
        posterior = model.given(reports.without(disagreeing))
        found = surprises(posterior)
    return Screened(posterior, disagreeing, expected, largest, found.max(axis=1))


def surprises(posterior: Posterior) -> Array:
    """(steps, stations): each reading's error in deviations, as wide as its step calls for."""
    mean, variance = posterior.left_out
    errors = np.abs(posterior.reports.values - mean) / np.sqrt(variance)
    usual = row_medians(errors) / _GAUSSIAN_MEDIAN
    return np.nan_to_num(errors / np.fmax(usual, 1)[:, None])


def row_medians(values: Array) -> Array:
    """The lower median of each row's numbers, and NaN for a row with none."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    return np.sort(values, axis=1)[np.arange(len(values)), (counts - 1) // 2]


def shared_repeats(values: Array, repeats: Array) -> Array:
    """(steps,): how often most of the stations that report have repeated their reading."""
    return np.nan_to_num(row_medians(np.where(np.isnan(values), np.nan, repeats)))
