"""Checks on an OpenFOAM case before VTK, which follows its `#include` lines, opens it."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path

from uq_core.errors import InputError
from uq_files.formats.guards import check_inside, check_size, checked_files

# `#includeEtc` and `#includeFunc` name OpenFOAM's own files, which VTK never opens.
_INCLUDE = re.compile(
    rb'#\s*(?:s?include|includeIfPresent)\b\s*(?:"'
    rb"(?P<root>(?:<case>|<(?P<under>constant|system)>|\$FOAM_CASE|\$\{FOAM_CASE\})/)?"
    rb'(?P<path>[\w./-]+)")?'
)
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NEIGHBOUR = re.compile(rb"\bneighbProcNo\s+(\d+)")


def is_foam_case(path: Path) -> bool:
    meshes = [path / "constant" / "polyMesh", *path.glob("processor*/constant/polyMesh")]
    return any(mesh.is_dir() for mesh in meshes)


def time_of(folder: Path) -> float:
    """0 for all that is no result, such as the initial conditions."""
    return float(folder.name) if re.fullmatch(NUMBER, folder.name) else 0


def check_case(folder: Path) -> None:
    """Refuse links and includes that lead out of the case."""
    if not is_foam_case(folder):
        raise InputError(f"{folder} has no constant/polyMesh, so it is no OpenFOAM case.")
    for file in checked_files(folder):
        for text in _texts(file):
            _check_includes(text, file, folder)


def check_whole(folder: Path, parts: list[Path]) -> None:
    """Each part's boundary names the processors next to it, and VTK would not miss one."""
    names = {part.name for part in parts}
    for file in (file for part in parts for file in part.glob("constant/polyMesh/boundary*")):
        for number in (found for text in _texts(file) for found in _NEIGHBOUR.findall(text)):
            if (name := f"processor{int(number)}") not in names:
                raise InputError(
                    f"{folder} is only part of a decomposed case: it lacks {name}. Give the "
                    "folder that holds every processor's results."
                )


def _texts(file: Path) -> Iterator[bytes]:
    """Blocks that overlap, so that no directive is cut."""
    with file.open("rb") as opened:
        packed = opened.read(2) == b"\x1f\x8b"
    with (gzip.open if packed else open)(file, "rb") as opened:
        text = b""
        while block := opened.read(2**24):
            check_size(file.name, [opened.tell()], 1)
            text = text[-256:] + block
            yield text + opened.peek(256)[:256]


def _is_result(file: Path, case: Path) -> bool:
    return file.parent != case and bool(time_of(file.parent))


def _check_includes(text: bytes, file: Path, folder: Path) -> None:
    for found in _INCLUDE.finditer(text):
        if found["path"] is None:
            raise InputError(
                f"{file} has an #include that is no plain path within the case. Write its content "
                "out."
            )
        start = folder / (found["under"] or b"").decode() if found["root"] else file.parent
        check_inside(target := start / found["path"].decode(), folder, file)
        # VTK knows only this one root. It reads results, into which solvers write no includes.
        if found["root"] not in (None, b"$FOAM_CASE/") and _is_result(file, folder):
            raise InputError(
                f"{file} is a result with an #include from {found['root'].decode()}, which VTK "
                f'cannot follow. Write it as "$FOAM_CASE/{target.relative_to(folder).as_posix()}".'
            )
