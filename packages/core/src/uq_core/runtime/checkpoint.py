"""Where a backend keeps its place, so that an interrupted training resumes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from uq_core.arrays import Array
from uq_core.runtime.drafts import staged
from uq_core.runtime.files import load_arrays, save_arrays, settings_key


@dataclass(frozen=True)
class Checkpoint:
    """One slot, which the pipeline names after the settings and the data. No path, no saving."""

    path: Path | None = None
    writable: bool = True  # False in all processes of a team but its leader

    def save(self, arrays: Mapping[str, Array], about: Mapping[str, Any]) -> None:
        """Replace the slot's contents with real-valued arrays and JSON values."""
        if self.path is not None and self.writable:
            with staged(self.path) as draft:
                save_arrays(draft, arrays, about)

    def load(self) -> tuple[dict[str, Array], dict[str, Any]] | None:
        """Return what was last saved. A damaged slot counts as empty."""
        try:
            return None if self.path is None else load_arrays(self.path)
        except (FileNotFoundError, SafetensorError):
            return None

    def fingerprint(self, place: object) -> list[int]:
        """Numbers that are equal in processes which are at the same `place` of the same job."""
        return list(settings_key([self.path and self.path.name, place]).encode())

    def stage(self, name: str) -> "Checkpoint":
        """A second slot, for a later stage of the same training."""
        path = self.path and self.path.with_suffix(f".{name}{self.path.suffix}")
        return replace(self, path=path)

    def clear(self) -> None:
        """Empty this slot and those of its stages."""
        for path in self.path.parent.glob(f"{self.path.stem}.*") if self.path else ():
            path.unlink(missing_ok=True)
