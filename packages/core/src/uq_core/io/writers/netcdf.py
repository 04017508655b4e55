"""NetCDF 4."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.io.outputs import DECISIONS, MARK, Output


def is_ours(path: Path) -> bool:
    with suppress(OSError), h5py.File(path, "r") as file:
        return MARK in file.attrs
    return False


def write(path: Path, output: Output) -> None:
    with h5netcdf.File(path, "w") as file:
        dimensions, labels = _write_axes(file, output)
        start = 0
        for band in output.bands:
            fields = output.fields(band)
            for name, values in (fields | output.statuses(band)).items():
                if start == 0:
                    variable = _create(file, name, dimensions[: values.ndim], values)
                    if name in fields:
                        variable.attrs.update(_attributes(output.layout, name, labels))
                file[name][start : start + len(values)] = _storable(values)
            start += len(band.mean)
        file.attrs.update(output.about(band))


def _storable(values: Array) -> Array:
    return values.astype(object) if values.dtype.kind == "U" else values


def _create(file: Any, name: str, dimensions: tuple[str, ...], like: Array) -> Any:
    dtype = h5py.string_dtype() if like.dtype.kind == "U" else like.dtype
    return file.create_variable(name, dimensions, dtype)


def _write_axes(file: Any, output: Output) -> tuple[tuple[str, ...], list[str]]:
    """Return the dimensions of a field variable, and the names of its other coordinates."""
    layout, coordinates = output.layout, output.coordinates()
    on_grid, several = isinstance(layout.geometry, Grid), len(layout.channels) > 1
    first = "sample" if output.times is None else "time"
    dimensions = (first, *(coordinates if on_grid else ["point"]), *["channel"] * several)
    file.dimensions = dict(zip(dimensions, (output.samples, *layout.field_shape), strict=True))

    def put(name: str, dimension: str, values: Array, units: str = "") -> None:
        variable = _create(file, name, (dimension,), values)
        variable[:] = _storable(values)
        variable.attrs.update({"units": units} if units else {})

    for axis, (name, values) in zip(layout.geometry.axes, coordinates.items(), strict=True):
        put(name, name if on_grid else "point", values, axis.units)
    if output.times is not None:
        ticks = output.times.astype("datetime64[us]").astype(np.int64)
        unit, size = ("microseconds", 1) if (ticks % 10**6).any() else ("seconds", 10**6)
        put("time", "time", ticks // size, f"{unit} since 1970-01-01 00:00:00")
    if several:
        put("channel", "channel", np.array([channel.name for channel in layout.channels]))
        put("channel_units", "channel", np.array([channel.units for channel in layout.channels]))
    return dimensions, [*([] if on_grid else coordinates), *["channel_units"] * several]


def _attributes(layout: Layout, part: str, labels: list[str]) -> dict[str, Any]:
    units = {channel.units for channel in layout.channels}
    attributes: dict[str, Any] = {
        "long_name": f"{', '.join(channel.name for channel in layout.channels)}: {part}",
        "units": units.pop() if len(units) == 1 and part != "decision" else "",
        "coordinates": " ".join(labels),
    }
    attributes = {name: value for name, value in attributes.items() if value}
    if part == "decision":
        attributes |= {
            "flag_values": np.arange(-1, 2, dtype=np.int8),
            "flag_meanings": " ".join(DECISIONS),
        }
    return attributes
