"""Arrays and meshes that `uq predict` is given."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Mesh
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times
from uq_files.axes.vocabulary import dims, is_time
from uq_files.field.space import point_names
from uq_files.formats.guards import check_size
from uq_files.options import FilesOptions
from uq_files.pairing.array_inputs import as_channels
from uq_files.sources.catalogue import open_data
from uq_readers import listing


def read_arrays(path: Path) -> pd.DataFrame | xr.DataArray:
    """Logs along a time axis become a table."""
    arrays = {name: a.rename(name) for name, a in open_data(path).variables(pieces=True).items()}
    logs = []
    seen = set[str]()
    for name, array in arrays.items():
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
                values = np.hstack([values, values])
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
