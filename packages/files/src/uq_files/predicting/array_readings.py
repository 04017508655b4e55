"""Arrays and meshes that `uq predict` is given."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.data.geometry import Geometry
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times
from uq_files.axes.vocabulary import dims, is_time, listing
from uq_files.field.space import point_names
from uq_files.field.stored import channel_names
from uq_files.formats.guards import MOST_LOADED_BYTES, check_size
from uq_files.formats.tables import read_any_table
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import READERS, open_data


def read_arrays(path: Path) -> pd.DataFrame | xr.DataArray:
    """Logs along a time axis become a table. A file of an unknown kind is tried as one."""
    if path.suffix.lower() not in READERS:
        return read_any_table(path)
    arrays = {
        name: array.rename(name)
        for name, array in open_data(path).arrays.items()
        if not (array.encoding.get("coordinate") or name.endswith(("bnds", "bounds")))
        and array.dtype.kind in "biuf"
    }
    logs, seen = [], set[str]()
    for name, array in arrays.items():
        along = [dim for dim in dims(array) if is_time(array, dim)]
        times = axis_times(array, along[0]) if along and array.ndim <= 2 else None
        if times is not None and "sample" not in array.dims:
            check_size(name, array.shape, 8, MOST_LOADED_BYTES)
            across = tuple(dim for dim in dims(array) if dim != along[0])
            values = array.compute().transpose(along[0], *across).values.reshape(len(times), -1)
            channels = channel_names(array, across)
            labels = [f"{c.name} [{c.units}]" for c in channels]
            stations = point_names(array, across[0]) if across else None
            if stations and not seen & set(
                stations
            ):  # virtual sensors are named after their stations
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
    check_size(name, array.shape, 8, MOST_LOADED_BYTES)
    return array.compute()


def read_morphed_mesh(path: Path, geometry: Geometry) -> Geometry:
    """The file's mesh, which must have the cells of the run's."""
    meshes = open_data(path, FilesOptions(final=True)).meshes
    for given in meshes.values():
        if given.kind == geometry.kind and given.shape == geometry.shape:
            cells = [
                [np.empty(0), *(nodes.ravel() for _, nodes in getattr(g, "cells", ()))]
                for g in (given, geometry)
            ]
            if np.array_equal(np.concatenate(cells[0]), np.concatenate(cells[1])):
                return given
    raise InputError(
        f"{path} has no mesh, or other cells than the run's {geometry.points:,} points lie on. "
        "Give a mesh that differs from those of the training only in where its nodes are."
    )
