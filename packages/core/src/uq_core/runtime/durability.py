"""Making what is written survive a power cut.

On macOS, `fsync` only hands the data to the drive, which may keep it in its cache.
"""

import errno
import os
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def flush(paths: Iterable[Path]) -> None:
    """Wait until these files, and the names in these folders, would survive a power cut."""
    for path in paths:
        if not path.is_dir():
            with path.open("r+b") as file:
                _sync(file.fileno())
            continue
        with suppress(OSError):  # not every system can open or flush a folder
            descriptor = os.open(path, os.O_RDONLY)
            try:
                _sync(descriptor)
            finally:
                os.close(descriptor)


def durable_database(path: Path | str, wait_seconds: float) -> sqlite3.Connection:
    """Open a SQLite file whose commits survive a power cut. The caller begins each transaction."""
    database = sqlite3.connect(path, wait_seconds, isolation_level=None, check_same_thread=False)
    database.execute("PRAGMA fullfsync = ON")
    # Without EXTRA, a power cut just after a commit can bring the journal back and undo it.
    database.execute("PRAGMA synchronous = EXTRA")
    return database


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # as on a share
                raise
