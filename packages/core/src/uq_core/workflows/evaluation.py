"""Calibrating a model and its baseline, and measuring both on the test samples."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import exp
from time import perf_counter
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.method import Method
from uq_core.conformal.published import PublishedRule
from uq_core.conformal.reasons import in_words
from uq_core.data.dataset import Samples
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment, RelativeError, by_load
from uq_core.inputs.outages import INTACT, UNDATED
from uq_core.protocols import PointPredictor, Predictor
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.calibrated import CalibratedModel, Outcome
from uq_core.sensor.calibrating.held_out import Estimator, HeldOut
from uq_core.sensor.calibrating.safeguards import Safeguards
from uq_core.sensor.calibrating.thresholds import calibrate, score_samples
from uq_core.sensor.promise.ruling import log_reasons, rule
from uq_core.sensor.run import Run, Trained
from uq_core.sensor.selecting.quantity_intervals import Quantities
from uq_core.sensor.selecting.selections import WholeField
from uq_core.sensor.truths.evidence import NO_TRUTHS
from uq_core.workflows.sensor_losses import sensor_loss_widths
from uq_core.workflows.widening import after_test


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
        safeguards = Safeguards.measure(estimator, held, fixed, alarm_rate)
    by_share = getattr(method.rule, "loss_is_share", False)
    run = Run(trained, fixed, 0.0, delay, method.risk, alarm_rate, by_share, safeguards, undated)
    model = CalibratedModel(estimator, fixed, lambda: held, undated, safeguards)
    calibrated, watch = perf_counter(), _Watch(run, model, test)
    assessment = assess(model, test, delay, progress, watch.add)
    measured, plain = assessment.metrics(), assessment
    if baseline[0] is not estimator.model or estimator.widths is not None:
        linear = Estimator(baseline[0], estimator.check, estimator.score)
        unseen = replace(held, models=tuple(baseline[1:] or baseline))
        theirs = calibrate(linear, unseen, method)
        alike = replace(safeguards, overshoot=None)
        plain = assess(
            CalibratedModel(linear, theirs, lambda: unseen, None, alike), test, delay, progress
        )
    mean_field = RelativeError(safeguards.unread(estimator.score))
    for batch in test.targets.batches():
        mean_field.add(test.targets.read(batch), trained.training_mean)

    run = replace(after_test(run, model, test, assessment), contradicted=watch.contradicted)
    metrics = {
        "guarantee": str(run.guarantee),
        "source": record.source.description,
        "simulated": record.source.simulated,
        "backend": record.backend,
        "case": trained.history.settings["case"],
        "calibrator": method.name,
        **vars(method.level),
        **measured,
        **watch.metrics(),
        "baseline": plain.metrics(),
        "mean_field": {"relative_l2": mean_field.value()},
        "sensor_loss_width": sensor_loss_widths(estimator, held, method, progress),
        **({"backtest": fixed.backtest} if fixed.backtest else {}),
        **({"published": _published(model, test, published)} if published else {}),
        **trained.history.facts,
        "saved_multiplier": exp(run.theta),
        "widened_values": 0 if run.widened is None else int(np.count_nonzero(run.widened)),
        "alarm_rate": max(alarm_rate, fixed.least_p_value),
    }
    spent = {"calibrate": calibrated - started, "evaluate": perf_counter() - calibrated}
    metrics["seconds"] = metrics["seconds"] | spent
    return Results(run, metrics, assessment, model, test, baseline)


def assess(
    model: CalibratedModel,
    test: Samples,
    delay: int,
    progress: Progress,
    watch: Callable[[Array, Outcome], None] | None = None,
) -> Assessment:
    """Measure the bands. `watch` also sees each truth and outcome, in order."""
    channels = [channel.name for channel in test.layout.channels]
    late = None if test.times is None else delay
    unread = model.safeguards.unread(model.calibration.score)
    assessment = Assessment(model.calibration, model.method.rule, channels, late, unread)
    with progress.task("Testing", len(test)) as advance:
        for truth, outcome in model.outcomes(test):
            if outcome.predicted is None:
                reasons = filter(None, (outcome.refusal, *outcome.finding.reasons))
                raise InputError(f"A test sample gets no band: {in_words(reasons)}.")
            assessment.add(truth, outcome.predicted, outcome.limits)
            if watch is not None:
                watch(truth, outcome)
            advance(1)
    return assessment


class _Watch:
    """What service would have said of the test windows, and how the field's peak was covered."""

    def __init__(self, run: Run, model: CalibratedModel, test: Samples) -> None:
        self._run, self._whole, self._peak = run, WholeField(test.layout), _peak(model, test)
        self._from_log = iter(log_reasons(run, Observations.of(test)))
        self._statuses = Counter(ok=0, degraded=0, suspect=0)
        self.contradicted = False
        self._within: list[bool] = []
        self._peaks: list[tuple[float, bool]] = []

    def add(self, truth: Array, outcome: Outcome) -> None:
        ruling = rule(self._run, outcome, next(self._from_log), NO_TRUTHS, self._whole)
        self._statuses[ruling.status] += 1
        self.contradicted = self.contradicted or bool(outcome.contradicted_by(truth).any())
        self._within.append(ruling.within_promise)
        if self._peak is not None and outcome.outages == (INTACT,):
            (true,), (_, lower, upper) = self._peak.values(truth), self._peak.interval(outcome)
            self._peaks += [] if np.isnan(true) else [(true, lower[0] <= true <= upper[0])]

    def metrics(self) -> dict[str, Any]:
        return {
            "statuses": dict(self._statuses),
            "within_promise": float(np.mean(self._within)),
            "peak_coverage_by_load": by_load(*np.array(self._peaks).T) if self._peaks else None,
        }


def _peak(model: CalibratedModel, test: Samples) -> Quantities | None:
    """The first channel's peak, if there are enough samples to calibrate it."""
    channels = test.layout.channels
    try:
        text = "peak" if len(channels) == 1 else f"peak:channel={channels[0].name}"
        return Quantities(test.layout, [text], model)
    except InputError:
        return None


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
        measured = assess(fixed, test, 0, Progress()).metrics()
        found = band.details | {name: measured[name] for name in names}
    except InputError as error:
        found = {"refused": str(error)} | dict.fromkeys(names)
    plain, network = RelativeError(model.safeguards.unread(estimator.score)), estimator.model
    for batch in test.targets.batches():
        inputs = estimator.check.apply(test.inputs[batch], believe=estimator.believes_samples)[0]
        exact = isinstance(network, PointPredictor) and network.predict_point
        mean = exact(inputs) if exact else network.predict(inputs).mean
        plain.add(test.targets.read(batch), mean)
    return found | {"relative_l2": plain.value()}
