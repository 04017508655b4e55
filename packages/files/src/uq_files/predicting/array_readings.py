"""Arrays and meshes that `uq predict` is given."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Mesh
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times
from uq_files.axes.vocabulary import UNNAMED, dims, is_time, listing
from uq_files.field.space import point_names
from uq_files.field.stored import channel_names
from uq_files.formats.guards import check_size
from uq_files.formats.tables import read_any_table
from uq_files.options import FilesOptions
from uq_files.pairing.array_inputs import as_channels
from uq_files.sources.catalogue import READERS, open_data
from uq_readers import SAMPLE_NAME


def read_arrays(path: Path) -> pd.DataFrame | xr.DataArray:
    """Logs along a time axis become a table. A file of an unknown kind is tried as one."""
    if path.suffix.lower() not in READERS:
        return read_any_table(path)
    arrays = _readable(path)
    logs = []
    seen = set[str]()
    for name, whole in arrays.items():
        array = _without_lone_axes(whole)
        along = [dim for dim in dims(array) if is_time(array, dim)]
        times = axis_times(array, along[0]) if along and array.ndim <= 2 else None
        if times is not None and "sample" not in array.dims:
            check_size(name, array.shape)
            channels, values = as_channels(array, along[:1])
            labels = [f"{c.name} [{c.units}]" for c in channels]
            across = [dim for dim in dims(array) if dim != along[0]]
            stations = point_names(array, across[0]) if across else None
            # Virtual sensors are named after their stations.
            if stations and seen.isdisjoint(stations):
                seen |= set(stations)
                labels += [f"{name} [{channels[0].units}]" for name in stations]
            # Older runs numbered the stations whose labels were not the axis's own ticks.
            counted = channel_names(array.reset_coords(drop=True), tuple(across))
            if set(counted).isdisjoint(channels) and not any(
                "_station_" in c.name for c in channels
            ):
                labels += [f"{c.name} [{c.units}]" for c in counted]
            values = np.tile(values, len(labels) // len(channels))
            logs.append(pd.DataFrame(values, pd.Index(times, name="time"), labels))
    if logs:
        if not all(log.index.equals(logs[0].index) for log in logs):
            raise InputError(f"The logs in {path} have different times. Save them on one axis.")
        table = pd.concat(logs, axis=1)
        return table if isinstance(table.index, pd.DatetimeIndex) else table.reset_index()
    if len(arrays) != 1:
        raise InputError(
            f"{path} holds the arrays {listing(arrays)}, but new inputs are one array, or logs "
            "along a time axis. Save the inputs alone."
        )
    ((name, array),) = arrays.items()
    check_size(name, array.shape)
    return array.compute()


def _readable(path: Path) -> dict[str, xr.DataArray]:
    """The run may need none of the variables that cannot be read."""
    catalogue = open_data(path)
    arrays = {name: a.rename(name) for name, a in catalogue.variables(pieces=True).items()}
    sound = {name: array for name, array in arrays.items() if name not in catalogue.skipped}
    for name in (name for name in arrays if name not in sound):
        message = f"{name} cannot be read. It is {catalogue.skipped[name]}."
        # A log can be told by its name. A lone array would be taken for the one that is left out.
        if arrays[name].ndim > 2 or all(other.ndim < arrays[name].ndim for other in sound.values()):
            raise InputError(message)
        warnings.warn(message, stacklevel=2)
    return sound


def _without_lone_axes(array: xr.DataArray) -> xr.DataArray:
    """Training drops them too, as from a grid's one cell or a mast's one height."""
    lone = [dim for dim in dims(array) if array.sizes[dim] == 1 and not is_time(array, dim)]
    plain = not any(SAMPLE_NAME.fullmatch(dim) or UNNAMED.fullmatch(dim) for dim in lone)
    return array.squeeze(lone, drop=True) if array.ndim > 2 and plain else array


def _corners(geometry: Geometry) -> Array:
    cells = geometry.cells if isinstance(geometry, Mesh) else ()
    return np.concatenate([np.empty(0), *(nodes.ravel() for _, nodes in cells)])


def read_morphed_mesh(path: Path, geometry: Geometry) -> Geometry:
    """The file's mesh, which must have the cells of the run's."""
    for given in open_data(path, FilesOptions(final=True)).meshes.values():
        alike = given.kind == geometry.kind and given.shape == geometry.shape
        if alike and np.array_equal(_corners(given), _corners(geometry)):
            return given
    raise InputError(
        f"{path} has no mesh, or other cells than the run's {geometry.points:,} points lie on. "
        "Give a mesh that differs from those of the training only in where its nodes are."
    )
