"""Choosing where a run goes, and never losing one that is already there."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from uq_core.errors import InputError
from uq_core.runtime.files import hidden_sibling, staged
from uq_core.sensor.manifest import MANIFEST, RUN_FILES


def is_free(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def first_free(path: Path) -> Path:
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([path], numbered)))


@dataclass
class Destination:
    path: Path
    overwrite: bool = False

    def check(self) -> None:
        """Fail now, rather than after training."""
        if Path.cwd().is_relative_to(self.path.resolve()):
            raise InputError(f"--out {self.path} holds the current folder. Name a new folder.")
        if not is_free(self.path):
            if not (self.path / MANIFEST).is_file():
                raise InputError(f"{self.path} exists and is not a run folder. Name a new folder.")
            if not self.overwrite:
                raise InputError(f"{self.path} exists. Name a new folder, or add --overwrite.")
        parent = next(filter(Path.exists, self.path.resolve().parents))
        try:
            tempfile.TemporaryFile(dir=parent).close()
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}.") from None

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder that becomes the run. `path` then says where it went."""
        target = self.path.resolve()
        finished = hidden_sibling(target)
        with staged(finished) as draft:
            draft.mkdir()
            yield draft
        replaced = None
        if self.overwrite and (target / MANIFEST).is_file():
            replaced = target.rename(hidden_sibling(target))
        elif not is_free(target):  # taken while this run was training
            self.path = target = first_free(target)
        finished.replace(target)
        if replaced is not None:
            # The user's own files in the old folder are not ours to delete.
            for entry in replaced.iterdir():
                if entry.name not in RUN_FILES:
                    entry.rename(target / entry.name)
            shutil.rmtree(replaced)
