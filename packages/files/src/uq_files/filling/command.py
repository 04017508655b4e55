"""What `uq fill` does."""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path

import numpy as np

from uq_core import Band
from uq_core.cli import ConsoleProgress, parse_options
from uq_core.conformal import Level
from uq_core.errors import InputError
from uq_core.io import DECISIONS, Output, writer_for
from uq_files.commands.command_line import printable
from uq_files.filling.bands import filled_band
from uq_files.filling.reading import read_gappy


def fill_file(
    path: Path, settings: list[str], out: Path, alpha: float, limit: float | None, unobserved: bool
) -> None:
    """Write the data to `out` with its gaps filled, and say what the bands promise."""
    level = Level(alpha)
    if limit is not None and not isfinite(limit):
        raise InputError(f"The limit is {limit}, but must be a finite number.")
    # The data may itself be an earlier output, which a writer would agree to replace.
    if out.resolve().is_relative_to(path.resolve()):
        raise InputError(f"--out is {out}, which is or lies in the data. Name another place.")
    write = writer_for(out)
    progress = ConsoleProgress()
    field = read_gappy(path, parse_options(settings))
    for line in (field.source.description, *field.source.notes):
        progress.say(printable(line))
    band = filled_band(field, level, unobserved, progress)
    write(Output(field.layout, field.source, len(band.mean), field.times, [band], limit))
    for line in _closing_words(band, limit):
        progress.say(line)
    progress.say(f"Wrote {out}, in which `filled` marks the values that are not readings.")


def _closing_words(band: Band, limit: float | None) -> Iterator[str]:
    assert band.filled is not None
    yield f"Filled {band.filled.sum():,} of {band.filled.size:,} values."
    if band.masked is not None:
        yield (
            f"{band.masked.sum():,} of the values in each step were never observed, and stay "
            "masked. To fill them from their positions, add --unobserved."
        )
    if outside := np.count_nonzero(band.filled & ~band.promised):
        yield f"{outside:,} of the filled values are outside the promise: {max(band.reasons)}."
    yield band.guarantee
    if limit is not None:
        sides = np.bincount(np.ma.compressed(band.decide(limit)) + 1, minlength=len(DECISIONS))
        counts = (f"{count:,} {name}" for name, count in zip(DECISIONS, sides, strict=True))
        yield f"Against the limit {limit:g}: {', '.join(counts)}."
