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
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io.labelled_truths import ALONG, on_layout, times_of
from uq_core.io.numeric import numbers
from uq_core.io.points import coordinate_columns
from uq_core.io.queries import as_table, read_npy
from uq_core.io.tables.dates import index_by_time
from uq_core.io.tables.long import in_one_unit, widened
from uq_core.io.tables.records import find_columns, sensor_columns, without
from uq_core.io.tables.steps import step_starts
from uq_core.io.tables.text import read_table
from uq_core.io.tables.units import convert, split_units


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


def match_truths(
    truth: Any, observed: Observations, layout: Layout
) -> tuple[dict[int, Truth], int]:
    """Return the truths by window number, and how many more belong to no window."""
    if isinstance(truth, str | Path):
        truth = _read(Path(truth))
    if isinstance(truth, dict):
        truth = as_table(truth)
    if isinstance(truth, pd.DataFrame):
        return _probe_table(truth, observed, layout)
    if hasattr(truth, "coords"):
        return _labelled(truth, observed, layout)
    if isinstance(truth, DatedField):
        (window,) = _windows_of(pd.DatetimeIndex([truth.time]), observed, layout, instants=False)
        field = _whole(without(layout.inputs.missing, truth.values).view, layout)
        return ({int(window): field}, 0) if window >= 0 else ({}, 1)
    fields = numbers("truth", truth)
    if fields.shape == layout.field_shape:
        fields = fields[None]
    if fields.shape != (len(observed), *layout.field_shape):
        raise InputError(
            f"The truth has shape {fields.shape}, but these readings need "
            f"{(len(observed), *layout.field_shape)}: one field for each window."
        )

    def read(at: int) -> Array:
        return without(layout.inputs.missing, fields[at].astype(np.float64))

    return {at: _whole(partial(read, at), layout) for at in range(len(observed))}, 0


def _read(path: Path) -> Any:
    if path.suffix.lower() != ".nc":
        return read_npy(path) if path.suffix.lower() == ".npy" else read_table(path)
    from uq_core.io.netcdf import open_netcdf  # xarray is slow to load

    return open_netcdf(path)


def _whole(read: Callable[[], Any], layout: Layout) -> Truth:
    return Truth(lambda: np.asarray(read(), dtype=np.float64).reshape(layout.geometry.points, -1))


def _windows_of(
    times: pd.DatetimeIndex, observed: Observations, layout: Layout, instants: bool
) -> Array:
    """Each time's window number, or -1."""
    if observed.times is None:
        raise InputError("The truth has dates, but the readings have none to match them with.")
    step = layout.inputs.step if isinstance(layout.inputs, Histories) else None
    if step is None or not step.dated:
        return pd.DatetimeIndex(observed.times).get_indexer(times)
    # A probe belongs to the step that holds its time. A field is labelled as readings are.
    starts = step_starts(times, step, pd.Timedelta(0) if instants else None)
    return pd.DatetimeIndex(observed.times).get_indexer(starts)


def _columns(
    table: pd.DataFrame, quantities: tuple[Quantity, ...], missing: float | None = None
) -> Array:
    return sensor_columns(table, Histories(quantities, steps=1, missing=missing)).to_numpy()


def _probe_table(
    table: pd.DataFrame, observed: Observations, layout: Layout
) -> tuple[dict[int, Truth], int]:
    table = index_by_time(table, "the truth")
    geometry, channels = layout.geometry, layout.channels
    axes = [axis.name for axis in geometry.axes]
    # One search for all, so that no column serves both an axis `t` and a channel `T`.
    found = find_columns(table, [*axes, *(c.name for c in channels), "value", "sample"])
    if geometry.names and len(channels) == 1:
        placed = set(axes) <= set(found) and bool({"value", channels[0].name} & set(found))
        if not placed or table.dtypes.iloc[found[axes[0]][0]].kind == "O":
            return _station_table(widened(table, layout.inputs.missing), observed, layout)
    placing = [found[name][0] for name in axes if name in found]
    if absent := [name for name in axes if name not in found]:
        raise InputError(
            f"The truth has no column {', '.join(absent)}. Give each probe its {', '.join(axes)}."
        )
    points = coordinate_columns(table.iloc[:, placing], geometry.axes)
    values = _probe_values(table, found, layout)
    if isinstance(table.index, pd.DatetimeIndex):
        windows = _windows_of(table.index, observed, layout, instants=True)
    elif "sample" in found:
        windows = _columns(table, (Quantity("sample"),))[:, 0]
        windows = np.where(np.isin(windows, np.arange(len(observed))), windows, -1).astype(int)
    elif len(observed) == 1:
        windows = np.zeros(len(table), dtype=int)
    else:
        raise InputError(
            f"The readings hold {len(observed)} windows, so the probes need a column of dates or a "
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


def _probe_values(table: pd.DataFrame, found: dict[str, tuple[int, str]], layout: Layout) -> Array:
    """(probes, channels) in the run's units. A lone channel's column may be called `value`."""
    channels, missing = layout.channels, layout.inputs.missing
    name = "value" if "value" in found else channels[0].name
    if len(channels) > 1 or name not in found:
        axes = {found[axis.name][0] for axis in layout.geometry.axes}
        others = [at for at in range(table.shape[1]) if at not in axes]
        return _columns(table.iloc[:, others], channels, missing)
    values, units = in_one_unit(table, found[name][0], name, missing)
    units = units if split_units(name)[0] == name else ""
    return convert(values, units, channels[0].units, name)[:, None]


def _station_table(
    table: pd.DataFrame, observed: Observations, layout: Layout
) -> tuple[dict[int, Truth], int]:
    """A row for each window, and a column for each station that was observed."""
    names = layout.geometry.names or ()
    found = find_columns(table, names)
    if not found:
        raise InputError(f"The truth names none of the run's stations, such as {names[0]}.")
    stations = tuple(Quantity(name, layout.channels[0].units) for name in found)
    given = _columns(table, stations, layout.inputs.missing)
    values = pd.DataFrame(given, columns=list(found)).reindex(columns=names).to_numpy()
    dated = isinstance(table.index, pd.DatetimeIndex)
    windows = _windows_of_fields(table.index if dated else None, len(table), observed, layout)
    truths = {int(w): _whole(values[at].view, layout) for at, w in enumerate(windows) if w >= 0}
    return truths, len(windows) - len(truths)


def _windows_of_fields(
    times: pd.DatetimeIndex | None, count: int, observed: Observations, layout: Layout
) -> Array:
    if times is not None and observed.times is not None:
        windows = _windows_of(times, observed, layout, instants=False)
    elif count == len(observed):
        windows = np.arange(count)
    else:
        raise InputError(f"The truth needs dates, or {len(observed)} fields, one for each window.")
    if len(set(windows[windows >= 0])) < (windows >= 0).sum():
        raise InputError("The truth has several fields for one window. Give one for each step.")
    return windows


def _labelled(truth: Any, observed: Observations, layout: Layout) -> tuple[dict[int, Truth], int]:
    """Take an xarray object, matching its axes by name and its times to the windows."""
    dataset, read = on_layout(truth, layout)
    times = times_of(dataset) if observed.times is not None else None
    windows = _windows_of_fields(times, dataset.sizes[ALONG], observed, layout)
    found = {int(w): _whole(partial(read, at), layout) for at, w in enumerate(windows) if w >= 0}
    return found, len(windows) - len(found)
