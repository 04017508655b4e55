"""Replaying the ledger through the drift tracker, in the windows' time order."""

import sqlite3
from math import exp, inf
from typing import Any, NamedTuple

import numpy as np

from uq_core.conformal.drift import Tracker, Tracking
from uq_core.conformal.regions import DEPTH
from uq_core.sensor.truths.ledger_file import check_seals, seal

UNDATED = 2**63 - 1  # the time of a window that has no date
START = (-UNDATED, -1, "")  # sorts before every row
DATED = "window LIKE '%:%'"
NEWEST_FIRST = "ORDER BY time DESC, count DESC, window DESC"
_FROM = "(time, count, window) >= (?, ?, ?)"
_STATE = "theta, floor, floor_time, floor_count"


class Replayed(NamedTuple):
    """The tracker's state, with the time and the count of the whole field that set its floor."""

    theta: float
    floor: float
    time: int
    count_then: int


class Replayer:
    def __init__(self, tracker: Tracker, step_seconds: float) -> None:
        """`step_seconds` is 0 where windows are counted instead."""
        self.tracker = tracker
        self._step = 1e6 * step_seconds

    def replay(self, database: sqlite3.Connection, first: tuple[int, int, str] = START) -> None:
        """Work out the state after each window again, from the `first` that changed."""
        state = self._before(database, "(time, count, window) < (?, ?, ?)", first)
        later = f"SELECT window, count, whole, curve FROM ledger WHERE {_FROM} ORDER BY time, 2, 1"
        for window, count, whole, curve in database.execute(later, first).fetchall():
            time = time_of(window)
            now = self.aged(state, time, count)
            loss = float(np.interp(exp(now.theta), *np.frombuffer(curve).reshape(2, -1)))
            theta = self.tracker.after(now, loss, whole).theta
            state = Replayed(theta, theta, time, count) if whole else state._replace(theta=theta)
            database.execute(
                f"UPDATE ledger SET (loss, {_STATE}) = (?, ?, ?, ?, ?) WHERE window = ?",
                [loss, *state, window],
            )
        seal(database, "ledger", _FROM, first)

    def check(self, database: sqlite3.Connection, first: tuple[int, int, str]) -> None:
        """Raise if a row that a replay from `first` reads and seals anew was damaged."""
        check_seals(database, "ledger", f"seal IS NOT NULL AND {_FROM}", first)

    def upgrade(self, database: sqlite3.Connection) -> None:
        """Format 2 put every window without a date after all that have one."""
        undated = database.execute(f"SELECT window, count FROM ledger WHERE NOT {DATED}").fetchall()
        database.execute(f"UPDATE ledger SET time = ? WHERE NOT {DATED}", [-UNDATED])
        for window, count in undated:
            time = place_in_time(database, window, count)
            database.execute("UPDATE ledger SET time = ? WHERE window = ?", [time, window])
        self.replay(database)

    def latest(self, database: sqlite3.Connection) -> Replayed:
        return self._before(database, "1", ())

    def aged(self, state: Replayed, time: int, count: float) -> Tracking:
        """The state for a later window. One with no date may be of any time after a dated truth."""
        if not self._step or state.time == UNDATED:
            windows = count - state.count_then
        else:
            windows = inf if time == UNDATED else (time - state.time) / self._step
        return self.tracker.aged(Tracking(state.theta, state.floor), windows)

    def theta_around(self, database: sqlite3.Connection, time: int, count: float) -> float:
        """For a window that later truths follow: the largest of its own period."""
        following = "SELECT theta FROM ledger WHERE time >= ? ORDER BY time LIMIT ?"
        (largest,) = max(database.execute(following, [time, DEPTH]))
        earlier = self._before(database, "time < ?", [time])
        return max(largest, self.aged(earlier, time, count).theta)

    def _before(self, database: sqlite3.Connection, where: str, values: Any) -> Replayed:
        """The last state among these rows, or else the one that the ledger starts from."""
        query = f"SELECT {_STATE} FROM ledger WHERE {where} {NEWEST_FIRST} LIMIT 1"
        if row := database.execute(query, values).fetchone():
            return Replayed(*row)
        theta, window, count = database.execute(
            "SELECT updates.theta, window, IFNULL(issued.id, 0) FROM updates "
            "LEFT JOIN issued USING (window) ORDER BY updates.id DESC LIMIT 1"
        ).fetchone() or (self.tracker.rest, "", 0)
        return Replayed(theta, theta, time_of(window), count)


def time_of(window: str) -> int:
    """The microseconds in a window's key, which is its date or else a hash of its readings."""
    return int(np.datetime64(window, "us").astype(np.int64)) if ":" in window else UNDATED


def place_in_time(database: sqlite3.Connection, window: str, count: int) -> int:
    """Its date, or without one, that of the latest truth whose window was first seen before it."""
    if (time := time_of(window)) != UNDATED:
        return time
    query = f"SELECT time FROM ledger WHERE time > ? AND count <= ? AND {DATED} {NEWEST_FIRST}"
    return (database.execute(f"{query} LIMIT 1", [-UNDATED, count]).fetchone() or [-UNDATED])[0]
