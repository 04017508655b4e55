"""The readings that were pushed lately, and the windows that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uq_core import VirtualSensor
from uq_core.arrays import Array
from uq_core.data.layout import DAY, Histories, Layout, Step
from uq_core.errors import InputError
from uq_core.io import Query, conversion, step_labels
from uq_serve.bodies import Row
from uq_serve.limits import MOST_HELD_VALUES, Refusal
from uq_serve.replies import stamp

_CLOCK_ERROR = np.timedelta64(5, "m")
_RESTART = "Nothing was stored. If the time is right, push it with `restart`, to start afresh."


def dated_step(layout: Layout) -> Step | None:
    step = layout.inputs.step if isinstance(layout.inputs, Histories) else None
    return step if step is not None and step.dated else None


@dataclass(frozen=True, eq=False)
class Record:
    """Dated readings in the run's units. Changes make a new one, so a refusal changes nothing."""

    sensor: VirtualSensor
    step: Step
    times: Array  # ascending
    values: Array  # (times, sensors), NaN at gaps
    advanced: np.datetime64 | None = None  # the server's clock when the newest row came
    dropped: np.datetime64 | None = None  # the time of the newest row that was let go

    @classmethod
    def empty(cls, sensor: VirtualSensor) -> "Record":
        step = dated_step(sensor.layout)
        if step is None:
            raise Refusal(
                409,
                "This run was not trained on a dated record, so it takes no dated rows. Send whole "
                "windows as `readings`, to /predict or /truth.",
            )
        return cls(sensor, step, np.empty(0, "M8[us]"), np.empty((0, len(sensor.sensors))))

    @property
    def length(self) -> np.timedelta64:
        """Of a step, at its longest."""
        return np.timedelta64(round(1e6 * (self.step.seconds or self.step.months * 31 * DAY)), "us")

    @property
    def steps(self) -> int:
        return self.sensor.layout.inputs.shape[0]

    def merged(self, rows: Sequence[Row], units: str) -> "Record":
        """A later value replaces an earlier one of the same sensor and time."""
        channels = self.sensor.layout.inputs.channels
        factors = [conversion(units, channel.units, channel.name) for channel in channels]
        columns = {name: at for at, name in enumerate(self.sensor.sensors)}
        arriving = np.array([row.time for row in rows], "M8[us]")
        times = np.union1d(self.times, arriving)
        values = np.full((len(times), len(columns)), np.nan)
        values[times.searchsorted(self.times)] = self.values
        for row, place in zip(rows, times.searchsorted(arriving), strict=True):
            for name, value in row.values.items():
                if name not in columns:
                    raise InputError(f"There is no sensor '{name}', only {', '.join(columns)}.")
                at = columns[name]
                values[place, at] = np.nan if value is None else value * factors[at]
        return replace(self, times=times, values=values)

    def pushed(
        self, rows: Sequence[Row], units: str, keep: int, now: np.datetime64, restart: bool = False
    ) -> "Record":
        """Add rows, and let go of those more than `keep` steps behind the newest window."""
        reach = (self.steps + keep) * self.length
        if not restart:
            self._check_times(np.unique(np.array([row.time for row in rows], "M8[us]")), reach, now)
        record = (Record.empty(self.sensor) if restart else self).merged(rows, units)
        times, most = record.times, MOST_HELD_VALUES // len(self.sensor.sensors)
        if len(times) > most and times[-most - 1] > times[-1] - (self.steps + 2) * self.length:
            raise InputError(
                f"One window would hold over {most:,} rows. Average the readings over longer "
                "periods before pushing them."
            )
        first = max(int(times.searchsorted(times[-1] - reach)), len(times) - most)
        advanced = record.advanced is None or times[-1] > self.times[-1]
        return replace(
            record,
            times=times[first:],
            values=record.values[first:],
            advanced=now if advanced else record.advanced,
            dropped=times[first - 1] if first else record.dropped,
        )

    def table(self, rows: slice = slice(None)) -> pd.DataFrame:
        return pd.DataFrame(self.values[rows], self.times[rows], list(self.sensor.sensors))

    def newest(self) -> Query:
        """The window that ends at the newest step, or just before it while that step is filling."""
        table, query = self._around(self._newest_time())
        last = step_labels(table.index, self.step) == pd.DatetimeIndex(query.times)[-1]
        counts = table[last].mask(table[last] == 0) if self._zero_is_gap else table[last]
        # Core makes a gap of a step with under half of its readings.
        return query.newest() if counts.notna().any(axis=None) else query.take(np.array([-1]))

    def at(self, time: np.datetime64) -> Query:
        """The window that ends at the step of this pushed row, or else at the step of this time."""
        newest = self._newest_time()
        held = f"The readings held run from {stamp(self.times[0])} to {stamp(newest)}."
        if self.times[0] - self.length < time < newest + self.length:
            table, query = self._around(time)
            starts, moment = pd.DatetimeIndex(query.times), pd.Timestamp(time)
            if moment in table.index:
                moment = step_labels(table.index, self.step)[table.index.get_loc(moment)]
            at = int(starts.searchsorted(moment, side="right")) - 1
            one = pd.DateOffset(months=self.step.months, seconds=self.step.seconds)
            if at >= 0 and moment < starts[at] + one:
                oldest = starts[at] - (self.steps - 1) * self.length
                if self.dropped is None or self.dropped < oldest:
                    return query.take(np.array([at]))
        raise Refusal(
            409, f"No pushed window ends at {stamp(time)}. {held} Send its `rows` with the request."
        )

    @property
    def _zero_is_gap(self) -> bool:
        kind = self.sensor.layout.inputs
        return isinstance(kind, Histories) and kind.zero_is_gap

    def _newest_time(self) -> np.datetime64:
        if not len(self.times):
            raise Refusal(409, "No readings were pushed yet. Push some, or send them as `rows`.")
        return self.times[-1]

    def _around(self, time: np.datetime64) -> tuple[pd.DataFrame, Query]:
        """Cut the rows near a time into windows, just as `uq predict` would."""
        start = time - (self.steps + 2) * self.length
        table = self.table(slice(*self.times.searchsorted([start, time + 2 * self.length])))
        # Two empty rows in front make gaps of the steps that nothing was pushed for.
        front = pd.DatetimeIndex([start - 3 * self.length, start - 2 * self.length])
        table = table.reindex(front.append(table.index))
        if len(table) == len(front):
            table = table.reindex(front.append(pd.DatetimeIndex([time])))
        return table, self.sensor.query(table)

    def _check_times(self, times: Array, reach: np.timedelta64, now: np.datetime64) -> None:
        """One mistyped time would otherwise push every real reading out of the window."""
        clock = now + self.length + _CLOCK_ERROR
        if times[-1] > clock and not (self.times[-1:] > clock).any():
            raise Refusal(409, f"{stamp(times[-1])} is in the future. {_RESTART}")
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
                f"{stamp(times[at])}. {_RESTART}",
            )
