"""Checks on an OpenFOAM case before VTK, which follows its `#include` lines, opens it."""

import gzip
import re
from pathlib import Path

from uq_core.errors import InputError
from uq_files.formats.guards import check_inside, check_size, checked_files

# `#includeEtc` and `#includeFunc` name OpenFOAM's own files, which VTK never opens.
_INCLUDE = re.compile(rb'#\s*(?:s?include|includeIfPresent)\b\s*(?:"([\w./-]+)")?')


def is_foam_case(path: Path) -> bool:
    return (path / "constant" / "polyMesh").is_dir()


def check_case(folder: Path) -> None:
    """Refuse links and includes that lead out of the case."""
    if not is_foam_case(folder):
        raise InputError(
            f"{folder} has no constant/polyMesh. If the case is decomposed, run reconstructPar."
        )
    for file in checked_files(folder):
        with file.open("rb") as opened:
            packed = opened.read(2) == b"\x1f\x8b"
        with (gzip.open if packed else open)(file, "rb") as opened:
            text = b""
            while block := opened.read(2**24):
                check_size(file.name, [opened.tell()], 1)
                text = text[-256:] + block
                _check_includes(text + opened.peek(256)[:256], file, folder)


def _check_includes(text: bytes, file: Path, folder: Path) -> None:
    for found in _INCLUDE.finditer(text):
        if found[1] is None:
            raise InputError(
                f"{file} has an #include that is no plain path within the case. Write its content "
                "out."
            )
        check_inside(file.parent / found[1].decode(), folder, file)
