"""From a table to the readings of named sensors at regular steps."""

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import DAY, Histories, Step
from uq_core.errors import InputError
from uq_core.io.tables.units import conversion, split_units

MOST_STEPS = 5_000_000


def column_names(table: pd.DataFrame) -> list[str]:
    return [split_units(label)[0] for label in table.columns]


def sensor_columns(table: pd.DataFrame, sensors: Histories, units: str = "") -> pd.DataFrame:
    """Pick the sensors by name, in any letter case, as floats in their own units. Gaps are NaN.

    `units` applies to the columns that declare none.
    """
    columns = {}
    for sensor in sensors.channels:
        position = _position(table, sensor)
        declared = split_units(table.columns[position])[1] or units
        values = _numbers(table.iloc[:, position], sensor.name)
        columns[sensor.name] = values * conversion(declared, sensor.units, sensor.name)
    readings = pd.DataFrame(columns, index=table.index)
    return readings.mask(readings == 0) if sensors.zero_is_gap else readings


def _position(table: pd.DataFrame, sensor: Quantity) -> int:
    names = column_names(table)
    found = [at for at, name in enumerate(names) if name == sensor.name] or [
        at for at, name in enumerate(names) if name.casefold() == sensor.name.casefold()
    ]
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {sensor.name}. Keep one of them.")
    if not found:
        listed = ", ".join(names[:50]) + (", ..." if len(names) > 50 else "")
        raise InputError(f"The readings have no column {sensor.name}. They have: {listed}.")
    return found[0]


def _numbers(column: pd.Series, name: str) -> Array:
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    bad = column.notna().to_numpy() & ~np.isfinite(values)
    if bad.any():
        at = int(np.argmax(bad))
        dated = isinstance(column.index, pd.DatetimeIndex)
        raise InputError(
            f"{name} holds '{str(column.iloc[at])[:40]}' "
            f"{f'at {column.index[at]}' if dated else f'in data row {at + 1}'}, which is not a "
            "finite number. Correct it, or leave the cell empty to mark a gap."
        )
    return values


def in_time_order(readings: pd.DataFrame) -> pd.DataFrame:
    """Sort by time. Rows that repeat a time must agree, and then count once."""
    if readings.index.has_duplicates:
        groups = readings.groupby(level=0)
        clashes = (groups.max() > groups.min()).any(axis=1)
        if clashes.any():
            raise InputError(
                f"The time {clashes.idxmax()} appears more than once, with different readings. "
                "Keep one row for each time; around a clock change, give the UTC offsets."
            )
        return groups.first()
    return readings.sort_index()


def step_labels(times: pd.DatetimeIndex, step: Step) -> pd.DatetimeIndex:
    """Return the start of the step that holds most of each row. The times must ascend.

    A row stands for the interval that starts at its time.
    """
    length, gaps = _length(step), times[1:] - times[:-1]
    spacing = gaps.median() if len(gaps) else length
    if len(gaps) and gaps.min() > 1.5 * length:
        raise InputError(
            f"The rows are {spacing} apart, but a reading is needed every {length}. Export them at "
            "that resolution or a finer one."
        )
    if (times[-1] - times[0]) / length > MOST_STEPS:
        raise InputError(
            f"The readings run from {times[0]} to {times[-1]}, which is over the limit of "
            f"{MOST_STEPS:,} steps. Is a date mistyped?"
        )
    return step_starts(times, step, min(spacing, length))


def step_starts(
    times: pd.DatetimeIndex, step: Step, span: pd.Timedelta | None = None
) -> pd.DatetimeIndex:
    """Label intervals of length `span`, a whole step if None, that start at these times."""
    if step.months:  # a monthly row may be stamped on any day of its month
        months = times.to_numpy().astype("datetime64[M]").astype(np.int64)
        return pd.DatetimeIndex((months - months % step.months).astype("M8[M]").astype("M8[us]"))
    length, offset = _length(step), pd.Timedelta(seconds=step.offset_seconds)
    times = times - offset
    held = (times + (length if span is None else span) * 0.499).floor(length)
    # A stamp such as 23:59 closes its day; it does not open the next.
    left = times.ceil(length) - times
    closing = (left >= pd.Timedelta(seconds=0.9)) & (left <= pd.Timedelta(minutes=1))
    closing &= length >= pd.Timedelta(days=1)
    return (held.where(~closing, times.floor(length)) + offset).as_unit("us")


def _length(step: Step) -> pd.Timedelta:
    return pd.Timedelta(seconds=step.seconds or step.months * 30.4375 * DAY)


def at_steps(readings: pd.DataFrame, step: Step) -> pd.DataFrame:
    """Average to one row a step. A step with under half of its readings is a gap."""
    if readings.empty:
        raise InputError("The table has no rows of readings.")
    readings, length = in_time_order(readings), _length(step)
    labels = step_labels(readings.index, step)
    groups = readings.groupby(labels)
    # Each step is judged by its own spacing, since a record's resolution can change.
    elapsed = pd.Series((readings.index - readings.index[0]) / length)
    nearest = pd.concat([elapsed.diff(), -elapsed.diff(-1)], axis=1).min(axis=1)
    spacing = nearest.fillna(1).groupby(labels.to_numpy()).median()
    enough = groups.count().mul(spacing.to_numpy(), axis=0) >= 0.499
    frequency = f"{step.months}MS" if step.months else length
    steps = pd.date_range(labels[0], labels[-1], freq=frequency, unit="us")
    return groups.mean().where(enough).reindex(steps)
