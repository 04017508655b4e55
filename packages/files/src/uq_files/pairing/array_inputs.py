"""Arrays as inputs: parameters, histories or whole fields."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times, axis_units
from uq_files.axes.vocabulary import CHANNEL_NAME, UNNAMED, dims, is_time
from uq_files.field.roles import AxisRoles, with_axis_names
from uq_files.field.stored import channel_names
from uq_files.formats.guards import check_size
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_files.sources.columns import check_distinct
from uq_readers import SAMPLE_NAME, elapsed, same_ticks, space_rank

_MOST_LIKELY_PARAMETERS = 16


@dataclass(frozen=True, eq=False)
class SampleInputs:
    channels: tuple[Quantity, ...]
    values: Array  # (samples, steps, channels), or (samples, *grid, channels)
    grid: tuple[str, ...] = ()  # the field's axes that input fields lie on
    times: Array | None = None  # (steps,) since the first, where the histories have them
    time_units: str = ""


def named_input(name: str, catalogue: Catalogue, options: FilesOptions) -> xr.DataArray:
    array = catalogue.array(name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values, but inputs must be real numbers.")
    check_size(name, array.shape)
    vector = sum(size > 1 for size in array.shape) == 1
    alike = array.shape == catalogue.array(options.field[0]).shape
    names = () if vector else options.input_axes or (options.axes if alike else ())
    return with_axis_names(array, names, "input_axes", catalogue)


def as_channels(
    array: xr.DataArray, along: list[str], missing: float | None = None
) -> tuple[tuple[Quantity, ...], Array]:
    """The channels that the other axes make, and their (*along, channels) values as floats."""
    across = tuple(dim for dim in dims(array) if dim not in along)
    values = array.variable.compute().transpose(*along, *across).values
    values = without(missing, values.astype(np.result_type(np.float32, values.dtype)))
    return channel_names(array, across), values.reshape(*values.shape[: len(along)], -1)


def pair_array(array: xr.DataArray, axes: AxisRoles, options: FilesOptions) -> SampleInputs:
    field = axes.first
    sample = _sample_axis(array, axes)
    rest = [dim for dim in dims(array) if dim != sample]
    with_time = tuple(dim for dim in dims(field) if dim in (axes.time, *axes.space))
    for grid in (with_time, axes.space):
        along = _on_grid(array, rest, field, grid)
        if along is not None and len(grid) <= 3:
            channels, values = as_channels(array, [sample, *along], options.missing)
            return SampleInputs(channels, values if along else values[:, None], grid)

    times = [dim for dim in rest if is_time(array, dim) or dim == options.time]
    if len(rest) > 2 or len(times) > 1 or any(space_rank(dim) is not None for dim in rest[1:]):
        raise InputError(
            f"{array.name} has the axes {dict(array.sizes)}, and is neither a history nor a field "
            f"on the grid of {axes.describe()}. Resample it to that grid, or name its axes, as in "
            "--set input_axes=sample,time,channel."
        )
    if not times:
        sizes = [array.sizes[dim] for dim in rest]
        plain = [dim for dim in rest if not CHANNEL_NAME.fullmatch(dim)]
        labelled = len(rest) == 1 and array[rest[0]].dtype.kind in "OSU"
        few = len(rest) == 1 and sizes[0] <= _MOST_LIKELY_PARAMETERS
        few &= not (options.window and axes.time and sizes == [field.sizes[axes.time]])
        times = [] if few or labelled else plain[:1]
    channels, values = as_channels(array, [sample, *times], options.missing)
    ticks = axis_times(array, times[0]) if times and is_time(array, times[0]) else None
    if ticks is None:
        return SampleInputs(channels, values if times else values[:, None])
    return SampleInputs(channels, values, (), elapsed(ticks), axis_units(array, times[0]))


def _sample_axis(array: xr.DataArray, axes: AxisRoles) -> str:
    field = axes.first
    count = field.sizes[axes.sample]
    named = [dim for dim in dims(array) if dim == axes.sample or SAMPLE_NAME.fullmatch(dim)]
    fitting = [dim for dim in named or dims(array) if array.sizes[dim] == count]
    if not fitting:
        raise InputError(
            f"{field.name} has {count} samples, but {array.name} has the axes {dict(array.sizes)}. "
            "Give one input for each sample, or name the field's axes, as in --set axes=y,x,sample."
        )
    if len(fitting) > 1 and not (fitting[0] == dims(array)[0] and dims(field)[0] == axes.sample):
        raise InputError(
            f"More than one axis of {array.name}, whose shape is {array.shape}, may count the "
            "samples. Name its axes in order, as in --set input_axes=time,sample."
        )
    _check_ticks(array, fitting[0], field, str(axes.sample))
    return fitting[0]


def _on_grid(
    array: xr.DataArray, rest: list[str], field: xr.DataArray, grid: tuple[str, ...]
) -> list[str] | None:
    """The array's axes that are those of the grid, if it has them and at most one more."""
    if not 0 <= len(rest) - len(grid) <= 1:
        return None
    shape = [field.sizes[dim] for dim in grid]
    unnamed = [dim for dim in rest if UNNAMED.fullmatch(dim)]
    for along in (list(grid), unnamed[: len(grid)], unnamed[-len(grid) :]):
        if [array.sizes.get(dim) for dim in along] == shape:
            for own, theirs in zip(along, grid, strict=True):
                _check_ticks(array, own, field, theirs)
            return along
    return None


def _check_ticks(array: xr.DataArray, own: str, field: xr.DataArray, theirs: str) -> None:
    labelled = own in array.coords and theirs in field.coords
    if labelled and not same_ticks(array[own], field[theirs]):
        raise InputError(
            f"{array.name} and {field.name} have different ticks along {theirs}. Save them on "
            "the same ticks, in the same order."
        )


def joined_inputs(parts: list[SampleInputs]) -> SampleInputs:
    """A parameter is repeated along the histories or over the fields beside it."""
    widest = max(parts, key=lambda part: (len(part.grid), part.values[0, ..., 0].size))
    shape = widest.values.shape[:-1]
    check_size("The inputs", (*shape, sum(len(p.channels) for p in parts)))
    blocks = []
    for part in parts:
        values = part.values
        if values.shape[1:-1] == (1,):
            values = values.reshape(len(values), *[1] * (len(shape) - 1), -1)
        elif (part.grid, values.shape[:-1]) != (widest.grid, shape):
            raise InputError(
                f"{part.channels[0].name} has the shape {values.shape[1:-1]} in each sample, and "
                f"{widest.channels[0].name} has {shape[1:]}. Inputs must be histories of one "
                "length or fields on one grid, besides any single numbers."
            )
        blocks.append(np.broadcast_to(values, (*shape, values.shape[-1])))
    channels = tuple(channel for part in parts for channel in part.channels)
    check_distinct(channels)
    timed = next((part for part in parts if part.times is not None), widest)
    values = np.concatenate(blocks, axis=-1)
    return SampleInputs(channels, values, widest.grid, timed.times, timed.time_units)
