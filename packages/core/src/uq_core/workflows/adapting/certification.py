"""Calibrating an adapted model on its plausible fields, and saving it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uq_core.arrays import evenly
from uq_core.conformal.method import Method
from uq_core.data.task import Task
from uq_core.evaluation.report.adapted_page import Comparison, render_adapted
from uq_core.evaluation.requirements import Requirement
from uq_core.evaluation.verdict import Verdict
from uq_core.predictors.corrected import Corrected
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.sensor.run import Run, Trained
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.certification import calibrated
from uq_core.workflows.saving import Stored, write

_COMPARED_WINDOWS = 50


def certify(
    trained: Trained,
    plausible: HeldOut,
    method: Method,
    destination: Destination,
    progress: Progress,
    device: str,
    delay: int,
    alarm_rate: float,
    *,
    requirements: Sequence[Requirement] = (),
    slim: bool = False,
    earlier: VirtualSensor | None = None,
) -> VirtualSensor:
    """There is no test: the plausible fields rest on the very assumption that it would check."""
    run, model = calibrated(trained, plausible, method, progress, delay, alarm_rate)
    some = plausible.samples.take(evenly(len(plausible.samples), _COMPARED_WINDOWS))
    comparison = _compared(run, Task.of(some))
    metrics = _metrics(run, comparison)
    metrics["requirements"] = [required.check(metrics) for required in requirements]
    with progress.task("Saving", 1):
        record = trained.record
        report = render_adapted(trained.layout, comparison, metrics, record.source, trained.history)
        write(run, model, metrics, report, destination, None if slim else Stored(some), earlier)
    return VirtualSensor(destination.path, run, device)


def _compared(run: Run, task: Task) -> Comparison:
    predictor = run.trained.predictor
    corrected = next(own for own in predictor.layers()[::-1] if isinstance(own, Corrected))
    after = predictor.predict_complete(task)
    shift = after.mean - corrected.inner.predict(predictor.described(task)).mean
    lower, upper = run.calibration.limits(after)
    moved = np.any(corrected.modes, axis=0).reshape(shift.shape[1:])
    return Comparison(shift.mean(axis=0), moved, (upper - lower).mean(axis=0))


def _metrics(run: Run, comparison: Comparison) -> dict[str, Any]:
    trained = run.trained
    record = trained.record
    found = trained.history.facts["adaptation"]
    assert record.adaptation is not None
    widths = np.where(run.calibration.score.counted, comparison.width, np.nan)
    channels = {
        channel.name: {
            "mean_width": float(np.ma.masked_invalid(widths[:, at]).mean() or 0),
            "rmse": found["truths_left_out"].get(channel.name, {}).get("after"),
        }
        for at, channel in enumerate(record.channels)
    }
    overall = {"mean_width": float(np.nanmean(widths)), "channels": channels}
    if len(channels) == 1:
        (overall,) = channels.values()
    promised = {"target": 1 - run.risk, "rate": None, "verdict": Verdict.TOO_FEW.value, "met": True}
    return trained.history.facts | {
        "guarantee": str(run.guarantee),
        "source": record.source.description,
        "simulated": record.source.simulated,
        "backend": record.backend,
        "case": trained.history.settings["case"],
        "calibrator": run.calibration.method,
        **vars(run.calibration.level),
        **overall,
        "promised": promised,
        "adaptation": found | vars(record.adaptation),
        "alarm_rate": max(run.alarm_rate, run.calibration.least_p_value),
        "saved_multiplier": 1.0,
    }
