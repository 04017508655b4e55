"""Tables that hold the field: a column for each station, or a row for each point."""

from math import prod
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.layout import DAY, Histories
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_files.axes.timeline import step_seconds
from uq_files.axes.vocabulary import COLUMN, FILE_AXIS
from uq_files.formats.contents import AT_ONE_POINT, STACKED
from uq_files.formats.guards import check_size
from uq_files.options import FilesOptions, is_table_file
from uq_files.sources.catalogue import Catalogue
from uq_files.sources.columns import check_distinct
from uq_files.sources.survey_table import add_survey, survey_places
from uq_readers import (
    SAME_TIME,
    LocalDays,
    Roles,
    Stations,
    Table,
    check_both_axes,
    common_steps,
    find_columns,
    in_units,
    listing,
    numbers_of,
    own_days,
    setting,
    split_units,
    timed_readings,
)

Keys = dict[str, tuple[Array, xr.Variable | None]]  # by axis: each row's place on it, and its ticks


def field_table(catalogue: Catalogue, options: FilesOptions) -> str | None:
    """The table that `field` names, or that has its columns, or else the only one that may."""
    if options.field and is_table_file(options.field[0]):
        return options.field[0]
    names = [n for n in catalogue.tables if n not in (options.positions, *options.coordinates)]
    if options.field and (catalogue.arrays or len(names) > 1):
        names = [name for name in names if _has_columns(catalogue, name, options)]
    others = [name for name in names if name not in options.inputs] or names
    others = [name for name in others if len(catalogue.tables[name]) > 1] or others
    if len(others) > 1:
        raise InputError(
            f"Any of {listing(others)} may hold the field. Choose with --set field=FILE."
        )
    return others[0] if others else None


def _has_columns(catalogue: Catalogue, name: str, options: FilesOptions) -> bool:
    try:
        return bool(find_columns(catalogue.table(name).frame, options.field))
    except InputError:
        if catalogue.arrays:  # more likely, the name of an array is mistyped
            return False
        raise


def add_table_field(
    catalogue: Catalogue, origin: str, options: FilesOptions, lone: bool = False
) -> tuple[str, ...]:
    """Add the table's arrays to the catalogue, and return the names of those that are the field."""
    table = catalogue.used[origin] = catalogue.table(origin)
    named = [name for name in options.field if not is_table_file(name)]
    found = find_columns(table.frame, named)
    if absent := [name for name in named if name not in found]:
        raise InputError(
            f"{origin} has no column {listing(absent)}: only {listing(table.frame.columns)}."
        )
    roles = _roles(table, options, [*named, *options.named_inputs, options.group])
    placing = survey_places(roles, options, _stated_axes(options)) if lone else None
    if placing is not None:
        return add_survey(catalogue, table, roles, placing, [at for at, _ in found.values()])
    values = [at for at, _ in found.values()] or roles.values
    if not values:
        raise InputError(
            f"{origin} has no column of readings among {listing(table.frame.columns)}."
        )
    check_distinct((roles.columns[at] for at in values), f"columns of {origin}")
    roles.unit = roles.unit if len(values) == 1 else []  # it cannot speak of several fields
    roles.record_in(table)
    table.give(values, "field")
    stations = Stations(roles, origin) if roles.station or roles.coordinates else None
    keys, averaged = _row_keys(roles, stations, table, options)
    if stations:
        arrays = _long(stations, keys, values, averaged)
        if not (found or roles.station or options.coordinates or table.options.value):
            _check_none_places(arrays, roles, origin)
        if options.virtual:
            stations.settle(table, values)
        places = stations.places()
        for name, axis in zip(_stated_axes(options), places, strict=False):
            catalogue.arrays[name] = xr.DataArray(places[axis], attrs={"units": axis.units})
    else:
        arrays = _wide(origin, roles, keys, values, averaged)
    for name, array in arrays.items():
        about = {STACKED: array.dims[0]} if array.dims[0] in (FILE_AXIS, "row") else {}
        catalogue.arrays[name] = array.assign_attrs(about | {COLUMN: name})
    return tuple(arrays)


def _stated_axes(options: FilesOptions) -> tuple[str, ...]:
    return () if any(map(is_table_file, options.coordinates)) else options.coordinates


def _roles(table: Table, options: FilesOptions, taken: list[str]) -> Roles:
    frame = table.frame
    axes = _stated_axes(options)
    for name in (name for name in axes if not table.has(name)):
        raise InputError(f"{table.origin} has no coordinate {name}: only {listing(frame.columns)}.")
    roles = Roles(frame, table.options, taken, options.samples, axes)
    files = [at for at in roles.samples if roles.name(at) == FILE_AXIS]
    if files and roles.dated and not options.samples:
        owners = frame.iloc[:, files + roles.station].drop_duplicates()
        paired = roles.station and (owners.nunique() == len(owners)).all()
        if paired or not roles.long:  # each file is the log of one station
            stated = {"station": tuple(map(roles.name, roles.station or files))}
            roles = Roles(frame, table.options.model_copy(update=stated), taken, None, axes)
    if not options.coordinates:
        check_both_axes(roles.coordinates.values(), frame, table.origin)
    return roles


def _row_keys(
    roles: Roles, stations: Stations | None, table: Table, options: FilesOptions
) -> tuple[Keys, bool]:
    """The axes of samples and time that the rows lie on, and whether times were put together."""
    keys: Keys = {}
    frame = table.frame
    for at in roles.samples:
        name = roles.name(at)
        codes, labels = pd.factorize(frame.iloc[:, at])
        if (codes < 0).any():
            raise InputError(f"{name} is empty in data row {np.argmin(codes) + 1}. Fill it in.")
        if not (roles.dated and len(labels) == len(frame)):
            keys[name] = (codes, xr.Variable(name, np.asarray(labels)))
    if roles.times is None:
        return keys or {"row": (np.arange(len(frame)), None)}, False
    shared = None
    if roles.dated:
        name = "time"
        shared = on_one_clock(stations, table, options)
        times, about = _dates(frame.index if shared is None else shared)
    else:
        name = roles.name(roles.time[0])
        no_sensors = Histories((), 1, tables=table.options)
        times = timed_readings(frame.iloc[:, roles.time[:1]], no_sensors).index.to_numpy()
        about = {"units": roles.columns[roles.time[0]].units}
    codes, ticks = pd.factorize(times, sort=True)
    keys[name] = (codes, xr.Variable(name, ticks, about | {"axis": "T"}))
    return keys, shared is not None


def on_one_clock(
    stations: Stations | None, table: Table, options: FilesOptions
) -> pd.DatetimeIndex | None:
    """The start of each row's step, where the stations have their own clocks or a step is asked."""
    times = table.frame.index
    apart = False
    if stations and not stations.roles.samples:
        apart = bool((np.diff(np.unique(times)) < stations.spacing / 2).mean() > 0.2)
    if not (apart or (options.step and options.virtual)):
        return None
    if stations and not options.step:
        step = stations.spacing
    else:
        step = pd.Timedelta(seconds=step_seconds(options.step))
    starts = common_steps(times, step)
    if not options.step and ((times - starts) > SAME_TIME * step).any():
        raise InputError(
            f"The stations of {table.origin} report at different times. Give them a common step, "
            f"as in --set step={step.total_seconds():g}s, over which readings are averaged."
        )
    table.notes.append(
        f"The rows of {table.name} are averaged over steps of {step.total_seconds():g} s."
    )
    return starts


def _dates(index: pd.DatetimeIndex) -> tuple[Array, dict[str, Any]]:
    """The rows' times, and their axis's attributes. Local months keep their names."""
    days = np.unique(own_days(index))
    if not isinstance(index.name, LocalDays) or len(days) < 2:
        return index.to_numpy(), {}
    gap = np.diff(days).min() / np.timedelta64(1, "s")
    if gap >= 28 * DAY:
        return own_days(index).to_numpy(), {}
    # A day that starts at local midnight must not be taken for one that is stamped at noon UTC.
    return index.to_numpy(), {"period": gap, "units": "s"} if index.name.at_midnight else {}


def _sizes(keys: Keys) -> list[int]:
    return [int(codes.max()) + 1 for codes, _ in keys.values()]


def _rows(keys: Keys) -> Array:
    return np.ravel_multi_index([codes for codes, _ in keys.values()], _sizes(keys))


def _array(keys: Keys, values: Array, across: str, units: str) -> xr.DataArray:
    """From (rows, ...) values, where the last rows may be absent."""
    sizes = _sizes(keys)
    if absent := prod(sizes) - len(values):
        values = np.concatenate([values, np.full((absent, *values.shape[1:]), np.nan)])
    coords = {axis: ticks for axis, (_, ticks) in keys.items() if ticks is not None}
    values = values.reshape(*sizes, *values.shape[1:])
    return xr.DataArray(values, coords, [*keys, across][: values.ndim], attrs={"units": units})


def _wide(
    origin: str, roles: Roles, keys: Keys, chosen: list[int], averaged: bool
) -> dict[str, xr.DataArray]:
    """Columns in one unit are the points of one field. Others are its channels, at one point."""
    check_size(origin, (*_sizes(keys), len(chosen)))
    columns = [roles.columns[at] for at in chosen]
    cells = np.column_stack([numbers_of(roles.frame.iloc[:, at], roles.name(at)) for at in chosen])
    rows = _rows(keys)
    groups = pd.DataFrame(without(roles.options.missing, cells)).groupby(rows)
    repeated = len(groups) < len(rows) and not averaged
    if repeated and (clashes := groups.max() > groups.min()).any(axis=None):
        row = np.argmax(rows == clashes.any(axis=1).idxmax())
        where = [
            f"{axis} {ticks.values[codes[row]]}"
            for axis, (codes, ticks) in keys.items()
            if ticks is not None
        ]
        raise InputError(
            f"{origin} has different values for {', '.join(where)}, first in data row {row + 1}. "
            "Keep one row, or name the column that tells them apart with --set station=COLUMN. "
            "If it holds the time of day, add it to those of the date: --set time=DATE,COLUMN."
        )
    by_row = groups.mean() if averaged else groups.first()
    values = by_row.reindex(range(rows.max() + 1)).to_numpy()
    units = {column.units for column in columns}
    if len(units) > 1 or len(columns) == 1:
        return {
            column.name: _array(keys, own, "", column.units).assign_attrs({AT_ONE_POINT: 1})
            for column, own in zip(columns, values.T, strict=True)
        }
    name = PurePath(origin).stem.strip("*_- ").replace("*", "") or "field"
    array = _array(keys, values, "station", units.pop())
    return {name: array.assign_coords(station=[column.name for column in columns])}


def _long(
    stations: Stations, keys: Keys, chosen: list[int], averaged: bool
) -> dict[str, xr.DataArray]:
    """Points are told apart by their names, or else by their coordinates."""
    roles = stations.roles
    check_size(stations.origin, (*_sizes(keys), len(stations.names)))
    axis = "station" if roles.station else "point"
    coords: dict[str, Any] = {
        place.name: (axis, values, {"units": place.units})
        for place, values in stations.places().items()
        if np.ptp(values) != 0  # ParaView pads a plane with z = 0
    }
    if roles.station:
        coords[axis] = stations.names.astype(str)
    else:
        _check_same_points(stations.origin, keys, stations.codes)
    arrays = {}
    for at in chosen:
        name = roles.name(at)
        values, (units,) = in_units(roles, at, np.zeros_like(stations.codes))
        named = split_units(name)[0] == name  # or else its brackets are no units
        values = stations.table_of(_rows(keys), values, at, averaged)
        array = _array(keys, values, axis, units if named else "").assign_coords(coords)
        if len(coords) == 1 and not roles.station:
            array = array.swap_dims({axis: next(iter(coords))}).sortby(list(coords))
        arrays[name] = array
    return arrays


def _check_none_places(arrays: dict[str, xr.DataArray], roles: Roles, origin: str) -> None:
    """A column that never changes at a point may be a coordinate whose name is not known."""
    for name, array in arrays.items():
        cells = pd.DataFrame(array.values.reshape(-1, array.shape[-1]))
        fixed = len(cells) > 1 and not (cells.max() > cells.min()).any()
        if fixed and len(arrays) > 1 and cells.max().nunique() > 1:
            axes = setting("coordinates", [name, *map(roles.name, roles.coordinates)])
            raise InputError(
                f"In {origin}, {name} never changes at a point. If it is a coordinate, add {axes}. "
                "If not, name the field's columns with --set field=NAME."
            )


def _check_same_points(origin: str, keys: Keys, points: Array) -> None:
    """A record may lack a point at times, but runs that differ in their points were remeshed."""
    axis, (runs, ticks) = next(iter(keys.items()))
    strangers = ~np.isin(points, points[runs == runs[0]])
    if ticks is not None and ticks.attrs.get("axis") != "T" and strangers.any():
        raise InputError(
            f"In {origin}, the {axis} {ticks.values[runs[np.argmax(strangers)]]} has other points "
            f"than {ticks.values[runs[0]]}. Save all at the same points, or number them in a "
            "column `node`."
        )
