"""From the readings and the points that a user passes to those that a model takes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.data.forecast import plans
from uq_core.data.geometry import Quantity
from uq_core.data.in_memory import InMemory
from uq_core.data.layout import Histories, InputFields, Inputs, Layout
from uq_core.data.missing import without_marks
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.inputs.outages import sensors_needed
from uq_core.io.files import read_npy
from uq_core.io.reader import reader
from uq_core.io.units import convert
from uq_core.plugins.registry import discover, implementation, install_command
from uq_core.runtime.foreign import is_instance, numbers


def observations_in(readings: Any, layout: Layout, units: str, case: str) -> Observations:
    """Check readings and cut them into windows. A file may be in the own format of the `case`."""
    if isinstance(readings, Observations):
        return readings
    labelled_log = _is_labelled_log(readings, layout.inputs)
    spec = discover().cases.get(case) if labelled_log or isinstance(readings, str | Path) else None
    if labelled_log and spec and spec.object_reader:
        readings = partial(implementation(spec.object_reader), InMemory.of(readings))
    if isinstance(readings, str | Path):
        readings = Path(readings)
        if readings.suffix.lower() == ".npy":
            readings = read_npy(readings)
        elif spec and spec.reader:
            readings = implementation(spec.reader)(readings)
    table = isinstance(readings, dict | Path) or callable(readings)
    if not (
        table
        or is_instance(readings, "pandas", "DataFrame")
        or is_instance(readings, "xarray", "DataArray")
    ):
        return array_observations(readings, layout.inputs, units)
    try:
        return reader().match_readings(readings, layout, units)
    except InputError as error:
        if spec or not isinstance(readings, Path):
            raise
        raise InputError(
            f"{error} If the file is in the own format of the case `{case}`, install that "
            f"case: {install_command(case)}."
        ) from None


def _is_labelled_log(readings: Any, kind: Inputs) -> bool:
    """An xarray object that is not cut into windows, and so is read as its file would be."""
    if is_instance(readings, "xarray", "DataArray") and isinstance(kind, Histories):
        windows_of_one_sensor = (*readings.shape[1:], 1) == kind.shape and readings.ndim == 2
        return readings.ndim <= 2 and not windows_of_one_sensor
    return is_instance(readings, "xarray", "Dataset")


def array_observations(readings: Any, kind: Inputs, units: str) -> Observations:
    """Check an array of (samples, *window), and bring it to the run's units."""
    inputs = numbers("readings", readings)
    shape = kind.shape
    if inputs.ndim == len(shape) and shape[-1] == 1 and inputs.shape != shape:
        inputs = inputs[..., None]
    # Input fields may come at another resolution.
    fixed = slice(-1, None) if isinstance(kind, InputFields) else slice(None)
    if (
        inputs.ndim != len(shape) + 1
        or inputs.shape[1:][fixed] != shape[fixed]
        or inputs.size == 0
        or (isinstance(kind, InputFields) and min(inputs.shape[1:-1]) < 2)
    ):
        names = ", ".join(channel.name for channel in kind.channels)
        raise InputError(
            f"The readings have shape {np.shape(readings)}, but this run takes "
            f"(samples, {', '.join(map(str, shape))}), with the last axis in the order {names}."
        )
    inputs = without_marks(kind, inputs.astype(np.float64))
    for at, sensor in enumerate(kind.channels if units else ()):
        inputs[..., at] = convert(inputs[..., at], units, sensor.units, sensor.name)
    return Observations(inputs)


def least_sensors(kind: Histories) -> int:
    """How many of the run's sensors a table must hold. Plans can be taken from their controls."""
    return sensors_needed(len(kind.channels) - len(plans(kind)))


def coordinates_in(points: Any, axes: Sequence[Quantity]) -> Any:
    """Those of a table, by name and in the axes' units. An array is in their order already."""
    named = isinstance(points, Path) or is_instance(points, "pandas", "DataFrame")
    return reader().match_points(points, axes) if named else points
