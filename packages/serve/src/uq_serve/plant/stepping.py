"""From the inbox's readings, which come at each sensor's own times, to rows for the feed."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_readers import SAME_TIME, at_steps, partly_logged, step_labels
from uq_serve.limits import MOST_HELD_VALUES
from uq_serve.messages.bodies import Row
from uq_serve.plant.inbox import Change, Inbox, Periods
from uq_serve.readings.rolling import DatedRows
from uq_serve.readings.snapshots import REACH, Snapshots

_SNAPSHOTS = 20  # in a step, at most. That puts one within 2.5% of a step of any time.
_MOST_PERIODS = 50  # that are read at once, so that a backlog needs no more memory


def stepping_for(rows: DatedRows) -> "Stepping":
    """The way that suits the run."""
    return InSnapshots(rows) if isinstance(rows, Snapshots) else InSteps(rows)


class Stepping(ABC):
    """It makes a period's rows anew from all its readings, so late ones count like any other."""

    periods: Periods

    def __init__(self, rows: DatedRows) -> None:
        self.names = rows.sensor.sensors
        self.step = rows.step
        self.length = int(rows.length.astype(np.int64))

    @abstractmethod
    def merged(self, held: DatedRows, inbox: Inbox, changes: Sequence[Change]) -> DatedRows:
        """The held rows, with the changes that are due."""

    def spans(self, periods: set[int]) -> Iterator[tuple[int, int]]:
        """The start and the end of each stretch of these periods."""
        length = self.periods.length
        starts = np.array(sorted(periods))
        for stretch in np.split(starts, 1 + np.flatnonzero(np.diff(starts) > length)):
            for part in np.split(stretch, range(_MOST_PERIODS, len(stretch), _MOST_PERIODS)):
                yield int(part[0]), int(part[-1]) + length


class InSteps(Stepping):
    """For a dated run: a row for each step, made as `uq predict` would make it from the log.

    Where a sensor has logged only a part of a step, it has a gap, for which a band is calibrated.
    """

    def __init__(self, rows: DatedRows) -> None:
        super().__init__(rows)
        self.periods = Periods(self.length, round(1e6 * self.step.offset_seconds))

    def merged(self, held: DatedRows, inbox: Inbox, changes: Sequence[Change]) -> DatedRows:
        """A reading bears on the steps beside its own, since it shows the sensor's spacing."""
        periods = defaultdict(set)
        for change in changes:
            if change.due:
                periods[change.sensor].add(change.period)
        rows: dict[np.datetime64, dict[str, float]] = defaultdict(dict)
        known = set()
        for sensor, own in periods.items():
            for start, end in self.spans(own):
                around = inbox.readings(sensor, start - 2 * self.length, end + 2 * self.length)
                for time, value, settled in self._steps(*around):
                    if start - self.length <= time.astype(np.int64) <= end:
                        rows[time][self.names[sensor]] = value
                        known |= {time} if settled else set()
        # A step that is still being logged gets no row, but takes back what an earlier one said.
        times = known | (rows.keys() & set(held.times))
        return held.merged([_row(time, rows[time]) for time in times], "")

    def _steps(self, times: Array, values: Array) -> Iterator[tuple[np.datetime64, float, bool]]:
        """Each step of one sensor, its value, and whether that is all there is to know."""
        if not len(times) or (len(times) == 1 and not self._is_on_a_step(times[0])):
            return  # one reading does not show how long it stands for
        readings = pd.DataFrame({"value": values}, pd.DatetimeIndex(times.astype("M8[us]")))
        record = at_steps(readings, self.step, slow=True)
        if (partial := partly_logged(readings, record, self.step)) is not None:
            record = record.mask(partial)
        steps = record.index.to_numpy("M8[us]")
        found = record.to_numpy()[:, 0]
        logged = record.index.isin(step_labels(readings.index, self.step, slow=True))
        settled = logged & ~np.isnan(found)
        settled[:-1] = logged[:-1]
        settled[-1] |= np.isnan(values[-1])  # a sensor that says it is bad has said enough
        yield from zip(steps, found.tolist(), settled.tolist(), strict=True)
        yield steps[-1] + np.timedelta64(self.length, "us"), np.nan, False

    def _is_on_a_step(self, time: int) -> bool:
        slack = round(SAME_TIME * self.length)
        return abs(time - self.periods.start(time + slack)) <= slack


class InSnapshots(Stepping):
    """For any other run: rows of each sensor's latest reading, unless that is too old to count."""

    def __init__(self, rows: DatedRows) -> None:
        super().__init__(rows)
        room = MOST_HELD_VALUES // (len(self.names) * (rows.steps + 3))
        length = self.length // max(1, min(_SNAPSHOTS, room))
        # Loggers favour round times, so those lie in the middle of a period.
        self.periods = Periods(length, length // 2)

    def merged(self, held: DatedRows, inbox: Inbox, changes: Sequence[Change]) -> DatedRows:
        """A period has one row, at the time of its last reading."""
        reach = round(REACH * self.length)
        later = range(0, reach + self.periods.length, self.periods.length)
        periods = {own.period + shift for own in changes if own.due for shift in later}
        periods -= {own.period for own in changes if not own.due}
        rows = []
        for start, end in self.spans(periods):
            logs = [inbox.readings(at, start - reach, end) for at in range(len(self.names))]
            every = np.unique(np.concatenate([times for times, _ in logs]))
            ends = every[np.diff(self.periods.start(every), append=end) > 0]
            ends = ends[ends >= start]
            table = np.column_stack([_latest(*log, ends, reach) for log in logs])
            for time, row in zip(ends.astype("M8[us]"), table.tolist(), strict=True):
                rows.append(_row(time, dict(zip(self.names, row, strict=True))))
        renewed = self.periods.start(np.array([row.time for row in rows], "M8[us]").astype(int))
        kept = ~np.isin(self.periods.start(held.times.astype(np.int64)), renewed)
        return replace(held, times=held.times[kept], values=held.values[kept]).merged(rows, "")


def _row(time: Any, values: Any) -> Row:
    return Row.model_construct(time=time, values=values)


def _latest(times: Array, values: Array, instants: Array, reach: int) -> Array:
    """One sensor's last reading up to each instant, or NaN if there is none within reach."""
    count = times.searchsorted(instants, side="right")
    age = instants - np.append(0, times)[count]
    return np.where(age <= reach, np.append(np.nan, values)[count], np.nan)
