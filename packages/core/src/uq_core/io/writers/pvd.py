"""A time series for ParaView: a `.pvd` file that lists one `.vtu` file for each window."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from uq_core.conformal.guarantee import guarantee_for
from uq_core.data.dataset import time_label
from uq_core.io.outputs import Output
from uq_core.io.writers.vtk_file import VtkFile
from uq_core.runtime import drafts

_SIGNATURE = " written by uq predict "
_STEP = re.compile(r'file="([\w-]+-[0-9a-f]{8}/\d+\.vtu)"')


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return f"<!--{_SIGNATURE}-->".encode() in file.read(2**10)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Like `drafts.staged`, and then removes the steps that the replaced series listed."""
    listed = _STEP.findall(path.read_text("utf-8", "replace")) if path.exists() else []
    with drafts.staged(path) as draft:
        yield draft
    for name in listed:
        (path.parent / name).unlink(missing_ok=True)
    for folder in {(path.parent / name).parent for name in listed}:
        with suppress(OSError):  # it also holds the user's own files
            folder.rmdir()


def write(path: Path, output: Output) -> None:
    vtk = VtkFile(output)
    times = output.times
    steps = np.arange(output.samples, dtype=float)
    if times is not None:
        steps = (times - times.min()) / np.timedelta64(1, "s")
    # A new name each time, so that an earlier series stays whole until its list is replaced.
    folder = re.sub(r"\W", "-", path.stem)[:50] + f"-{uuid.uuid4().hex[:8]}"
    path.with_name(folder).mkdir()
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    root.append(ElementTree.Comment(_SIGNATURE))
    collection = ElementTree.SubElement(root, "Collection")
    about = {
        "source": output.source.description,
        "channels": [channel.label for channel in output.layout.channels],
        **({"name": output.labels["name"].ravel()} if "name" in output.labels else {}),
        **({} if output.limit is None else {"limit": float(output.limit)}),
    }
    for windows, band in output.batches():
        arrays = vtk.arrays(band)
        statuses = output.statuses(band)
        for at, sample in enumerate(range(windows.start, windows.stop)):
            field_data = about | {name: values[at] for name, values in statuses.items()}
            inside = int(band.within_promise[at])
            some_values = bool(band.promised[at].any())
            field_data["guarantee"] = guarantee_for(band.promise, inside, 1, some_values)
            if times is not None:
                field_data["time"] = time_label(times[sample])
            if output.valid_times is not None:
                field_data["valid_time"] = list(map(time_label, output.valid_times[sample]))
            name = f"{folder}/{sample:06d}.vtu"
            window = {part: values[at : at + 1] for part, values in arrays.items()}
            vtk.write(path.parent / name, window, field_data)
            ElementTree.SubElement(collection, "DataSet", timestep=str(steps[sample]), file=name)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
