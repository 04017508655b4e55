"""From what a user passes to the windows that a model takes."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.layout import Histories, InputFields, Step
from uq_core.errors import InputError
from uq_core.plugins.registry import discover, implementation, install_command
from uq_core.sensors.outages import sensors_needed
from uq_core.sensors.ranges import InputRanges
from uq_core.tables.dates import index_by_time
from uq_core.tables.records import (
    at_steps,
    column_names,
    in_time_order,
    sensor_columns,
    step_labels,
    windows,
)
from uq_core.tables.text import check_file, read_table
from uq_core.tables.units import conversion

MOST_ARRAY_BYTES = 2**33


@dataclass(frozen=True, eq=False)
class Query:
    inputs: Array  # (samples, ..., channels) in the model's units, NaN at gaps
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, samples: slice | Array) -> "Query":
        return Query(self.inputs[samples], None if self.times is None else self.times[samples])

    def keys(self) -> list[str]:
        """Name each window by its time, or else by its readings."""
        if self.times is not None:
            return [str(time) for time in self.times.astype("datetime64[us]")]
        plain = (np.nan_to_num(window).astype(np.float32) for window in self.inputs)
        return [hashlib.sha256(window.tobytes()).hexdigest()[:32] for window in plain]


def read_npy(path: Path) -> Array:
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


def numbers(values: Any, name: str) -> Array:
    try:
        return np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be a table or an array of numbers: {error}") from None


def array_query(readings: Any, kind: Histories | InputFields, units: str) -> Query:
    inputs = numbers(readings, "readings")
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
    inputs = inputs * [conversion(units, sensor.units, sensor.name) for sensor in kind.channels]
    if isinstance(kind, Histories) and kind.zero_is_gap:
        inputs[inputs == 0] = np.nan
    return Query(inputs)


def table_query(table: pd.DataFrame, kind: Histories, ranges: InputRanges, units: str) -> Query:
    readings = _present_columns(index_by_time(table, "the table"), kind, units)
    dated = isinstance(readings.index, pd.DatetimeIndex)
    if dated and (kind.step or kind.steps > 1):
        readings = in_time_order(readings)
    if kind.step is None:
        if kind.steps == 1 and len(readings):  # each row is a set of parameters
            return Query(readings.to_numpy()[:, None])
        if len(readings) != kind.steps:
            raise InputError(
                f"The table has {len(readings)} rows, but one history has {kind.steps}. For "
                "several histories, pass an array of (samples, steps, sensors)."
            )
        return Query(readings.to_numpy()[None])
    if kind.step.dated and not dated:
        raise InputError(
            "The table has no column of dates, so the order and spacing of its rows are unknown. "
            "Add one, with dates such as 2024-01-31."
        )
    record = readings
    if kind.step.dated:
        record = _with_spikes(at_steps(readings, kind.step), readings, kind.step, ranges)
    if len(record) < kind.steps:
        raise InputError(
            f"The readings span {len(record)} {kind.step}, but one window needs {kind.steps}. "
            "Give a longer period."
        )
    times = record.index[kind.steps - 1 :].to_numpy() if dated else None
    return Query(windows(record.to_numpy(), kind.steps), times)


def _present_columns(table: pd.DataFrame, kind: Histories, units: str) -> pd.DataFrame:
    """An absent column is a sensor that is missing throughout."""
    columns = column_names(table)
    known = {name.casefold() for name in columns}
    present = tuple(sensor for sensor in kind.channels if sensor.name.casefold() in known)
    names, needed = [sensor.name for sensor in kind.channels], sensors_needed(len(kind.channels))
    if len(present) < needed:
        absent = [name for name in names if name.casefold() not in known]
        raise InputError(
            f"The readings have no column {', '.join(absent)}, and at least {needed} of the run's "
            f"{len(names)} sensors must be there. Their columns: {', '.join(columns[:50])}."
        )
    return sensor_columns(table, replace(kind, channels=present), units).reindex(columns=names)


def _with_spikes(
    record: pd.DataFrame, readings: pd.DataFrame, step: Step, ranges: InputRanges
) -> pd.DataFrame:
    """Let a wild reading stand for its step, where averaging would have hidden it."""
    # Single readings are noisier than a step's mean, so they may stray further.
    wild = readings.where(ranges.outside(ranges.median + (readings - ranges.median) / 1.5))
    spikes = wild.groupby(step_labels(readings.index, step)).first()
    return spikes.reindex(record.index).combine_first(record)[record.columns]
