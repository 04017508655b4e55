"""Bringing dated readings to regular steps."""

from typing import Any

import numpy as np
import pandas as pd

from uq_core.data.layout import DAY, Histories, Step
from uq_core.errors import InputError
from uq_readers.tables.columns import in_time_order
from uq_readers.tables.time_columns import index_by_time
from uq_readers.times.zones import LocalDays, own_days

MONTH = 30.4375 * DAY
MOST_STEPS = 5_000_000
JITTER = 0.01  # the share of its spacing by which a logger's clock may run late
SAME_TIME = 0.05  # the share of a step by which stations' clocks may differ
_MOST_AHEAD = pd.Timedelta(hours=14)  # of any zone, from UTC


def step_labels(times: pd.DatetimeIndex, step: Step, slow: bool = False) -> pd.DatetimeIndex:
    """Return the step of each row. The times must ascend.

    A row stands for the interval that starts at its time, and belongs to the step that holds most
    of that. Where the steps are instants, it belongs to the first that is not before it.

    Args:
        slow: whether the rows may be further apart than the steps.
    """
    length = length_of(step)
    gaps = times[1:] - times[:-1]
    spacing = gaps.median() if len(gaps) else length
    if len(gaps) and gaps.min() > 1.5 * length and not slow:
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
    times = on_step_calendar(times, step)
    if step.months:  # a monthly row may be stamped on any day of its month
        if span is None or span >= pd.Timedelta(days=27):
            _check_months(times)
        months = times.to_numpy().astype("datetime64[M]").astype(np.int64)
        months -= (months - step.offset_months) % step.months
        return pd.DatetimeIndex(months.astype("M8[M]").astype("M8[us]"))
    length = length_of(step)
    span = length if span is None else span
    offset = pd.Timedelta(seconds=step.offset_seconds)
    times = times - offset
    if step.instants:
        return ((times - span * JITTER).ceil(length) + offset).as_unit("us")
    held = (times + span * 0.499).floor(length)
    # A stamp such as 23:59 closes its day; it does not open the next.
    left = times.ceil(length) - times
    closing = (left >= pd.Timedelta(seconds=0.9)) & (left <= pd.Timedelta(minutes=1))
    closing &= length >= pd.Timedelta(days=1)
    return (held.where(~closing, times.floor(length)) + offset).as_unit("us")


def common_steps(times: pd.DatetimeIndex, step: pd.Timedelta) -> pd.DatetimeIndex:
    """The start of each time's step. A clock may run a little early."""
    return (times + SAME_TIME * step).floor(step)


def on_step_calendar(times: pd.DatetimeIndex, step: Step) -> pd.DatetimeIndex:
    """Where the steps are whole dates or months, rows for local days keep their own dates."""
    whole_days = step.seconds and not step.seconds % DAY and not step.offset_seconds % DAY
    by_date = step.months or (whole_days and not step.instants)
    return (own_days(times) if by_date else times).rename(None)


def _check_months(times: pd.DatetimeIndex) -> None:
    """Midnight on the 1st in a zone to the east, once it is in UTC, looks like a month's end."""
    left = times.ceil("D") - times
    doubtful = times.is_month_end & (left > pd.Timedelta(0)) & (left <= _MOST_AHEAD)
    doubtful &= times == times.floor("15min")
    if doubtful.any():
        raise InputError(
            f"A monthly value is stamped {times[doubtful][0]} UTC, which may be the end of that "
            "month or local midnight at the start of the next. Stamp it by a plain date in its "
            "own month, such as 2024-02-01."
        )


def length_of(step: Step) -> pd.Timedelta:
    """Of a dated step, with months of average length."""
    return pd.Timedelta(seconds=step.seconds or step.months * MONTH)


def at_steps(readings: pd.DataFrame, step: Step, slow: bool = False) -> pd.DataFrame:
    """One row a step: the mean of its readings, or for an instant, the latest up to it.

    A step with under half of its readings is a gap, and so is an instant whose reading is absent.
    """
    if readings.empty:
        raise InputError("The table has no rows of readings.")
    if _are_steps(readings.index, step):
        return readings.set_axis(_all_steps(readings.index, step))
    readings = in_time_order(readings)
    length = length_of(step)
    labels = step_labels(readings.index, step, slow)
    # Each step is judged by its own spacing, since a record's resolution can change.
    elapsed = pd.Series((readings.index - readings.index[0]) / length)
    nearest = pd.concat([elapsed.diff(), -elapsed.diff(-1)], axis=1).min(axis=1)
    of_rows = nearest.fillna(1).groupby(labels.to_numpy()).median()
    # A sensor may have only every so many rows, as where several take turns.
    own = [np.diff(elapsed.to_numpy()[filled]) for filled in readings.notna().to_numpy().T]
    least = np.array([np.quantile(gaps, 0.1) if len(gaps) else float(slow) for gaps in own])
    least[least < 1.5 * of_rows.median()] = 0
    spacing = pd.DataFrame(np.maximum.outer(of_rows.to_numpy(), least), of_rows.index)
    if step.instants:
        age = ((labels - readings.index) / length).to_numpy()[:, None]
        fresh = age < (1 - JITTER) * spacing.loc[labels].to_numpy()
        record = readings.where(fresh).groupby(labels).last()
    else:
        groups = readings.groupby(labels)
        # Rounding would hide a frozen logger, by making its means differ with their counts.
        means = groups.mean().mask((least := groups.min()) == groups.max(), least)
        record = means.where(groups.count() * spacing.to_numpy() >= 0.499)
    return record.reindex(_all_steps(labels, step))


def _are_steps(times: pd.DatetimeIndex, step: Step) -> bool:
    """Whether the rows are consecutive steps already, as they mostly are."""
    if step.months or len(times) > MOST_STEPS or isinstance(times.name, LocalDays):
        return False
    length = length_of(step)
    first = times[0] - pd.Timedelta(seconds=step.offset_seconds)
    regular = (np.diff(times.to_numpy()) == length.to_timedelta64()).all()
    return bool(regular and first == first.floor(length))


def _all_steps(labels: pd.DatetimeIndex, step: Step) -> pd.DatetimeIndex:
    frequency = f"{step.months}MS" if step.months else length_of(step)
    return pd.date_range(labels[0], labels[-1], freq=frequency, unit="us")


def held(record: pd.DataFrame, sensors: Histories) -> pd.DataFrame:
    """Hold each slow sensor's reading until its next one is due."""
    record = record.copy() if sensors.strides else record
    for at, stride in enumerate(sensors.strides):
        if stride > 1:
            record.isetitem(at, record.iloc[:, at].ffill(limit=stride - 1))
    return record


def microseconds(time: Any, name: str, step: Step, end: bool) -> int:
    """A date, since 1970. An end that is given as a day, a month or a year includes all of it."""
    try:
        moment = pd.to_datetime(time, format="ISO8601" if isinstance(time, str) else None)
        given = index_by_time(pd.DataFrame(index=pd.DatetimeIndex([moment])), name).index
        moment = on_step_calendar(given, step)[0]
        if end and isinstance(time, str) and ":" not in time:
            moment += pd.Period(time).end_time - pd.Period(time).start_time
        return int(moment.to_datetime64().astype("datetime64[us]").astype(np.int64))
    except (ValueError, TypeError):
        raise InputError(f"{name} is '{time}', but must be a date such as 2024-01-31.") from None
