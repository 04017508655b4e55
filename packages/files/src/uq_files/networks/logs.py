"""From the stations of a log to the windows that a network takes."""

import warnings

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Step
from uq_core.data.network import NetworkLayout, Places
from uq_core.data.series import repeats
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io import convert
from uq_files.networks.columns import check_positions, named, positions_in, with_gaps_filled
from uq_files.networks.sites import Sites, stacked, standing
from uq_readers import at_steps, listing, match_names, partly_logged, step_labels

# Shares of the network's extent. A name vouches for a position that was rounded.
_SAME_PLACE = 1e-5
_NOT_MOVED = 2e-3


def observations_of(sites: Sites, layout: NetworkLayout, units: str) -> Observations:
    """What the log does not say of one of the run's own stations is taken from the run."""
    assert sites.readings is not None
    field = layout.channels[0]
    covariates = layout.covariates
    values = sites.variables[sites.readings]()
    values = convert(values, sites.readings.units or units, field.units, field.name)
    given = columns_in(sites, layout)
    numbers = station_numbers(sites, given, layout)
    own = len(layout.columns)
    slots = np.where(numbers < 0, own + np.cumsum(numbers < 0) - 1, numbers)
    names = [sensor.name for sensor in layout.inputs.channels]
    names += [sites.names[at] if sites.names else f"new {at}" for at in np.flatnonzero(numbers < 0)]

    def placed(array: Array) -> Array:
        whole = np.full((len(array), len(names), *array.shape[2:]), np.nan)
        whole[:, slots] = array
        return whole

    every = np.arange(len(names))
    own_numbers = np.where(every < own, every, -1)
    # The first position of a sensor that moves says nothing of its present one.
    standing_numbers = np.where(np.isin(every, covariates.moving), -1, own_numbers)
    columns = completed(placed(given), standing_numbers, layout)
    varying = placed(stacked([_varying(sites, each) for each in covariates.varying], sites.count))
    stations = Places(columns, varying, own_numbers, tuple(names))
    values = _without_unplaced(placed(values), stations, sites, layout)
    known = ~np.isnan(values)
    check_positions(stations, known, covariates.axes, sites.origin)
    for at, quantity in enumerate(covariates.static, len(covariates.axes)):
        lacking = (known & np.isnan(columns[..., at])).any(axis=0)
        if lacking.any() and sites.named(quantity.name) is None:
            raise InputError(
                f"The station {named(stations, lacking)} is new or has moved, so the run needs its "
                f"{quantity.name}. Add that to {sites.origin}."
            )
    stations = with_gaps_filled(stations, covariates.axes, covariates.static, known, warnings.warn)
    return _windows(values, stations, sites, layout.inputs.step or Step())


def columns_in(sites: Sites, layout: NetworkLayout) -> Array:
    """(steps or 1, sites, columns), with NaN for what the sites do not say."""
    covariates = layout.covariates
    sites.rename_for(covariates.static)
    absent = np.full((1, sites.count), np.nan)
    layers = positions_in(sites, covariates) or []
    layers += [absent] * (len(covariates.axes) - len(layers))
    for quantity in covariates.static:
        layers.append(absent if (own := sites.values(quantity)) is None else standing(own))
    return stacked(layers, sites.count)


def completed(columns: Array, numbers: Array, layout: NetworkLayout) -> Array:
    """Add what the run knows of its own stations, unless they are said to stand elsewhere."""
    axes = min(2, len(layout.covariates.axes))
    stored = layout.columns[numbers]
    away = np.abs(columns - stored)[..., :axes]
    elsewhere = away > _NOT_MOVED * np.ptp(layout.columns[:, :axes], axis=0).max()
    there = (numbers >= 0)[:, None] & ~elsewhere.any(axis=2, keepdims=True)
    return np.where(np.isnan(columns) & there, stored, columns)


def station_numbers(sites: Sites, columns: Array, layout: NetworkLayout) -> Array:
    """Which of the run's stations each site is, or -1: by its name, or else by its position."""
    from scipy.spatial import KDTree

    numbers = np.full(sites.count, -1)
    own = [sensor.name for sensor in layout.inputs.channels]
    axes = len(layout.covariates.axes)
    positions = standing(columns.reshape(len(columns), -1)).reshape(-1, *columns.shape[1:])[
        0, :, :axes
    ]
    placed = np.flatnonzero(np.isfinite(positions).all(axis=1))
    if sites.names:
        found = match_names(own, sites.names)
        numbers[list(found.values())] = [at for at, name in enumerate(own) if name in found]
    elif not len(placed) and sites.count == len(own):
        return np.arange(sites.count)
    free = np.setdiff1d(np.arange(len(own)), numbers)
    asked = placed[numbers[placed] < 0]
    if len(free) and len(asked):
        stored = layout.columns[:, :axes]
        near = _SAME_PLACE * np.ptp(stored, axis=0).max()
        distances, nearest = KDTree(stored[free]).query(
            positions[asked], 2, distance_upper_bound=near
        )
        # Of several at one position, none is known to be the run's.
        alone = np.isfinite(distances[:, 0]) & np.isinf(distances[:, 1])
        alone &= np.bincount(nearest[:, 0])[nearest[:, 0]] == 1
        numbers[asked[alone]] = free[nearest[alone, 0]]
    return numbers


def on_steps(values: Array, times: pd.Index, step: Step) -> pd.DataFrame:
    """The mean of each step's (times, columns), by the step's start."""
    frame = pd.DataFrame(values, times)
    dated = isinstance(times, pd.DatetimeIndex) and step.dated
    return frame.groupby(step_labels(times, step, slow=True)).mean() if dated else frame


def _varying(sites: Sites, quantity: Quantity) -> Array:
    if (values := sites.values(quantity)) is None:
        raise InputError(
            f"The run needs {quantity.name} at each station and time, but {sites.origin} has only "
            f"{listing(own.name for own in sites.variables)}. Give a table with a row for each "
            "station and time, or a NetCDF file, that holds it."
        )
    return values


def _without_unplaced(
    values: Array, stations: Places, sites: Sites, layout: NetworkLayout
) -> Array:
    unplaced = np.isnan(stations.columns[..., 0]) & ~np.isnan(values)
    if not unplaced.any():
        return values
    axes = listing(axis.name for axis in layout.covariates.axes)
    words = (
        f"In {sites.origin}, {named(stations, unplaced.any(axis=0))} has readings with no known "
        f"position. Give its rows the columns {axes}"
    )
    values = np.where(unplaced, np.nan, values)
    if np.isnan(values).all():
        raise InputError(f"{words}. The run's own stations are {listing(stations.names or (), 8)}.")
    warnings.warn(f"{words}, or they are left out.", stacklevel=2)
    return values


def _windows(values: Array, stations: Places, sites: Sites, step: Step) -> Observations:
    """One for each step that has a row. Finer readings are averaged, as any run's are."""
    times = sites.times
    dates = times if isinstance(times, pd.DatetimeIndex) else None
    ticks = times if dates is None and times is not None and times.name is not None else None
    partial = None
    if sites.unfinished:
        partial = np.zeros((len(values), 1, values.shape[1]), dtype=bool)
        partial[-1] = ~np.isnan(values[-1])
    if step.dated and ticks is not None:
        raise InputError(
            f"The readings' {ticks.name} holds plain numbers, but the run's times are dates. State "
            "their form, as in --set date_format=excel or unix."
        )
    if dates is not None and step.dated:
        labels = step_labels(dates, step, slow=True)
        if not labels.is_unique:
            readings = pd.DataFrame(values, dates)
            record = at_steps(readings, step, slow=True)
            partial = partly_logged(readings, record, step)
            logged = record.index.isin(labels)
            values = record.to_numpy()[logged]
            partial = None if partial is None else partial[logged, None]
            columns = _by_step(stations.columns, labels, "last")
            varying = _by_step(stations.varying, labels, "mean")
            stations = Places(columns, varying, stations.numbers, stations.names)
        dates = labels.unique()
    return Observations(
        values[:, None],
        times=None if dates is None else dates.to_numpy("M8[us]"),
        repeats=None if times is None else repeats(values, 1),
        partial=partial,
        in_order=times is not None,
        stations=stations,
        ticks=None if ticks is None else ticks.to_numpy(),
    )


def _by_step(values: Array, labels: pd.DatetimeIndex, how: str) -> Array:
    if len(values) == 1:
        return values
    found = pd.DataFrame(values.reshape(len(values), -1)).groupby(labels).agg(how).to_numpy()
    return found.reshape(len(found), *values.shape[1:])
