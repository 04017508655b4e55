"""drift.sqlite as a file: transactions that survive kills, power cuts and concurrent writers."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from uq_core.errors import RunFolderError
from uq_core.runtime.drafts import HIDDEN, draft_folder, locked

_WAIT_SECONDS = 120
# One row a window that has a truth. The columns after `issued_loss` are the replay's.
_LEDGER = (
    "TABLE IF NOT EXISTS ledger (window TEXT PRIMARY KEY, time INT, count INT, whole INT, "
    "curve BLOB, issued_theta REAL, issued_loss REAL, loss REAL, theta REAL, floor REAL, "
    "floor_time INT, floor_count INT)"
)
_TABLES = (
    # The first band that each window got. `id` counts the windows.
    "TABLE IF NOT EXISTS issued (id INTEGER PRIMARY KEY, window TEXT UNIQUE, theta REAL)",
    _LEDGER,
    "INDEX IF NOT EXISTS in_order ON ledger (time, count, window)",
    "TABLE IF NOT EXISTS errors (id INTEGER PRIMARY KEY, window TEXT UNIQUE, field BLOB, "
    "probes BLOB)",
    # Format 1 kept only losses. Its rows stay, as the state from which the ledger starts.
    "TABLE IF NOT EXISTS updates (id INTEGER PRIMARY KEY, window TEXT, loss REAL, theta REAL)",
)


@contextmanager
def transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """Open the file, which a writer makes if need be. Raises `PermissionError` if read-only."""
    try:
        if write and not path.exists():
            _create(path)
        with closing(_connect(path) if path.exists() else _blank(":memory:")) as database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            # The file's header counts the ledger's rows, so that their loss cannot go unseen.
            (stated,) = database.execute("PRAGMA user_version").fetchone()
            database.execute("SELECT 1 FROM issued, updates LIMIT 1")
            if not stated:  # format 1, to which a reader adds an empty ledger only in memory
                for table in _TABLES if write else [f"TEMP {_LEDGER}"]:
                    database.execute(f"CREATE {table}")
            if stated and stated != _stamp(database):
                raise sqlite3.DatabaseError("truths are missing from it")
            yield database
            if write and stated != (stamp := _stamp(database)):
                database.execute(f"PRAGMA user_version = {stamp}")
            database.execute("COMMIT")
    except sqlite3.DatabaseError as error:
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


def _stamp(database: sqlite3.Connection) -> int:
    query = "SELECT 1 + (SELECT COUNT(*) FROM ledger) + (SELECT COUNT(*) FROM updates)"
    return database.execute(query).fetchone()[0]


def _connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)
    # Without EXTRA, a power cut just after a commit can bring the journal back and undo it.
    database.execute("PRAGMA synchronous = EXTRA")
    return database


def _blank(path: Path | str) -> sqlite3.Connection:
    database = _connect(path)
    tables = "".join(f"CREATE {table};" for table in _TABLES)
    database.executescript(f"BEGIN; {tables} PRAGMA user_version = 1; COMMIT")
    return database


def _create(path: Path) -> None:
    """The file gets its name only once it has its tables, so an empty one is always damage."""
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{path} cannot be written: its folder is read-only.")
    with draft_folder(path.parent) as draft, locked(draft.with_name(f"{HIDDEN}ledger")):
        _blank(draft / path.name).close()
        if not path.exists():  # another process may have been first
            (draft / path.name).rename(path)
