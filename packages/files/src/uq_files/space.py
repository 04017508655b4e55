"""The geometry of a field, from its axes."""

import re
from dataclasses import replace
from functools import reduce

import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity, latitude_longitude_grid
from uq_core.errors import InputError
from uq_files.axes import Axes, leaf, space_rank
from uq_files.catalogue import Catalogue
from uq_files.options import FilesOptions

_LATITUDE = re.compile(r"(?i)lat(itude)?s?|degrees?_?n(orth)?")
_LONGITUDE = re.compile(r"(?i)lon(gitude)?s?|degrees?_?e(ast)?")


def quantity(array: xr.DataArray) -> Quantity:
    return Quantity(leaf(array.name), str(array.attrs.get("units", "")))


def is_latitude(axis: Quantity) -> bool:
    return any(map(_LATITUDE.fullmatch, (axis.name, axis.units)))


def is_longitude(axis: Quantity) -> bool:
    return any(map(_LONGITUDE.fullmatch, (axis.name, axis.units)))


def _rank(axis: Quantity) -> int:
    return 2 if is_longitude(axis) else 1 if is_latitude(axis) else space_rank(axis.name) or 0


def map_order(axes: Axes) -> tuple[str, ...]:
    """The axes of space as (z, y, x), where their names say which is which."""
    return tuple(sorted(axes.space, key=lambda dim: _rank(quantity(axes.first[dim]))))


def grid_of(field: xr.DataArray, order: tuple[str, ...]) -> Grid:
    axes = tuple(quantity(field[dim]) for dim in order)
    ticks = tuple(_ticks(field[dim], axis) for dim, axis in zip(order, axes, strict=True))
    lengths = [_lengths(at, axis) for at, axis in zip(ticks, axes, strict=True)]
    on_sphere = any(map(is_latitude, axes))
    if not on_sphere and all(np.ptp(length) <= 1e-3 * length.mean() for length in lengths):
        return Grid(axes, ticks)
    return Grid(axes, ticks, reduce(np.multiply.outer, lengths).ravel())


def _ticks(coordinate: xr.DataArray, axis: Quantity) -> Array:
    if coordinate.dtype.kind not in "iuf":
        return np.arange(coordinate.size, dtype=np.float64)
    ticks = coordinate.values.astype(np.float64)
    if is_longitude(axis):  # a region may cross the date line
        ticks = np.unwrap(ticks, period=360)
    if not np.isfinite(ticks).all() or abs(np.sign(np.diff(ticks)).sum()) != len(ticks) - 1:
        raise InputError(
            f"The ticks of the axis {axis.name} neither rise nor fall throughout. Sort the data "
            f"along it, or if they place scattered points, add --set coordinates={axis.name}."
        )
    if is_latitude(axis) and np.abs(ticks).max() > 90:
        raise InputError(f"{axis.name} reaches {np.abs(ticks).max():g}, but latitudes end at 90.")
    return ticks


def _lengths(ticks: Array, axis: Quantity) -> Array:
    """The size of each tick's cell along one axis."""
    if is_latitude(axis):
        weights = latitude_longitude_grid(ticks, np.array([0.0, 1.0])).weights
        assert weights is not None  # axes of length 1 have been dropped
        return weights[::2]
    return np.abs(np.gradient(ticks))


def mesh_of(axes: Axes, catalogue: Catalogue, options: FilesOptions) -> Geometry | None:
    """The mesh or the scattered points that the field lies on, or None on a grid."""
    field = axes.first
    shape = tuple(field.sizes[dim] for dim in axes.space)
    if options.coordinates:
        return _scattered([catalogue.array(name) for name in options.coordinates], shape)
    if len(shape) > 1:
        return None
    for dim in catalogue.array(options.field[0]).dims:
        if dim in catalogue.meshes:
            return catalogue.meshes[str(dim)]
    own = [
        coordinate
        for name, coordinate in field.coords.items()
        if coordinate.dims == axes.space
        and coordinate.dtype.kind in "iuf"
        and (_rank(quantity(coordinate)) or space_rank(str(name)) is not None)
    ]
    if len(own) > 1:
        return _scattered(own, shape)
    if axes.space[0] not in field.coords:
        for name, array in catalogue.arrays.items():
            used = {name, leaf(name)} & {*options.field, *options.inputs}
            if not used and array.shape in _tables(shape):
                raise InputError(
                    f"{name} may hold the coordinates of the {shape[0]} points of {field.name}. If "
                    f"so, add --set coordinates={name}. If not, point --data at a file without it."
                )
    return None


def _tables(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The shapes of one array that holds two or three coordinates of each point."""
    return [(*shape, 2), (*shape, 3), (2, *shape), (3, *shape)]


def _scattered(arrays: list[xr.DataArray], shape: tuple[int, ...]) -> Mesh:
    columns: list[tuple[Quantity, Array]] = []
    for array in (array.squeeze(drop=True) for array in arrays):
        if array.dtype.kind in "iuf" and array.shape == shape:
            columns.append((quantity(array), array.values.ravel()))
        elif array.dtype.kind in "iuf" and len(arrays) == 1 and array.shape in _tables(shape):
            last = array.shape[:-1] == shape
            values = np.moveaxis(array.values, -1, 0) if last else array.values
            named = (replace(quantity(array), name=name) for name in "xyz")
            columns += zip(named, values.reshape(len(values), -1), strict=False)
    if not len(arrays) <= len(columns) <= 3:
        found = ", ".join(f"{array.name} {array.shape}" for array in arrays)
        raise InputError(
            f"The coordinates are {found}, but the field has {shape} points. Give up to three "
            "arrays of that shape, or one with a further axis for x, y and z."
        )
    columns.sort(key=lambda column: -_rank(column[0]))
    coordinates = np.column_stack([values for _, values in columns]).astype(np.float64)
    if not np.isfinite(coordinates).all():
        raise InputError("The coordinates hold NaN or infinity. Give every point a position.")
    return Mesh(tuple(axis for axis, _ in columns), coordinates)
