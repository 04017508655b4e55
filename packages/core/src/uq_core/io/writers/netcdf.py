"""NetCDF 4 that follows the CF conventions."""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from math import ceil, prod
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.data.geometry import EAST, NORTH, Grid
from uq_core.io.outputs import DECISIONS, MARK, NO_DECISION, STATUSES, Output, status_codes
from uq_core.io.writers.forgiving_file import ForgivingFile

_LONG_NAMES = {
    "mean": "prediction",
    "lower": "lower limit of the band",
    "upper": "upper limit of the band",
    "decision": "side of the limit on which the whole band lies",
    "promised": "whether the guarantee applies to the value",
    "assumed": "whether the band only assumes that the point stays constant, as in training",
    "filled": "whether the value fills a gap, or is a reading",
    "status": "status of the window's readings",
    "within_promise": "whether the guarantee applies to all values of the window",
    "multiplier": "factor on the calibrated width, from drift tracking",
    "faulty_sensors": "sensors that are missing or set aside",
    "p_value": "p-value of the readings against those of calibration",
    "reason": "reason for the status",
}
# The value of the first meaning, and the meanings.
_FLAGS = {
    "decision": (-1, DECISIONS),
    "assumed": (0, ("calibrated", "assumed")),
    "filled": (0, ("as_given", "filled")),
    "status": (0, STATUSES),
    "promised": (0, ("outside_the_promise", "within_the_promise")),
    "within_promise": (0, ("outside_the_promise", "within_the_promise")),
}
_LABELS = {
    "name": {"long_name": "name of the point"},
    "latitude": {"standard_name": "latitude", "units": NORTH},
    "longitude": {"standard_name": "longitude", "units": EAST},
}
_CHUNK_VALUES = 2**14
_ON_EARTH = {NORTH: ("latitude", "Y"), EAST: ("longitude", "X")}
_PROJECTED = [("projection_y_coordinate", "Y"), ("projection_x_coordinate", "X")]
_MAPPING = "crs"


def is_ours(path: Path) -> bool:
    with suppress(OSError), h5py.File(path, "r") as file:
        return MARK in file.attrs
    return False


def write(path: Path, output: Output) -> None:
    with ForgivingFile(path) as disk, h5netcdf.File(disk, "w") as file:
        _fill(file, output, disk.raise_failure)


def as_dataset(output: Output) -> Any:
    """What xarray would read from the file."""
    import xarray

    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        _fill(file, output, lambda: None)
    return xarray.load_dataset(content, engine="h5netcdf", decode_timedelta=False).drop_encoding()


def _fill(file: Any, output: Output, after_batch: Callable[[], None]) -> None:
    dimensions, labels = _write_axes(file, output)
    for windows, band in output.batches():
        statuses = output.statuses(band) | {"status": status_codes(band.status)}
        if windows.start == 0:
            _create_fields(file, output, band, dimensions, labels)
            for name, values in statuses.items():
                _create(file, name, dimensions[:1], values, _described(name))
        for part, values in output.fields(band).items():
            for suffix, channel in output.by_channel(values).items():
                file[part + suffix][windows] = _storable(channel)
        for name, values in statuses.items():
            file[name][windows] = _storable(values)
        after_batch()
    names = ", ".join(channel.name for channel in output.layout.channels)
    origin = {
        "Conventions": "CF-1.11",
        "title": f"Predicted {names}, with error bands",
        "history": f"uq predict, version {version('uq-core')}",
    }
    _annotate(file, origin | output.about())


def _write_axes(file: Any, output: Output) -> tuple[tuple[str, ...], list[str]]:
    """Return the dimensions of a field variable, and the names of its other coordinates."""
    geometry = output.layout.geometry
    coordinates = output.coordinates()
    on_grid = isinstance(geometry, Grid)
    first = "sample" if output.times is None else "time"
    dimensions = (first, *(coordinates if on_grid else ["point"]))
    # Tools such as cdo step through the unlimited dimension, whether or not it has dates.
    file.dimensions = dict(zip(dimensions, (None, *geometry.shape), strict=True))
    file.resize_dimension(first, output.samples)

    projected = {}
    if isinstance(geometry, Grid) and geometry.mapping is not None:
        projected = dict(zip(coordinates, _PROJECTED, strict=True))
        if geometry.mapping:
            _create(file, _MAPPING, (), np.zeros((), np.int32), geometry.mapping)
    for axis, (name, values) in zip(geometry.axes, coordinates.items(), strict=True):
        standard, letter = _ON_EARTH.get(axis.standard_units, projected.get(name, ("", "")))
        described = {"long_name": axis.name, "units": axis.standard_units}
        described |= {"standard_name": standard, "axis": letter if on_grid else ""}
        _create(file, name, (name if on_grid else "point",), values, described)[:] = values
    for name, values in output.labels.items():
        _create(file, name, dimensions[1:], values, _LABELS[name])[...] = _storable(values)
    if output.times is not None:
        _write_times(file, output, output.times)
    return dimensions, [*([] if on_grid else coordinates), *output.labels]


def _write_times(file: Any, output: Output, times: Array) -> None:
    variables = {"time": (times, {"standard_name": "time", "axis": "T"})}
    if output.valid_times is not None:
        leads = output.layout.inputs.leads
        for lead, valid in zip(leads, output.valid_times.T, strict=True):
            about = {"long_name": f"time of validity, at lead {lead} from the time of issue"}
            variables["valid_time" if len(leads) == 1 else f"valid_time_{lead}"] = (valid, about)
    for name, (values, about) in variables.items():
        ticks = values.astype("datetime64[us]").astype(np.int64)
        unit, size = ("microseconds", 1) if (ticks % 10**6).any() else ("seconds", 10**6)
        clock = {
            "units": f"{unit} since 1970-01-01 00:00:00",
            "units_metadata": "leap_seconds: none",
            "calendar": "proleptic_gregorian",
        }
        _create(file, name, ("time",), ticks, about | clock)[:] = ticks // size


def _create_fields(
    file: Any, output: Output, band: Band, dimensions: tuple[str, ...], labels: list[str]
) -> None:
    """One variable for each part of the band and each channel, since units differ by channel."""
    assumed = {} if band.assumed is None else output.by_channel(band.assumed)
    fields = output.fields(band)
    placed = {"coordinates": " ".join(labels), "grid_mapping": _MAPPING if _MAPPING in file else ""}
    for channel, suffix in zip(output.layout.channels, output.suffixes, strict=True):
        flags = ["status", "within_promise", f"promised{suffix}"]
        flags += [f"assumed{suffix}"] if assumed else []
        for part, values in fields.items():
            attributes = _described(part, f"{channel.name}: ") | placed
            attributes["units"] = "" if part in _FLAGS else channel.units
            attributes["ancillary_variables"] = "" if part == "promised" else " ".join(flags)
            fill = {"decision": NO_DECISION, "promised": None, "filled": None}.get(part, np.nan)
            _create(file, part + suffix, dimensions, values, attributes, fill)
        if assumed:
            attributes = _described("assumed", f"{channel.name}: ") | placed
            marks = _create(file, f"assumed{suffix}", dimensions[1:], assumed[suffix], attributes)
            marks[...] = _storable(assumed[suffix])


def _described(name: str, prefix: str = "") -> dict[str, Any]:
    attributes: dict[str, Any] = {"long_name": prefix + _LONG_NAMES[name]}
    if name in _FLAGS:
        first, meanings = _FLAGS[name]
        attributes["flag_values"] = np.arange(first, first + len(meanings), dtype=np.int8)
        attributes["flag_meanings"] = " ".join(meanings)
    return attributes


def _create(
    file: Any,
    name: str,
    dimensions: tuple[str, ...],
    like: Array,
    attributes: Mapping[str, Any],
    fill: Any = None,
) -> Any:
    dtype = h5py.string_dtype() if like.dtype.kind == "U" else _storable(like).dtype
    chunks = None
    if dimensions and file.dimensions[dimensions[0]].isunlimited():  # each chunk is whole windows
        windows, *field = (file.dimensions[dimension].size for dimension in dimensions)
        chunks = (min(windows, ceil(_CHUNK_VALUES / prod(field))), *field)
    variable = file.create_variable(name, dimensions, dtype, fillvalue=fill, chunks=chunks)
    _annotate(variable, attributes)
    return variable


def _annotate(holder: Any, attributes: Mapping[str, Any]) -> None:
    for name, value in attributes.items():
        if not isinstance(value, str) or value:
            holder.attrs[name] = value


def _storable(values: Array) -> Array:
    """NetCDF has no booleans, and takes text as objects."""
    return values.astype({"U": object, "b": np.int8}.get(values.dtype.kind, values.dtype))
