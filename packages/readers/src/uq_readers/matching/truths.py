"""Truth that arrives in service: whole fields, or a few probes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Histories, Layout, Step
from uq_core.data.missing import without
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io import DatedField, Matched, Truth, convert
from uq_readers.labelled.truths import ALONG, on_layout, ticks_of, times_of
from uq_readers.matching.readings import as_table
from uq_readers.names import split_units
from uq_readers.steps.dated import step_starts
from uq_readers.steps.numbered import timed_readings
from uq_readers.tables.columns import columns_of, coordinate_columns, find_columns
from uq_readers.tables.long import in_units, widened
from uq_readers.tables.roles import Roles
from uq_readers.tables.table import Table


def match_truths(truth: Any, observed: Observations, layout: Layout) -> Matched:
    """Return the truths by window number, and how many more belong to no window."""
    if isinstance(truth, Path) and truth.suffix.lower() == ".nc":
        from uq_readers.labelled.netcdf import open_netcdf  # xarray is slow to load

        truth = open_netcdf(truth)
    if isinstance(truth, Path | dict | pd.DataFrame):
        table = as_table(truth, layout.inputs, layout.channels, layout.geometry.axes)
        table.warn()
        return _probe_table(table, observed, layout)
    if isinstance(truth, DatedField):
        field = without(layout.inputs.missing, truth.values)
        (window,) = _windows_of(pd.DatetimeIndex([truth.time]), observed, layout, instants=False)
        return ({int(window): Truth.whole(field.view, layout)}, 0) if window >= 0 else ({}, 1)
    dataset, read = on_layout(truth, layout)
    times = None if observed.times is None else times_of(dataset)
    if observed.ticks is not None:
        times = ticks_of(dataset, layout.inputs.time_units)
    return _fields(read, times, dataset.sizes[ALONG], observed, layout)


def _windows_of(
    times: pd.DatetimeIndex, observed: Observations, layout: Layout, instants: bool
) -> Array:
    """Each time's window number, or -1."""
    if observed.times is None:
        raise InputError("The truth has dates, but the readings have none to match them with.")
    step = layout.inputs.step
    if step is not None and step.dated:
        # A probe belongs to the step that holds its time. A field is labelled as readings are.
        times = step_starts(times, step, pd.Timedelta(0) if instants else None)
    return pd.DatetimeIndex(observed.times).get_indexer(times)


def _windows_at(ticks: Array, observed: Observations, layout: Layout) -> Array:
    """The same for times that are plain numbers, which must be within a quarter of a step."""
    assert observed.ticks is not None
    step = layout.inputs.step or Step()
    tolerance = 0.25 * step.length or 1e-9 * np.abs(observed.ticks).max()
    return pd.Index(observed.ticks).get_indexer(ticks, "nearest", tolerance=tolerance)


def _row_ticks(table: pd.DataFrame, observed: Observations, layout: Layout) -> Array | None:
    """The rows' times, where both they and the readings' are plain numbers."""
    kind = layout.inputs
    if observed.ticks is None or not isinstance(kind, Histories):
        return None
    taken = [own.name for own in (*layout.channels, *layout.geometry.axes)]
    found = find_columns(table, taken).values()
    rest = table.iloc[:, np.setdiff1d(np.arange(table.shape[1]), [at for at, _ in found])]
    times = timed_readings(rest, replace(kind, channels=(), instruments=(), strides=())).index
    return times.to_numpy() if times.name and times.dtype.kind == "f" else None


def _probe_table(given: Table, observed: Observations, layout: Layout) -> Matched:
    table = given.frame
    channels = [channel.name for channel in layout.channels]
    axes = [axis.name for axis in layout.geometry.axes]
    # One search for all, so that no column serves both an axis `t` and a channel `T`.
    found = find_columns(table, [*axes, *channels, "value", "sample"])
    if layout.geometry.names and len(channels) == 1:
        placed = set(axes) <= set(found) and bool({"value", *channels} & set(found))
        if not placed or table.dtypes.iloc[found[axes[0]][0]].kind == "O":
            return _station_table(widened(given), observed, layout)
    if absent := [name for name in axes if name not in found]:
        raise InputError(
            f"The truth has no column {', '.join(absent)}. Give each probe its {', '.join(axes)}."
        )
    placing = [found[name][0] for name in axes]
    points = coordinate_columns(table.iloc[:, placing], layout.geometry.axes)
    values = _probe_values(given, found, layout)
    if dated := isinstance(table.index, pd.DatetimeIndex):
        windows = _windows_of(table.index, observed, layout, instants=True)
    elif "sample" in found:
        windows = columns_of(table, [Quantity("sample")])["sample"]
        windows = np.where(np.isin(windows, np.arange(len(observed))), windows, -1).astype(int)
    elif (ticks := _row_ticks(table, observed, layout)) is not None:
        windows = _windows_at(ticks, observed, layout)
    elif len(observed) == 1:
        windows = np.zeros(len(table), dtype=int)
    else:
        raise InputError(
            f"The readings hold {len(observed)} windows, so the probes need a column of times or a "
            "column `sample` to say which one each belongs to."
        )
    truths = {}
    for window, rows in pd.Series(windows).groupby(windows).indices.items():
        if window >= 0:
            rows = rows[np.lexsort(points[rows].T)]
            probes = Probes.at(layout.geometry, points[rows])
            instants = table.index[rows].as_unit("us").asi8 if dated else None
            truths[int(window)] = Truth(values[rows].view, probes, instants)
    return truths, int((windows < 0).sum())


def _probe_values(given: Table, found: dict[str, tuple[int, str]], layout: Layout) -> Array:
    """(probes, channels) in the run's units. A lone channel's column may be called `value`."""
    table = given.frame
    channels = layout.channels
    name = "value" if "value" in found else channels[0].name
    if len(channels) > 1 or name not in found:
        axes = {found[axis.name][0] for axis in layout.geometry.axes}
        others = [at for at in range(table.shape[1]) if at not in axes]
        return columns_of(table.iloc[:, others], channels, layout.inputs.missing).to_numpy()
    roles = Roles(table, given.options, [name])
    values, (units,) = in_units(roles, found[name][0], np.zeros(len(table), int))
    units = units if split_units(name)[0] == name else ""
    return convert(values, units, channels[0].units, name)[:, None]


def _station_table(table: pd.DataFrame, observed: Observations, layout: Layout) -> Matched:
    """A row for each window, and a column for each station that was observed."""
    names = layout.geometry.names or ()
    found = find_columns(table, names)
    if not found:
        raise InputError(f"The truth names none of the run's stations, such as {names[0]}.")
    stations = [Quantity(name, layout.channels[0].units) for name in found]
    values = columns_of(table, stations, layout.inputs.missing).reindex(columns=names).to_numpy()
    times = table.index if observed.ticks is None else _row_ticks(table, observed, layout)
    return _fields(values.__getitem__, times, len(table), observed, layout)


def _fields(
    read: Callable[[int], Array], times: Any, count: int, observed: Observations, layout: Layout
) -> Matched:
    """Match whole fields to the windows: by their times if both have some, or else by position."""
    if isinstance(times, pd.DatetimeIndex) and observed.times is not None:
        windows = _windows_of(times, observed, layout, instants=False)
    elif isinstance(times, np.ndarray):
        windows = _windows_at(times, observed, layout)
    elif count == len(observed):
        windows = np.arange(count)
    else:
        raise InputError(
            f"The truth needs times like those of the readings, or {len(observed)} fields, one "
            "for each window."
        )
    found = {
        int(w): Truth.whole(partial(read, at), layout) for at, w in enumerate(windows) if w >= 0
    }
    if len(found) < (windows >= 0).sum():
        raise InputError("The truth has several fields for one window. Give one for each step.")
    return found, count - len(found)
