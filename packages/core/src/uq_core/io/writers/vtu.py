"""VTK's unstructured grid, for ParaView. Several windows become the components of each array."""

import json
from math import prod
from pathlib import Path

from uq_core.conformal.band import joined
from uq_core.data.dataset import time_label
from uq_core.errors import InputError
from uq_core.io.outputs import MARK, Output, status_codes
from uq_core.io.writers.vtk_file import VtkFile

MOST_VALUES = 2**26


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16))
        return f'"{MARK}"'.encode() in file.read()


def write(path: Path, output: Output) -> None:
    vtk = VtkFile(output)
    if output.samples * prod(output.layout.field_shape) > MOST_VALUES:
        raise InputError(
            f"{output.samples} fields are over a .vtu file's limit of {MOST_VALUES:,} values. "
            "Write a .pvd or .nc file, or add --last."
        )
    batches = (band for _, band in output.batches())
    band = joined(batches, output.samples)
    next(batches, None)  # lets the prediction end
    numbers = {name: a for name, a in output.statuses(band).items() if a.dtype.kind != "U"}
    vtk.write(path, vtk.arrays(band), numbers | {"status": status_codes(band.status)})

    # meshio cannot open a file with text in its field data, so the words go in a comment.
    valid = output.valid_times
    notes = {
        "channels": [channel.label for channel in output.layout.channels],
        "times": None if band.times is None else [time_label(time) for time in band.times],
        "valid_times": None if valid is None else [list(map(time_label, row)) for row in valid],
        "names": output.layout.geometry.names,
        "status": band.status,
        "within_promise": band.within_promise.tolist(),
        "reason": band.reasons,
        **output.about(),
    }
    # Two hyphens would end an XML comment.
    comment = json.dumps(notes, indent=1).replace("--", "-\\u002d")
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n<!-- {comment} -->\n")
