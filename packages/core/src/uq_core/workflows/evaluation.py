"""Calibrating a model and its baseline, and measuring both on the test samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import exp, log
from time import perf_counter
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.backtest import Period, ratios_to
from uq_core.conformal.method import Method
from uq_core.conformal.published import PublishedRule
from uq_core.data.dataset import Samples
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment, RelativeError, by_load
from uq_core.inputs.outages import INTACT, UNDATED
from uq_core.io.queries import Query
from uq_core.protocols import PointPredictor, Predictor
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrated import CalibratedModel, Outcome
from uq_core.sensor.calibrating import calibrate, score_samples
from uq_core.sensor.estimator import Estimator, HeldOut
from uq_core.sensor.quantity_intervals import Quantities
from uq_core.sensor.run import Run, Trained
from uq_core.workflows.sensor_losses import sensor_loss_widths

# A test period that keeps its promise overall has still missed if its tracker ends above this.
_LATE_MISS = 1.25


@dataclass(frozen=True, eq=False)
class Results:
    """A calibrated run, how it did, and what a later recalibration needs."""

    run: Run
    metrics: dict[str, Any]
    assessment: Assessment
    model: CalibratedModel
    test: Samples
    baseline: Sequence[Predictor]


def evaluate(
    trained: Trained,
    held: HeldOut,
    baseline: Sequence[Predictor],
    test: Samples,
    method: Method,
    progress: Progress,
    *,
    delay: int,
    alarm_rate: float,
    published: PublishedRule | None = None,
) -> Results:
    """Calibrate, and then test. If a record's test period shows a miss, the run is saved wider.

    `baseline` is the deployed linear model, and then its model for each block, if any.
    """
    started, estimator, record = perf_counter(), trained.estimator, trained.record
    with progress.task("Calibrating", 1):
        fixed = calibrate(estimator, held, method)
        undated = calibrate(estimator, held, method, UNDATED) if estimator.uses_dates else None
    model, calibrated = CalibratedModel(estimator, fixed, lambda: held, undated), perf_counter()
    assessment, counted = assess(model, test, delay, alarm_rate, progress, peaks=True)
    measured, plain = assessment.metrics(), assessment
    if baseline[0] is not estimator.model or estimator.widths is not None:
        linear = Estimator(baseline[0], estimator.check, estimator.score)
        unseen = replace(held, models=tuple(baseline[1:] or baseline))
        theirs = CalibratedModel(linear, calibrate(linear, unseen, method), lambda: unseen)
        plain, _ = assess(theirs, test, delay, alarm_rate, progress)
    mean_field = RelativeError(estimator.score.present)
    for batch in test.targets.batches():
        mean_field.add(test.targets.read(batch), trained.training_mean)

    theta = _widening(model, test, assessment, measured["promised"]["met"])
    run = Run(trained, fixed, theta, delay, method.risk, alarm_rate, undated)
    metrics = {
        "guarantee": run.guarantee,
        "source": record.source.description,
        "simulated": record.source.simulated,
        "backend": record.backend,
        "case": trained.history.settings["case"],
        "calibrator": method.name,
        **vars(method.level),
        **measured,
        **counted,
        "baseline": plain.metrics(),
        "mean_field": {"relative_l2": mean_field.value()},
        "sensor_loss_width": sensor_loss_widths(estimator, held, method, progress),
        **({"backtest": fixed.backtest} if fixed.backtest else {}),
        **({"published": _published(model, test, published)} if published else {}),
        **trained.history.facts,
        "saved_multiplier": exp(theta),
        "alarm_rate": max(alarm_rate, fixed.least_p_value),
    }
    spent = {"calibrate": calibrated - started, "evaluate": perf_counter() - calibrated}
    metrics["seconds"] = metrics["seconds"] | spent
    return Results(run, metrics, assessment, model, test, baseline)


def outcomes(model: CalibratedModel, samples: Samples) -> Iterator[tuple[Array, Outcome]]:
    """Yield each sample's true field, with what the service would make of its readings."""
    query = Query(samples.inputs, samples.times, samples.repeats)
    for batch in samples.targets.batches():
        found = model.predict(query.take(batch), model.estimator.believes_samples)
        yield from zip(samples.targets.read(batch), found, strict=True)


def assess(
    model: CalibratedModel,
    test: Samples,
    delay: int,
    alarm_rate: float,
    progress: Progress,
    peaks: bool = False,
) -> tuple[Assessment, dict[str, Any]]:
    """Measure the bands. Also return the counts of statuses, and how the `peaks` are covered."""
    channels = [channel.name for channel in test.layout.channels]
    late = None if test.times is None else delay
    assessment = Assessment(model.calibration, model.method.rule, channels, late)
    statuses = Counter(ok=0, degraded=0, suspect=0)
    peak, covered = _peak(model, test) if peaks else None, []
    with progress.task("Testing", len(test)) as advance:
        for truth, outcome in outcomes(model, test):
            if outcome.predicted is None or outcome.thresholds is None:
                raise InputError(f"A test sample gets no band: {outcome.reason}.")
            assessment.add(truth, outcome.predicted, outcome.thresholds)
            statuses[outcome.status(alarm_rate)] += 1
            if peak is not None and outcome.outages == (INTACT,):
                (true,), (_, lower, upper) = peak.values(truth), peak.interval(outcome, 1.0)
                covered += [] if np.isnan(true) else [(true, lower[0] <= true <= upper[0])]
            advance(1)
    by_peak = by_load(*np.array(covered).T) if covered else None
    return assessment, {"statuses": dict(statuses), "peak_coverage_by_load": by_peak}


def _peak(model: CalibratedModel, test: Samples) -> Quantities | None:
    """The first channel's peak, if there are enough samples to calibrate it."""
    channels = test.layout.channels
    try:
        text = "peak" if len(channels) == 1 else f"peak:channel={channels[0].name}"
        return Quantities(test.layout, [text], model)
    except InputError:
        return None


def _widening(model: CalibratedModel, test: Samples, assessment: Assessment, met: bool) -> float:
    """The logarithm of the factor with which a record's test period would have kept the promise."""
    last = assessment.replay.state.theta if assessment.replay else 0.0
    if assessment.replay is None or (met and last < log(_LATE_MISS)):
        return 0.0
    score, ratios, weights = model.calibration.score, [], []
    some = test.take(Period.sample(model.method, len(test), score.weights.size))
    for truth, outcome in outcomes(model, some):
        assert outcome.predicted is not None and outcome.thresholds is not None
        ratios.append(ratios_to(score.of(truth, outcome.predicted), outcome.thresholds))
        weights.append(score.weights_for(truth, outcome.predicted.mean).astype(np.float32))
    return max(0.0, last, log(Period(model.method, np.array(ratios), np.array(weights)).factor()))


def _published(model: CalibratedModel, test: Samples, rule: PublishedRule) -> dict[str, Any]:
    """How the source paper's own band does, and its error with all randomness off."""
    estimator, calibration = model.estimator, model.calibration
    names = ("coverage", "min_coverage", "field_pass_rate", "mean_width")
    try:
        completed, _ = estimator.under_outage(model.held_out(), INTACT)
        scores, gaps, _ = score_samples(estimator, calibration.score, completed)
        if gaps:
            raise InputError("the published rule takes no fields with gaps.")
        band = rule(scores, calibration.level)
        theirs = replace(calibration, thresholds=band.thresholds)
        fixed = CalibratedModel(estimator, theirs, model.held_out)
        measured = assess(fixed, test, 0, 1, Progress())[0].metrics()
        found = band.details | {name: measured[name] for name in names}
    except InputError as error:
        found = {"refused": str(error)} | dict.fromkeys(names)
    plain, network = RelativeError(estimator.score.present), estimator.model
    for batch in test.targets.batches():
        inputs = estimator.check.apply(test.inputs[batch], believe=estimator.believes_samples)[0]
        exact = isinstance(network, PointPredictor) and network.predict_point
        mean = exact(inputs) if exact else network.predict(inputs).mean
        plain.add(test.targets.read(batch), mean)
    return found | {"relative_l2": plain.value()}
