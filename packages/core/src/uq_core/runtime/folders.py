"""Replacing several files of a folder in one step, without moving the folder or its other files.

The folder may be a mount point, so it cannot be swapped for another. Instead, one rename turns a
complete draft into the folder's `.uq-incoming`, and from then on the new files count. They are then
moved into place. If that is cut short, the next process to open the folder finishes it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from uq_core.runtime.drafts import HIDDEN, locked, naming_failures
from uq_core.runtime.durability import flush

_INCOMING = f"{HIDDEN}incoming"
_REMOVE = ".remove"  # ends the name of an empty file that asks for its namesake's removal


@contextmanager
def sole_writer(folder: Path, first: str) -> Iterator[None]:
    """Complete any earlier replacement, and keep other processes from starting one."""
    with locked(folder / f"{HIDDEN}replacing"):
        _move_in(folder, first)
        yield


def replace_files(folder: Path, draft: Path, old: Iterable[str], first: str) -> None:
    """As `sole_writer`, put the draft's files in place of those named `old`.

    The file `first` changes before any other, for readers that watch it.
    """
    for name in old:
        if not (draft / name).exists():
            (draft / f"{name}{_REMOVE}").touch()
    flush([draft])
    draft.rename(folder / _INCOMING)
    flush([folder])
    _move_in(folder, first)


def finish_replacing(folder: Path, first: str) -> None:
    """Complete a replacement that a kill cut short, or wait for one that is under way."""
    if (folder / _INCOMING).exists():
        with naming_failures(folder), sole_writer(folder, first):
            pass


def _move_in(folder: Path, first: str) -> None:
    """Each step removes its own entry from the incoming folder, so none is done twice."""
    incoming = folder / _INCOMING
    if incoming.is_symlink() or not incoming.is_dir():
        return
    for entry in sorted(incoming.iterdir(), key=lambda entry: entry.name != first):
        if entry.suffix == _REMOVE:
            (folder / entry.stem).unlink(missing_ok=True)
            entry.unlink()
        else:
            entry.replace(folder / entry.name)
    flush([folder])
    incoming.rmdir()
