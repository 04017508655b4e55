"""CSV, with a row for each window, point and channel."""

from pathlib import Path

import numpy as np
import pandas as pd

from uq_core.conformal.band import Band
from uq_core.conformal.guarantee import OUTSIDE
from uq_core.data.dataset import Source
from uq_core.io.outputs import DECISIONS, Output

_WORDS = dict(enumerate(DECISIONS, start=-1))


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_frame(table: pd.DataFrame, path: Path) -> None:
    """Write any table as CSV, with its texts kept as texts."""
    safe = table.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    safe.rename(columns=spreadsheet_text).to_csv(path, index=False, lineterminator="\n")


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(2**16).rstrip()
    return b",mean,lower,upper," in header and header.endswith(b",status,note")


def write(path: Path, output: Output) -> None:
    layout = output.layout
    repeated = np.repeat(layout.geometry.coordinates, len(layout.channels), axis=0)
    table = pd.DataFrame(repeated, columns=list(output.coordinates()))
    for column, labels in output.labels.items():
        cells = list(map(spreadsheet_text, labels.flat) if column == "name" else labels.flat)
        table[column] = np.repeat(cells, len(layout.channels))
    for column, field in (("channel", "name"), ("units", "units")):
        cells = [spreadsheet_text(getattr(channel, field)) for channel in layout.channels]
        table[column] = cells * layout.geometry.points
    with path.open("w", encoding="utf-8", newline="") as file:
        for windows, band in output.batches():
            fields = output.fields(band)
            for at, sample in enumerate(range(windows.start, windows.stop)):
                rows = table.assign(**{name: values[at].ravel() for name, values in fields.items()})
                if "decision" in fields:
                    rows["decision"] = rows["decision"].map(_WORDS)
                if band.assumed is not None:
                    rows["assumed"] = band.assumed.ravel()
                rows["within_promise"] = band.within_promise[at]
                rows["multiplier"] = band.multipliers[at]
                rows["status"] = band.status[at]
                notes = (_note(band, at, output.source, promised) for promised in (True, False))
                # A point outside the domain has no value to warn of.
                masked = False if band.masked is None else band.masked.ravel()
                rows["note"] = np.where(
                    (rows["promised"] | masked) & band.promised[at].any(), *notes
                )
                if band.times is None:
                    rows.insert(0, "sample", sample)
                else:
                    rows.insert(0, "time", pd.Timestamp(band.times[at]).isoformat())
                if band.valid_times is not None:
                    # The channels of one lead follow each other.
                    later = [pd.Timestamp(time).isoformat() for time in band.valid_times[at]]
                    by_channel = np.repeat(later, len(layout.channels) // len(later))
                    rows.insert(1, "valid_time", np.tile(by_channel, layout.geometry.points))
                rows.to_csv(file, header=sample == 0, index=False, lineterminator="\n")


def _note(band: Band, at: int, source: Source, promised: bool) -> str:
    """A table has no place for metadata, so each row carries what must not be missed."""
    notes = {
        f"NO GUARANTEE: {OUTSIDE}": not promised,
        band.reasons[at]: band.reasons[at],
        "uncalibrated": not (band.calibrated or promised),
        "simulated": source.simulated,
        f"covers {source.covers}": source.covers,
        f"narrowed to {band.multipliers[at]:.2g} by drift tracking": band.multipliers[at] < 1,
    }
    return spreadsheet_text("; ".join(note for note, applies in notes.items() if applies))
