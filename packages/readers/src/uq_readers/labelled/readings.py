"""Readings from xarray, whose labels count and not their order."""

from typing import Any

import numpy as np

from uq_core.data.geometry import Grid
from uq_core.data.layout import Histories, Inputs, Layout
from uq_core.errors import InputError
from uq_core.io import units_of
from uq_readers.labelled.axes import dates_of, on_ticks, texts_of, ticks_in, with_names
from uq_readers.names import match_names
from uq_readers.steps.numbered import check_times
from uq_readers.tables.columns import TIME_NAME


def unlabelled(readings: Any, units: str, layout: Layout) -> tuple[Any, str]:
    """A DataArray's values in the order that the run takes, and their units."""
    kind = layout.inputs
    if "expver" in readings.dims:
        from uq_readers.labelled.arranging import versions_merged  # it loads xarray

        readings = versions_merged(readings.to_dataset(name="readings"), [])["readings"]
    units = units_of(readings) or units
    if isinstance(kind, Histories):
        _check_times(readings, kind)
    elif isinstance(layout.geometry, Grid) and not layout.geometry.names:
        readings = _on_grid(readings, layout.geometry)
    return _in_sensor_order(readings, kind), units


def _check_times(readings: Any, kind: Histories) -> None:
    for dim in filter(TIME_NAME.fullmatch, map(str, readings.dims[1:])):
        ticks = readings[dim]
        if dim not in readings.coords or ticks.size != kind.steps:
            continue
        if ticks.dtype.kind == "m":
            check_times(np.datetime64(0, "us") + ticks.values, kind)
        elif ticks.dtype.kind == "M":
            check_times(np.asarray(dates_of(ticks)), kind)
        elif ticks.dtype.kind in "iuf":
            check_times(ticks_in(ticks, kind.time_units), kind)


def _on_grid(readings: Any, grid: Grid) -> Any:
    """Input fields by their axes' names. At another resolution, they must span the same range."""
    axes = [axis.name for axis in grid.axes]
    readings = with_names(readings, axes)
    if not set(axes) <= set(readings.dims):
        return readings
    others = [dim for dim in readings.dims if dim not in axes]
    readings = readings.transpose(*others[:1], *axes, *others[1:])
    for axis, ticks in zip(grid.axes, grid.ticks, strict=True):
        counted = not axis.units and np.array_equal(ticks, np.arange(len(ticks)))
        if counted or axis.name not in readings.coords:  # there is nothing to compare
            continue
        if readings.sizes[axis.name] == len(ticks):
            readings = on_ticks(readings, Grid((axis,), (ticks,)), "The input")
            continue
        given = ticks_in(readings[axis.name], axis.standard_units)
        way = 1 if (given[0] < given[-1]) == (ticks[0] < ticks[-1]) else -1
        spacing = np.ptp(ticks) / max(1, min(len(ticks), len(given)) - 1)
        if np.abs(given[::way][[0, -1]] - ticks[[0, -1]]).max() > spacing:
            raise InputError(
                f"The input's {axis.label} runs from {given[0]:g} to {given[-1]:g}, but the run's "
                f"from {ticks[0]:g} to {ticks[-1]:g}. Give it over the same range."
            )
        readings = readings.isel({axis.name: slice(None, None, way)})
    return readings


def _in_sensor_order(readings: Any, kind: Inputs) -> Any:
    names = [sensor.name for sensor in kind.channels]
    # Training names the sensors of an array `tc` after it, as `tc_A` and `tc_B`.
    stems = [names[0][: at + 1] for at, letter in enumerate(names[0]) if letter == "_"]
    for labels in readings.coords.values():
        # Any coordinate of the last axis may hold the names, and of another axis only its own.
        may_name = labels.dims in (readings.dims[-1:], (labels.name,))
        if not may_name or labels.dtype.kind not in "OSUiu":
            continue
        texts = texts_of(labels)
        spellings = ([stem + text for text in texts] for stem in ("", *stems))
        found = max((match_names(names, spelt) for spelt in spellings), key=len)
        # Numbers name the sensors only on the last axis, and only if all of them do.
        named = labels.dims == readings.dims[-1:] and len(found) == len(texts) == len(names)
        if found and (named or labels.dtype.kind in "OSU"):
            order = np.array([found.get(name, -1) for name in names])
            values = readings.transpose(..., labels.dims[0]).values
            return np.where(order < 0, np.nan, values[..., order])
    return readings.values
