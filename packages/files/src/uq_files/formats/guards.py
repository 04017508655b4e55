"""Size limits and error handling that all readers share."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any

from uq_core.errors import InputError
from uq_core.plugins import install_command

MOST_STREAMED_BYTES = 2**37  # of a field that is read piece by piece
MOST_LOADED_BYTES = 2**31  # of anything that is read at once
MOST_ENTRIES = 20_000_000  # values in one field, or ticks on one axis
MOST_ARRAYS = 10_000


def check_size(
    what: str, shape: Sequence[int], itemsize: int = 8, most: int = MOST_LOADED_BYTES
) -> None:
    size = prod(map(int, shape)) * itemsize
    if size > most:
        raise InputError(
            f"{what} takes {size / 2**30:,.2f} GiB once unpacked, and the limit is "
            f"{most / 2**30:g} GiB. Save a shorter period or a coarser resolution."
        )


def check_file_size(path: Path) -> None:
    check_size(path.name, [path.stat().st_size], 1)


def check_count(what: str, count: int, most: int = MOST_ENTRIES) -> None:
    if count > most:
        raise InputError(f"There are {count:,} {what}, and the limit is {most:,}. Save fewer.")


def check_archive(path: Path, most: int = MOST_LOADED_BYTES) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(path.name, [sum(member.file_size for member in archive.infolist())], 1, most)


def check_inside(target: Path, folder: Path, owner: Path) -> None:
    if not target.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"{owner.name} refers to {target}, which lies outside its folder. Such references are "
            "not followed: copy the data in."
        )


def checked_files(folder: Path) -> Iterator[Path]:
    """Every file under a folder. A link must lead to a file within it."""
    for file in folder.rglob("*"):
        if file.is_symlink():
            check_inside(file, folder, folder)
            if file.is_dir():
                raise InputError(f"{file} is a link to a folder. Replace it by a copy.")
        if file.is_file():
            yield file


def optional(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"Reading {path.name} needs {module.split('.')[0]}. Run {install_command(extra)}."
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Parsers meet damage with every kind of exception, and to the user they all mean the same."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        detail = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise InputError(
            f"{path} cannot be read as a {path.suffix or 'data'} file ({detail}). If it is damaged "
            "or of another format, write or copy it again."
        ) from error
