"""Where a backend keeps its place, so that an interrupted training resumes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from uq_core.arrays import Array
from uq_core.storage.files import load_arrays, save_arrays, staged


@dataclass(frozen=True)
class Checkpoint:
    """One slot, which the pipeline names after the settings and the data. No path, no saving."""

    path: Path | None = None

    def save(self, arrays: Mapping[str, Array], about: Mapping[str, Any]) -> None:
        """Replace the slot's contents with real-valued arrays and JSON values."""
        if self.path is not None:
            with staged(self.path) as draft:
                save_arrays(draft, arrays, about)

    def load(self) -> tuple[dict[str, Array], dict[str, Any]] | None:
        """Return what was last saved. A damaged slot counts as empty."""
        try:
            return None if self.path is None else load_arrays(self.path)
        except (FileNotFoundError, SafetensorError):
            return None

    def stage(self, name: str) -> "Checkpoint":
        """A second slot, for a later stage of the same training."""
        return Checkpoint(self.path and self.path.with_suffix(f".{name}{self.path.suffix}"))

    def clear(self) -> None:
        """Empty this slot and those of its stages."""
        for path in self.path.parent.glob(f"{self.path.stem}.*") if self.path else ():
            path.unlink(missing_ok=True)
