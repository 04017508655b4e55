"""Arrays and meshes that `uq predict` is given."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from uq_core.data.cells import same_cells
from uq_core.data.geometry import Geometry
from uq_core.data.in_memory import InMemory
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times
from uq_files.axes.vocabulary import UNNAMED, dims, is_time, leaf
from uq_files.field.space import point_names
from uq_files.field.stored import channel_names
from uq_files.formats.guards import check_size
from uq_files.options import FilesOptions
from uq_files.pairing.array_inputs import as_channels
from uq_files.sources.catalogue import open_data
from uq_readers import SAMPLE_NAME, Table, listing


def read_arrays(path: Path | InMemory, layout: Layout) -> Table | xr.DataArray:
    """Logs along a time axis become a table."""
    arrays = _readable(path)
    logs = []
    for name, whole in arrays.items():
        array = _without_lone_axes(whole)
        along = [dim for dim in dims(array) if is_time(array, dim)]
        times = axis_times(array, along[0]) if along and array.ndim <= 2 else None
        if times is not None and "sample" not in array.dims:
            check_size(name, array.shape)
            channels, values = as_channels(array, along[:1])
            own = len(arrays) == 1 or leaf(name) == layout.channels[0].name
            names = _sensor_names(array, along[0], [c.name for c in channels], own, layout)
            labels = [f"{sensor} [{channels[0].units}]" for sensor in names]
            logs.append(pd.DataFrame(values, pd.Index(times, name="time"), labels))
    if logs:
        if not all(log.index.equals(logs[0].index) for log in logs):
            raise InputError(f"The logs in {path} have different times. Save them on one axis.")
        table = pd.concat(logs, axis=1)
        dated = isinstance(table.index, pd.DatetimeIndex)
        return Table(table.tz_localize("UTC") if dated else table.reset_index(), str(path))
    if len(arrays) != 1:
        raise InputError(
            f"{path} holds the arrays {listing(arrays)}, but new inputs are one array, or logs "
            "along a time axis. Save the inputs alone."
        )
    ((name, array),) = arrays.items()
    check_size(name, array.shape)
    return array.compute()


def _sensor_names(
    array: xr.DataArray, time: str, plain: list[str], is_field: bool, layout: Layout
) -> Sequence[str]:
    """Of the ways to name an array's columns, the one that the run uses."""
    across = tuple(dim for dim in dims(array) if dim != time)
    ways: list[Sequence[str]] = [plain]
    if across and is_field:  # virtual sensors are named after their stations
        ways.append(point_names(array, across[0]) or ())
    # A run may count the stations, if its own file gave them no labels.
    ways.append([own.name for own in channel_names(array.reset_coords(drop=True), across)])
    wanted = {sensor.name for sensor in layout.inputs.channels}
    return max(ways, key=lambda names: len(wanted.intersection(names)))


def _readable(path: Path | InMemory) -> dict[str, xr.DataArray]:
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


def read_morphed_mesh(path: Path, geometry: Geometry) -> Geometry:
    """The file's mesh, which must have the cells of the run's."""
    for given in open_data(path, FilesOptions(final=True)).meshes.values():
        if same_cells(given, geometry):
            return given
    raise InputError(
        f"{path} has no mesh, or other cells than the run's {geometry.points:,} points lie on. "
        "Give a mesh that differs from those of the training only in where its nodes are."
    )
