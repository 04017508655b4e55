"""Truth that arrives in service: whole fields, or a few probes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_core.operation.queries import Query, numbers, read_npy
from uq_core.tables.dates import index_by_time
from uq_core.tables.records import column_names, sensor_columns
from uq_core.tables.text import check_file, read_table
from uq_core.tables.units import conversion


@dataclass(frozen=True, eq=False)
class Truth:
    """For one window. Values are (points or probes, channels), and NaN where not observed."""

    read: Callable[[], Array]
    probes: Probes | None = None


def match_truths(truth: Any, query: Query, layout: Layout) -> tuple[dict[int, Truth], int]:
    """Return the truths by window number, and how many more belong to no window."""
    if isinstance(truth, str | Path):
        truth = _read(Path(truth))
    if isinstance(truth, dict):
        truth = pd.DataFrame(truth)
    if isinstance(truth, pd.DataFrame):
        return _probe_table(truth, query, layout)
    if hasattr(truth, "coords"):
        return _labelled(truth, query, layout)
    fields = truth if isinstance(truth, np.memmap) else numbers(truth, "truth")
    if fields.shape == layout.field_shape:
        fields = fields[None]
    if fields.shape != (len(query), *layout.field_shape):
        raise InputError(
            f"The truth has shape {fields.shape}, but these readings need "
            f"{(len(query), *layout.field_shape)}: one field for each window."
        )
    return {at: _whole(fields[at].view, layout) for at in range(len(query))}, 0


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.suffix.lower() != ".nc":
        return read_table(path)
    import xarray

    check_file(path, 2**40)
    try:
        return xarray.open_dataset(path, cache=False)
    except ValueError:
        raise InputError(f"{path} is not a complete NetCDF file.") from None


def _whole(read: Callable[[], Any], layout: Layout) -> Truth:
    return Truth(lambda: np.asarray(read(), dtype=np.float64).reshape(layout.geometry.points, -1))


def _windows_of(times: pd.DatetimeIndex, query: Query, layout: Layout) -> Array:
    """Each time's window number, or -1."""
    if query.times is None:
        raise InputError("The truth has dates, but the readings have none to match them with.")
    step = layout.inputs.step if isinstance(layout.inputs, Histories) else None
    if step is None or not step.dated:
        return pd.DatetimeIndex(query.times).get_indexer(times)
    # A truth belongs to the step that holds its time.
    starts = pd.DatetimeIndex(query.times)
    end = starts[-1] + pd.DateOffset(months=step.months) + pd.Timedelta(seconds=step.seconds)
    return np.where(times < end, starts.searchsorted(times, side="right") - 1, -1)


def _columns(table: pd.DataFrame, quantities: tuple[Quantity, ...]) -> Array:
    return sensor_columns(table, Histories(quantities, steps=1)).to_numpy()


def _probe_table(table: pd.DataFrame, query: Query, layout: Layout) -> tuple[dict[int, Truth], int]:
    table = index_by_time(table, "the truth")
    names = [name.casefold() for name in column_names(table)]
    channels = layout.channels
    if len(channels) == 1 and "value" in names:
        channels = (Quantity("value", channels[0].units),)
    axes = tuple(Quantity(axis.name) for axis in layout.geometry.axes)
    points = _columns(table, axes)
    values = _columns(table, channels)
    if isinstance(table.index, pd.DatetimeIndex):
        windows = _windows_of(table.index, query, layout)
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
            truths[int(window)] = Truth(values[rows].view, Probes.at(layout.geometry, points[rows]))
    return truths, int((windows < 0).sum())


def _labelled(truth: Any, query: Query, layout: Layout) -> tuple[dict[int, Truth], int]:
    """Take an xarray object, matching its axes by name and its times to the windows."""
    grid = layout.geometry
    if not isinstance(grid, Grid):
        raise InputError("This run's field is on a mesh. Give its truth as an array or a table.")
    dataset = (
        truth if hasattr(truth, "data_vars") else truth.to_dataset(name=layout.channels[0].name)
    )
    axes = [axis.name for axis in grid.axes]
    wanted = [channel.name for channel in layout.channels]
    if not set(wanted) <= set(dataset.data_vars) or not set(axes) <= set(dataset.dims):
        raise InputError(
            f"The truth must hold {', '.join(wanted)} on the axes {', '.join(axes)}, but holds "
            f"{', '.join(map(str, dataset.data_vars))} on {', '.join(map(str, dataset.dims))}."
        )
    factors = [
        conversion(str(dataset[channel.name].attrs.get("units", "")), channel.units, channel.name)
        for channel in layout.channels
    ]
    dataset = dataset[wanted]
    for name, ticks in zip(axes, grid.ticks, strict=True):
        try:
            dataset = dataset.sel({name: ticks}, method="nearest", tolerance=1e-5 * np.ptp(ticks))
        except (KeyError, ValueError):
            raise InputError(f"The truth's {name} lacks some of the run's coordinates.") from None
    if set(dataset.dims) == set(axes):
        dataset = dataset.expand_dims("time")
    along, *extra = (name for name in dataset.dims if name not in axes)
    if dataset[along].dtype.kind == "M" and not extra:
        windows = _windows_of(pd.DatetimeIndex(dataset[along].values), query, layout)
    elif dataset.sizes[along] == len(query) and not extra:
        windows = np.arange(len(query))
    else:
        raise InputError(
            f"The truth needs a time axis of dates, or {len(query)} fields, one a window."
        )
    if len(set(windows[windows >= 0])) < (windows >= 0).sum():
        raise InputError("The truth has several fields for one window. Give one for each step.")

    def reader(at: int) -> Callable[[], Array]:
        return lambda: (
            dataset.isel({along: at}).to_dataarray().transpose(*axes, ...).values * factors
        )

    found = {int(w): _whole(reader(at), layout) for at, w in enumerate(windows) if w >= 0}
    return found, len(windows) - len(found)
