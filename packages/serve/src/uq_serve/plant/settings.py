"""What the command line says of the plant. This imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Plant:
    """Where readings come from, and where the status goes. Each field is a flag of `uq serve`."""

    source: str | None = None
    tags: Path | None = None
    publish: str | None = None
    quantities: tuple[str, ...] = ()
    credentials: Path | None = None
    insecure: bool = False
