"""From a table or a DataArray to the windows and the points that a model takes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.forecast import plans
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Inputs, Layout
from uq_core.data.series import repeats, windows
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io import array_observations, least_sensors
from uq_readers.labelled.readings import unlabelled
from uq_readers.names import listing
from uq_readers.steps.dated import at_steps, held
from uq_readers.steps.numbered import numbered_record, table_histories, timed_readings
from uq_readers.steps.partial import partly_logged
from uq_readers.tables.columns import (
    SAMPLE_NAME,
    column_names,
    coordinate_columns,
    find_columns,
    named_like,
    sensor_columns,
    time_columns,
)
from uq_readers.tables.interpreting import interpreted, read_table
from uq_readers.tables.long import widened
from uq_readers.tables.table import IN_MEMORY, Table
from uq_readers.tables.text import read_cells

MOST_EMPTY_WINDOWS = 100  # in a row; a longer stretch with no reading is left out


def match_readings(readings: Any, layout: Layout, units: str) -> Observations:
    """Cut a table, or a DataArray, into windows."""
    readings = readings(layout) if callable(readings) else readings
    if hasattr(readings, "coords") and not isinstance(readings, pd.DataFrame):
        values, units = unlabelled(readings, units, layout)
        return array_observations(values, layout.inputs, units)
    if not isinstance(layout.inputs, Histories):
        raise InputError("This run takes whole input fields. Pass an array or a .npy file.")
    return table_observations(readings, layout.inputs, units)


def match_points(points: pd.DataFrame | Path, axes: Sequence[Quantity]) -> Array:
    """A DataFrame that names none of the axes is in their order and units already."""
    if isinstance(points, Path):
        points = read_table(points)
    elif not find_columns(points, (axis.name for axis in axes)) and points.shape[1] == len(axes):
        return points
    return coordinate_columns(points, axes)


def as_frame(columns: dict[Any, Any]) -> pd.DataFrame:
    """A dictionary of columns, or of single values, as a table."""
    try:
        return pd.DataFrame({name: np.atleast_1d(column) for name, column in columns.items()})
    except ValueError as error:
        raise InputError(f"The columns do not make a table: {error}.") from None


def as_table(
    given: Any, kind: Inputs, wanted: Iterable[Quantity], axes: Iterable[Quantity] = ()
) -> Table:
    """Read a DataFrame, a dict of columns, a path or cells as the run's own tables were read."""
    options = kind.tables.model_copy(update={"missing": kind.missing})
    if not ((kind.step and kind.step.dated) or options.date_format):
        options = options.model_copy(update={"date_format": "number"})
    given = as_frame(given) if isinstance(given, dict) else given
    if isinstance(given, pd.DataFrame):
        cells = Table(given, IN_MEMORY, options)
    else:
        cells = (
            read_cells(given, options)
            if isinstance(given, Path)
            else replace(given, options=options)
        )
    return interpreted(cells, [quantity.name for quantity in wanted], [axis.name for axis in axes])


def table_observations(given: Any, kind: Histories, units: str) -> Observations:
    if kind.step is None and kind.steps == 1:  # parameters have no marks, unless training's had
        kind = replace(
            kind, tables=kind.tables.model_copy(update={"quality": (*kind.tables.quality, "none")})
        )
    table = _with_every_sensor(as_table(given, kind, kind.channels), kind)
    partial = None
    if kind.step is not None and kind.step.dated:
        if not isinstance(table.index, pd.DatetimeIndex):
            raise InputError(
                "The table has no column of dates, so the order and spacing of its rows are "
                "unknown. Add one, with dates such as 2024-01-31, or name it and its format, as in "
                "--set time=COLUMN --set date_format=unix."
            )
        readings = sensor_columns(table, kind, units)
        record = at_steps(readings, kind.step, bool(kind.strides))
        partial = partly_logged(readings, record, kind.step)
        record = held(record, kind)
    elif kind.steps == 1 and not (kind.strides or plans(kind)):
        # Each row stands by itself, as a set of parameters does.
        record = sensor_columns(table, kind, units)
        if kind.step is not None:
            with suppress(InputError):  # its times serve only to match truths
                record = timed_readings(table, kind, units)
    elif kind.step is None:
        return Observations(table_histories(table, kind, units))
    else:
        record = held(numbered_record(table, kind, units), kind)
    record = _with_plans(record, kind)
    if len(record) < kind.steps:
        raise InputError(
            f"The readings span {len(record)} {kind.step or 'rows'}, but one window needs "
            f"{kind.steps}. Give a longer period."
        )
    ends = record.index[kind.steps - 1 :]
    dated = isinstance(ends, pd.DatetimeIndex) and ends.is_unique
    numbered = ends.dtype.kind == "f" and ends.is_unique and ends.is_monotonic_increasing
    values = record.to_numpy()
    observed = Observations(
        windows(values, kind.steps),
        times=ends.to_numpy() if dated else None,
        repeats=None if kind.step is None else repeats(values, kind.steps),
        partial=None if partial is None else windows(partial[: len(values)], kind.steps),
        in_order=kind.step is not None,
        ticks=ends.to_numpy() if numbered else None,
    )
    return _without_long_gaps(observed, values) if dated else observed


def _with_plans(record: pd.DataFrame, kind: Histories) -> pd.DataFrame:
    """Take each plan that has no column from its control's later rows, which end no window."""
    if not (planned := plans(kind)):
        return record
    record = record.assign(
        **{name: record[name].fillna(record[c].shift(-k)) for name, (c, k) in planned.items()}
    )
    read = np.flatnonzero(record.drop(columns=list(kind.controls)).notna().any(axis=1))
    return record.iloc[: read[-1] + 1] if len(read) else record


def _without_long_gaps(observed: Observations, record: Array) -> Observations:
    """One mistyped year, or a shutdown, must not fill the output with empty windows."""
    steps = observed.inputs.shape[1]
    counts = np.cumsum(np.isfinite(record).any(axis=1))
    empty = counts[steps - 1 :] == np.concatenate([[0], counts[:-steps]])
    stretch = np.cumsum(~empty)
    dropped = empty & (np.bincount(stretch, empty)[stretch] > MOST_EMPTY_WINDOWS)
    dropped[-1] = False  # the newest window is always answered
    return observed.take(np.flatnonzero(~dropped)) if dropped.any() else observed


def _with_every_sensor(given: Table, kind: Histories) -> pd.DataFrame:
    """An absent column is a sensor that is missing throughout."""
    names = [sensor.name for sensor in kind.channels]
    table = given.frame
    if not (found := find_columns(table, names)):
        table = widened(given)
        found = find_columns(table, names)
    absent = [name for name in names if name not in found]
    needed = least_sensors(kind)
    if len(found) < needed:
        columns = ", ".join(column_names(table)[:50])
        raise InputError(
            f"The readings have no column {', '.join(absent)}, and at least {needed} of the run's "
            f"{len(kind.channels)} sensors must be there. Their columns: {columns}."
        )
    _warn_of_dropped(given, table, [at for at, _ in found.values()])
    if not absent:
        return table
    return pd.concat([table, pd.DataFrame(np.nan, table.index, absent)], axis=1)


def _warn_of_dropped(given: Table, wide: pd.DataFrame, sensors: list[int]) -> None:
    used = {*sensors, *named_like(wide, SAMPLE_NAME)[:1]}
    if not isinstance(wide.index, pd.DatetimeIndex):
        used.update(time_columns(wide, given.options.time)[:1])
    others = [name for at, name in enumerate(column_names(wide)) if at not in used]
    others += [] if wide is given.frame else given.unused
    if left_out := [name or "a column with no name" for name in others]:
        given.notes.append(f"Of {given.name}, the run leaves out: {listing(left_out)}.")
    given.warn()
