"""`uq calibrate`: a new promise for a trained model."""

from collections.abc import Sequence
from pathlib import Path

from uq_core.conformal.calibration import require_samples
from uq_core.conformal.level import Level
from uq_core.errors import InputError
from uq_core.evaluation.requirements import Requirement
from uq_core.operation.issuing import Recipe
from uq_core.operation.virtual_sensor import VirtualSensor
from uq_core.pipeline.judging import Request
from uq_core.pipeline.publishing import publish
from uq_core.plugins.registry import discover
from uq_core.progress import Progress
from uq_core.storage.destination import Destination
from uq_core.storage.run_folder import read_evidence, read_run


def recalibrate(
    run: str | Path,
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
) -> VirtualSensor:
    """Write a new run folder with the same weights, new test metrics and a reset drift tracker.

    What is not given stays as it was, where the calibrator can use it.
    """
    if delay is not None and delay < 0:
        raise InputError(f"delay is {delay}, but cannot be negative.")
    requirements = tuple(map(Requirement.parse, require))
    destination = Destination(Path(out), overwrite)
    destination.check()
    registry = discover()
    old = read_run(Path(run), registry, device)
    calibration = old.reference.calibration
    method, before = calibrator or calibration.method, calibration.level
    spec = registry.calibrator_spec(method)
    level = Level(
        before.alpha if alpha is None else alpha,
        before.delta if delta is None and spec.takes_delta else delta,
        before.confidence if confidence is None and spec.takes_confidence else confidence,
    )
    rule = registry.calibrator(method, level)
    layout = old.trained.layout
    require_samples(method, rule, level, calibration.samples, len(layout.channels))
    delay = old.delay if delay is None else delay
    return publish(
        old.trained,
        read_evidence(Path(run), layout),
        old.history,
        Request(Recipe(method, level, rule), delay, old.alarm_rate, requirements),
        destination,
        progress or Progress(),
        slim=slim,
        keep_tracker=False,
    )
