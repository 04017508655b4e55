"""Reading NetCDF on demand, without holding the file open."""

import threading
from pathlib import Path
from typing import Any

from uq_core.errors import InputError
from uq_core.io.tables.text import check_file


class NetcdfFile:
    """One group of a file, as an xarray `dataset` whose values are read on demand.

    Read them inside `with file:`. That closes the file afterwards, so its owner can write it again.
    """

    def __init__(self, path: Path, group: str | None = None, **decoding: Any) -> None:
        import xarray as xr

        check_file(path, 2**40)
        self._lock = threading.RLock()
        name = str(path.resolve())  # xarray reopens only files that it was given by name
        with path.open("rb") as file:
            classic = file.read(4) in (b"CDF\x01", b"CDF\x02")
        try:
            self._store: Any = (
                xr.backends.ScipyDataStore(name)
                if classic
                else xr.backends.H5NetCDFStore.open(name, group=group, phony_dims="sort")
            )
            with self:
                self.dataset = xr.open_dataset(self._store, cache=False, **decoding)
        except (ValueError, OSError, IndexError):
            raise InputError(
                f"{path} is not a complete NetCDF file of version 4 or classic 3. Write or copy it "
                "again, or if it is whole, convert it with `nccopy -k nc4`."
            ) from None

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        try:
            self._store.close()
        finally:
            self._lock.release()
