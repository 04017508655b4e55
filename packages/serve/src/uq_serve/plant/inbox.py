"""Readings on their way from a source to the feed's rows, in the same file as those.

Storing them needs no turn at the model, so a busy model never holds the source up.
"""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_serve import clock
from uq_serve.messages.replies import stamp
from uq_serve.monitoring.link import Link
from uq_serve.plant.tags import Reading
from uq_serve.readings.rolling import CLOCK_ERROR, DatedRows
from uq_serve.readings.store import Store

SLOTS = 1000  # of a step. Each keeps a sensor's latest reading, which bounds the file at any rate.
_AHEAD = int(CLOCK_ERROR.astype("m8[us]").astype(np.int64))
_TABLES = (
    "inbox (sensor, slot, microseconds, value, PRIMARY KEY (sensor, slot)) WITHOUT ROWID",
    "changed (period, sensor, first, last, changes, PRIMARY KEY (period, sensor)) WITHOUT ROWID",
    "client (secret)",
)
_ADD = """INSERT INTO inbox VALUES (?, ?, ?, ?) ON CONFLICT (sensor, slot) DO UPDATE
    SET microseconds = excluded.microseconds, value = excluded.value
    WHERE excluded.microseconds >= microseconds"""
_MARK = """INSERT INTO changed VALUES (?, ?, ?, ?, 1) ON CONFLICT (period, sensor) DO UPDATE
    SET last = MAX(last, excluded.last), changes = changes + 1"""


class Periods(NamedTuple):
    """Equal spans of time, in microseconds, whose readings become rows together."""

    length: int
    offset: int

    def start(self, microseconds: Any) -> Any:
        """Of the period that holds each time."""
        return microseconds - (microseconds - self.offset) % self.length


class Change(NamedTuple):
    """A sensor has readings in a period that the feed has not seen."""

    period: int
    sensor: int
    changes: int
    due: bool


class Inbox:
    """The same readings leave it the same, in any order and however often they come."""

    def __init__(
        self, store: Store, rows: DatedRows, keep: int, periods: Periods, link: Link
    ) -> None:
        self.periods = periods
        self.step = int(rows.length.astype(np.int64))  # in microseconds, as all its times are
        self._store = store
        self._link = link
        self._names = rows.sensor.sensors
        self._slot = max(1, self.step // SLOTS)
        self._reach = int(rows.reach(keep).astype(int))
        with self._opened(writing=True) as database:
            newest = database.execute("SELECT MAX(microseconds) FROM inbox").fetchone()[0]
        self._newest = min(newest or 0, clock.microseconds())

    def name(self) -> str:
        """It lasts as long as the file stays where it is. A copy of the run gets another."""
        with self._opened(writing=True) as database:
            if (found := database.execute("SELECT secret FROM client").fetchone()) is None:
                found = (secrets.token_hex(16),)
                database.execute("INSERT INTO client VALUES (?)", found)
        return "uq" + hashlib.sha256(found[0].encode() + bytes(self._store.path)).hexdigest()[:20]

    def add(self, readings: Sequence[Reading]) -> None:
        """Return once they are safely on disk. Those at absurd times are counted and left out."""
        now = clock.microseconds()
        taken = [reading for reading in readings if self._is_timely(reading, now)]
        if not taken:
            return
        marks: dict[tuple[int, int], int] = {}
        for sensor, time, _ in taken:
            key = self.periods.start(time), sensor
            marks[key] = max(marks.get(key, now), time)  # one from a fast clock waits for its time
        with self._opened(writing=True) as database:
            slotted = [(sensor, t + -t % self._slot, t, value) for sensor, t, value in taken]
            database.executemany(_ADD, slotted)
            database.executemany(_MARK, [(*key, now, last) for key, last in marks.items()])

    def changes(self, settle_seconds: float) -> list[Change]:
        """A period is due once its readings pause, or soon after its end if they never do."""
        query = """SELECT period, sensor, changes,
            MAX(last) OVER own <= :settled
            OR (MIN(first) OVER own <= :settled AND period + :length <= :settled)
            FROM changed WINDOW own AS (PARTITION BY period) ORDER BY period"""
        given = {
            "settled": clock.microseconds() - round(1e6 * settle_seconds),
            "length": self.periods.length,
        }
        with self._opened(writing=False) as database:
            return [Change(*row) for row in database.execute(query, given)]

    def readings(self, sensor: int, start: int, end: int) -> tuple[Array, Array]:
        """One sensor's ascending times, from `start` to before `end`, and its values."""
        query = """SELECT microseconds, value FROM inbox WHERE sensor = :sensor
            AND slot BETWEEN :start AND :end + :slot
            AND microseconds >= :start AND microseconds < :end ORDER BY slot"""
        given = {
            "sensor": sensor,
            "start": start,
            "end": min(end, clock.microseconds()),
            "slot": self._slot,
        }
        with self._opened(writing=False) as database:
            found = database.execute(query, given).fetchall()
        times = np.array([time for time, _ in found], np.int64)
        return times, np.array([value for _, value in found], np.float64)

    def done(self, changes: Sequence[Change]) -> None:
        """The feed has stored these. One that has changed again meanwhile stays."""
        unmark = "DELETE FROM changed WHERE period = ? AND sensor = ? AND changes = ?"
        old = [(sensor, self._newest - self._reach) for sensor in {own.sensor for own in changes}]
        with self._opened(writing=True) as database:
            database.executemany(unmark, [change[:3] for change in changes])
            database.executemany("DELETE FROM inbox WHERE sensor = ? AND slot < ?", old)

    def _is_timely(self, reading: Reading, now: int) -> bool:
        time = reading.microseconds
        if self._newest - self._reach <= time <= now + _AHEAD:
            self._newest = max(self._newest, min(time, now))
            return True
        found = f"{self._names[reading.sensor]} has a reading of {stamp(np.datetime64(time, 'us'))}"
        if time > now:
            self._link.reject("in the future", f"{found}. Check both clocks, and the time zone.")
        else:
            self._link.reject("too old", f"{found}, which is further back than --keep reaches.")
        return False

    @contextmanager
    def _opened(self, writing: bool) -> Iterator[sqlite3.Connection]:
        with self._store.opened(writing) as database:
            for table in _TABLES:  # the file may have been deleted, or made without a source
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield database
