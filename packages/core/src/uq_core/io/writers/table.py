"""CSV, with a row for each sample, point and channel."""

from pathlib import Path

import numpy as np
import pandas as pd

from uq_core.io.outputs import DECISIONS, Output


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(2**16).rstrip()
    return b",mean,lower,upper," in header and header.endswith(b",status,note")


def write(path: Path, output: Output) -> None:
    layout, source = output.layout, output.source
    repeated = np.repeat(layout.geometry.coordinates, len(layout.channels), axis=0)
    table = pd.DataFrame(repeated, columns=list(output.coordinates()))
    for column, field in (("channel", "name"), ("units", "units")):
        cells = [spreadsheet_text(getattr(channel, field)) for channel in layout.channels]
        table[column] = cells * layout.geometry.points
    # A table has no place for metadata, so each row carries what must not be missed.
    caveats = ["simulated"] * source.simulated + [f"covers {source.covers}"] * bool(source.covers)
    sample = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        for band in output.bands:
            fields = output.fields(band)
            for at, reason in enumerate(band.reasons):
                rows = table.assign(**{name: values[at].ravel() for name, values in fields.items()})
                if "decision" in fields:
                    rows["decision"] = np.take(DECISIONS, rows["decision"] + 1)
                notes = [reason, "uncalibrated" * (not band.calibrated), *caveats]
                if band.multiplier < 1:
                    notes.append(f"narrowed to {band.multiplier:.2g} by drift tracking")
                rows["status"] = band.status[at]
                rows["note"] = spreadsheet_text("; ".join(filter(None, notes)))
                if band.times is None:
                    rows.insert(0, "sample", sample)
                else:
                    rows.insert(0, "time", pd.Timestamp(band.times[at]).isoformat())
                rows.to_csv(file, header=sample == 0, index=False, lineterminator="\n")
                sample += 1
