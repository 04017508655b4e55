"""NumPy's archive, with no pickled entry."""

import shutil
import tempfile
import zipfile
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from uq_core.arrays import Array
from uq_core.io.outputs import MARK, Output


def is_ours(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return f"{MARK}.npy" in archive.namelist()
    return False


def write(path: Path, output: Output) -> None:
    shape = (output.samples, *output.layout.field_shape)
    channels = output.layout.channels
    statuses: dict[str, list[Array]] = defaultdict(list)
    # An archive takes one whole array after another, so the batches gather on disk first.
    gathered: dict[str, IO[bytes]] = {}
    with ExitStack() as files:
        for windows, band in output.batches():
            for name, values in output.fields(band).items():
                if windows.start == 0:
                    gathered[name] = files.enter_context(tempfile.TemporaryFile(dir=path.parent))
                    header = {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(gathered[name], header)
                gathered[name].write(np.ascontiguousarray(values).data)
            for name, values in output.statuses(band).items():
                statuses[name].append(values)

        small: dict[str, Any] = {name: np.concatenate(parts) for name, parts in statuses.items()}
        small |= output.coordinates() | output.labels | output.about()
        small |= {"channel": [c.name for c in channels], "units": [c.units for c in channels]}
        small |= {"time": output.times, "valid_time": output.valid_times, "assumed": band.assumed}
        with path.open("wb") as file:
            np.savez(file, **{name: value for name, value in small.items() if value is not None})
        with zipfile.ZipFile(path, "a") as archive:
            for name, source in gathered.items():
                source.seek(0)
                with source, archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    shutil.copyfileobj(source, entry)
