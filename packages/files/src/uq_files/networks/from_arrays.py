"""Stations, or a grid of places, in labelled arrays."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.missing import without
from uq_core.data.table_options import UNSTATED, TableOptions
from uq_core.errors import InputError
from uq_core.io import units_of
from uq_files.axes.timeline import axis_period, axis_times
from uq_files.axes.vocabulary import TIME_AXIS, dims, is_time, leaf, quantity
from uq_files.field.space import grid_of, point_names
from uq_files.field.stored import channel_names
from uq_files.formats.guards import check_size
from uq_files.formats.places import horizontal, rank_of
from uq_files.networks.projections import crs_in, grid_mapping
from uq_files.networks.sites import HEIGHT, Sites
from uq_readers import is_snapshot, listing, match_names, plain_axis

_MOST_MEMBERS = 100


def array_sites(
    origin: str,
    arrays: Mapping[str, xr.DataArray],
    field: xr.DataArray | None,
    axes: Sequence[str] = (),
    options: TableOptions = UNSTATED,
) -> Sites:
    """Read the stations of a field, or with none, all the places that the arrays describe.

    Args:
        axes: the names of the coordinates, which are looked for before any others.
    """
    coordinates = {str(name) for array in arrays.values() for name in array.coords}
    stepped = any(is_time(own, dim) for own in arrays.values() for dim in dims(own))
    data = {leaf(n): _along_time(own, stepped) for n, own in arrays.items() if n not in coordinates}
    known = {str(n): c for own in (*arrays.values(), *data.values()) for n, c in own.coords.items()}
    known |= {name: array.rename(name) for name, array in data.items()}
    field = None if field is None else _along_time(field, stepped)
    timed = [field] if field is not None else list(data.values())
    clock = next(((own, dim) for own in timed for dim in dims(own) if is_time(own, dim)), None)
    time = clock[1] if clock else None
    stamps = [name for name, own in known.items() if _holds_dates(own)]
    numeric = [
        own for n, own in known.items() if own.dtype.kind in "biuf" and n not in (time, *stamps)
    ]
    placing = [own for own in numeric if field is None or set(own.dims) <= set(field.dims)]
    stated = match_names(axes, (own.name for own in placing), plain_axis)
    found = [placing[at] for at in stated.values()]
    if not found or len(found) < len(axes):
        found = horizontal(own for own in placing if own.ndim or field is None)
    spread = found if field is None else [field]
    space = list(dict.fromkeys(dim for own in spread for dim in dims(own) if dim != time))
    space.sort(key=lambda dim: (rank_of(known[dim]) or 0) if dim in known else 0)
    sizes = {dim: size for own in spread for dim, size in own.sizes.items()}
    shape = {dim: sizes[dim] for dim in space}
    if unfit := [own for own in found if not _has_sizes(own, sizes)]:
        raise InputError(
            f"In {origin}, {unfit[0].name} has the axes {dict(unfit[0].sizes)}, but the places "
            f"have {shape}. Save each coordinate on the axes of the places, as NetCDF can."
        )
    # In a file that does not name its axes, unrelated arrays share names such as dim_0.
    known = {name: own for name, own in known.items() if _has_sizes(own, sizes)}
    numeric = [own for own in numeric if _has_sizes(own, sizes)]
    if field is not None and found:
        _check_one_value(field, shape, found)
    if (
        field is not None
        and not clock
        and any(known[name].ndim for name in stamps)
        and options.time != "none"
    ):
        raise InputError(
            f"Each reading of {field.name} has its own time. Save them as a table, with a row for "
            "each. If they are one survey, --set time=none."
        )
    sites = Sites(origin, prod(shape.values()), axes=list(map(quantity, found)))
    order: Array | slice = slice(None)
    if clock:
        sites.times, order = _times(origin, *clock)
        sites.snapshots = is_snapshot(clock[0].attrs)
        sites.snapshots |= time in clock[0].coords and axis_period(*clock) is not None
    for own in numeric:
        across = tuple(dim for dim in dims(own) if dim not in (*space, time))
        members = prod(own.sizes[dim] for dim in across)
        if (across and not set(space) <= set(own.dims)) or members > _MOST_MEMBERS:
            continue
        # A lone number, such as a mast's height, describes the instrument and not a place.
        if space and not own.ndim and not any(own is axis for axis in found):
            continue
        if own.attrs.get("standard_name") == "surface_altitude":
            sites.terrain.append(quantity(own))
        names = channel_names(own, across) if members > 1 else (quantity(own),)
        for member, name in zip(np.ndindex(*(own.sizes[d] for d in across)), names, strict=True):
            one = own.isel(dict(zip(across, member, strict=True)))
            sites.variables[name] = partial(_values, one, time, shape, order, options.missing)
        given = own.name in coordinates and not rank_of(own) and space != [own.name]
        along = [dim for dim in dims(own) if dim != time or own.sizes[dim] > 1]
        if (given or HEIGHT.fullmatch(str(own.name))) and along == space:
            sites.describing.append(quantity(own))
    sites.crs = crs_in(known.values())
    on_space = xr.DataArray(np.broadcast_to(0, tuple(shape.values())), dims=space)
    labels = {name: own.variable for name, own in known.items() if {*own.dims} <= {*space}}
    on_space = on_space.assign_coords({n: own for n, own in labels.items() if own.ndim})
    if len(space) == 1:
        sites.names = point_names(on_space, space[0])
    elif len(space) == 2 and field is None:
        if min(shape.values()) > 1:
            grid = grid_of(on_space, tuple(space))
        else:  # one row has no cells whose areas could be worked out
            ticks = [on_space[dim] for dim in space]
            grid = Grid(tuple(map(quantity, ticks)), tuple(own.values for own in ticks))
        mapped = all(dim in known and rank_of(known[dim]) for dim in space)
        sites.grid = replace(grid, mapping=grid_mapping(sites.crs) if mapped else None)
    if field is not None:
        sites.readings = Quantity(leaf(field.name), units_of(field))
        sites.variables[sites.readings] = partial(
            _values, field, time, shape, order, options.missing
        )
    return sites


def _has_sizes(array: xr.DataArray, sizes: Mapping[Hashable, int]) -> bool:
    return all(sizes.get(dim, size) == size for dim, size in array.sizes.items())


def _holds_dates(array: xr.DataArray) -> bool:
    return array.dtype.kind == "M" or " since " in units_of(array)


def _along_time(array: xr.DataArray, stepped: bool) -> xr.DataArray:
    """A time that was picked out is an axis again, and a forecast's is its time of validity.

    `stepped` says that some array of the file has an axis of time.
    """
    stamps = [str(name) for name, own in array.coords.items() if own.ndim < 2 and _holds_dates(own)]
    picked = [
        str(n) for n, own in array.coords.items() if not own.ndim and TIME_AXIS.fullmatch(str(n))
    ]
    if "valid_time" in stamps and array["valid_time"].ndim:
        return array.swap_dims({array["valid_time"].dims[0]: "valid_time"})
    if stepped:
        return array
    lone = sorted({*(name for name in stamps if not array[name].ndim), *picked})
    return array.expand_dims("valid_time" if "valid_time" in lone else lone[-1:])


def _check_one_value(
    field: xr.DataArray, shape: Mapping[str, int], axes: list[xr.DataArray]
) -> None:
    placed = {dim for own in axes for dim in own.dims}
    if others := [dim for dim, size in shape.items() if size > 1 and dim not in placed]:
        raise InputError(
            f"{field.name} has the axis {listing(others)}, but a network takes one value for each "
            "station and time. Save one of them apart, or name the axis of time `time`."
        )


def _times(origin: str, array: xr.DataArray, dim: str) -> tuple[pd.Index, Array]:
    times = axis_times(array, dim)
    index = pd.RangeIndex(array.sizes[dim]) if times is None else pd.Index(times, name=dim)
    if index.has_duplicates:
        raise InputError(f"{origin} has the time {index[index.duplicated()][0]} twice. Keep one.")
    return index.sort_values(return_indexer=True)


def _values(
    array: xr.DataArray,
    time: str | None,
    shape: Mapping[str, int],
    order: Array | slice,
    missing: float | None,
) -> Array:
    sizes = ({time: array.sizes[time]} if time in array.dims else {}) | dict(shape)
    check_size(str(array.name), tuple(sizes.values()))
    values = array.variable.to_base_variable().compute().set_dims(sizes).values
    values = without(missing, values.astype(np.float64).reshape(-1, prod(shape.values())))
    if np.isinf(values).any():
        raise InputError(f"{array.name} holds infinite values. Correct them, or make them gaps.")
    return values[order] if time in array.dims else values
