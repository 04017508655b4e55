"""The steps that a `.pvd` file lists, each with the files of its parts."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import isfinite
from pathlib import Path

import numpy as np

from uq_core.errors import InputError
from uq_files.formats.solver_files.markup import Markup
from uq_files.formats.solver_files.mesh_values import MeshValues, Step
from uq_files.formats.solver_files.vtk_readers import XML_SUFFIXES

_Entry = tuple[float, Path, tuple[str, ...]]  # a time, a file, and the labels of its part


def collection_steps(
    path: Path, read: Callable[[list[Path]], MeshValues], notes: list[str]
) -> list[Step]:
    """A restarted solver lists steps again, and the later entry wins."""
    entries = _entries(path)
    by_file = _has_unlabelled_parts(entries, read)
    parts: dict[float, dict[object, Path]] = defaultdict(dict)
    again = set()
    for time, file, labels in entries:
        part = file if by_file else labels
        if part in parts[time]:
            again.add(time)
        parts[time][part] = file
    if again:
        notes.append(
            f"{path.name} lists {len(again):,} of its times again, from {min(again):g} on, as "
            "after a restart. The later entries were read."
        )
    steps = []
    for time in sorted(parts):
        files = list(parts[time].values())
        more = " with its other parts" if files[1:] else ""
        name = f"{files[0].name}{more} (time {time:g} of {path.name})"
        steps.append(Step(time, partial(read, files), name))
    return steps


def _entries(path: Path) -> list[_Entry]:
    members = Markup(path).members
    if not members:
        raise InputError(f"{path.name} lists no files.")
    timed = any(about.get("timestep") for _, about in members)
    entries: list[_Entry] = []
    for file, about in members:
        if file.suffix.lower() not in XML_SUFFIXES:
            raise InputError(f"{path.name} lists {file.name}, which is no VTK XML file.")
        time = float(about.get("timestep") or "nan") if timed else 0.0
        if not isfinite(time):
            raise InputError(f"{path.name} gives {file.name} no finite timestep. Give it one.")
        entries.append((time, file, tuple(about.get(key, "") for key in ("part", "group", "name"))))
    return entries


def _has_unlabelled_parts(entries: list[_Entry], read: Callable[[list[Path]], MeshValues]) -> bool:
    """Where no `part` is stated, only their points tell two parts from a step written twice."""
    seen: dict[object, Path] = {}
    for time, file, labels in entries:
        other = seen.setdefault((time, labels), file)
        if other != file and not labels[0]:
            return not np.array_equal(read([other]).points, read([file]).points)
    return False
