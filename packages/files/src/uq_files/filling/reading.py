"""The user's data, as one array with a row for every step."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.layout import Histories, Layout
from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError, suggestion
from uq_core.options import validated
from uq_files.axes.timeline import axis_times, distinct_rows, usual_step
from uq_files.case import with_field
from uq_files.field.roles import AxisRoles, find_axes
from uq_files.field.stored import StoredField, open_field
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue, open_data
from uq_readers import step_numbers

MOST_VALUES = 2**24
MOST_POINTS = 2**22
_OF_FIELDS = ("field", "table", "axes", "samples", "coordinates", "final", "morphed", "step")
_OPTIONS = sorted([*TableOptions.model_fields, *_OF_FIELDS, "lower_bound", "upper_bound"])


@dataclass(frozen=True, eq=False)
class GappyField:
    values: Array  # (steps, points, channels), with NaN at the gaps. A survey has one step.
    times: Array | None  # dates
    layout: Layout
    source: Source


def read_gappy(data: Path | xr.DataArray, settings: Mapping[str, Any]) -> GappyField:
    options = _options(settings)
    if isinstance(data, xr.DataArray):
        arrays = {str(name): c for name, c in data.coords.items()} | {_name(data): data}
        options = options.model_copy(update={"field": (_name(data),)})
        catalogue = Catalogue(arrays=arrays, path=Path("the array"), options=options)
    else:
        catalogue = open_data(data, options)
    options = with_field(catalogue, options, lone=True)
    axes = find_axes(catalogue, options, lone=True)
    _check_size(sum(array.size for array in axes.arrays), MOST_VALUES, "values")
    _check_size(prod(axes.first.sizes[dim] for dim in axes.space), MOST_POINTS, "points")
    notes = catalogue.notes
    field = _opened(axes, catalogue, options)
    times = axis_times(axes.first, axes.time) if axes.time and not axes.sample else None
    if axes.time and axes.sample:
        notes.append("The steps of each sample follow those of the one before, and are numbered.")
    if options.step and not catalogue.has_field_table:
        raise InputError("step applies to a dated table. Leave it out.")

    rows = np.arange(len(field.fields)) if times is None else distinct_rows(times, field.fields)
    values = field.fields.read(rows)
    _check_values(values, field)
    times = times[rows] if times is not None and times.dtype.kind == "M" else None
    if times is not None:
        values, times = _with_absent_steps(values, times, notes)
    notes += [note for table in catalogue.used.values() for note in table.notes]
    description = f"Data from {catalogue.path.name}: {axes.describe()}, with its gaps filled."
    source = Source(description, simulated=False, notes=tuple(notes))
    return GappyField(values, times, field.layout(Histories((), steps=1)), source)


def _name(array: xr.DataArray) -> str:
    return "field" if array.name is None else str(array.name)


def _options(settings: Mapping[str, Any]) -> FilesOptions:
    for name in settings:
        if name not in _OPTIONS:
            raise InputError(
                f"Filling has no option `{name}`.{suggestion(name, _OPTIONS)} Options: "
                f"{', '.join(_OPTIONS)}."
            )
    # The field is its own input, as it is for virtual sensors.
    return validated(FilesOptions, {**settings, "sensors": 1})


def _opened(axes: AxisRoles, catalogue: Catalogue, options: FilesOptions) -> StoredField:
    rows = tuple(dim for dim in (axes.sample, axes.time) if dim)
    if not rows:
        rows = ("the one sample",)
        arrays = tuple(array.expand_dims(rows) for array in axes.arrays)
        axes = AxisRoles(arrays, rows[0], None, axes.channel, axes.space)
    return open_field(axes, rows, catalogue, options)


def _check_size(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(
            f"The field has {count:,} {what}, and filling takes at most {most:,}. Fill a shorter "
            "period or a smaller region at a time."
        )


def _check_values(values: Array, field: StoredField) -> None:
    for channel, own in zip(field.channels, np.moveaxis(values, -1, 0), strict=True):
        if np.isnan(own).all():
            raise InputError(f"Every value of {channel.name} is missing, so none can be filled.")
        if np.isinf(own).any():
            raise InputError(f"{channel.name} holds infinity. Correct it, or put NaN for a gap.")
        sides = zip(("lower_bound", "upper_bound"), field.bounds, (-1, 1), strict=True)
        for name, bound, sign in sides:
            reached = np.nanmax(sign * own)
            if bound is not None and reached > sign * own.dtype.type(bound):
                raise InputError(
                    f"{name} is {bound:g}, but {channel.name} reaches {sign * reached:g}. Correct "
                    "the bound, or if that value marks a gap, say so with --set missing=VALUE."
                )


def _with_absent_steps(values: Array, times: Array, notes: list[str]) -> tuple[Array, Array]:
    """Give an empty row to each step that a regular record skips."""
    step = usual_step(times, exact=True)
    months = times.astype("M8[M]")
    try:
        numbers = step_numbers(months.astype(np.int64) if step.months else times, "The times")
    except InputError as error:
        notes.append(f"Each row counts as one step, and no step is added. {error}")
        return values, times
    count = int(numbers[-1]) + 1
    if count == len(times):
        return values, times
    _check_size(count * values[0].size, MOST_VALUES, "values with its absent steps")
    notes.append(f"{count - len(times):,} of the {count:,} steps were absent, and count as gaps.")
    before = np.searchsorted(numbers, np.arange(count), side="right") - 1
    since = np.arange(count) - numbers[before]
    if step.months:
        own = months[before] + since * step.months
        last_day = (own + 1).astype(times.dtype) - np.timedelta64(1, "D")
        stamps = np.minimum(own + (times - months)[before], last_day)
    else:
        stamps = times[before] + since * np.timedelta64(round(step.seconds * 1e6), "us")
    stamps[numbers] = times
    spaced = np.full((count, *values.shape[1:]), np.nan, values.dtype)
    spaced[numbers] = values
    return spaced, stamps
