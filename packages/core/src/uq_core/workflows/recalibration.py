"""`uq calibrate`: a new promise for a trained model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.errors import InputError
from uq_core.evaluation.requirements import Requirement
from uq_core.plugins.registry import discover
from uq_core.runtime.progress import Progress
from uq_core.sensor.base import Sensor
from uq_core.sensor.designs.design_sensor import DesignSensor
from uq_core.sensor.loading import load
from uq_core.sensor.network.network_sensor import NetworkSensor
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.storage.stored_samples import read_baseline, read_held_out, read_samples
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.adapting import certification as adapted
from uq_core.workflows.certification import certify
from uq_core.workflows.designs import certification as designs
from uq_core.workflows.designs.evidence import Evidence
from uq_core.workflows.network import certification as network
from uq_core.workflows.saving import save


def recalibrate(
    run: str | Path | Sensor | DesignSensor,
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
) -> Sensor | DesignSensor:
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
    earlier = run if isinstance(run, Sensor | DesignSensor) else load(run, device)
    progress = progress or Progress()

    def changed(name: str, before: Level) -> Method:
        spec = registry.calibrator_spec(calibrator or name)
        level = Level(
            before.alpha if alpha is None else alpha,
            before.delta if delta is None and spec.takes_delta else delta,
            before.confidence if confidence is None and spec.takes_confidence else confidence,
        )
        return registry.method(spec.name, level)

    if isinstance(earlier, DesignSensor):
        chosen = changed(earlier.run.terms.method, earlier.run.terms.level)
        evidence = Evidence.read(earlier.path)
        return designs.certify(
            earlier.run.trained, evidence, chosen, destination, requirements, slim, progress
        )
    if isinstance(earlier, NetworkSensor):
        chosen = changed(earlier.metrics["calibrator"], Level(earlier.run.alpha))
        left, example = network.stored_evidence(earlier)
        return network.certify(
            earlier.run, left, example, chosen, destination, requirements, slim, progress
        )
    assert isinstance(earlier, VirtualSensor)
    old = earlier.run
    calibration = old.calibration
    chosen = changed(calibration.method, calibration.level)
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
