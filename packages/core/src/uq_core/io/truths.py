"""Truth that arrives in service: whole fields, or a few probes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_core.io.labelled_truths import ALONG, by_station, on_layout, times_of
from uq_core.io.numeric import numbers
from uq_core.io.queries import Query, as_table, read_npy
from uq_core.io.tables.dates import index_by_time
from uq_core.io.tables.long import widened
from uq_core.io.tables.records import column_names, find_columns, sensor_columns
from uq_core.io.tables.steps import step_starts
from uq_core.io.tables.text import read_table


@dataclass(frozen=True, eq=False)
class Truth:
    """For one window. Values are (points or probes, channels), and NaN where not observed."""

    read: Callable[[], Array]
    probes: Probes | None = None
    instants: Array | None = None  # (probes,) microseconds, where the probes have dates


@dataclass(frozen=True, eq=False)
class DatedField:
    """One true field of any geometry, and the time at which it holds."""

    time: np.datetime64
    values: Array


def match_truths(truth: Any, query: Query, layout: Layout) -> tuple[dict[int, Truth], int]:
    """Return the truths by window number, and how many more belong to no window."""
    if isinstance(truth, str | Path):
        truth = _read(Path(truth))
    if hasattr(truth, "coords") and layout.geometry.names:
        truth = by_station(truth, layout)
    if isinstance(truth, dict):
        truth = as_table(truth)
    if isinstance(truth, pd.DataFrame):
        return _probe_table(truth, query, layout)
    if hasattr(truth, "coords"):
        return _labelled(truth, query, layout)
    if isinstance(truth, DatedField):
        (window,) = _windows_of(pd.DatetimeIndex([truth.time]), query, layout, instants=False)
        return ({int(window): _whole(truth.values.view, layout)}, 0) if window >= 0 else ({}, 1)
    fields = numbers("truth", truth)
    if fields.shape == layout.field_shape:
        fields = fields[None]
    if fields.shape != (len(query), *layout.field_shape):
        raise InputError(
            f"The truth has shape {fields.shape}, but these readings need "
            f"{(len(query), *layout.field_shape)}: one field for each window."
        )
    return {at: _whole(fields[at].view, layout) for at in range(len(query))}, 0


def _read(path: Path) -> Any:
    if path.suffix.lower() != ".nc":
        return read_npy(path) if path.suffix.lower() == ".npy" else read_table(path)
    from uq_core.io.netcdf import open_netcdf  # xarray is slow to load

    return open_netcdf(path)


def _whole(read: Callable[[], Any], layout: Layout) -> Truth:
    return Truth(lambda: np.asarray(read(), dtype=np.float64).reshape(layout.geometry.points, -1))


def _windows_of(times: pd.DatetimeIndex, query: Query, layout: Layout, instants: bool) -> Array:
    """Each time's window number, or -1."""
    if query.times is None:
        raise InputError("The truth has dates, but the readings have none to match them with.")
    step = layout.inputs.step if isinstance(layout.inputs, Histories) else None
    if step is None or not step.dated:
        return pd.DatetimeIndex(query.times).get_indexer(times)
    # A probe belongs to the step that holds its time. A field is labelled as readings are.
    starts = step_starts(times, step, pd.Timedelta(0) if instants else None)
    return pd.DatetimeIndex(query.times).get_indexer(starts)


def _columns(table: pd.DataFrame, quantities: tuple[Quantity, ...]) -> Array:
    return sensor_columns(table, Histories(quantities, steps=1)).to_numpy()


def _probe_table(table: pd.DataFrame, query: Query, layout: Layout) -> tuple[dict[int, Truth], int]:
    table = index_by_time(table, "the truth")
    names = [name.casefold() for name in column_names(table)]
    channels = layout.channels
    if len(channels) == 1 and "value" in names:
        channels = (Quantity("value", channels[0].units),)
    axes = tuple(Quantity(axis.name) for axis in layout.geometry.axes)
    if layout.geometry.names and len(channels) == 1:
        placed = len(find_columns(table, (q.name for q in (*axes, *channels)))) > len(axes)
        if not placed or table.iloc[:, names.index(axes[0].name.casefold())].dtype.kind == "O":
            return _station_table(widened(table), query, layout)
    points = _columns(table, axes)
    values = _columns(table, channels)
    if isinstance(table.index, pd.DatetimeIndex):
        windows = _windows_of(table.index, query, layout, instants=True)
    elif "sample" in names:
        windows = _columns(table, (Quantity("sample"),))[:, 0]
        windows = np.where(np.isin(windows, np.arange(len(query))), windows, -1).astype(int)
    elif len(query) == 1:
        windows = np.zeros(len(table), dtype=int)
    else:
        raise InputError(
            f"The readings hold {len(query)} windows, so the probes need a column of dates or a "
            "column `sample` to say which one each belongs to."
        )
    truths = {}
    for window, rows in pd.Series(windows).groupby(windows).indices.items():
        if window >= 0:
            rows = rows[np.lexsort(points[rows].T)]
            probes = Probes.at(layout.geometry, points[rows])
            dated = isinstance(table.index, pd.DatetimeIndex)
            instants = table.index[rows].as_unit("us").asi8 if dated else None
            truths[int(window)] = Truth(values[rows].view, probes, instants)
    return truths, int((windows < 0).sum())


def _station_table(
    table: pd.DataFrame, query: Query, layout: Layout
) -> tuple[dict[int, Truth], int]:
    """A row for each window, and a column for each station that was observed."""
    names = layout.geometry.names or ()
    found = find_columns(table, names)
    if not found:
        raise InputError(f"The truth names none of the run's stations, such as {names[0]}.")
    given = _columns(table, tuple(Quantity(name, layout.channels[0].units) for name in found))
    values = pd.DataFrame(given, columns=list(found)).reindex(columns=names).to_numpy()
    dated = isinstance(table.index, pd.DatetimeIndex)
    windows = _windows_of_fields(table.index if dated else None, len(table), query, layout)
    truths = {int(w): _whole(values[at].view, layout) for at, w in enumerate(windows) if w >= 0}
    return truths, len(windows) - len(truths)


def _windows_of_fields(
    times: pd.DatetimeIndex | None, count: int, query: Query, layout: Layout
) -> Array:
    if times is not None and query.times is not None:
        windows = _windows_of(times, query, layout, instants=False)
    elif count == len(query):
        windows = np.arange(count)
    else:
        raise InputError(f"The truth needs dates, or {len(query)} fields, one for each window.")
    if len(set(windows[windows >= 0])) < (windows >= 0).sum():
        raise InputError("The truth has several fields for one window. Give one for each step.")
    return windows


def _labelled(truth: Any, query: Query, layout: Layout) -> tuple[dict[int, Truth], int]:
    """Take an xarray object, matching its axes by name and its times to the windows."""
    dataset, in_units = on_layout(truth, layout)
    axes = [axis.name for axis in layout.geometry.axes]
    times = times_of(dataset) if query.times is not None else None
    windows = _windows_of_fields(times, dataset.sizes[ALONG], query, layout)

    def read(at: int) -> Array:
        return in_units(dataset.isel({ALONG: at}).to_dataarray().transpose(*axes, ...).values)

    found = {int(w): _whole(partial(read, at), layout) for at, w in enumerate(windows) if w >= 0}
    return found, len(windows) - len(found)
