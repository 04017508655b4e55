"""A table with no time, in which each row is a place."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_readers import (
    LABEL_NAME,
    Roles,
    Table,
    check_both_axes,
    in_units,
    listing,
    named_like,
    numbers_of,
    place_columns,
)

Columns = dict[int, Quantity]


def survey_places(roles: Roles, options: FilesOptions, axes: Sequence[str]) -> Columns | None:
    """The columns that place the rows, or None if the table is not one survey."""
    frame = roles.frame
    repeated = any(frame.iloc[:, at].duplicated().any() for at in roles.samples)
    if roles.times is not None or repeated or options.time or options.samples:
        return None
    if options.coordinates and not axes:  # another table places them, by their names
        return {}
    free = [at for at in range(frame.shape[1]) if at not in roles.taken]
    return place_columns(frame, free, axes) or None


def add_survey(
    catalogue: Catalogue, table: Table, roles: Roles, places: Columns, named: list[int]
) -> tuple[str, ...]:
    """Add an array along the rows for each column of the field, and return their names."""
    frame = table.frame
    if not catalogue.options.coordinates:
        check_both_axes(places.values(), frame, table.origin)
    values = named or [at for at in roles.values if at not in places]
    if len(values) != 1 and not named:
        raise InputError(f"Name the field with --set field=NAME, among {listing(frame.columns)}.")
    table.give(values, "field")
    table.give(places, "coordinate")
    coords = {}
    for at, axis in places.items():
        numbers = numbers_of(frame.iloc[:, at], axis.name)
        coords[axis.name] = xr.Variable("point", numbers, {"units": axis.units})
        catalogue.arrays[roles.name(at)] = xr.DataArray(coords[axis.name])
    for at in [*roles.station, *roles.samples, *named_like(frame, LABEL_NAME, ())][:1]:
        coords["name"] = xr.Variable("point", frame.iloc[:, at].to_numpy().astype(str))
    for at in values:
        readings, (units,) = in_units(roles, at, np.zeros(len(frame), int))
        array = xr.DataArray(readings, coords, ["point"], attrs={"units": units})
        if len(places) == 1 and not catalogue.options.coordinates:  # a transect
            (axis,) = places.values()
            array = array.drop_vars("name", errors="ignore").swap_dims(point=axis.name)
            array = array.sortby(axis.name)
        catalogue.arrays[roles.name(at)] = array
    return tuple(map(roles.name, values))
