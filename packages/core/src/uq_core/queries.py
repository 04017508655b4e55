"""From what a user passes to the windows that a model takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.layout import Histories, InputFields, Step
from uq_core.data.ranges import InputRanges
from uq_core.errors import InputError
from uq_core.tables.dates import index_by_time
from uq_core.tables.records import at_steps, in_time_order, sensor_columns, step_labels, windows
from uq_core.tables.text import check_file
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


def read_npy(path: Path) -> Array:
    check_file(path, MOST_ARRAY_BYTES)
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a complete .npy array of numbers: {error}") from None


def array_query(readings: Any, kind: Histories | InputFields, units: str) -> Query:
    try:
        inputs = np.ma.filled(np.ma.asarray(readings, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The readings are neither a table nor an array of numbers: {error}"
        ) from None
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
    readings = sensor_columns(index_by_time(table, "the table"), kind, units)
    dated = isinstance(readings.index, pd.DatetimeIndex)
    if dated:
        readings = in_time_order(readings)
    if kind.step is None:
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


def _with_spikes(
    record: pd.DataFrame, readings: pd.DataFrame, step: Step, ranges: InputRanges
) -> pd.DataFrame:
    """Let a wild reading stand for its step, where averaging would have hidden it."""
    # Single readings are noisier than a step's mean, so they may stray further.
    wild = readings.where(ranges.outside(ranges.median + (readings - ranges.median) / 1.5))
    spikes = wild.groupby(step_labels(readings.index, step)).first()
    return spikes.reindex(record.index).combine_first(record)[record.columns]


def refusals(query: Query, kind: Histories | InputFields, ranges: InputRanges) -> list[str]:
    """For each sample, why it gets no band, or ""."""
    readings = query.inputs.reshape(len(query), -1, len(kind.channels))
    outside = ranges.outside(readings)
    gaps: Array = np.isnan(readings).any(axis=1)
    if isinstance(kind, InputFields) and kind.logarithmic:
        outside |= readings <= 0
    reasons = [""] * len(query)
    for sample in np.flatnonzero(outside.any(axis=(1, 2)) | gaps.any(axis=1)):
        found = [
            ranges.describe(at, kind.channels[at], readings[sample, outside[sample, :, at], at][0])
            for at in np.flatnonzero(outside[sample].any(axis=0)).tolist()
        ]
        if gaps[sample].any():
            names = [kind.channels[at].name for at in np.flatnonzero(gaps[sample])]
            found.append(f"gap in {', '.join(names)}")
        reasons[sample] = "; ".join(found)
    return reasons
