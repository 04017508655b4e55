"""A file for HDF5, which crashes the process when it closes a file after a failed write."""

import io
from pathlib import Path
from typing import Any


class ForgivingFile(io.FileIO):
    """Tells its writer that all went well, and keeps the first failure to raise it later."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._failure: OSError | None = None

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data).cast("B")
        try:
            while rest and self._failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return size or 0

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self.raise_failure()
