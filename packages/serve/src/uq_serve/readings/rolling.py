"""The readings that were pushed lately, and the windows that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from uq_core import Sensor
from uq_core.arrays import Array
from uq_core.data.forecast import valid_times
from uq_core.data.layout import DAY, Step
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io import convert
from uq_readers import step_labels, step_starts
from uq_serve.limits import MOST_HELD_VALUES, Refusal
from uq_serve.messages.bodies import Row
from uq_serve.messages.replies import stamp
from uq_serve.readings.cadence import assumption, live_step, why_not_live
from uq_serve.readings.placed import long_table, placed_since, takes_places, with_placed
from uq_serve.readings.store import Held

SILENT_STEPS = 2
CLOCK_ERROR = np.timedelta64(5, "m")
_RESTART = "Nothing was stored. If the time is right, push it with `restart`, to start afresh."


@dataclass(frozen=True, eq=False, kw_only=True)
class DatedRows(Held):
    """Dated readings in the run's units. Changes make a new one, so a refusal changes nothing."""

    sensor: Sensor
    step: Step
    dated: bool = True

    @classmethod
    def of(cls, sensor: Sensor, held: Held | None = None) -> "DatedRows":
        """These rows, or none."""
        step = live_step(sensor.layout)
        if step is None:
            raise Refusal(409, why_not_live(sensor.layout))
        held = held or Held.nothing(len(sensor.sensors))
        return cls(
            held.times,
            held.values,
            held.advanced,
            held.dropped,
            placed=held.placed,
            sensor=sensor,
            step=step,
        )

    @property
    def length(self) -> np.timedelta64:
        """Of a step, at its longest."""
        return np.timedelta64(round(1e6 * (self.step.seconds or self.step.months * 31 * DAY)), "us")

    @property
    def steps(self) -> int:
        """Of a window."""
        return self.sensor.layout.inputs.shape[0]

    def reach(self, keep: int) -> np.timedelta64:
        """How far behind the newest row the oldest is kept."""
        return (self.steps + keep) * self.length

    def merged(self, rows: Sequence[Row], units: str) -> "DatedRows":
        """A later value replaces an earlier one of the same sensor and time."""
        placed = with_placed(self.placed, rows, self.sensor.layout, units)
        channels = self.sensor.layout.inputs.channels
        columns = {name: at for at, name in enumerate(self.sensor.sensors)}
        arriving = np.array([row.time for row in rows], "M8[us]")
        times = np.union1d(self.times, arriving)
        values = np.full((len(times), len(columns)), np.nan)
        values[times.searchsorted(self.times)] = self.values
        for row, place in zip(rows, times.searchsorted(arriving), strict=True):
            for name, value in row.values.items():
                if name in columns:
                    at = columns[name]
                    gap = name in row.places or value in (None, self.sensor.layout.inputs.missing)
                    values[place, at] = convert(
                        np.nan if gap else value, units, channels[at].units, name
                    )
                elif name not in row.places:
                    new = " A new one needs `places`." * takes_places(self.sensor.layout)
                    raise InputError(
                        f"There is no sensor '{name}', only {', '.join(columns)}.{new}"
                    )
        return replace(self, times=times, values=values, placed=placed)

    def pushed(
        self, rows: Sequence[Row], units: str, keep: int, now: np.datetime64, restart: bool = False
    ) -> "DatedRows":
        """Add rows, and let go of those more than `keep` steps behind the newest window."""
        if not restart:
            self._check_clock(rows, now)
            times = np.unique(np.array([row.time for row in rows], "M8[us]"))
            self._check_times(times, self.reach(keep), now)
        merged = (self.of(self.sensor) if restart else self).merged(rows, units)
        return self.succeeded_by(merged, keep, now)

    def succeeded_by(self, merged: "DatedRows", keep: int, now: np.datetime64) -> "DatedRows":
        """The newest of those rows, which count as having come `now` if they go beyond these."""
        times = merged.times
        most = MOST_HELD_VALUES // len(self.sensor.sensors)
        if len(times) > most and times[-most - 1] > times[-1] - (self.steps + 2) * self.length:
            raise InputError(
                f"One window would hold over {most:,} rows. Average the readings over longer "
                "periods before pushing them."
            )
        first = max(int(times.searchsorted(times[-1] - self.reach(keep))), len(times) - most)
        # Rows that are sent again, even with `restart`, are no sign of a live feed.
        advanced = self.advanced is None or merged.last_reading not in (None, self.last_reading)
        return replace(
            merged,
            times=times[first:],
            values=merged.values[first:],
            placed=placed_since(merged.placed, times[first]),
            advanced=now if advanced else self.advanced,
            dropped=times[first - 1] if first else merged.dropped,
        )

    def table(self) -> pd.DataFrame:
        """The rows, with a column for each of the run's sensors."""
        return pd.DataFrame(self.values, self.times, list(self.sensor.sensors))

    def cut(self, table: pd.DataFrame) -> Observations:
        """The windows that `uq predict` would cut from these rows and the placed readings."""
        if self.placed:
            table = long_table(table, placed_since(self.placed, self.times[0]), self.sensor.layout)
        return self.sensor.query(table.tz_localize("UTC"))

    @property
    def last_reading(self) -> np.datetime64 | None:
        """The time of the newest row in which a sensor, and not just a control, has a value."""
        measured = [name not in self.sensor.layout.inputs.controls for name in self.sensor.sensors]
        read = self.times[~np.isnan(self.values[:, measured]).all(axis=1)]
        read = np.append(read, np.array([time for time, _ in self.placed], "M8[us]"))
        return read.max() if len(read) else None

    @property
    def only_controls(self) -> bool:
        """Whether the rows run on past the last reading for longer than a forecast's plan does."""
        if not (leads := self.sensor.layout.inputs.leads) or (last := self.last_reading) is None:
            return False
        return bool(self.times[-1] - last > (max(leads) + SILENT_STEPS) * self.length)

    def log(self) -> Observations:
        """The held windows up to the newest whose last step is finished, oldest first."""
        labels, query = self._windows
        starts = pd.DatetimeIndex(query.times)
        last = self.values[labels == starts[-1]]
        gaps = np.isnan(last) | ((last == 0) & self.sensor.layout.inputs.zero_is_gap)
        end = len(query) - int(not gaps.all() and query.unfinished)
        first = max(int(starts.searchsorted(labels[0])), self._first_whole(starts))
        return query.take(slice(min(first, end - 1), end))

    def before(self, query: Observations) -> Observations:
        """The held windows that precede these, or all of them if these have no dates."""
        log = self.log()
        if query.times is None or log.times is None:
            return log
        return log.take(slice(int(log.times.searchsorted(query.times[0]))))

    def valid_at(self, time: np.datetime64) -> tuple[Observations, np.datetime64]:
        """The forecasts for this time, and the time at which they count as valid."""
        log = self.log()
        start = step_starts(pd.DatetimeIndex([time]), self.step).to_numpy()
        valid = valid_times(self.sensor.layout, log.times)
        assert valid is not None
        if not len(found := np.flatnonzero((valid == start).any(axis=1))):
            raise self._no_forecast(time, valid.min(), valid.max())
        return log.take(found), time

    def at(self, time: np.datetime64) -> Observations:
        """The window that ends at the step of this pushed row, or else at the step of this time."""
        labels, query = self._windows
        starts = pd.DatetimeIndex(query.times)
        moment = next(iter(labels[self.times == time]), pd.Timestamp(time))
        at = int(starts.searchsorted(moment, side="right")) - 1
        one = pd.DateOffset(months=self.step.months, seconds=self.step.seconds)
        if labels[0] <= moment < starts[at] + one and at >= self._first_whole(starts):
            return query.take(slice(at, at + 1))
        raise self._no_window(time)

    def _no_forecast(
        self, time: np.datetime64, first: np.datetime64, last: np.datetime64
    ) -> Refusal:
        return Refusal(
            409,
            f"No held forecast is valid at {stamp(time)}. Those held are valid from "
            f"{stamp(first)} to {stamp(last)}. Send its `rows` with the request.",
        )

    def _no_window(self, time: np.datetime64) -> Refusal:
        return Refusal(
            409,
            f"No pushed window ends at {stamp(time)}. The readings held run from "
            f"{stamp(self.times[0])} to {stamp(self.times[-1])}. Send its `rows` with the request.",
        )

    def _first_whole(self, starts: pd.DatetimeIndex) -> int:
        """The first of these windows that has lost none of its rows."""
        if self.dropped is None:
            return 0
        return int(starts.searchsorted(self.dropped + (self.steps - 1) * self.length, side="right"))

    @cached_property
    def _windows(self) -> tuple[pd.DatetimeIndex, Observations]:
        """Each row's step, and the windows that `uq predict` would cut.

        All rows go in, since a logger may have frozen long before the newest window.
        """
        self._check_any()
        # Two empty rows in front make gaps of the steps that nothing was pushed for.
        front = pd.DatetimeIndex(self.times[0] - (self.steps + np.array([2, 1])) * self.length)
        table = self.table().reindex(front.append(pd.DatetimeIndex(self.times)))
        return step_labels(table.index, self.step)[len(front) :], self.cut(table)

    def _check_any(self) -> None:
        if not len(self.times):
            raise Refusal(409, "No readings were pushed yet. Push some, or send them as `rows`.")

    def _check_clock(self, rows: Sequence[Row], now: np.datetime64) -> None:
        """Only the plans of a forecast's controls lie ahead."""
        kind = self.sensor.layout.inputs
        clock = now + self.length + CLOCK_ERROR
        horizon = clock + max(kind.leads, default=0) * self.length
        if (last := self.last_reading) is not None and last > clock:
            return  # a restart has taken such times
        for row in rows:
            read = {name for name, value in row.values.items() if value is not None}
            if row.time > (horizon if read and read <= set(kind.controls) else clock):
                raise Refusal(409, f"{stamp(row.time)} is in the future. {_RESTART}")

    def _check_times(self, times: Array, reach: np.timedelta64, now: np.datetime64) -> None:
        """One mistyped time would otherwise push every real reading out of the window."""
        # A feed that was really down for a month may come back a month later.
        allowed = (self.steps + 1) * self.length
        if self.advanced is not None:
            newest = self.times[-1]
            if times[0] < newest - reach or (self.dropped is not None and times[0] <= self.dropped):
                raise Refusal(
                    409,
                    f"{stamp(times[0])} is older than what is kept, which ends at "
                    f"{stamp(newest)}. {_RESTART}",
                )
            allowed += max(now - self.advanced, np.timedelta64(0, "us"))
            times = np.append(newest, times[times > newest])
        for at in np.flatnonzero(np.diff(times) > allowed)[:1]:
            raise Refusal(
                409,
                f"{stamp(times[at + 1])} is more than a window after the reading before it, at "
                f"{stamp(times[at])}. {_RESTART} {assumption(self.sensor.layout)}".strip(),
            )
