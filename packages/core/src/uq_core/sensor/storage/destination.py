"""Choosing where a run goes, and never losing one that is already there."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from uq_core.errors import InputError
from uq_core.runtime import drafts
from uq_core.runtime.folders import finish_replacing, replace_files, sole_writer
from uq_core.sensor.storage.manifest import MANIFEST, RUN_FILES


def is_free(path: Path) -> bool:
    """Whether there is nothing at `path`, or only an empty folder or a newly formatted volume."""
    if not path.is_dir():
        return not path.exists()
    finish_replacing(path, MANIFEST)
    return all(entry.name.startswith((drafts.HIDDEN, "lost+found")) for entry in path.iterdir())


def first_free(path: Path) -> Path:
    """Return `path` if it is free, or else the first of path-2, path-3 and so on that is."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([path], numbered)))


@dataclass
class Destination:
    """The folder that a run will be saved in, and whether a run there may be replaced."""

    path: Path
    overwrite: bool = False

    def check(self) -> None:
        """Fail now, rather than after training."""
        if not is_free(self.path):
            if not (self.path / MANIFEST).is_file():
                raise InputError(f"{self.path} exists and is not a run folder. Name a new folder.")
            if not self.overwrite:
                raise InputError(f"{self.path} exists. Name a new folder, or add --overwrite.")
        target = self.path.resolve()
        try:
            with drafts.draft_folder(next(filter(Path.exists, [target, *target.parents]))):
                pass
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}.") from None

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder whose files become the run. `path` then says where they went."""
        target = self.path.resolve()
        if not self._accepts(target):  # taken while this run was training
            self.path = target = first_free(target)
        # A folder that exists may be a mount point, and files cannot be renamed into one.
        home = target if target.is_dir() else target.parent
        with drafts.naming_failures(self.path), drafts.draft_folder(home) as draft:
            yield draft
            drafts.flush([*draft.iterdir(), draft])
            while not self._publish(draft, target):
                self.path = target = first_free(target)
        drafts.remove_abandoned_drafts(target.parent)

    def _publish(self, draft: Path, target: Path) -> bool:
        """Make the draft the run at `target`, unless another process has just taken that name."""
        if not target.exists():
            try:
                draft.rename(target)
                drafts.flush([target.parent])
                return True
            except OSError:
                if not target.exists():
                    raise
        if not target.is_dir():
            return False
        with sole_writer(target, MANIFEST):
            accepted = self._accepts(target)
            if accepted:
                replace_files(target, draft, RUN_FILES, MANIFEST)
        return accepted

    def _accepts(self, target: Path) -> bool:
        """Whether saving there would replace only what the user asked to have replaced."""
        if not target.is_dir():
            return not target.exists()
        if self.overwrite and (target / MANIFEST).is_file():
            return True
        return not any((target / name).exists() for name in RUN_FILES)
