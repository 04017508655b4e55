"""`uq predict`: from a file of readings to a file of bands."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.data.geometry import Geometry
from uq_core.data.network import NetworkLayout
from uq_core.errors import InputError
from uq_core.io.outputs import DECISIONS, Output, writer_for
from uq_core.io.readings import coordinates_in
from uq_core.plugins.registry import discover, implementation
from uq_core.runtime.progress import Progress
from uq_core.sensor.base import Sensor
from uq_core.sensor.designs.design_sensor import NO_PLACES, DesignSensor
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.designs.prediction import predict_designs


def predict_file(
    sensor: Sensor | DesignSensor,
    readings: Path,
    out: Path,
    progress: Progress,
    *,
    units: str = "",
    at: Sequence[str] = (),
    quantities: Sequence[str] = (),
    limit: float | None = None,
    last: bool = False,
    mesh: Path | None = None,
) -> None:
    """Write a band for each window of the readings to `out`, and say what they promise."""
    if isinstance(sensor, DesignSensor):
        if at:
            raise InputError(NO_PLACES)
        designs = sensor.designs(readings, units, mesh)
        predict_designs(sensor, designs[-1:] if last else designs, out, progress, quantities, limit)
        return
    write = writer_for(out)
    query = sensor.query(readings, units)
    if last:
        times = query.times
        query = query.newest()
        if times is not None and times[-1] != query.times:
            progress.say("The last step is not yet wholly logged, so the one before is used.")
    points: Any = list(at) or None  # a network's reader takes them as they were typed
    if at and not isinstance(sensor.layout, NetworkLayout):
        points = parse_points(at, sensor.layout.geometry)
    selection = sensor.select(query, points, quantities)
    layout = sensor.layout_of(selection)
    if mesh is not None:
        if at or quantities:
            raise InputError("--mesh places the whole field. Leave out --at and --quantity.")
        layout = replace(layout, geometry=_morphed(sensor, mesh))

    decisions = np.zeros(len(DECISIONS), dtype=int)

    def bands() -> Generator[Band]:
        with progress.task("Predicting", len(query)) as advance:
            for band in sensor.bands(query, selection):
                if limit is not None:
                    decided = np.ma.compressed(band.decide(limit))
                    decisions[:] += np.bincount(decided + 1, minlength=len(DECISIONS))
                yield band
                advance(len(band.mean))
        if not output.problems.banded:
            raise InputError(
                f"{output.problems}\nNothing was written. If the readings are in other units, "
                "declare them with --units."
            )

    with closing(bands()) as batches:  # so that the bar ends before any error is shown
        output = Output(layout, sensor.source, len(query), query.times, batches, limit)
        write(output)
    for line in _closing_words(output, decisions):
        progress.say(line)
    progress.say(f"Wrote {output.problems.banded} of {len(query)} bands to {out}")


def _closing_words(output: Output, decisions: Array) -> Iterator[str]:
    if output.problems:
        yield str(output.problems)
    yield output.source.description
    yield str(output.about()["guarantee"])
    if max(output.multipliers) > 1:
        ends = dict.fromkeys(f"{end(output.multipliers):.3g}" for end in (min, max))
        yield f"Drift tracking makes these bands {' to '.join(ends)} times as wide."
    if output.last.assumed is not None:
        yield (
            f"{output.last.assumed.sum():,} of the values in each window were constant in "
            "training. Their bands only assume that they stay so, and are marked as `assumed`."
        )
    if output.limit is not None:
        counts = (f"{n:,} {name}" for name, n in zip(DECISIONS, decisions, strict=True))
        yield f"Against the limit {output.limit:g}: {', '.join(counts)}."


def _morphed(sensor: Sensor, path: Path) -> Geometry:
    if not isinstance(sensor, VirtualSensor):
        raise InputError("A network has no mesh. Give its places with --at.")
    name = sensor.run.trained.history.settings["case"]
    case = discover().cases.get(name)
    if case is None or case.mesh_reader is None:
        raise InputError(
            f"--mesh needs a run of an installed case that reads meshes, not `{name}`."
        )
    return implementation(case.mesh_reader)(path, sensor.layout.geometry)


def parse_points(entries: Sequence[str], geometry: Geometry) -> Array:
    """Return (points, axes). An entry is `lat=60,lon=25`, `60,25`, a point's name, or a table."""
    names = [axis.name for axis in geometry.axes]
    points = []
    for entry in entries:
        if entry in (geometry.names or ()):
            points.append(geometry.coordinates[np.array(geometry.names) == entry])
            continue
        if Path(entry).suffix.lower() in (".csv", ".txt"):
            points.append(coordinates_in(Path(entry), geometry.axes))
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
            example += f" or {geometry.names[0]}" if geometry.names else ""
            raise InputError(
                f"--at is '{entry}', but must be like {example}, or a CSV file."
            ) from None
    return np.concatenate(points)
