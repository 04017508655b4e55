"""The geometry of a field, from its axes."""

import re
from dataclasses import replace
from functools import reduce

import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity, latitude_longitude_grid
from uq_core.errors import InputError
from uq_files.axes.vocabulary import is_latitude, is_longitude, leaf, quantity
from uq_files.field.declared import check_none_dropped, own_places
from uq_files.field.roles import AxisRoles
from uq_files.field.sites import site_columns
from uq_files.formats.places import rank_of
from uq_files.formats.ugrid import MESH_FAULT
from uq_files.options import FilesOptions, is_table_file
from uq_files.sources.catalogue import Catalogue
from uq_readers import space_rank, texts_of

_STATION = re.compile(r"(?i)(station|site|sensor|buoy|gauge|detector)s?(.?(id|no|code|number))?")
_Names = tuple[str, ...] | None


def _rank(axis: Quantity) -> int:
    return 2 if is_longitude(axis) else 1 if is_latitude(axis) else space_rank(axis.name) or 0


def on_the_map(geometry: Geometry) -> Geometry:
    """A curvilinear grid's points by latitude and longitude. Any other geometry as it is."""
    places = geometry.geographic if isinstance(geometry, Grid) else None
    return geometry if places is None else Mesh((Quantity("lat"), Quantity("lon")), places)


def axis_names(geometry: Geometry) -> str:
    return ", ".join(axis.name for axis in geometry.axes)


def map_order(axes: AxisRoles) -> tuple[str, ...]:
    """The axes of space as (z, y, x), where their names say which is which."""
    return tuple(sorted(axes.space, key=lambda dim: _rank(quantity(axes.first[dim]))))


def grid_of(field: xr.DataArray, order: tuple[str, ...]) -> Grid:
    axes = tuple(quantity(field[dim]) for dim in order)
    if len(order) == 1 and (names := point_names(field, order[0])):  # stations, in no order
        labels = field[order[0]].values
        numbered = labels.dtype.kind in "iu" and (np.diff(labels) > 0).all()
        numbers = labels if numbered else np.arange(len(names))
        return Grid(axes, (numbers.astype(np.float64),), names=names)
    if not order:
        return Grid((Quantity("point"),), (np.zeros(1),))
    places = _geographic(field, order)
    if places is not None and not set(order) & set(field.coords):
        counts = tuple(np.arange(size, dtype=np.float64) for size in places.shape[:2])
        return Grid(axes, counts, _areas(places), None, places.reshape(-1, 2))
    geographic = None if places is None else places.reshape(-1, 2)
    ticks = tuple(_ticks(field[dim], axis) for dim, axis in zip(order, axes, strict=True))
    lengths = [_lengths(at, axis) for at, axis in zip(ticks, axes, strict=True)]
    even = all(np.ptp(length) <= 1e-3 * length.mean() for length in lengths)
    if even and not any(map(is_latitude, axes)):
        return Grid(axes, ticks, geographic=geographic)
    return Grid(axes, ticks, reduce(np.multiply.outer, lengths).ravel(), geographic=geographic)


def point_names(field: xr.DataArray, dim: str) -> tuple[str, ...] | None:
    """The names of the points along an axis: distinct texts, or the numbers of stations."""
    own = [c for c in field.coords.values() if c.dims == (dim,)]
    own.sort(key=lambda c: (c.dtype.kind not in "OSU", "cf_role" not in c.attrs, c.name != dim))
    for labels in own:
        role = labels.attrs.get("cf_role") == "timeseries_id"
        numbers = labels.dtype.kind in "iu" and (role or _STATION.fullmatch(str(labels.name)))
        if labels.dtype.kind in "OSU" or (numbers and (labels.values != range(labels.size)).any()):
            names = tuple(texts_of(labels))
            if all(names) and len(set(names)) == len(names):
                return names
    return None


def _geographic(field: xr.DataArray, order: tuple[str, ...]) -> Array | None:
    """(rows, columns, 2): the latitudes and longitudes of a curvilinear grid."""
    planes = [c for c in field.coords.values() if len(order) == 2 and set(order) <= set(c.dims)]
    found = []
    for role in (is_latitude, is_longitude):
        plane = next((c.variable for c in planes if role(quantity(c))), None)
        if plane is None:
            return None
        # Some models repeat them at every time.
        found.append(plane.isel(dict.fromkeys(set(plane.dims) - set(order), 0)))
    places = np.stack([c.compute().transpose(*order).values for c in found], -1, dtype=np.float64)
    return places if np.isfinite(places).all() else None


def _areas(places: Array) -> Array:
    latitude, longitude = np.moveaxis(np.radians(places), -1, 0)
    ring = np.cos(latitude)
    on_sphere = np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], -1)
    down, across = np.gradient(on_sphere, axis=(0, 1))
    return np.linalg.norm(np.cross(down, across), axis=-1).ravel()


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


def mesh_of(axes: AxisRoles, catalogue: Catalogue, options: FilesOptions) -> Geometry | None:
    """The mesh or the scattered points that the field lies on, or None on a grid."""
    field = axes.first
    shape = tuple(field.sizes[dim] for dim in axes.space)
    names = point_names(field, axes.space[0]) if len(shape) == 1 else None
    if options.coordinates and is_table_file(options.coordinates[0]):
        columns = site_columns(names, catalogue, options)
        return _points(sorted(columns, key=lambda column: -_rank(column[0])), names)
    if options.coordinates:
        given = [_spread(catalogue.array(name), axes) for name in options.coordinates]
        return _scattered(given, shape, names)
    if MESH_FAULT in field.attrs:
        raise InputError(
            f"{field.attrs[MESH_FAULT]} Or place the points without it, by --set coordinates=X,Y."
        )
    if len(shape) != 1:
        check_none_dropped(field, axes.space, catalogue, options)
        return None
    for dim in catalogue.array(options.field[0]).dims:
        if dim in catalogue.meshes:
            return _fitting(catalogue.meshes[str(dim)], field, shape[0])
    own = own_places(field, axes.space[0], catalogue.notes)
    if len(own) > 1:
        return _scattered(own, shape, names)
    check_none_dropped(field, axes.space, catalogue, options)
    if axes.space[0] not in field.coords:
        for name, array in catalogue.arrays.items():
            used = {name, leaf(name)} & {*options.field, *options.inputs}
            if not used and array.shape in _tables(shape):
                raise InputError(
                    f"{name} may hold the coordinates of the {shape[0]} points of {field.name}. If "
                    f"so, add --set coordinates={name}. If not, point --data at a file without it."
                )
    return None


def _fitting(mesh: Geometry, field: xr.DataArray, points: int) -> Geometry:
    """Meshes are known by the name of their axis, which two files of a folder may share."""
    own = [(field[axis.name], at) for at, axis in enumerate(mesh.axes) if axis.name in field.coords]
    if mesh.points != points or not all(
        c.shape != (points,) or np.array_equal(c.values, mesh.coordinates[:, at]) for c, at in own
    ):
        raise InputError(
            f"The {points} points of {field.name} are not those of the mesh that another file "
            "holds. Keep the files of each mesh in a folder of their own."
        )
    return mesh


def _spread(array: xr.DataArray, axes: AxisRoles) -> xr.DataArray:
    """A vector along one axis of space, such as a node's x, holds along the others too."""
    sizes = {dim: axes.first.sizes[dim] for dim in axes.space}
    if array.ndim != 1 or sizes.get(str(array.dims[0])) != array.size:
        return array
    return xr.DataArray(
        array.variable.to_base_variable().compute().set_dims(sizes), name=array.name
    )


def _tables(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The shapes of one array that holds two or three coordinates of each point."""
    return [(*shape, 2), (*shape, 3), (2, *shape), (3, *shape)]


def _scattered(arrays: list[xr.DataArray], shape: tuple[int, ...], names: _Names) -> Mesh:
    columns: list[tuple[Quantity, Array]] = []
    # Names such as `easting` tell nothing, so attributes order the axes first.
    ordered = sorted(arrays, key=lambda array: -(rank_of(array) or 0))
    for array in (array.squeeze(drop=True) for array in ordered):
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
    return _points(columns, names)


def _points(columns: list[tuple[Quantity, Array]], names: _Names) -> Mesh:
    coordinates = np.column_stack([values for _, values in columns]).astype(np.float64)
    if not np.isfinite(coordinates).all():
        at = int(np.isfinite(coordinates).all(axis=1).argmin())
        raise InputError(
            f"The coordinates hold NaN or infinity, as for the point {names[at] if names else at}. "
            "Give every point a position."
        )
    return Mesh(tuple(axis for axis, _ in columns), coordinates, names=names)
