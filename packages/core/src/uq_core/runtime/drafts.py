"""Writing files whole or not at all, whenever the process is killed or the disk fills up.

New files are written into a hidden draft folder, and get their names by renaming. A draft's writer
holds a lock, which dies with it, so the next writer in that folder knows which drafts to remove.
"""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from uq_core.runtime.durability import flush

HIDDEN = ".uq-"  # starts the name of each draft and lock


@contextmanager
def staged(path: Path, *, tidy: bool = True) -> Iterator[Path]:
    """Yield a path for a new file, which takes the name `path` once it is complete.

    Whatever else is written beside the yielded path moves to the folder of `path` just before it.
    With `tidy`, drafts that killed processes left in that folder are removed first.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with staged(Path(folder, "a.txt")) as draft:
        ...         _ = draft.write_text("whole")
        ...     Path(folder, "a.txt").read_text()
        'whole'
    """
    with naming_failures(path), draft_folder(path.parent, tidy=tidy) as draft:
        yield draft / path.name
        flush(draft.rglob("*"))
        for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == path.name):
            entry.replace(path.with_name(entry.name))
        flush([path.parent])


@contextmanager
def draft_folder(folder: Path, *, tidy: bool = True) -> Iterator[Path]:
    """Yield a new hidden folder inside `folder`, and remove what is left of it afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    if tidy:
        remove_abandoned_drafts(folder)
    draft = folder / f"{HIDDEN}{uuid.uuid4().hex[:12]}"
    with locked(draft):
        try:
            draft.mkdir()
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts in `folder` whose writers have died."""
    for lock in folder.glob(f"{HIDDEN}*.lock"):
        # The draft is in use, or is another user's.
        with suppress(OSError), locked(lock.with_suffix(""), wait=False):
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold `path`.lock, and remove it afterwards. Without `wait`, a held lock is a TimeoutError."""
    from filelock import FileLock  # slow to import, and loading a run seldom needs it

    lock = path.with_name(f"{path.name}.lock")
    with FileLock(lock, timeout=-1 if wait else 0):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Say that `path` could not be written, where the system names a draft or no file at all."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename and HIDDEN not in str(error.filename)):
            raise
        named = type(error)(
            f"{path} could not be written: {error.strerror}. Check the free space, the quota and "
            "the permissions there, or choose another place."
        )
        raise named from error
