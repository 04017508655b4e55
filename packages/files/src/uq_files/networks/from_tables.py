"""Stations in a table: a column for each, a row for each and each time, or one survey."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_core.io import convert
from uq_files.networks.sites import HEIGHT, Sites
from uq_readers import (
    LABEL_NAME,
    Roles,
    Stations,
    Table,
    check_both_axes,
    in_time_order,
    in_units,
    is_text,
    listing,
    named_like,
    numbers_of,
    place_columns,
    positions_of,
    reading_columns,
)

Clock = Callable[[Stations, bool], pd.DatetimeIndex | None]


def table_sites(
    table: Table,
    field: Sequence[str] | None,
    covariates: Sequence[str] = (),
    axes: Sequence[str] = (),
    clock: Clock = lambda stations, tracks: None,
    timed: bool = True,
) -> Sites:
    """Read a table whose times are applied.

    Args:
        field: the names of its readings, which may be none to have them found. With None, the
            table is of places.
        axes: the names of its coordinates, where they are stated.
        clock: gives each row's step, where the stations' times are to be put together. It is
            told whether the rows are of nameless sensors that keep moving.
        timed: whether its times count. If not, each row is a place.
    """
    frame = table.frame
    roles = Roles(frame, table.options, [*(field or ()), *covariates], None, axes)
    free = [at for at in range(frame.shape[1]) if at not in roles.taken]
    found = place_columns(frame, free, axes)
    if not axes:  # a height has its own length in the model, as any covariate has
        flat = {at: axis for at, axis in found.items() if not HEIGHT.fullmatch(axis.name)}
        found = flat or (found if roles.station or roles.times is None else {})
        check_both_axes(found.values(), frame, table.origin)
    roles.coordinates = found
    timed = timed and roles.times is not None and table.options.time != "none"
    if not (timed and roles.station):
        labels = named_like(frame, LABEL_NAME, [*(field or ()), *covariates])
        labels = [at for at in labels if frame.dtypes.iloc[at].kind != "f"]
        roles.station = positions_of(frame, table.options.station) or labels[:1]
    roles.record_in(table)
    if field is not None and not (roles.station or found):
        return _wide(table, roles, positions_of(frame, field) or roles.values, field)
    sites, pivot = _long(table, roles, clock) if timed else _survey(table, roles)
    numeric = reading_columns(frame, (at for at in free if at not in roles.station + roles.time))
    # A height that is not a number is an error, and no reason to pass its column over.
    numeric = sorted({*numeric, *named_like(frame, HEIGHT, [*(field or ()), *covariates])})
    columns = dict.fromkeys([*found, *roles.taken, *numeric])
    quantities = {at: found.get(at, roles.columns[at]) for at in columns}
    for at, quantity in quantities.items():
        sites.variables[quantity] = partial(pivot, partial(_numbers, roles, at), at)
    sites.axes = list(found.values())
    others = [at for at in numeric if at not in found]
    sites.describing = [quantities[at] for at in others if HEIGHT.fullmatch(roles.name(at))]
    if field is not None and not timed:
        _check_one_time(table, [*roles.station, *found])
    if field is not None:
        value = _value_column(table, roles, field, others)
        values, (units,) = in_units(roles, value, np.zeros(len(frame), dtype=int))
        sites.variables.pop(quantities.get(value, Quantity("")), None)
        sites.readings = Quantity(roles.name(value), units)
        sites.variables[sites.readings] = partial(pivot, lambda: values, value)
        table.give([value], "field")
    return sites


def _check_one_time(table: Table, keys: list[int]) -> None:
    """A record whose times were not recognised would otherwise be one crowded survey."""
    if (repeated := table.frame.iloc[:, keys].duplicated()).mean() > 0.3:
        raise InputError(
            f"{table.origin} has no column of times, but its stations have several rows, first in "
            f"data row {repeated.argmax() + 1}. Name that column with --set time=COLUMN, and its "
            "form with --set date_format=FORMAT. For one survey, keep one row of each."
        )


def _numbers(roles: Roles, at: int) -> Array:
    column = roles.frame.iloc[:, at]
    if is_text(column) and not reading_columns(roles.frame, [at]):
        raise InputError(
            f"{roles.name(at)} holds words such as '{column.iloc[0]}', but must be "
            "numbers. Put units in the header. For classes, give each a column of 0 and 1."
        )
    return without(roles.options.missing, numbers_of(column, roles.name(at)))


def _value_column(table: Table, roles: Roles, field: Sequence[str], numeric: list[int]) -> int:
    named = positions_of(table.frame, field) or positions_of(table.frame, table.options.value)
    plain = [at for at in numeric if not HEIGHT.fullmatch(roles.name(at))]
    proposed = [at for at in roles.values if at in plain]
    if len(named or proposed) != 1 or (field and not named and not _is_plain(roles, proposed[0])):
        raise InputError(
            f"Which column of {table.origin} holds the readings"
            f"{f' of {listing(field)}' if field else ''}? It has {listing(table.frame.columns)}. "
            "Name one, with --set field=NAME to train, or --set value=NAME in a log."
        )
    return (named or proposed)[0]


def _is_plain(roles: Roles, at: int) -> bool:
    """Only a column such as `value` stands in for one that is named otherwise."""
    return roles.name(at).casefold().rstrip("s").endswith(("value", "reading", "measurement"))


def _survey(table: Table, roles: Roles) -> tuple[Sites, Callable[..., Array]]:
    """Each row is a place of its own."""
    frame = table.frame
    labels = frame.iloc[:, roles.station[0]] if roles.station else frame.index.to_series()
    named = bool(roles.station) or labels.dtype.kind == "O"
    names = tuple(labels.astype(str).str.strip()) if named and not labels.hasnans else ()
    distinct = names if names and len(set(names)) == len(names) else None
    return Sites(table.origin, len(frame), names=distinct), lambda read, at: read()[None]


def _long(table: Table, roles: Roles, clock: Clock) -> tuple[Sites, Callable[..., Array]]:
    assert roles.times is not None
    stations = Stations(roles, table.origin)
    tracks = not roles.station and 2 * len(stations.names) > len(table.frame)
    shared = clock(stations, tracks) if roles.dated else None
    rows, times = pd.factorize(roles.times if shared is None else shared, sort=True)
    if (rows < 0).any():
        raise InputError(f"Data row {rows.argmin() + 1} of {table.origin} has no time. Add one.")
    if tracks:  # nameless sensors that keep moving take a place in each step's queue
        stations.codes = pd.Series(rows).groupby(rows).cumcount().to_numpy()
        stations.names = np.arange(stations.codes.max() + 1).astype(str)
    names = _station_names(stations, rows) if roles.station else None
    times = pd.Index(times, name=roles.times.name)

    def pivot(read: Callable[[], Array], at: int) -> Array:
        values = read()
        if at in roles.coordinates or HEIGHT.fullmatch(roles.name(at)):
            # Within a step, the last position counts. A mean of longitudes may be anywhere.
            cells = pd.Series(values).groupby([rows, stations.codes])
            values = cells.transform("last").to_numpy()
            return stations.table_of(rows, values, at)
        return stations.table_of(rows, values, at, shared is not None)

    sites = Sites(table.origin, len(stations.names), times, names, own_clocks=shared is not None)
    if shared is not None and len(times) > 1:
        last = (roles.times - shared).to_series().groupby(rows).max()
        sites.unfinished = bool(last.iloc[-1] < last.iloc[:-1].median() / 2)
    return sites, pivot


def _station_names(stations: Stations, rows: Array) -> tuple[str, ...]:
    """A station that was moved is one site for each position. The newest keeps its name."""
    names = stations.names.copy()
    if len(stations.roles.station) == 1:
        order = np.argsort(rows, kind="stable")
        labels = stations.roles.frame.iloc[order, stations.roles.station[0]].to_numpy()
        sites = pd.Series(stations.codes[order]).groupby(labels).agg(["last", "nunique"])
        moved = sites[sites["nunique"] > 1]
        names[moved["last"]] = moved.index.astype(str)
    return tuple(names)


def _wide(table: Table, roles: Roles, columns: list[int], field: Sequence[str]) -> Sites:
    if not columns:
        raise InputError(f"{table.origin} has no readings among {listing(table.frame.columns)}.")
    table.give(columns, "field")
    units = next(filter(None, (roles.columns[at].units for at in columns)), "")
    values = pd.DataFrame(
        np.column_stack(
            [
                convert(_numbers(roles, at), roles.columns[at].units, units, roles.name(at))
                for at in columns
            ]
        ),
        roles.times,
    )
    names = tuple(map(roles.name, columns))
    values = in_time_order(values.set_axis(names, axis=1))
    stem = PurePath(table.origin).stem.strip("*_- ").replace("*", "") or "field"
    readings = Quantity(field[0] if len(field) == 1 else stem, units)
    sites = Sites(table.origin, len(names), values.index, names, readings=readings)
    sites.variables[readings] = values.to_numpy
    return sites
