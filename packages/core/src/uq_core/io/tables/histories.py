"""Tables that count time in plain numbers, and tables of several histories."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.io.tables.records import MOST_STEPS, column_names, in_time_order, sensor_columns

# A capital T is a temperature.
TIME_NAME = re.compile(r"tt?|(?i:times?(_\w{1,7})?|time.?steps?|steps?|increment)")
SAMPLE_NAME = re.compile(
    r"(?i)(sample|simulation|sim|run|case|file|history|realization|realisation|member|id)s?"
    r"(.?(id|no|number|name|index))?"
)


def named_like(table: pd.DataFrame, pattern: re.Pattern[str], taken: Iterable[str]) -> list[int]:
    """The positions of the columns whose names match, other than those that are taken."""
    others = {name.casefold() for name in taken}
    return [
        at
        for at, name in enumerate(column_names(table))
        if pattern.fullmatch(name) and name.casefold() not in others
    ]


def timed_readings(table: pd.DataFrame, sensors: Histories, units: str = "") -> pd.DataFrame:
    """The sensors' columns. Dates or a column of times become the index, which is then named."""
    readings = sensor_columns(table, sensors, units)
    if isinstance(table.index, pd.DatetimeIndex):
        return readings.rename_axis("time")
    found = named_like(table, TIME_NAME, readings.columns)
    if not found:
        return readings.reset_index(drop=True)
    # `time` is preferred to `step`.
    at = min(found, key=lambda at: not str(table.columns[at]).lower().startswith("time"))
    times = pd.to_numeric(table.iloc[:, at], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not np.isfinite(times).all():
        row = int(np.argmin(np.isfinite(times)))
        raise InputError(
            f"{table.columns[at]} holds '{str(table.iloc[row, at])[:40]}' in data row {row + 1}. "
            "Give each row a number, or a date such as 2024-01-31 23:00."
        )
    return readings.set_axis(pd.Index(times, name="time"))


def step_numbers(times: Array, what: str) -> Array:
    """Number ascending times by their steps, from 0. Absent steps are skipped; jitter is not."""
    if len(times) < 2:
        return np.zeros(len(times), dtype=int)
    gaps = np.diff(times)
    strides = gaps / np.sort(gaps)[(len(gaps) - 1) // 2]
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
    return np.concatenate([[0], np.cumsum(np.rint(strides))]).astype(int)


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
        elapsed = np.interp(every, steps, (times - times[0]).astype(np.float64))
        filled = times[0] + elapsed.astype(np.int64)
    else:
        filled = np.interp(every, steps, times)
    return readings.set_axis(steps).reindex(every).set_axis(pd.Index(filled, name="time"))


def stack_histories(readings: pd.DataFrame, owners: Array) -> tuple[Array, Array]:
    """Return the owners in order of appearance, and their (owners, steps, sensors) histories.

    Args:
        readings: as `timed_readings` gives them.
        owners: (rows,) the sample that each row belongs to.
    """
    names, histories = [], []
    first: Array = np.empty(0)
    for name, rows in readings.groupby(np.asarray(owners), sort=False, dropna=False):
        if rows.index.name is None:
            times = np.arange(len(rows))
        else:
            try:
                rows = in_time_order(rows)
            except InputError as error:
                raise InputError(f"In the history of {name}: {error}") from None
            times = rows.index.to_numpy()
            if times.dtype.kind == "M":
                times = (times - times[0]) / np.timedelta64(1, "s")
        names.append(name)
        histories.append(rows.to_numpy())
        first = first if len(first) else times
        if len(times) != len(first):
            raise InputError(
                f"The history of {name} has {len(times)} rows, but that of {names[0]} has "
                f"{len(first)}. Give every history at the same times."
            )
        if len(first) > 1 and np.abs(times - first).max() > 0.25 * np.diff(first).min():
            raise InputError(
                f"The history of {name} is sampled at other times than that of {names[0]}. "
                "Resample them to the same times."
            )
    return np.array(names), np.array(histories)


def table_histories(table: pd.DataFrame, sensors: Histories, units: str = "") -> Array:
    """(samples, steps, sensors) from one history, or several with a column such as `run`."""
    readings = timed_readings(table, sensors, units)
    keys = named_like(table, SAMPLE_NAME, readings.columns)
    owners = table.iloc[:, keys[0]].to_numpy() if keys else np.zeros(len(table), dtype=int)
    histories = stack_histories(readings, owners)[1]
    if histories.shape[1:] != sensors.shape:
        raise InputError(
            f"The table has {histories.shape[1] if len(histories) else 0} rows a history, but this "
            f"run takes {sensors.steps}. For several histories, name each in a column `sample`."
        )
    return histories
