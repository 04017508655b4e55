"""`uq predict`: from a file of readings to a file of bands."""

from collections.abc import Iterator
from pathlib import Path

from uq_core.band import Band
from uq_core.errors import InputError
from uq_core.progress import Progress
from uq_core.storage.files import staged
from uq_core.storage.manifest import RUN_FILES
from uq_core.storage.outputs import Output, writer_for
from uq_core.virtual_sensor import describe_refusals, load


def predict_file(
    run: Path, readings: Path, out: Path, units: str, device: str, progress: Progress
) -> None:
    write = writer_for(out)
    if out.resolve() in [
        path.resolve() for path in (readings, *(run / name for name in RUN_FILES))
    ]:
        raise InputError(f"--out {out} would overwrite an input. Name another file.")
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file.")
    sensor = load(run, device)
    query = sensor.query(readings, units)
    reasons: list[str] = []
    guarantees = set()

    def bands() -> Iterator[Band]:
        with progress.task("Predicting", len(query)) as advance:
            for band in sensor.bands(query):
                reasons.extend(band.reasons)
                guarantees.add(band.guarantee)
                yield band
                advance(len(band.mean))

    layout, source = sensor.output_layout(query), sensor.run.trained.source
    with staged(out) as draft:
        write(draft, Output(layout, source, sensor.multiplier, len(query), query.times, bands()))
        if all(reasons):
            raise InputError(
                f"{describe_refusals(reasons, query.times)}\nNothing was written. If the readings "
                "are in other units, declare them with --units."
            )
    if any(reasons):
        progress.say(describe_refusals(reasons, query.times))
    progress.say(source.description)
    for guarantee in guarantees:
        progress.say(guarantee)
    if sensor.multiplier != 1:
        progress.say(f"Drift tracking makes these bands {sensor.multiplier:.3g} times as wide.")
    progress.say(f"Wrote {reasons.count('')} bands to {out}")
