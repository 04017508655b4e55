"""The times of a field series, and their place among even steps."""

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.fields import Fields
from uq_core.data.layout import DAY, Step, seconds_in
from uq_core.errors import InputError
from uq_readers import JITTER, MONTH, cf_dates, dates_of, step_starts

_SECOND = np.timedelta64(1, "s")
_EPOCH = np.datetime64(0, "us")


def axis_times(array: xr.DataArray, dim: str, unreal: bool = False) -> Array | None:
    """Dates in UTC, plain numbers, or None where the axis has no times.

    A model calendar with days such as 30 February stays in plain numbers. With `unreal`, it gives
    dates, and NaT for those days.
    """
    if dim not in array.coords:
        return None
    ticks = array[dim].variable.to_base_variable()
    if ticks.dtype.kind in "OSU":
        if not pd.Series(ticks.values.astype(str)).str.match(r"\d").all():  # such as files' names
            return None
        index = dates_of(array[dim])
        return None if index is None else index.to_numpy("M8[us]")
    if ticks.dtype.kind == "m":
        return ticks.values / _SECOND
    times = ticks.values
    if pd.isna(times).any() or (times.dtype.kind == "f" and np.isinf(times).any()):
        raise InputError(f"The axis {dim} has a step with no time. Give it one, or remove it.")
    if ticks.dtype.kind == "M":
        return np.asarray(dates_of(array[dim]), "M8[us]")
    dates = cf_dates(times, ticks.attrs)
    if dates is None or (np.isnat(dates).any() and not unreal):
        return times.astype(np.float64)
    return dates.astype("M8[us]")


def axis_period(array: xr.DataArray, dim: str) -> float | None:
    """The seconds that each field covers, where the axis has bounds."""
    about = array[dim].attrs
    unit = seconds_in(str(about.get("units"))) or MONTH
    return about["period"] * unit if "period" in about else None


def axis_units(array: xr.DataArray, dim: str) -> str:
    """The units of an axis of time. Dates and spans count in seconds."""
    times = axis_times(array, dim)
    if times is not None and (times.dtype.kind == "M" or array[dim].dtype.kind == "m"):
        return "s"
    return str(array[dim].attrs.get("units", "")).partition(" since ")[0]


def distinct_rows(times: Array, fields: Fields) -> Array:
    """The rows in time order. Those that repeat a time must agree, and then count once."""
    order = np.argsort(times, kind="stable")[: pd.notna(times).sum()]
    repeats = np.flatnonzero(times[order][1:] == times[order][:-1])
    for at in repeats:
        first, second = fields.read(order[at : at + 2])
        if not np.array_equal(first, second, equal_nan=True):
            raise InputError(
                f"The time {time_label(times[order[at]])} appears more than once, with different "
                "fields. Keep one, or if they are of different simulations, --set group=NAME."
            )
    if len(order) - len(repeats) < 2:
        raise InputError("The fields all have the same time. Give a series.")
    return np.delete(order, repeats + 1)


def usual_step(times: Array, exact: bool) -> Step:
    """The spacing of ascending dates, which may jitter and have gaps.

    `exact` times are known to be instants, or the starts of their periods.
    """
    gaps = np.sort(np.diff(times) / _SECOND)
    seconds = float(gaps[(len(gaps) - 1) // 2])
    months = round(seconds / MONTH)
    by_calendar = gaps[0] >= 27 * DAY and (gaps[0] != gaps[-1] or seconds >= 365 * DAY)
    if by_calendar and abs(seconds - months * MONTH) <= 3 * DAY:
        first = int(times[0].astype("M8[M]").astype(np.int64))
        return Step(months=months, offset_months=first % months if exact else 0)
    if np.mean(gaps == seconds) < 0.5:  # a jittering clock most likely aims at a round step
        rounded = (unit * round(seconds / unit) for unit in (DAY, 3600, 60, 1, 1e-3))
        seconds = next((step for step in rounded if abs(step - seconds) < 0.03 * seconds), seconds)
    return stepping(seconds, times, exact)


def stepping(seconds: float, times: Array, exact: bool) -> Step:
    """Steps of this length that start when most of the times do."""
    length = np.timedelta64(round(seconds * 1e6), "us")
    remainders = (times - _EPOCH) % length / _SECOND
    values, counts = np.unique(remainders, return_counts=True)
    offset = values[np.argmax(counts)]
    if counts.max() < len(times) / 2:
        angle = np.angle(np.exp(2j * np.pi * remainders / seconds).sum())
        offset = round(angle / (2 * np.pi) * seconds, 6) % seconds
    # A daily mean that is stamped at noon belongs to its calendar day.
    at_noon = (seconds, offset) == (DAY, DAY / 2) and not exact
    return Step(seconds, offset_seconds=0.0 if at_noon else float(offset))


def on_calendar(times: Array, step: Step) -> Array:
    """Move the stamps of means over a day or over months to the start of their period."""
    if step.months:
        starts = step_starts(pd.DatetimeIndex(times), step).to_numpy()
        return starts if len(np.unique(starts)) == len(starts) else times
    days = times.astype("M8[D]").astype("M8[us]")
    at_noon = ((times - days) / _SECOND == DAY / 2).all()
    return days if at_noon and (step.seconds, step.offset_seconds) == (DAY, 0) else times


def nearest(steps: Array, times: Array, snapshots: bool) -> tuple[Array, Array]:
    """For each step, the number of the nearest time or -1, and how many steps away that lies.

    A snapshot is never given to a step that comes after it.
    """
    if len(steps) < 2:
        return np.array([-1]), np.zeros(1)
    spacing = np.median(np.diff(steps))
    low = -JITTER if snapshots else -0.5
    after = np.clip(np.searchsorted(times, steps), 1, len(times) - 1)
    before = (steps - times[after - 1]) / spacing
    ahead = (times[after] - steps) / spacing
    chosen = after - ((before < ahead) & (before <= -low))
    distance = (times[chosen] - steps) / spacing
    return np.where((distance >= low) & (distance < 1 + low), chosen, -1), np.abs(distance)


def step_seconds(text: str) -> float:
    """The length of the option `step`."""
    try:
        seconds = pd.Timedelta(text).total_seconds()
    except ValueError:
        seconds = 0
    if not 1e-3 <= seconds <= 1e9:
        raise InputError(f"step is '{text}', but must be a span such as 30s, 10min, 6h or 1D.")
    return seconds
