"""`uq predict`: from a file of readings to a file of bands."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band, Problems
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.io.outputs import DECISIONS, Output, writer_for
from uq_core.io.tables.records import sensor_columns
from uq_core.io.tables.text import read_table
from uq_core.runtime.files import staged
from uq_core.runtime.progress import Progress
from uq_core.sensor.virtual_sensor import VirtualSensor


def predict_file(
    sensor: VirtualSensor,
    readings: Path,
    out: Path,
    progress: Progress,
    *,
    units: str = "",
    at: Sequence[str] = (),
    quantities: Sequence[str] = (),
    limit: float | None = None,
    last: bool = False,
) -> None:
    write = writer_for(out)
    query = sensor.query(readings, units)
    if last:
        query, times = query.newest(), query.times
        if times is not None and times[-1] != query.times:
            progress.say("The last step has under half of its readings, so the one before is used.")
    selection = sensor.select(
        query, _points(at, sensor.layout.geometry) if at else None, quantities
    )
    problems, decisions = Problems(), np.zeros(3, dtype=int)
    closing = [sensor.source.description]

    def bands() -> Iterator[Band]:
        with progress.task("Predicting", len(query)) as advance:
            for band in sensor.bands(query, selection):
                problems.add(band)
                if limit is not None:
                    decided = band.decide(limit)[~np.isnan(band.lower)]
                    decisions[:] += np.bincount(decided + 1, minlength=3)
                yield band
                advance(len(band.mean))
        closing.append(band.guarantee)
        if band.multiplier > 1:
            closing.append(f"Drift tracking makes these bands {band.multiplier:.3g} times as wide.")

    source = sensor.source
    with staged(out) as draft:
        write(draft, Output(selection.layout, source, len(query), query.times, bands(), limit))
        if not problems.banded:
            raise InputError(
                f"{problems}\nNothing was written. If the readings are in other units, declare "
                "them with --units."
            )
    if limit is not None:
        counts = ", ".join(f"{n:,} {name}" for name, n in zip(DECISIONS, decisions, strict=True))
        closing.append(f"Against the limit {limit:g}: {counts}.")
    for line in ([str(problems)] if problems else []) + closing:
        progress.say(line)
    progress.say(f"Wrote {problems.banded} of {len(query)} bands to {out}")


def _points(entries: Sequence[str], geometry: Geometry) -> Array:
    """Each entry is one point, as `lat=60,lon=25` or `60,25`, or a table of points."""
    names = [axis.name for axis in geometry.axes]
    points = []
    for entry in entries:
        if Path(entry).suffix.lower() in (".csv", ".txt"):
            columns = Histories(tuple(map(Quantity, names)), steps=1)
            points.append(sensor_columns(read_table(Path(entry)), columns).to_numpy())
            continue
        parts = [part.rpartition("=") for part in entry.split(",")]
        try:
            given = {
                key.strip() or name: float(v)
                for name, (key, _, v) in zip(names, parts, strict=True)
            }
            points.append(np.array([[given[name] for name in names]]))
        except (ValueError, KeyError):
            example = ",".join(f"{name}=0.5" for name in names)
            raise InputError(
                f"--at is '{entry}', but must be like {example}, or a CSV file."
            ) from None
    return np.concatenate(points)
