"""Which axis of an array counts samples, which is time, and which are space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from uq_core.errors import InputError
from uq_files.axes.timeline import axis_units
from uq_files.axes.vocabulary import CHANNEL_NAME, TIME_AXIS, UNNAMED, dims, is_time, leaf
from uq_files.formats.contents import AT_ONE_POINT, STACKED
from uq_files.formats.guards import MOST_ENTRIES
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_readers import SAMPLE_NAME, listing, match_names, same_ticks, space_rank

_MOST_LIKELY_CHANNELS = 4


@dataclass(frozen=True, eq=False)
class AxisRoles:
    arrays: tuple[xr.DataArray, ...]  # the fields, which share their axes
    sample: str | None
    time: str | None
    channel: str | None
    space: tuple[str, ...]  # in the file's order

    @property
    def first(self) -> xr.DataArray:
        """The first that has all the axes: a scalar beside a vector has no channel axis."""
        return max(self.arrays, key=lambda array: array.ndim)

    @property
    def time_units(self) -> str:
        return axis_units(self.first, self.time) if self.time else ""

    def describe(self) -> str:
        roles = {self.sample: "samples", self.time: "time", self.channel: "channels"}
        parts = []
        for dim, size in zip(dims(self.first), self.first.shape, strict=True):
            role = roles.get(dim, dim)
            parts.append(f"{dim}: {size}" if role.startswith(dim) else f"{dim}: {size} as {role}")
        return f"{listing(array.name for array in self.arrays)} ({', '.join(parts)})"


def as_vector(array: xr.DataArray | None) -> xr.DataArray | None:
    if array is None or sum(size > 1 for size in array.shape) != 1 or array.size > MOST_ENTRIES:
        return None
    return array.squeeze(drop=True)


def with_axis_names(
    array: xr.DataArray, names: Sequence[str], option: str, catalogue: Catalogue
) -> xr.DataArray:
    """Drop the axes of length 1, and give the rest the user's names, if there are any."""
    if names and len(names) == array.ndim - 1 and STACKED in array.attrs:  # named as in each piece
        names = [array.attrs[STACKED], *names]
    if len(names) == array.ndim:
        names = [name for name, size in zip(names, array.shape, strict=True) if size != 1]
    array = array.squeeze(drop=True)
    if not names:
        return array
    if len(names) != array.ndim:
        raise InputError(
            f"{option}={','.join(names)} names {len(names)} axes, but {array.name} has the shape "
            f"{array.shape}. Give one name for each axis, in order."
        )
    if set(names) == set(array.dims) and list(names) != dims(array):
        raise InputError(
            f"{array.name} has the axes {','.join(dims(array))}, in that order, but {option} is "
            f"{','.join(names)}. It renames axes and does not move them: leave it out."
        )
    array = array.rename({a: b for a, b in zip(array.dims, names, strict=True) if a != b})
    for name in names:
        vector = None if name in array.coords else as_vector(catalogue.find(name))
        if vector is not None and vector.size == array.sizes[name]:
            array = array.assign_coords({name: (name, vector.values, vector.attrs)})
    return array


def find_axes(catalogue: Catalogue, options: FilesOptions, lone: bool = False) -> AxisRoles:
    """With `lone`, the data may be one field, which has neither samples nor time."""
    arrays = []
    for name in options.field:
        array = with_axis_names(catalogue.array(name), options.axes, "axes", catalogue)
        if fault := catalogue.skipped.get(str(array.name)):  # its axes would only mislead
            raise InputError(f"{name} cannot be read. It is {fault}.")
        if (dtype := array.dtype).kind not in "biuf":
            raise InputError(f"{name} holds {dtype} values, but a field must be real numbers.")
        arrays.append(_with_vectors(array, catalogue, options))
    first = max(arrays, key=lambda array: array.ndim)
    shared = {dim for dim in dims(first) if first.ndim < 3 or not CHANNEL_NAME.fullmatch(dim)}
    for other in arrays:
        if not shared <= {*other.dims} <= {*first.dims} or not all(
            same_ticks(other[dim], first[dim]) for dim in shared if other is not first
        ):
            raise InputError(
                f"{first.name} has the axes {dict(first.sizes)} and {other.name} has "
                f"{dict(other.sizes)}, but fields must share their axes and ticks. Run each apart."
            )

    def only(role: str, found: list[str]) -> str | None:
        if len(found) > 1:
            raise InputError(
                f"Any of {listing(found)} may be the {role} axis of {first.name}. Name its axes, "
                f"as in {_setting(_example(first, options))}."
            )
        return found[0] if found else None

    time = _asked(first, options.time)
    sample = _asked(first, options.samples)
    if options.samples and not sample:
        raise InputError(
            f"{first.name} has no axis {options.samples}. It has {listing(first.dims)}."
        )
    if time and time == sample:
        raise InputError(f"time and samples both name the axis {time}. Keep one.")
    free = [dim for dim in dims(first) if dim not in (time, sample)]
    time = time or only("time", [dim for dim in free if is_time(first, dim)])
    sample = sample or only("sample", [dim for dim in free if SAMPLE_NAME.fullmatch(dim)])
    stacked = first.attrs.get(STACKED)
    if stacked in free and not sample:
        sample = stacked
    stepwise = options.virtual or (options.window or 1) > 1
    if sample and sample == stacked and stepwise and not (time or options.samples):
        raise InputError(
            f"The {sample}s may be independent simulations or steps in time. Say which, with "
            f"--set samples={sample} or --set time={sample}."
        )
    free = [dim for dim in free if dim not in (time, sample)]
    texts = [dim for dim in free if CHANNEL_NAME.fullmatch(dim) or first[dim].dtype.kind in "OSU"]
    # A lone axis of stations is where the field lies.
    channel = only("channel", texts) if len(free) > 1 else None
    if not (lone or sample or time) and free and {*free} - {channel} <= {*catalogue.meshes}:
        raise InputError(
            f"{first.name} is a single result on a mesh, but a run needs many. Give --data a "
            "folder with a file for each simulation or step."
        )
    if not (sample or stepwise):
        sample = _implied_sample(first, time, catalogue, options)
    space = [dim for dim in free if dim not in (sample, channel)]
    if lone and not (sample or time):
        _check_lone(first, space)
    elif space or not lone:  # one series has no axis of space
        _check_settled(first, sample, time, space, _example(first, options))

    # Unnamed axes follow the convention of images, unless the usual names are in use.
    unnamed = [dim for dim in space if UNNAMED.fullmatch(dim)]
    usual = "zyx"[-len(unnamed) :] if unnamed == space and not set("zyx") & {*first.coords} else ""
    names = dict(zip(unnamed, usual, strict=False))
    if sample and UNNAMED.fullmatch(sample):
        names[sample] = "sample"
    renamed = tuple(array.rename(names) if names else array for array in arrays)
    sample = names.get(sample, sample) if sample else None
    return AxisRoles(renamed, sample, time, channel, tuple(names.get(dim, dim) for dim in space))


def _asked(array: xr.DataArray, name: str) -> str | None:
    found = match_names([leaf(name)], dims(array))
    return dims(array)[found[leaf(name)]] if found else None


def _with_vectors(array: xr.DataArray, catalogue: Catalogue, options: FilesOptions) -> xr.DataArray:
    """Name axes after the file's vectors, such as `x` or `t`, where the lengths leave no doubt."""
    taken = {*options.field, *options.inputs, options.group, *options.coordinates}
    for name, candidate in catalogue.arrays.items():
        word = leaf(name)
        vector = as_vector(candidate)
        timely = TIME_AXIS.fullmatch(word) or word == leaf(options.time)
        if vector is None or {name, word} & taken or not (timely or space_rank(word) is not None):
            continue
        bare = [d for d in dims(array) if array.sizes[d] == vector.size and d not in array.coords]
        fitting = [dim for dim in bare if UNNAMED.fullmatch(dim) or (timely and dim == "time")]
        if not fitting or word in array.coords or (word in array.dims and word not in fitting):
            continue
        if len(fitting) > 1:
            raise InputError(
                f"The {vector.size} values of {name} fit more than one axis of {array.name}, whose "
                f"shape is {array.shape}. Name its axes in order, as in "
                f"{_setting(_example(array, options))}."
            )
        if not timely and (vector.dtype.kind not in "iuf" or not _monotonic(vector.values)):
            continue
        array = array.rename({fitting[0]: word}) if fitting[0] != word else array
        array = array.assign_coords({word: (word, vector.values, vector.attrs)})
    return array


def _monotonic(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _implied_sample(
    field: xr.DataArray, time: str | None, catalogue: Catalogue, options: FilesOptions
) -> str | None:
    """Paired arrays put their samples first. Ask wherever the shapes suggest otherwise."""
    if field.ndim < 2:
        return None
    paired = catalogue.among(options.named_inputs).values()
    lead = dims(field)[0]
    if lead == time or space_rank(lead) is not None or (time and not paired):
        return None
    for array in (array.squeeze(drop=True) for array in paired):
        if lead in array.dims and not UNNAMED.fullmatch(lead):
            continue
        if not options.input_axes and array.shape[:1] != field.shape[:1]:
            return None
    if UNNAMED.fullmatch(lead) and field.ndim > 2 and field.shape[0] == field.shape[1]:
        return None  # as in (64, 64, 1000), which is how MATLAB users save samples
    return lead


def _check_lone(field: xr.DataArray, space: list[str]) -> None:
    if not 1 <= len(space) <= 3 or (len(space) > 1 and UNNAMED.fullmatch(space[0])):
        raise InputError(
            f"It is not clear which axes are time or space in {field.name}, whose axes are "
            f"{dict(field.sizes)}. Name them in order, as in --set axes=y,x for one image, or "
            "--set axes=time,y,x or --set axes=time,station for a record."
        )


def _check_settled(
    field: xr.DataArray, sample: str | None, time: str | None, space: list[str], example: list[str]
) -> None:
    about = f"{field.name}, whose axes are {dict(field.sizes)}"
    fix = (
        f"Name them in order, as in {_setting(example)} or {_setting(example[1:] + example[:1])}. "
        "The names sample, time and channel give roles, and other names are space."
    )
    if not sample and not time:
        raise InputError(f"It is not clear which axis counts samples or time in {about}. {fix}")
    unnamed = [dim for dim in space if UNNAMED.fullmatch(dim)]
    if not sample and dims(field)[0] in unnamed and time != dims(field)[-1]:
        raise InputError(f"The first axis may be samples or space in {about}. {fix}")
    if len(space) > 1 and any(field.sizes[dim] <= _MOST_LIKELY_CHANNELS for dim in unnamed):
        raise InputError(f"A short axis may be channels or space in {about}. {fix}")
    if not (1 <= len(space) <= 3 or (not space and AT_ONE_POINT in field.attrs)):
        raise InputError(f"A field has 1 to 3 axes of space, not {len(space)} as {about}. {fix}")


def _setting(names: list[str]) -> str:
    return f"--set axes={','.join(names)}"


def _example(array: xr.DataArray, options: FilesOptions) -> list[str]:
    lead = "time" if options.virtual or options.window else "sample"
    rest = ("time" if lead == "sample" else "channel", "z", "y", "x")
    return [lead, *rest[max(0, len(rest) + 1 - array.ndim) :]]
