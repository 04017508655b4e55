"""Dose maps on disk: a NetCDF file, or the arrays that the paper's authors publish."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.geometry import EAST, NORTH, Geometry, Mesh, latitude_longitude_grid
from uq_core.errors import InputError
from uq_core.io import read_npy
from uq_dose.model import UNITS, global_grid
from uq_dose.stations import DAILY, STATIONS
from uq_readers import open_netcdf, step_starts, ticks_in, with_names

AUTHORS_COUNTS = ("neutron_data_22yrs.npy", "neutron_data_22_yrs.npy")
AUTHORS_FIRST_DAY = "2001-01-01"
MOST_POINTS = 20_000_000
_AXES = {"latitude": "lat", "longitude": "lon", "date": "time"}


@dataclass(frozen=True, eq=False)
class DoseMaps:
    days: pd.DatetimeIndex
    fields: Fields
    geometry: Geometry
    units: str = UNITS


def read_netcdf(path: Path, stride: int) -> DoseMaps:
    axes = ("time", "lat", "lon")
    dataset = open_netcdf(path)
    dataset = with_names(dataset, ["dose", *axes], lambda n: _AXES.get(n.lower(), n.lower()))
    dose = dataset.get("dose")
    if dose is None or set(dose.dims) != set(axes) or not set(axes) <= set(dose.coords):
        held = ", ".join(f"{name}{variable.dims}" for name, variable in dataset.data_vars.items())
        raise InputError(f"{path} must hold dose(time, lat, lon) with coordinates. It has: {held}.")
    if not np.issubdtype(dose.time.dtype, np.datetime64):
        raise InputError(f"The times in {path} are not dates. Give them units of 'days since ...'.")
    days = step_starts(pd.DatetimeIndex(dose.time.values), DAILY)
    if days.has_duplicates or days.hasnans or days.empty:
        raise InputError(f"{path} must hold one map a day, with no day repeated or undated.")
    dose = dose.isel(lat=slice(None, None, stride), lon=slice(None, None, stride))
    if dose.size // len(days) > MOST_POINTS:
        raise InputError(f"{path} has over {MOST_POINTS:,} points a map. Use --set stride=N.")
    latitudes = ticks_in(dose.lat, NORTH).astype(float)
    grid = latitude_longitude_grid(latitudes, ticks_in(dose.lon, EAST).astype(float))

    def read(rows: Array, points: slice) -> Array:
        # HDF5 reads ranges much faster than lists of rows.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        maps = [dose.variable.isel(time=slice(run[0], run[-1] + 1)).load() for run in runs]
        joined = np.concatenate([part.transpose(*axes).values for part in maps])
        return joined.reshape(len(rows), -1, 1)[:, points]

    dtype = np.dtype(np.float32 if dose.dtype == np.float32 else np.float64)
    fields = Fields(read, np.arange(len(days)), grid.points, 1, dtype)
    return DoseMaps(days, fields, grid, str(dose.attrs.get("units", UNITS)))


def read_authors_arrays(counts_path: Path, stride: int) -> tuple[pd.DataFrame, DoseMaps]:
    dose_path = counts_path.with_name("dose_array.npy")
    counts = read_npy(counts_path)
    dose = read_npy(dose_path)
    points = read_npy(counts_path.with_name("grid_points.npy"))
    numeric = all(array.dtype.kind in "iuf" and array.ndim == 2 for array in (counts, dose, points))
    fitting = numeric and counts.shape[1] == len(STATIONS) and points.shape[1] == 2
    if not fitting or dose.shape != (len(counts), len(points)):
        raise InputError(
            f"The counts, doses and points in {counts_path.parent} have shapes {counts.shape}, "
            f"{dose.shape} and {points.shape}. They must be numbers of shapes (days, 12), "
            "(days, points) and (points, 2)."
        )
    days = pd.date_range(AUTHORS_FIRST_DAY, periods=len(counts), unit="s")
    geometry, order = _arrange(np.array(points, dtype=float), stride)
    stored = Fields.from_npy(dose_path)
    fields = replace(
        stored, points=len(order), source=lambda rows, at: stored.read(rows).take(order[at], axis=1)
    )
    return pd.DataFrame(np.array(counts), days, list(STATIONS)), DoseMaps(days, fields, geometry)


def _arrange(points: Array, stride: int) -> tuple[Geometry, Array]:
    """Return the geometry, and for each of its points the column of the dose array."""
    is_longitude = np.abs(points).max(axis=0) > 90
    if is_longitude.sum() != 1 or not np.isfinite(points).all():
        raise InputError(
            "grid_points.npy must hold latitudes and longitudes in degrees, with some longitude "
            "beyond 90 so that the two can be told apart. For a region, use a dose.nc."
        )
    latitude, longitude = points.T[np.argsort(is_longitude)]
    rows = np.unique(latitude)
    columns = np.unique(longitude)
    if len(rows) * len(columns) == len(points) == len(np.unique(points, axis=0)):
        columns_of = np.lexsort((longitude, latitude)).reshape(len(rows), len(columns))
        grid = latitude_longitude_grid(rows[::stride], columns[::stride])
        return grid, columns_of[::stride, ::stride].ravel()
    order = np.arange(0, len(points), stride)
    return Mesh(global_grid().axes[::-1], np.column_stack([longitude, latitude])[order]), order
