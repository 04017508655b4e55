"""The ledger of truths. The drift multiplier is a replay of it in the windows' time order.

It therefore depends on which truths are known, and not on the order or the batches they came in.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import exp, inf
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.drift import Tracker, Tracking, loss_curve
from uq_core.conformal.method import Method
from uq_core.errors import RunFolderError
from uq_core.sensor.ledger_file import transaction
from uq_core.sensor.window_errors import WindowErrors

RECENT_TRUTHS = 100
UNDATED = 2**63 - 1  # the time of a window without a date, which sorts after all dates
_REMEMBERED_BANDS = 100_000
# Errors at each point are kept for the latest truths only, to join them with later parts.
_REMEMBERED_ERRORS = 2**25
_NEWEST_FIRST = "ORDER BY time DESC, count DESC, window DESC"
_STATE = "theta, floor, floor_time, floor_count"


@dataclass(frozen=True)
class DriftState:
    """What the truths received so far say.

    `recent_coverage` is of the promised kind, over the bands that the latest 100 windows with a
    truth were given. `multiplier` is as of the last truth; a narrowing fades after that.
    """

    theta: float
    updates: int = 0  # windows that have a truth
    recent_coverage: float | None = None

    @property
    def multiplier(self) -> float:
        """The factor on the calibrated width."""
        return exp(self.theta)


class _Replayed(NamedTuple):
    """The tracker's state, with the time and the count of the whole field that set its floor."""

    theta: float
    floor: float
    time: int
    count_then: int


class Ledger:
    def __init__(self, path: Path, tracker: Tracker, step_seconds: float, weights: Array) -> None:
        """`step_seconds` is 0 where windows are counted instead. `weights` are the score's."""
        self.path, self.tracker, self._weights = path, tracker, weights
        self._step, self._had_truths = 1e6 * step_seconds, False

    def state(self) -> DriftState:
        with self._open(write=False) as database:
            recent = database.execute(
                f"SELECT * FROM (SELECT IFNULL(issued_loss, loss) FROM ledger {_NEWEST_FIRST} "
                "LIMIT :most) UNION ALL SELECT * FROM (SELECT loss FROM updates ORDER BY id DESC) "
                "LIMIT :most",
                {"most": RECENT_TRUTHS},
            ).fetchall()
            coverage = 1 - float(np.mean(recent)) if recent else None
            return DriftState(self._latest(database).theta, _truths(database), coverage)

    def issue(self, windows: Sequence[str]) -> Array:
        """Return each window's multiplier, and note it if this is the window's first band."""
        try:
            with self._open(write=True) as database:
                latest, count, thetas = self._latest(database), _issued_count(database), []
                for window in windows:
                    known = database.execute("SELECT 1 FROM issued WHERE window = ?", [window])
                    new = known.fetchone() is None
                    count += new
                    thetas.append(self._aged(latest, time_of(window), count).theta)
                    if new:
                        insert = "INSERT INTO issued (id, window, theta) VALUES (?, ?, ?)"
                        database.execute(insert, [count, window, thetas[-1]])
                database.execute("DELETE FROM issued WHERE id <= ?", [count - _REMEMBERED_BANDS])
        except PermissionError:
            # A read-only run still predicts. It cannot count windows, so only dates keep it narrow.
            with self._open(write=False) as database:
                latest = self._latest(database)
            thetas = [self._aged(latest, time_of(window), inf).theta for window in windows]
        return np.exp(thetas)

    def add(self, truths: Sequence[tuple[str, WindowErrors]], method: Method) -> list[float]:
        """Join each truth to its window's earlier ones, all or none, and replay.

        Return, for each window that changed, the loss of the band that it was given.
        """
        with self._open(write=True) as database:
            changed = [w for w, errors in truths if self._enter(database, w, errors, method)]
            kept = max(RECENT_TRUTHS, _REMEMBERED_ERRORS // self._weights.size)
            database.execute(
                "DELETE FROM errors WHERE id <= (SELECT MAX(id) FROM errors) - ?", [kept]
            )
            query = (
                "SELECT time, count, window, IFNULL(issued_loss, loss) FROM ledger WHERE window = ?"
            )
            if changed:
                first = min(database.execute(query, [w]).fetchone()[:3] for w in changed)
                self._replay(database, first)
            return [database.execute(query, [window]).fetchone()[3] for window in changed]

    def forget(self, start: int | None, end: int | None) -> int:
        """Take back the truths of the windows from `start` to `end`, or all, and count them."""
        with self._open(write=True) as database:
            before, everything = _truths(database), start is None and end is None
            span = (-UNDATED if start is None else start, UNDATED - 1 if end is None else end)
            database.execute(
                "DELETE FROM ledger WHERE ? OR time BETWEEN ? AND ?", [everything, *span]
            )
            database.execute("DELETE FROM errors WHERE window NOT IN (SELECT window FROM ledger)")
            database.execute("DELETE FROM updates WHERE ?", [everything])
            self._replay(database, (span[0], -1, ""))
            return before - _truths(database)

    @contextmanager
    def _open(self, write: bool) -> Iterator[sqlite3.Connection]:
        if self._had_truths and not self.path.exists():
            raise RunFolderError(
                f"{self.path} held truths, and is gone. Put it back, or load the run again to go "
                "on without them."
            )
        with transaction(self.path, write) as database:
            yield database
            self._had_truths = _truths(database) > 0

    def _enter(
        self, database: sqlite3.Connection, window: str, errors: WindowErrors, method: Method
    ) -> bool:
        def one(query: str) -> tuple | None:
            return database.execute(f"SELECT {query} WHERE window = ?", [window]).fetchone()

        earlier = one("field, probes FROM errors")
        errors = errors.over(WindowErrors(*earlier)) if earlier else errors
        if errors == earlier or one("1 FROM updates"):
            return False
        # A window that had no band when its truth came is held against the replay's.
        count, issued = (
            one("count, issued_theta FROM ledger")
            or one("id, theta FROM issued")
            or (_issued_count(database), None)
        )
        ratios, weights, whole = errors.counted(self._weights)
        loss = None if issued is None else method.loss(ratios > np.exp(issued), weights)
        curve = loss_curve(ratios, weights, method).tobytes()
        database.execute(
            "REPLACE INTO ledger (window, time, count, whole, curve, issued_theta, issued_loss) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            [window, time_of(window), count, whole, curve, issued, loss],
        )
        insert = "REPLACE INTO errors (window, field, probes) VALUES (?, ?, ?)"
        database.execute(insert, [window, *errors])
        return True

    def _replay(self, database: sqlite3.Connection, first: tuple[int, int, str]) -> None:
        """Work out the state after each window again, from the `first` that changed."""
        place = "FROM ledger WHERE (time, count, window)"
        before = f"SELECT {_STATE} {place} < (?, ?, ?) {_NEWEST_FIRST} LIMIT 1"
        row = database.execute(before, first).fetchone()
        state = _Replayed(*row) if row else self._start(database)
        later = f"SELECT window, time, count, whole, curve {place} >= (?, ?, ?) ORDER BY 2, 3, 1"
        for window, time, count, whole, curve in database.execute(later, first).fetchall():
            now = self._aged(state, time, count)
            loss = float(np.interp(exp(now.theta), *np.frombuffer(curve).reshape(2, -1)))
            theta = self.tracker.after(now, loss, whole).theta
            state = _Replayed(theta, theta, time, count) if whole else state._replace(theta=theta)
            database.execute(
                f"UPDATE ledger SET (loss, {_STATE}) = (?, ?, ?, ?, ?) WHERE window = ?",
                [loss, *state, window],
            )

    def _aged(self, state: _Replayed, time: int, count: float) -> Tracking:
        dated = self._step and UNDATED not in (time, state.time)
        windows = (time - state.time) / self._step if dated else count - state.count_then
        return self.tracker.aged(Tracking(state.theta, state.floor), windows)

    def _latest(self, database: sqlite3.Connection) -> _Replayed:
        row = database.execute(f"SELECT {_STATE} FROM ledger {_NEWEST_FIRST} LIMIT 1").fetchone()
        return _Replayed(*row) if row else self._start(database)

    def _start(self, database: sqlite3.Connection) -> _Replayed:
        """The run's saved state, or where a file of format 1 had got to."""
        theta, window, count = database.execute(
            "SELECT updates.theta, window, IFNULL(issued.id, 0) FROM updates "
            "LEFT JOIN issued USING (window) ORDER BY updates.id DESC LIMIT 1"
        ).fetchone() or (self.tracker.rest, "", 0)
        return _Replayed(theta, theta, time_of(window), count)


def time_of(window: str) -> int:
    """The microseconds in a window's key, which is its date or else a hash of its readings."""
    return int(np.datetime64(window, "us").astype(np.int64)) if ":" in window else UNDATED


def _issued_count(database: sqlite3.Connection) -> int:
    return database.execute("SELECT IFNULL(MAX(id), 0) FROM issued").fetchone()[0]


def _truths(database: sqlite3.Connection) -> int:
    query = "SELECT (SELECT COUNT(*) FROM ledger) + (SELECT COUNT(*) FROM updates)"
    return database.execute(query).fetchone()[0]
