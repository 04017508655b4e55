"""NumPy's archive, with no pickled entry."""

import tempfile
import zipfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.io.outputs import MARK, Output


def is_ours(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return f"{MARK}.npy" in archive.namelist()
    return False


def write(path: Path, output: Output) -> None:
    shape, channels = (output.samples, *output.layout.field_shape), output.layout.channels
    arrays: dict[str, Any] = {}
    statuses: dict[str, list[Array]] = defaultdict(list)
    start = 0
    for band in output.bands:
        # An archive takes one whole array after another, so the batches gather on disk first.
        for name, values in output.fields(band).items():
            if start == 0:
                with tempfile.TemporaryFile(dir=path.parent) as scratch:
                    arrays[name] = np.memmap(scratch, values.dtype, "w+", shape=shape)
            arrays[name][start : start + len(values)] = values
        for name, values in output.statuses(band).items():
            statuses[name].append(values)
        start += len(band.mean)
    arrays |= {name: np.concatenate(parts) for name, parts in statuses.items()}
    arrays |= output.coordinates() | output.about(band)
    arrays |= {"channel": [c.name for c in channels], "units": [c.units for c in channels]}
    if output.times is not None:
        arrays["time"] = output.times
    with path.open("wb") as file:
        np.savez(file, **arrays)
