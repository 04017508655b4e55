"""The truths whose errors the ledger holds. A writer reads again only those that it changed."""

import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from uq_core.sensor.truths import ledger_file as file
from uq_core.sensor.truths.ledger_replay import START


class Listed(NamedTuple):
    """A truth whose errors the ledger still holds."""

    time: int
    number: int  # the count of windows when its own was first seen
    window: str
    seal: int
    whole: bool
    theta: float  # the tracker's, after it


class Listing:
    """Its lists are in time order, and are never changed once they are given out."""

    def __init__(self, release: Callable[[Iterable[int]], None]) -> None:
        """`release` is told the seals of the truths that leave the list."""
        self._release = release
        self._truths: list[Listed] = []
        self._revision: str | None = None  # None while a change may yet be rolled back

    def current(self, database: sqlite3.Connection) -> list[Listed]:
        if self._revision != file.revision(database):
            self.changed(database, START)
            self.note_revision(database)
        return self._truths

    def changed(self, database: sqlite3.Connection, first: tuple[int, int, str]) -> list[Listed]:
        """The list, once this transaction has changed the rows from `first` on."""
        first = first if self._revision == file.revision(database) else START
        self._revision = None
        rows = database.execute(
            "SELECT time, count, window, errors.seal, whole, theta FROM ledger CROSS JOIN errors "
            "USING (window) WHERE (time, count, window) >= (?, ?, ?) ORDER BY time, count, window",
            first,
        )
        later = list(map(Listed._make, rows))
        start = bisect_left(self._truths, first)
        self._release({old.seal for old in self._truths[start:]} - {new.seal for new in later})
        self._truths = self._truths[:start] + later
        return self._truths

    def prune(self, database: sqlite3.Connection, kept: int, spared: Container[str]) -> None:
        """Delete the errors of all but the latest `kept` truths, and the `spared` windows."""
        older = self._truths[:-kept]
        gone = [truth for truth in older if truth.window not in spared]
        database.executemany("DELETE FROM errors WHERE window = ?", [[old.window] for old in gone])
        self._release(old.seal for old in gone)
        self._truths = [truth for truth in older if truth.window in spared] + self._truths[-kept:]

    def note_revision(self, database: sqlite3.Connection) -> None:
        """The list now agrees with the database. A rollback would bring back another revision."""
        self._revision = file.revision(database)
