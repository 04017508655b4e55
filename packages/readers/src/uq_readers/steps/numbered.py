"""Tables that count time in plain numbers, and tables of several histories."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.layout import Histories, Step, seconds_in
from uq_core.errors import InputError
from uq_core.io import convert
from uq_readers.names import split_units
from uq_readers.steps.dated import MOST_STEPS
from uq_readers.tables.columns import (
    SAMPLE_NAME,
    in_time_order,
    named_like,
    sensor_columns,
    time_columns,
)

_STEP_TOLERANCE = 0.02


def timed_readings(table: pd.DataFrame, sensors: Histories, units: str = "") -> pd.DataFrame:
    """The sensors' columns. Dates or a column of times become the index, which is then named."""
    readings = sensor_columns(table, sensors, units)
    if isinstance(table.index, pd.DatetimeIndex):
        return readings.set_axis(table.index.rename(table.index.name or "time"))
    found = time_columns(table, sensors.tables.time, readings.columns)
    if not found:
        return readings.reset_index(drop=True)
    at = found[0]
    times = pd.to_numeric(table.iloc[:, at], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not np.isfinite(times).all():
        row = int(np.argmin(np.isfinite(times)))
        raise InputError(
            f"{table.columns[at]} holds '{str(table.iloc[row, at])[:40]}' in data row {row + 1}. "
            "Give each row a number, or a date such as 2024-01-31 23:00, or state its spelling, as "
            "in --set date_format=%Y-%j."
        )
    times = in_time_units(times, split_units(table.columns[at])[1], sensors.time_units)
    return readings.set_axis(pd.Index(times, name="time"))


def in_time_units(times: Array, declared: str, units: str) -> Array:
    """Bring plain times from the units that they declare, if any, to those of a run."""
    declared = declared.partition(" since ")[0]
    if (given := seconds_in(declared)) and (own := seconds_in(units)):
        return times * (given / own)
    return convert(times, declared, units, "The time")


def time_units(table: pd.DataFrame, stated: str = "") -> str:
    """The units that a table's column of times declares. Dates count in seconds."""
    if isinstance(table.index, pd.DatetimeIndex):
        return "s"
    declared = (split_units(table.columns[at])[1] for at in time_columns(table, stated))
    return next(filter(None, declared), "")


def elapsed(times: Array, units: str = "") -> Array:
    """Times since the first. Dates count in `units`, or in seconds where those are unknown."""
    if times.dtype.kind == "M":
        return (times - times[0]) / np.timedelta64(1, "s") / (seconds_in(units) or 1)
    return np.asarray(times - times[0], dtype=np.float64)


def usual_gap(times: Array) -> float:
    """The lower median of the gaps between ascending times, in seconds for dates."""
    gaps = np.sort(np.diff(elapsed(times)))
    return float(gaps[(len(gaps) - 1) // 2])


def check_span(times: Array, steps: Array, what: str) -> None:
    """Refuse a gap that dwarfs the record, or leaves a stray row or two far from the others."""
    gaps = np.diff(steps)
    beside = np.minimum(np.arange(len(gaps)) + 1, np.arange(len(gaps), 0, -1))
    stray = gaps > np.maximum(100, len(steps) * np.where(beside <= 2, 0.1, 3))
    if stray.any():
        at = int(np.argmax(stray))
        raise InputError(
            f"{what} jump from {time_label(times[at])} to {time_label(times[at + 1])}, which is "
            f"{gaps[at]:,.0f} steps in a record of {len(steps):,} rows. Correct the time if it is "
            "mistyped, or else give one period at a time."
        )


def step_numbers(times: Array, what: str) -> Array:
    """Number ascending times by their steps, from 0. Absent steps are skipped; jitter is not."""
    if len(times) < 2:
        return np.zeros(len(times), dtype=int)
    strides = np.diff(elapsed(times)) / usual_gap(times)
    steps = np.concatenate([[0], np.cumsum(np.rint(strides))])
    check_span(times, steps, what)
    uneven = (np.abs(strides - np.rint(strides)) > 0.25) | (strides < 0.5)
    if uneven.any():
        at = int(np.argmax(uneven))
        raise InputError(
            f"{what} are unevenly spaced: from {time_label(times[at])} to "
            f"{time_label(times[at + 1])} is {strides[at]:.3g} usual steps. Resample them at an "
            "even step."
        )
    if strides.sum() > MOST_STEPS:
        raise InputError(f"{what} span over {MOST_STEPS:,} steps. Is a time mistyped?")
    return steps.astype(int)


def numbered_record(table: pd.DataFrame, sensors: Histories, units: str = "") -> pd.DataFrame:
    """One row a step, for a record whose step is not a span of the calendar. Gaps are NaN."""
    readings = timed_readings(table, sensors, units)
    if readings.index.name is None or readings.empty:
        return readings
    readings = in_time_order(readings)
    times = readings.index.to_numpy()
    steps = step_numbers(times, "The rows")
    every = np.arange(steps[-1] + 1)
    if times.dtype.kind == "M":
        since = np.interp(every, steps, (times - times[0]).astype(np.float64))
        filled = times[0] + since.astype(np.int64)
    else:
        filled = np.interp(every, steps, times)
    record = readings.set_axis(steps).reindex(every).set_axis(pd.Index(filled, name="time"))
    stride = _rows_a_step(filled, sensors)
    return record.iloc[(len(record) - 1) % stride :: stride]


def _rows_a_step(times: Array, sensors: Histories) -> int:
    """A finer dated log is thinned to the run's step. Bands without dates follow the rows."""
    length = sensors.step.length if sensors.step else 0
    if not length or len(times) < 2:
        return 1
    spacing = elapsed(times, sensors.time_units)[-1] / (len(times) - 1)
    thinned = times.dtype.kind == "M" and seconds_in(sensors.time_units)
    stride = max(1, round(length / spacing)) if thinned else 1
    if abs(stride * spacing - length) > _STEP_TOLERANCE * length:
        raise _other_times(f"{spacing:g} apart", f"{length:g} apart", times, sensors)
    return stride


def _other_times(given: str, trained: str, times: Array, sensors: Histories) -> InputError:
    units = sensors.time_units
    fix = "Resample them to the run's times."
    if times.dtype.kind == "M" and not seconds_in(units):
        fix += (
            " The run's times had no units, so dates count in seconds. For other units, replace "
            "the dates by a column `time` of numbers."
        )
    return InputError(
        f"The readings are {given}, but the run was trained on readings {trained}"
        f"{f' (both in {units})' if units else ''}. {fix}"
    )


def check_times(times: Array, sensors: Histories) -> None:
    """Refuse one sample's (steps,) times, unless they are spaced as those in training were."""
    step = sensors.step or Step()
    units = "s" if step.seconds else sensors.time_units
    if len(times) < 2 or (step.seconds and times.dtype.kind != "M"):
        return
    own = np.array(sensors.times or (step.seconds or step.length) * np.arange(len(times)))
    given = elapsed(times, units)
    allowed = np.maximum(0.25 * np.diff(own).min(), _STEP_TOLERANCE * own)
    if own.any() and (np.abs(given - own) > allowed).any():
        at = int(np.argmax(np.abs(given - own)))
        spans = (f"at {since[at]:g} after {at} steps" for since in (given, own))
        raise _other_times(next(spans), next(spans), times, replace(sensors, time_units=units))


def stack_histories(readings: pd.DataFrame, owners: Array) -> tuple[Array | None, Array]:
    """Return the first owner's times, if any, and the (owners, steps, sensors) histories.

    Args:
        readings: as `timed_readings` gives them.
        owners: (rows,) the sample that each row belongs to. Their order is that of appearance.
    """
    histories = {}
    first: Array = np.empty(0)
    for name, rows in readings.groupby(np.asarray(owners), sort=False, dropna=False):
        try:
            rows = rows.reset_index(drop=True) if rows.index.name is None else in_time_order(rows)
        except InputError as error:
            raise InputError(f"In the history of {name}: {error}") from None
        histories[name] = rows.to_numpy()
        times = rows.index.to_numpy()
        first = first if len(first) else times
        ours, theirs = (elapsed(own) if own.dtype.kind == "M" else own for own in (times, first))
        if len(ours) != len(theirs):
            raise InputError(
                f"The history of {name} has {len(ours)} rows, but that of {next(iter(histories))} "
                f"has {len(theirs)}. Give every history at the same times."
            )
        if len(ours) > 1 and np.abs(ours - theirs).max() > 0.25 * np.diff(theirs).min():
            raise InputError(
                f"The history of {name} is sampled at other times than that of "
                f"{next(iter(histories))}. Resample them to the same times."
            )
    timed = histories and readings.index.name is not None
    return first if timed else None, np.array(list(histories.values()))


def table_histories(table: pd.DataFrame, sensors: Histories, units: str = "") -> Array:
    """(samples, steps, sensors) from one history, or several with a column such as `run`."""
    readings = timed_readings(table, sensors, units)
    keys = named_like(table, SAMPLE_NAME, readings.columns)
    owners = table.iloc[:, keys[0]].to_numpy() if keys else np.zeros(len(table), dtype=int)
    times, histories = stack_histories(readings, owners)
    if histories.shape[1:] != sensors.shape:
        raise InputError(
            f"The table has {histories.shape[1] if len(histories) else 0} rows a history, but this "
            f"run takes {sensors.steps}. For several histories, name each in a column `sample`."
        )
    if times is not None:
        check_times(times, sensors)
    return histories
