"""The drift tracker's state in service. SQLite makes it survive kills and concurrent writers."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from math import exp
from pathlib import Path

from uq_core.conformal.drift import learning_rate, updated
from uq_core.errors import RunFolderError
from uq_core.sensor.manifest import DRIFT

RECENT_UPDATES = 100
_REMEMBERED_BANDS = 100_000
_WAIT_SECONDS = 120
_TABLES = (
    # `updates` is how many had been applied when the band was issued.
    "issued (id INTEGER PRIMARY KEY AUTOINCREMENT, window TEXT UNIQUE, theta REAL, updates INT)",
    "updates (id INTEGER PRIMARY KEY, window TEXT, truth TEXT, loss REAL, theta REAL, "
    "UNIQUE (window, truth))",
)


@dataclass(frozen=True)
class DriftState:
    theta: float
    updates: int = 0
    recent_coverage: float | None = None  # of the promised kind, over the last updates

    @property
    def multiplier(self) -> float:
        return exp(self.theta)


@dataclass(frozen=True)
class Arrival:
    """One truth."""

    window: str  # the key under which its band was issued
    truth: str  # tells it from other truths of that window, so that it counts once
    loss: Callable[[float], float]  # of the band at a given multiplier
    probes: bool


class Tracker:
    def __init__(self, folder: Path, theta: float, delay: int) -> None:
        self.path = folder.resolve() / DRIFT
        self.first_theta, self.delay = theta, delay

    def state(self) -> DriftState:
        if not self.path.exists():
            return DriftState(self.first_theta)
        with self._transaction("DEFERRED") as database:
            return self._state(database)

    def note_issued(self, windows: Sequence[str], state: DriftState) -> None:
        """Remember these bands, so that a late truth is held against the band that it had."""
        # A read-only run still predicts. It cannot be updated, so nothing is lost.
        with suppress(PermissionError), self._transaction("IMMEDIATE") as database:
            database.executemany(
                "INSERT OR REPLACE INTO issued (window, theta, updates) VALUES (?, ?, ?)",
                [(window, state.theta, state.updates) for window in windows],
            )
            database.execute(
                "DELETE FROM issued WHERE id <= (SELECT MAX(id) FROM issued) - ?",
                (_REMEMBERED_BANDS,),
            )

    def awaiting(self, windows: Sequence[str]) -> int:
        """How many of these windows have had a band but no truth."""
        query = (
            "SELECT COUNT(*) FROM issued WHERE window = :key "
            "AND NOT EXISTS (SELECT 1 FROM updates WHERE window = :key)"
        )
        with self._transaction("IMMEDIATE") as database:
            return sum(database.execute(query, {"key": key}).fetchone()[0] for key in windows)

    def apply(self, arrivals: Sequence[Arrival], risk: float, together: int) -> list[float]:
        """Count each new truth once, and return their losses after they are safely on disk.

        `together` is the number of issued bands whose truths arrive in one delivery.
        """
        losses: list[float] = []
        with self._transaction("IMMEDIATE") as database:
            start = self._state(database)
            theta = start.theta
            for arrival in arrivals:
                key = (arrival.window, arrival.truth)
                if database.execute(
                    "SELECT 1 FROM updates WHERE window = ? AND truth = ?", key
                ).fetchone():
                    continue
                count = start.updates + len(losses)
                query = "SELECT theta, updates FROM issued WHERE window = ?"
                then, count_then = database.execute(query, key[:1]).fetchone() or (theta, count)
                loss = arrival.loss(exp(then))
                # The delay is the number of truths that this band could not yet reflect.
                rate = learning_rate(max(self.delay, together - 1, count - count_then))
                moved = updated(theta, loss, risk, rate)
                # A few probes cannot vouch for the whole field, so they never narrow a fixed band.
                theta = max(moved, min(theta, 0.0)) if arrival.probes else moved
                database.execute(
                    "INSERT INTO updates (window, truth, loss, theta) VALUES (?, ?, ?, ?)",
                    (*key, loss, theta),
                )
                losses.append(loss)
        return losses

    def _state(self, database: sqlite3.Connection) -> DriftState:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'updates'").fetchone():
            return DriftState(self.first_theta)
        query = "SELECT id, theta, loss FROM updates ORDER BY id DESC LIMIT ?"
        rows = database.execute(query, (RECENT_UPDATES,)).fetchall()
        if not rows:
            return DriftState(self.first_theta)
        return DriftState(rows[0][1], rows[0][0], 1 - sum(row[2] for row in rows) / len(rows))

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        try:
            connection = sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None)
            with closing(connection) as database:
                database.execute(f"BEGIN {mode}")
                for table in _TABLES if mode == "IMMEDIATE" else ():
                    database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                yield database
                database.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            cause = error.sqlite_errorcode & 0xFF
            if cause in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                raise PermissionError(f"{self.path} cannot be written: {error}.") from None
            if cause in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise RunFolderError(
                    f"{self.path} cannot be used now: {error}. Try again."
                ) from None
            raise RunFolderError(
                f"{self.path} is damaged: {error}. Restore it, or delete it to restart tracking."
            ) from None
