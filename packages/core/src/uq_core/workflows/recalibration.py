"""`uq calibrate`: a new promise for a trained model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uq_core.conformal.level import Level
from uq_core.errors import InputError
from uq_core.evaluation.requirements import Requirement
from uq_core.plugins.registry import discover
from uq_core.runtime.progress import Progress
from uq_core.sensor.base import Sensor
from uq_core.sensor.loading import load
from uq_core.sensor.network.network_sensor import NetworkSensor
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.storage.stored_samples import read_baseline, read_held_out, read_samples
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.adapting import certification as adapted
from uq_core.workflows.certification import certify
from uq_core.workflows.network import certification as network
from uq_core.workflows.saving import save


def recalibrate(
    run: str | Path | Sensor,
    out: str | Path,
    *,
    calibrator: str | None = None,
    alpha: float | None = None,
    delta: float | None = None,
    confidence: float | None = None,
    delay: int | None = None,
    require: Sequence[str] = (),
    device: str = "auto",
    overwrite: bool = False,
    slim: bool = False,
    progress: Progress | None = None,
) -> Sensor:
    """Write a new run folder with the same weights, the same truths and new test metrics.

    `run` is a folder or its sensor. What is not given stays as it was, where the calibrator can
    use it.
    """
    if delay is not None and delay < 0:
        raise InputError(f"delay is {delay}, but cannot be negative.")
    requirements = tuple(map(Requirement.parse, require))
    destination = Destination(Path(out), overwrite)
    destination.check()
    registry = discover()
    earlier = run if isinstance(run, Sensor) else load(run, device)
    progress = progress or Progress()
    if isinstance(earlier, NetworkSensor):
        level = Level(earlier.run.alpha if alpha is None else alpha, delta, confidence)
        chosen = registry.method(calibrator or earlier.metrics["calibrator"], level)
        left, example = network.stored_evidence(earlier)
        return network.certify(
            earlier.run, left, example, chosen, destination, requirements, slim, progress
        )
    assert isinstance(earlier, VirtualSensor)
    old = earlier.run
    calibration = old.calibration
    method = calibrator or calibration.method
    before = calibration.level
    spec = registry.calibrator_spec(method)
    level = Level(
        before.alpha if alpha is None else alpha,
        before.delta if delta is None and spec.takes_delta else delta,
        before.confidence if confidence is None and spec.takes_confidence else confidence,
    )
    chosen = registry.method(method, level)
    layout = old.trained.layout
    chosen.require(calibration.samples, len(layout.channels))
    held = read_held_out(earlier.path, old.trained, device)
    held = replace(held, input_scores=calibration.input_scores)
    delay = old.delay if delay is None else delay
    if old.trained.record.adaptation:
        return adapted.certify(
            old.trained,
            held,
            chosen,
            destination,
            progress,
            device,
            delay,
            old.alarm_rate,
            requirements=requirements,
            slim=slim,
            earlier=earlier,
        )
    results = certify(
        old.trained,
        held,
        read_baseline(earlier.path, layout),
        read_samples(earlier.path, layout, "test"),
        chosen,
        progress,
        delay=delay,
        alarm_rate=old.alarm_rate,
    )
    return save(results, destination, requirements, slim, progress, device, earlier)
