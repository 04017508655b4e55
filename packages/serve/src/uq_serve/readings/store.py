"""The file that carries the held readings over a restart or a kill."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from uq_core import Sensor
from uq_core.arrays import Array
from uq_core.runtime import durable_database
from uq_serve.limits import Refusal

FILE = "readings.sqlite"
_WAIT_SECONDS = 5
_TABLES = (
    "readings (microseconds INTEGER PRIMARY KEY, doubles BLOB NOT NULL)",
    "feed (run TEXT PRIMARY KEY, revision TEXT, advanced INTEGER, dropped INTEGER)",
    "placed (microseconds INTEGER, name TEXT, doubles BLOB, PRIMARY KEY (microseconds, name))",
)
# By a time in microseconds and a station's name: its reading, and then its place.
Placed = Mapping[tuple[int, str], tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class Held:
    """Rows of readings in the run's units."""

    times: Array  # ascending, in microseconds
    values: Array  # (times, columns), NaN at gaps
    advanced: np.datetime64 | None = None  # the server's clock when the newest row came
    dropped: np.datetime64 | None = None  # the time of the newest row that was let go
    dated: bool = False  # the rows are a plant's, and not the windows of requests
    placed: Placed = field(default_factory=dict)

    @classmethod
    def nothing(cls, columns: int) -> "Held":
        """No rows yet."""
        return cls(np.empty(0, "M8[us]"), np.empty((0, columns)))


def identity(sensor: Sensor) -> str:
    """What tells one run from another. Calibrating a run again does not change it."""
    inputs = sensor.layout.inputs
    labels = [channel.label for channel in inputs.channels]
    return json.dumps([sensor.weights_hash, inputs.shape, labels])


class Store:
    """Keeps `held` equal to an SQLite file, which several services of one run may share."""

    def __init__(self, path: Path, run: str, columns: int) -> None:
        self.path = path.resolve()
        self.held = Held.nothing(columns)
        self.foreign = False  # the file is another run's, so its readings are not used
        self._run = run
        self._revision = ""

    def load(self) -> Held:
        """Return what the file holds. It is the same object for as long as that is unchanged."""
        if not self.path.is_file():
            return self.held
        with self._transaction("DEFERRED") as database:
            run, revision, *times = self._header(database)
            self.foreign = run != self._run
            if self.foreign and self._revision:
                raise self._taken()
            if not self.foreign and revision and revision != self._revision:
                rows = database.execute("SELECT * FROM readings ORDER BY microseconds").fetchall()
                values = np.frombuffer(b"".join(row[1] for row in rows), "<f8")
                advanced, dropped = (t if t is None else np.datetime64(t, "us") for t in times)
                self.held = Held(
                    np.array([row[0] for row in rows], "M8[us]"),
                    values.reshape(len(rows), -1 if rows else self.held.values.shape[1]),
                    advanced,
                    dropped,
                    dated=bool(database.execute("PRAGMA user_version").fetchone()[0]),
                    placed=_placed_in(database),
                )
                self._revision = revision
        return self.held

    def save(self, held: Held) -> None:
        """Replace what `load` last gave, and return once the change is safely on disk."""
        revision = secrets.token_hex(8)
        with self._transaction("IMMEDIATE") as database:
            found = self._header(database)[1]
            if found not in ("", self._revision):
                raise Refusal(503, "Another service stored readings meanwhile. Send these again.")
            old = self.held
            _create_tables(database)
            if not found or old.dated != held.dated:  # the file may have been deleted
                old = Held.nothing(held.values.shape[1])
                database.execute("DELETE FROM readings")
                database.execute("DELETE FROM placed")
            _save_placed(database, old.placed, held.placed)
            database.execute(f"PRAGMA user_version = {held.dated:d}")
            gone = np.setdiff1d(old.times, held.times).astype(np.int64)[:, None].tolist()
            database.executemany("DELETE FROM readings WHERE microseconds = ?", gone)
            database.executemany("REPLACE INTO readings VALUES (?, ?)", _changed(old, held))
            times = (t if t is None else int(t.astype(int)) for t in (held.advanced, held.dropped))
            database.execute("REPLACE INTO feed VALUES (?, ?, ?, ?)", (self._run, revision, *times))
        self.held = held
        self._revision = revision

    @contextmanager
    def opened(self, writing: bool) -> Iterator[sqlite3.Connection]:
        """A transaction on the inbox's tables, from any thread. It is on disk once it ends."""
        with self._transaction("IMMEDIATE" if writing else "DEFERRED") as database:
            if self._header(database)[0] != self._run:
                raise self._taken()
            if writing:
                _create_tables(database)
                database.execute(
                    "INSERT OR IGNORE INTO feed VALUES (?, '', NULL, NULL)", [self._run]
                )
            yield database

    def _taken(self) -> Refusal:
        return Refusal(503, f"Another run now uses {self.path.name}. Give each a --store.")

    def _header(self, database: sqlite3.Connection) -> tuple[str, str, int | None, int | None]:
        header = _has(database, "feed") and database.execute("SELECT * FROM feed").fetchone()
        return header or (self._run, "", None, None)

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        try:
            if self.foreign and mode == "IMMEDIATE":
                self.path.replace(self.path.with_name(f"{self.path.name}.previous"))
                self.foreign = False
            with closing(durable_database(self.path, _WAIT_SECONDS)) as database:
                database.execute(f"BEGIN {mode}")
                yield database
                database.execute("COMMIT")
        except (sqlite3.OperationalError, OSError) as error:
            raise Refusal(
                503,
                f"{self.path.name} cannot be used, so nothing was stored: "
                f"{getattr(error, 'strerror', error)}. If its folder is read-only or full, start "
                "the service with --store FILE in another.",
            ) from None
        except (sqlite3.DatabaseError, ValueError) as error:
            raise Refusal(
                503,
                f"{self.path.name} is damaged: {error}. Delete it, and push the readings again.",
            ) from None


def _create_tables(database: sqlite3.Connection) -> None:
    for table in _TABLES:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")


def _has(database: sqlite3.Connection, table: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone())


def _placed_in(database: sqlite3.Connection) -> Placed:
    rows = database.execute("SELECT * FROM placed") if _has(database, "placed") else ()
    return {(time, name): tuple(np.frombuffer(data, "<f8").tolist()) for time, name, data in rows}


def _save_placed(database: sqlite3.Connection, old: Placed, new: Placed) -> None:
    gone = old.keys() - new.keys()
    database.executemany("DELETE FROM placed WHERE microseconds = ? AND name = ?", gone)
    changed = [(*key, np.array(own, "<f8").tobytes()) for key, own in new.items() - old.items()]
    database.executemany("REPLACE INTO placed VALUES (?, ?, ?)", changed)


def _changed(old: Held, new: Held) -> Iterator[tuple[int, bytes]]:
    """The rows to write, so that a push costs no more than its own size."""
    _, before, after = np.intersect1d(old.times, new.times, assume_unique=True, return_indices=True)
    same = np.isclose(old.values[before], new.values[after], 0, 0, equal_nan=True).all(axis=1)
    for at in np.delete(np.arange(len(new.times)), after[same]):
        yield int(new.times[at].astype(np.int64)), new.values[at].astype("<f8").tobytes()
