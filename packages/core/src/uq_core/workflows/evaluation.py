"""Calibrating a model and its baseline, and measuring both on the test samples."""

from collections import Counter
from dataclasses import dataclass, replace
from math import exp
from time import perf_counter
from typing import Any

import numpy as np

from uq_core.conformal.method import Method
from uq_core.conformal.published import PublishedRule
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment, RelativeError
from uq_core.inputs.outages import INTACT
from uq_core.protocols import Model, PointPredictor
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrated import CalibratedModel, Estimator, calibrate
from uq_core.sensor.run import Run, Trained

_COST_WINDOWS = 100
_MOST_SENSORS_COSTED = 32


@dataclass(frozen=True, eq=False)
class Results:
    """A calibrated run, how it did, and what a later recalibration needs."""

    run: Run
    metrics: dict[str, Any]
    assessment: Assessment
    model: CalibratedModel
    test: Samples
    baseline: Model


def evaluate(
    trained: Trained,
    baseline: Model,
    calibration: Samples,
    test: Samples,
    method: Method,
    progress: Progress,
    *,
    delay: int,
    alarm_rate: float,
    published: PublishedRule | None = None,
    track: bool = True,
) -> Results:
    """Calibrate and test. With `track`, the run starts where the test period's tracker ended."""
    started, estimator, record = perf_counter(), trained.estimator, trained.record
    with progress.task("Calibrating", 1):
        fixed, mean_scale = calibrate(estimator, calibration, method)
    if estimator.model is not baseline and not np.nanmax(mean_scale) > 0:
        raise InputError("The model's scale is zero everywhere. Is its dropout turned off?")
    model, calibrated = CalibratedModel(estimator, fixed, lambda: calibration), perf_counter()
    assessment, statuses = assess(model, test, delay, alarm_rate, progress)
    plain = assessment
    if baseline is not estimator.model:
        linear = replace(estimator, model=baseline)
        theirs = CalibratedModel(linear, calibrate(linear, calibration, method)[0], model.samples)
        plain, _ = assess(theirs, test, delay, alarm_rate, progress)
    mean_field = RelativeError(estimator.score.present)
    for batch in test.targets.batches():
        mean_field.add(test.targets.read(batch), trained.training_mean)

    # Without fresh truth a narrowed band has nothing behind it, so it never starts narrower.
    theta = max(0.0, assessment.replay.final_theta()) if track and assessment.replay else 0.0
    run = Run(trained, fixed, theta, delay, method.risk, alarm_rate)
    metrics = {
        "guarantee": run.guarantee,
        "source": record.source.description,
        "simulated": record.source.simulated,
        "backend": record.backend,
        "case": trained.history.settings["case"],
        "calibrator": method.name,
        **vars(method.level),
        **assessment.metrics(),
        "baseline": plain.metrics(),
        "mean_field": {"relative_l2": mean_field.value()},
        "statuses": statuses,
        "sensor_loss_width": _sensor_loss_widths(estimator, calibration, method, progress),
        **({"published": _published(model, test, published)} if published else {}),
        **trained.history.facts,
        "saved_multiplier": exp(theta),
        "alarm_rate": max(alarm_rate, fixed.least_p_value),
    }
    spent = {"calibrate": calibrated - started, "evaluate": perf_counter() - calibrated}
    metrics["seconds"] = metrics["seconds"] | spent
    return Results(run, metrics, assessment, model, test, baseline)


def assess(
    model: CalibratedModel, test: Samples, delay: int, alarm_rate: float, progress: Progress
) -> tuple[Assessment, dict[str, int]]:
    """Predict the test samples as the service would. Also count their statuses."""
    channels = [channel.name for channel in test.layout.channels]
    late = None if test.times is None else delay
    assessment = Assessment(model.calibration, model.method.rule, channels, late)
    statuses = Counter(ok=0, degraded=0, suspect=0)
    with progress.task("Testing", len(test)) as advance:
        for batch in test.targets.batches():
            outcomes = model.predict(test.inputs[batch])
            for truth, outcome in zip(test.targets.read(batch), outcomes, strict=True):
                if outcome.predicted is None or outcome.thresholds is None:
                    raise InputError(f"A test sample gets no band: {outcome.reason}.")
                assessment.add(truth, outcome.predicted, outcome.thresholds)
                statuses[outcome.status(alarm_rate)] += 1
            advance(len(outcomes))
    return assessment, dict(statuses)


def _published(model: CalibratedModel, test: Samples, rule: PublishedRule) -> dict[str, Any]:
    """How the source paper's own band does, and its error with all randomness off."""
    estimator, level = model.estimator, model.calibration.level
    names = ("coverage", "min_coverage", "field_pass_rate", "mean_width")
    try:
        band = rule(estimator.scores(estimator.under_outage(model.samples(), INTACT)[0])[0], level)
        theirs = replace(model.calibration, thresholds=band.thresholds)
        fixed = CalibratedModel(estimator, theirs, model.samples)
        measured = assess(fixed, test, 0, 1, Progress())[0].metrics()
        found = band.details | {name: measured[name] for name in names}
    except InputError as error:
        found = {"refused": str(error)} | dict.fromkeys(names)
    plain, network = RelativeError(estimator.score.present), estimator.model
    for batch in test.targets.batches():
        inputs = estimator.check.apply(test.inputs[batch])[0]
        exact = isinstance(network, PointPredictor) and network.predict_point
        plain.add(
            test.targets.read(batch), exact(inputs) if exact else network.predict(inputs).mean
        )
    return found | {"relative_l2": plain.value()}


def _sensor_loss_widths(
    estimator: Estimator, samples: Samples, method: Method, progress: Progress
) -> dict[str, float]:
    """The mean width without each sensor, over that with all, on the same complete windows."""
    kind, score = samples.layout.inputs, estimator.score
    if not isinstance(kind, Histories) or not 1 < len(kind.channels) <= _MOST_SENSORS_COSTED:
        return {}
    complete = samples.take(np.flatnonzero(~np.isnan(samples.inputs).any(axis=(1, 2))))
    outages = [INTACT, *(INTACT.without((at,)) for at in range(len(kind.channels)))]
    widths = []
    with progress.task("Losing each sensor", len(outages)) as advance:
        for outage in outages:
            calibration, scale = calibrate(estimator, complete, method, outage, _COST_WINDOWS)
            widths.append((score.floored(scale) * calibration.thresholds)[score.counted].mean())
            advance(1)
    pairs = zip(kind.channels, widths[1:], strict=True)
    return {sensor.name: float(without / widths[0]) for sensor, without in pairs if widths[0] > 0}
