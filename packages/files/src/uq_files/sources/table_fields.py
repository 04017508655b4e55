"""Tables that hold the field: a column for each station, or a row for each point."""

import re
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import DAY
from uq_core.errors import InputError
from uq_files.axes.vocabulary import FILE_AXIS, listing
from uq_files.formats.contents import AT_ONE_POINT, STACKED
from uq_files.formats.guards import check_size
from uq_files.options import FilesOptions, is_table_file
from uq_files.sources.catalogue import Catalogue
from uq_files.sources.columns import place_columns, position_of, reading_columns
from uq_readers import (
    SAMPLE_NAME,
    TIME_NAME,
    LocalDays,
    column_quantities,
    find_columns,
    in_one_unit,
    label_column,
    named_like,
    numbers_of,
    own_days,
    split_units,
)

Keys = dict[str, tuple[Array, xr.Variable | None]]  # by axis: each row's place on it, and its ticks


def field_table(catalogue: Catalogue, options: FilesOptions) -> str | None:
    """The table that `field` names, or that has its columns, or else the only one that may."""
    if options.field and is_table_file(options.field[0]):
        return options.field[0]
    names = [n for n in catalogue.tables if n not in (options.positions, *options.coordinates)]
    if options.field:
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
        return bool(find_columns(catalogue.table(name, options.sheet), options.field))
    except InputError:
        if catalogue.arrays:  # more likely, the name of an array is mistyped
            return False
        raise


def add_table_field(catalogue: Catalogue, origin: str, options: FilesOptions) -> tuple[str, ...]:
    """Add the table's arrays to the catalogue, and return the names of those that are the field."""
    table = catalogue.table(origin, options.sheet)
    named = [name for name in options.field if not is_table_file(name)]
    found = find_columns(table, named)
    if absent := [name for name in named if name not in found]:
        raise InputError(
            f"{origin} has no column {listing(absent)}: only {listing(table.columns)}."
        )
    asked = [at for at, _ in found.values()]
    other = [*options.named_inputs, options.group] if options.group else options.named_inputs
    inputs = [at for at, _ in find_columns(table, other).values()]
    keys, used = _row_keys(table, options, [*asked, *inputs])
    rows = pd.Index(np.ravel_multi_index([codes for codes, _ in keys.values()], _sizes(keys)))
    free = table.iloc[:, [at for at in range(table.shape[1]) if at not in used + asked]]
    label = label_column(free, rows)
    label = None if label is None else list(table.columns).index(free.columns[label])
    long = label is not None or len(table) >= 1.5 * rows.nunique()
    places = {at: axis for at, axis in place_columns(table).items() if long and at not in asked}
    if not long and FILE_AXIS in keys and isinstance(table.index, pd.DatetimeIndex):
        del keys[FILE_AXIS]  # a log from each station
        label = position_of(table, FILE_AXIS)
    values = asked
    if not asked:
        values, notes = reading_columns(origin, table, [*used, *inputs, *places, label])
        catalogue.notes += notes
    quantities = column_quantities(table)
    columns = {at: quantities[at] for at in values}
    catalogue.field_columns[origin] = {column.name for column in columns.values()}
    if label is not None or places:
        arrays = _long(origin, table, keys, label, places, columns, options.missing)
    else:
        arrays = _wide(origin, table, keys, columns)
    for name, array in arrays.items():
        about = {STACKED: array.dims[0]} if array.dims[0] in (FILE_AXIS, "row") else {}
        catalogue.arrays[name] = array.assign_attrs(about)
    return tuple(arrays)


def _row_keys(
    table: pd.DataFrame, options: FilesOptions, taken: list[int]
) -> tuple[Keys, list[int]]:
    """The axes of samples and time that the rows lie on, and the columns that gave them."""
    keys: Keys = {}

    def matching(name: str, usual: re.Pattern[str]) -> list[int]:
        asked = position_of(table, name)
        found = named_like(table, usual) if asked is None else [asked]
        return [at for at in found if at not in taken]

    samples = matching(options.samples, SAMPLE_NAME)
    clocks = matching(options.time, TIME_NAME)
    dated = isinstance(table.index, pd.DatetimeIndex)
    columns = column_quantities(table)
    # An id beside a time or another key names a point, or counts the rows.
    others = [at for at in samples if columns[at].name.lower() != "id"]
    samples = others[:1] if others or dated or clocks else samples[:1]
    for at in samples:
        name = columns[at].name
        codes, labels = pd.factorize(table.iloc[:, at])
        if (codes < 0).any():
            raise InputError(f"{name} is empty in data row {np.argmin(codes) + 1}. Fill it in.")
        if not (dated and len(labels) == len(table)):
            keys[name] = (codes, xr.Variable(name, np.asarray(labels)))
    if dated or clocks:
        name = "time" if dated else columns[clocks[0]].name
        if dated:
            times, about = _dates(table.index)
        else:
            times = numbers_of(table.iloc[:, clocks[0]], name)
            about = {"units": columns[clocks[0]].units}
        ticks, codes = np.unique(times, return_inverse=True)
        keys[name] = (codes, xr.Variable(name, ticks, about | {"axis": "T"}))
    return keys or {"row": (np.arange(len(table)), None)}, [*samples, *clocks]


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


def _array(origin: str, keys: Keys, values: Array, name: str, units: str) -> xr.DataArray:
    """Put (rows, ...) values in their places. Rows that share a place must agree."""
    shape = (*_sizes(keys), *values.shape[1:])
    check_size(f"{name} of {origin}", shape)
    known = np.nonzero(~np.isnan(values))
    places = (*(codes[known[0]] for codes, _ in keys.values()), *known[1:])
    array = np.full(shape, np.nan)
    array[places] = values[known]
    if (clashes := array[places] != values[known]).any():
        row = known[0][np.argmax(clashes)]
        where = [
            f"{axis} {ticks.values[codes[row]]}"
            for axis, (codes, ticks) in keys.items()
            if ticks is not None
        ]
        raise InputError(
            f"{origin} has different values for {', '.join(where)}, first in data row {row + 1}. "
            "Keep one row, or add a column `station`, or columns x and y, that tell the rows apart."
        )
    coords = {axis: ticks for axis, (_, ticks) in keys.items() if ticks is not None}
    return xr.DataArray(array, coords, [*keys, "station"][: len(shape)], attrs={"units": units})


def _wide(
    origin: str, table: pd.DataFrame, keys: Keys, columns: dict[int, Quantity]
) -> dict[str, xr.DataArray]:
    """Columns in one unit are the points of one field. Others are its channels, at one point."""
    values = {c: numbers_of(table.iloc[:, at], c.name) for at, c in columns.items()}
    units = {column.units for column in values}
    if len(units) > 1 or len(values) == 1:
        return {
            c.name: _array(origin, keys, own, c.name, c.units).assign_attrs({AT_ONE_POINT: 1})
            for c, own in values.items()
        }
    name = PurePath(origin).stem.strip("*_- ").replace("*", "") or "field"
    array = _array(origin, keys, np.column_stack(list(values.values())), name, units.pop())
    return {name: array.assign_coords(station=[column.name for column in values])}


def _long(
    origin: str,
    table: pd.DataFrame,
    keys: Keys,
    label: int | None,
    places: dict[int, Quantity],
    columns: dict[int, Quantity],
    missing: float | None,
) -> dict[str, xr.DataArray]:
    """Points are told apart by their names, or else by their coordinates."""
    positions = {axis: numbers_of(table.iloc[:, at], axis.name) for at, axis in places.items()}
    axis = "point" if label is None else "station"
    ticks = None
    if label is None:
        frame = pd.DataFrame(dict(enumerate(positions.values())))
        codes = frame.groupby(list(frame), sort=False, dropna=False).ngroup().to_numpy()
        _check_same_points(origin, keys, codes)
    else:
        spelt = table.iloc[:, label].astype(str).str.strip()
        codes, names = pd.factorize(spelt, use_na_sentinel=False)
        ticks = xr.Variable(axis, np.asarray(names, dtype=str))
    firsts = np.unique(codes, return_index=True)[1]
    coords = {
        place.name: (axis, values[firsts], {"units": place.units})
        for place, values in positions.items()
        if np.ptp(values) != 0  # ParaView pads a plane with z = 0
    }
    keys = keys | {axis: (codes, ticks)}
    arrays = {}
    for at, column in columns.items():
        # A column `unit` speaks of the values only if there is one column of them.
        others = [c for c in range(table.shape[1]) if len(columns) == 1 and c not in (at, label)]
        values, units = in_one_unit(table.iloc[:, [at, *others]], 0, column.name, missing)
        named = split_units(column.name)[0] == column.name  # or else its brackets are no units
        array = _array(origin, keys, values, column.name, units if named else "")
        array = array.assign_coords(coords)
        if len(coords) == 1 and label is None:
            array = array.swap_dims({axis: next(iter(coords))}).sortby(list(coords))
        arrays[column.name] = array
    return arrays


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
