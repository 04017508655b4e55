"""Dated rows for a run that knows no calendar, such as one that was trained on simulations.

Its steps begin nowhere in particular. So, as in `uq predict`, they count back from the newest row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from uq_core import InputError, Sensor
from uq_core.arrays import Array
from uq_core.data.task import Observations
from uq_readers import usual_gap
from uq_serve.messages.bodies import Row
from uq_serve.messages.replies import stamp
from uq_serve.readings.cadence import assumption
from uq_serve.readings.rolling import DatedRows
from uq_serve.readings.store import Held

# Shares of a step, which are those that `uq predict` allows.
REACH = 0.25  # how far a row may lie from its step
_DRIFT = 0.02  # how fast or slow a logger's clock may run
_OTHER_RATE = 0.1  # what the jitter of a few rows cannot explain
_ROWS_THAT_SHOW_A_RATE = 4


def rows_of(sensor: Sensor, held: Held | None = None) -> DatedRows:
    """These rows, or none, with the run's own way of cutting windows."""
    step = sensor.layout.inputs.step
    return (DatedRows if step and step.dated else Snapshots).of(sensor, held)


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshots(DatedRows):
    """Each row is the plant at one instant, and a window takes those that are a step apart."""

    def pushed(
        self, rows: Sequence[Row], units: str, keep: int, now: np.datetime64, restart: bool = False
    ) -> DatedRows:
        """Refuse rows at a rate that would leave most steps empty, or that belies the unit."""
        kind = self.sensor.layout.inputs
        if kind.shape[0] > 1 or kind.leads:
            arriving = np.unique(np.array([row.time for row in rows], "M8[us]"))
            self._check_rate(arriving, self.times[:0] if restart else self.times)
        return super().pushed(rows, units, keep, now, restart)

    def log(self) -> Observations:
        """The held windows up to the newest, oldest first."""
        return self._log

    def at(self, time: np.datetime64) -> Observations:
        """The window that ends at the row nearest to this time."""
        if (window := self._near(time)) is None:
            raise self._no_window(time)
        return window

    def valid_at(self, time: np.datetime64) -> tuple[Observations, np.datetime64]:
        """The forecasts for about this time, and the one time at which they count as valid."""
        ahead = np.array(self.sensor.layout.inputs.leads) * self.length
        issued = [(lead, window) for lead in ahead[::-1] if (window := self._near(time - lead))]
        if not issued:
            raise self._no_forecast(time, self.times[0] + ahead[0], self.times[-1] + ahead[-1])
        leads, windows = zip(*issued, strict=True)
        valid = windows[-1].times[0] + leads[-1]
        together = replace(
            windows[0],
            inputs=np.concatenate([window.inputs for window in windows]),
            times=valid - np.array(leads),
            repeats=np.concatenate([window.repeats for window in windows]),
        )
        return together, valid

    @cached_property
    def _log(self) -> Observations:
        self._check_any()
        return self._counted_from(len(self.times) - 1)

    def _near(self, time: np.datetime64) -> Observations | None:
        self._check_any()
        row = int(np.argmin(np.abs(self.times - time)))
        if abs(self.times[row] - time) > REACH * self.length:
            return None
        log = self._counted_from(row)
        assert log.times is not None
        whole = self._first_whole(pd.DatetimeIndex(log.times)) < len(log)
        found = log.take(log.times == self.times[row])
        return found if whole and len(found) else None

    def _counted_from(self, row: int) -> Observations:
        """The windows whose steps fall in with this row. Later rows may hold a forecast's plans."""
        kind = self.sensor.layout.inputs
        planned = max(kind.leads, default=0) if kind.controls else 0
        earlier = 2 + int((self.times[row] - self.times[0]) / self.length / (1 - _DRIFT))
        before = _walk(self.times, row, -self.length, earlier + self.steps)
        after = _walk(self.times, row, self.length, planned)
        rows = np.array([*before[::-1], row, *after])
        # Empty steps in front make gaps of the part of a window that nothing was pushed for.
        found = np.flatnonzero(rows >= 0)
        span = slice(found[0] - self.steps + 1, found[-1] + 1)
        even = (self.times[row] + (np.arange(len(rows)) - len(before)) * self.length)[span]
        rows = rows[span]
        values = np.where(rows[:, None] < 0, np.nan, self.values[rows])
        table = pd.DataFrame(values, even, list(self.sensor.sensors))
        query = self.sensor.query(table.tz_localize("UTC"))
        assert query.times is not None
        steps = np.rint((query.times - even[0]) / self.length).astype(int)
        times = _own_times(self.times, rows, even)[steps]
        first = min(self._first_whole(pd.DatetimeIndex(times)), len(times) - 1)
        return replace(query, times=times).take(slice(first, None))

    def _check_rate(self, arriving: Array, held: Array) -> None:
        seconds = self.step.seconds
        assumed = assumption(self.sensor.layout)
        every = np.union1d(held, arriving)
        near = np.diff(every) < (1 - REACH) * self.length
        near &= np.isin(every[1:], arriving) | np.isin(every[:-1], arriving)
        if assumed and near.any():
            first, second = every[np.argmax(near) :][:2]
            raise InputError(f"{stamp(second)} is under a step after {stamp(first)}. {assumed}")
        if len(arriving) < _ROWS_THAT_SHOW_A_RATE:
            return
        apart = usual_gap(arriving)
        if apart / seconds > 2 * REACH + _OTHER_RATE and abs(apart / seconds - 1) > _OTHER_RATE:
            fix = assumed or "Send a row for each step, or two or more."
            raise InputError(f"The rows are {apart:g} s apart, but a step is {seconds:g} s. {fix}")


def _walk(times: Array, row: int, step: np.timedelta64, count: int) -> list[int]:
    """The rows of so many steps on from one, with -1 where none is near enough."""
    ticks = times.astype(np.int64)
    between = ticks[:-1] + np.diff(ticks) // 2
    stride = int(step.astype(np.int64))
    drift = round(_DRIFT * abs(stride))
    due = int(ticks[row])
    rows = []
    for _ in range(count):
        due += stride
        nearest = int(between.searchsorted(due))
        off = int(ticks[nearest]) - due
        if abs(off) <= REACH * abs(stride):
            due += max(-drift, min(off, drift))
        else:
            nearest = -1
        rows.append(nearest)
    return rows


def _own_times(times: Array, rows: Array, even: Array) -> Array:
    """Each step's time is its row's. One with no row is as late as its neighbours are."""
    found = np.flatnonzero(rows >= 0)
    late = (times[rows[found]] - even[found]).astype(np.int64)
    return even + np.interp(np.arange(len(rows)), found, late).round().astype("m8[us]")
