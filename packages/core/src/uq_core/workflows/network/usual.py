"""Measuring what a network's record has shown, and so where its promise ends."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.network import Reports
from uq_core.data.series import repeats
from uq_core.models.kriging.place_model import PlaceModel
from uq_core.models.kriging.process import step_means
from uq_core.sensor.network.network_run import Usual
from uq_core.sensor.network.screening import row_medians, shared_repeats, surprises

_ROOM = 1.25
_LEAST_SURPRISE = 6.0
_ENOUGH_STATIONS = 10
_LEAST_STATIONS = 3
_LEAST_STEPS = 20  # to know how long readings repeat


def usual_of(
    model: PlaceModel, reports: Reports, record: Array, distances: Array, alarm_rate: float
) -> Usual:
    """`reports` are the steps that were fitted, and `record` the values of all steps.

    `distances` are those over which the left-out stations were predicted.
    """
    posterior = model.given(reports)
    known = ~np.isnan(reports.values)
    stations = reports.stations.only(reports.reporting)
    largest = np.sort(surprises(posterior).max(axis=1))
    surprise = _ROOM * np.quantile(largest, 1 - alarm_rate, method="higher")
    fewest = np.quantile(known.sum(axis=1), alarm_rate, method="lower")
    process = model.process
    spread = np.hypot(process.spread, process.lasting.spread if process.lasting else 0)
    levels = _widened(step_means(posterior.reports.values), 0.25)[:, 0]
    return Usual(
        reach=np.array(_ROOM * np.quantile(distances, 0.95)),
        fewest=np.clip(fewest, _LEAST_STATIONS, _ENOUGH_STATIONS),
        static=_widened(stations.columns[..., model.scales.frame.others], 0.05),
        varying=_widened(stations.varying, 0.5),
        levels=levels + 2 * spread * np.array([-1, 1]),
        amplitude=4 * np.maximum(posterior.amplitudes.max(), 1),
        surprises=largest,
        surprise=np.maximum(surprise, _LEAST_SURPRISE),
        repeats=_most_repeats(record),
        medians=row_medians(record.T),
        span=np.quantile(reports.values[known], [0.001, 0.999]),
    )


def _widened(values: Array, share: float) -> Array:
    """(2, columns): the range of each of the last axis, with a share of it added at each end."""
    rows = values.reshape(np.prod(values.shape[:-1]), -1)
    low = np.fmin.reduce(rows)
    high = np.fmax.reduce(rows)
    return np.array([low - share * (high - low), high + share * (high - low)])


def _most_repeats(record: Array) -> Array:
    """A station or two may have been stuck in the record itself, so the longest spells are cut."""
    if len(record) < _LEAST_STEPS:
        return np.full(2, np.inf)
    spells = repeats(record, 1)
    own = np.quantile(spells.max(axis=0), 0.9, method="higher")
    return np.array([2 * own + 5, 2 * shared_repeats(record, spells).max()])
