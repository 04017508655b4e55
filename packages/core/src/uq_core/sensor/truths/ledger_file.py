"""drift.sqlite as a file: transactions that survive kills, power cuts and concurrent writers."""

import hashlib
import os
import secrets
import sqlite3
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from uq_core.errors import RunFolderError
from uq_core.runtime.drafts import HIDDEN, draft_folder, locked
from uq_core.runtime.durability import durable_database

_WAIT_SECONDS = 120
_FORMAT_2 = (
    # The first band that each window got. `id` counts the windows.
    "CREATE TABLE IF NOT EXISTS issued (id INTEGER PRIMARY KEY, window TEXT UNIQUE, theta REAL)",
    # One row a window that has a truth. The columns after `issued_loss` are the replay's.
    "CREATE TABLE IF NOT EXISTS ledger (window TEXT PRIMARY KEY, time INT, count INT, whole INT, "
    "curve BLOB, issued_theta REAL, issued_loss REAL, loss REAL, theta REAL, floor REAL, "
    "floor_time INT, floor_count INT)",
    "CREATE INDEX IF NOT EXISTS in_order ON ledger (time, count, window)",
    "CREATE TABLE IF NOT EXISTS errors (id INTEGER PRIMARY KEY, window TEXT UNIQUE, field BLOB, "
    "probes BLOB)",
    # Format 1 kept only losses. Its rows stay, as the state from which the ledger starts.
    "CREATE TABLE IF NOT EXISTS updates (id INTEGER PRIMARY KEY, window TEXT, loss REAL, "
    "theta REAL)",
)
_FORMAT_3 = (
    "ALTER TABLE issued ADD known INT DEFAULT 0",  # how many truths there were then
    "ALTER TABLE issued ADD contradicted INT DEFAULT 0",
    "ALTER TABLE ledger ADD contradicted INT DEFAULT 0",
    "ALTER TABLE errors ADD under BLOB DEFAULT x''",
    "ALTER TABLE errors ADD readings BLOB DEFAULT x''",
    *(f"ALTER TABLE {table} ADD seal INT" for table in ("ledger", "errors", "updates")),
    "CREATE INDEX contradictions ON ledger (contradicted) WHERE contradicted",
    "CREATE TABLE header (revision TEXT, errors INT)",
    "INSERT INTO header VALUES ('', 0)",
)
_SEALS = {
    "ledger": "sealed(window, time, count, whole, curve, issued_theta, issued_loss, loss, theta, "
    "floor, floor_time, floor_count, contradicted)",
    "errors": "sealed(window, field, probes, under, readings)",
    "updates": "sealed(id, window, loss, theta)",
}
_TRUTHS = "SELECT (SELECT COUNT(*) FROM ledger) + (SELECT COUNT(*) FROM updates)"


class LedgerFile:
    """Each row of truth carries a hash of itself, and the header counts the rows."""

    def __init__(self, path: Path, replay: Callable[[sqlite3.Connection], None]) -> None:
        """`replay` works out the tracker's states anew, in a file of an earlier format."""
        self.path = path
        self._replay = replay
        self._lock = threading.RLock()
        self._verified: str | None = None
        self._had_truths = False
        self._upgraded: tuple[Any, sqlite3.Connection] | None = None

    @contextmanager
    def transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        """Open the file, which a writer makes if need be. Raises `PermissionError` if read-only."""
        with self._lock, _explained(self.path), closing(self._connected(write)) as file:
            file.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            database = self._current(file, write)
            self._verify(database)
            yield database
            written = revision(database)
            count = truths(database)
            file.execute("COMMIT")
            self._verified = written
            self._had_truths = count > 0

    def _connected(self, write: bool) -> sqlite3.Connection:
        if self._had_truths and not self.path.exists():
            raise RunFolderError(
                f"{self.path} held truths, and is gone. Put it back, or load the run again to go "
                "on without them."
            )
        if write and not self.path.exists():
            _create(self.path)
        return _connect(self.path) if self.path.exists() else _blank(":memory:")

    def _current(self, file: sqlite3.Connection, write: bool) -> sqlite3.Connection:
        """The file in today's format. A reader brings only a copy in memory up to that."""
        file.execute("SELECT 1 FROM issued, updates LIMIT 1")
        if file.execute("SELECT 1 FROM sqlite_master WHERE name = 'header'").fetchone():
            return file
        if write:
            return self._upgrade(file)
        status = self.path.stat()
        version = status.st_mtime_ns, status.st_size
        if self._upgraded is None or self._upgraded[0] != version:
            copy = _connect(":memory:")
            copy.deserialize(file.serialize())
            self._upgraded = version, self._upgrade(copy)
        return self._upgraded[1]

    def _upgrade(self, database: sqlite3.Connection) -> sqlite3.Connection:
        for statement in _FORMAT_2:
            database.execute(statement)
        if database.execute("PRAGMA user_version").fetchone()[0]:  # format 1 had no count
            _check_count(database)
        for statement in _FORMAT_3:
            database.execute(statement)
        self._replay(database)
        for table in _SEALS:
            seal(database, table)
        revise(database)
        return database

    def _verify(self, database: sqlite3.Connection) -> None:
        """All of the file is checked whenever someone else has changed its truths."""
        _check_count(database)
        if (found := revision(database)) == self._verified:
            return
        (errors,) = database.execute("SELECT COUNT(*) FROM errors").fetchone()
        if (errors,) != database.execute("SELECT errors FROM header").fetchone():
            raise sqlite3.DatabaseError("truths are missing from it")
        if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("its tables do not agree with each other")
        for table in _SEALS:
            check_seals(database, table)
        self._verified = found


def truths(database: sqlite3.Connection) -> int:
    """The number of windows that have a truth."""
    return database.execute(_TRUTHS).fetchone()[0]


def revision(database: sqlite3.Connection) -> str:
    """A name that changes whenever the truths do."""
    return database.execute("SELECT MAX(revision) FROM header").fetchone()[0]


def revise(database: sqlite3.Connection) -> None:
    """Note that the truths have changed."""
    update = "UPDATE header SET revision = ?, errors = (SELECT COUNT(*) FROM errors)"
    database.execute(update, [secrets.token_hex(8)])
    database.execute(f"PRAGMA user_version = {1 + truths(database)}")


def seal(database: sqlite3.Connection, table: str, where: str = "1", values: Any = ()) -> None:
    """Hash the rows that were just written."""
    database.execute(f"UPDATE {table} SET seal = {_SEALS[table]} WHERE {where}", values)


def check_seals(
    database: sqlite3.Connection, table: str, where: str = "1", values: Any = ()
) -> None:
    """Raise if one of these rows is not as it was written."""
    broken = f"SELECT 1 FROM {table} WHERE {where} AND seal IS NOT {_SEALS[table]}"
    if database.execute(broken, values).fetchone():
        raise sqlite3.DatabaseError("a truth has changed since it was written")


def _sealed(*values: Any) -> int:
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, float):
            value = struct.pack("<d", value + 0.0)  # SQLite drops the sign of zero
        digest.update(value if isinstance(value, bytes) else str(value).encode())
        digest.update(b"\0")
    return int.from_bytes(digest.digest()[:7])


def _check_count(database: sqlite3.Connection) -> None:
    if database.execute("PRAGMA user_version").fetchone()[0] != 1 + truths(database):
        raise sqlite3.DatabaseError("truths are missing from it")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        cause = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if cause in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            raise PermissionError(f"{path} cannot be written: {error}.") from None
        if cause in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise RunFolderError(
                f"{path} cannot be used now: {error}. See that its disk has space, and try again."
            ) from None
        raise RunFolderError(
            f"{path} is damaged or was emptied: {error}. Restore it, or delete it to take back "
            "all truths."
        ) from None


def _connect(path: Path | str) -> sqlite3.Connection:
    database = durable_database(path, _WAIT_SECONDS)
    database.create_function("sealed", -1, _sealed, deterministic=True)
    return database


def _blank(path: Path | str) -> sqlite3.Connection:
    database = _connect(path)
    statements = "; ".join([*_FORMAT_2, *_FORMAT_3])
    database.executescript(f"BEGIN; {statements}; PRAGMA user_version = 1; COMMIT")
    return database


def _create(path: Path) -> None:
    """The file gets its name only once it has its tables, so an empty one is always damage."""
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{path} cannot be written: its folder is read-only.")
    with draft_folder(path.parent) as draft, locked(draft.with_name(f"{HIDDEN}ledger")):
        _blank(draft / path.name).close()
        if not path.exists():  # another process may have been first
            (draft / path.name).rename(path)
