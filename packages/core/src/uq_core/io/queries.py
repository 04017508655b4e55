"""From what a user passes to the windows that a model takes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.forecast import plans
from uq_core.data.layout import Histories, InputFields
from uq_core.data.series import repeats, windows
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.inputs.outages import sensors_needed
from uq_core.io.numeric import numbers
from uq_core.io.tables.dates import index_by_time
from uq_core.io.tables.histories import numbered_record, table_histories
from uq_core.io.tables.long import widened
from uq_core.io.tables.partial_steps import partly_logged
from uq_core.io.tables.records import column_names, find_columns, sensor_columns, without
from uq_core.io.tables.steps import at_steps, held
from uq_core.io.tables.text import check_file, read_table
from uq_core.io.tables.units import convert
from uq_core.plugins.registry import discover, implementation, install_command

MOST_ARRAY_BYTES = 2**33
MOST_EMPTY_WINDOWS = 100  # in a row; a longer stretch with no reading is left out


def read_npy(path: Path) -> Array:
    """Map a .npy file of numbers into memory. A pickle is refused."""
    check_file(path, MOST_ARRAY_BYTES)
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a complete .npy array of numbers: {error}") from None


def read_file(path: Path, case_name: str) -> pd.DataFrame | Array:
    """Read an array or a table, in the case's own format if its plugin is installed."""
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    case = discover().cases.get(case_name)
    if case is not None:
        return implementation(case.reader)(path) if case.reader else read_table(path)
    try:
        return read_table(path)
    except InputError as error:
        raise InputError(
            f"{error} If the file is in the own format of the case `{case_name}`, install that "
            f"case: {install_command(case_name)}."
        ) from None


def as_table(values: dict[str, Any]) -> pd.DataFrame:
    """Columns by name; a lone value is a column of one."""
    try:
        return pd.DataFrame({name: np.atleast_1d(column) for name, column in values.items()})
    except ValueError as error:
        raise InputError(f"The columns do not make a table: {error}.") from None


def array_query(readings: Any, kind: Histories | InputFields, units: str) -> Observations:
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
    # Input fields hold 0 at masked points, whatever marks their gaps.
    missing = kind.missing if isinstance(kind, Histories) else kind.missing or None
    inputs = without(missing, inputs.astype(np.float64))
    for at, sensor in enumerate(kind.channels if units else ()):
        inputs[..., at] = convert(inputs[..., at], units, sensor.units, sensor.name)
    if isinstance(kind, Histories) and kind.zero_is_gap:
        inputs[inputs == 0] = np.nan
    return Observations(inputs)


def table_query(table: pd.DataFrame, kind: Histories, units: str) -> Observations:
    table = _with_every_sensor(index_by_time(table, "the table"), kind)
    partial = None
    if kind.step is not None and kind.step.dated:
        if not isinstance(table.index, pd.DatetimeIndex):
            raise InputError(
                "The table has no column of dates, so the order and spacing of its rows are "
                "unknown. Add one, with dates such as 2024-01-31."
            )
        readings = sensor_columns(table, kind, units)
        record = at_steps(readings, kind.step, bool(kind.strides))
        partial = partly_logged(readings, record, kind.step)
        record = held(record, kind)
    elif kind.steps == 1 and not (kind.strides or plans(kind)):
        # Each row stands by itself, as a set of parameters does.
        record = sensor_columns(table, kind, units)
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
    values, times = record.to_numpy(), ends.to_numpy() if dated else None
    spells = None if kind.step is None else repeats(values, kind.steps)
    partial = None if partial is None else windows(partial[: len(values)], kind.steps)
    observed = Observations(
        windows(values, kind.steps), times, spells, partial, kind.step is not None
    )
    return observed if times is None else _without_long_gaps(observed, values)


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
    steps, counts = observed.inputs.shape[1], np.cumsum(np.isfinite(record).any(axis=1))
    empty = counts[steps - 1 :] == np.concatenate([[0], counts[:-steps]])
    stretch = np.cumsum(~empty)
    dropped = empty & (np.bincount(stretch, empty)[stretch] > MOST_EMPTY_WINDOWS)
    dropped[-1] = False  # the newest window is always answered
    return observed.take(np.flatnonzero(~dropped)) if dropped.any() else observed


def _with_every_sensor(table: pd.DataFrame, kind: Histories) -> pd.DataFrame:
    """An absent column is a sensor that is missing throughout."""
    names = [sensor.name for sensor in kind.channels]
    if not find_columns(table, names):
        table = widened(table, kind.missing)
    columns, found = column_names(table), find_columns(table, names)
    absent = [name for name in names if name not in found]
    needed = sensors_needed(len(kind.channels) - len(plans(kind)))
    if len(kind.channels) - len(absent) < needed:
        raise InputError(
            f"The readings have no column {', '.join(absent)}, and at least {needed} of the run's "
            f"{len(kind.channels)} sensors must be there. Their columns: {', '.join(columns[:50])}."
        )
    return (
        pd.concat([table, pd.DataFrame(np.nan, table.index, absent)], axis=1) if absent else table
    )
