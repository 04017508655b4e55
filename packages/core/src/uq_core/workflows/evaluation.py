"""Measuring a calibrated model and its baseline on the test samples."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.published import PublishedRule
from uq_core.conformal.reasons import in_words
from uq_core.data.dataset import Samples
from uq_core.data.task import Observations, Task
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment, by_load, relative_error
from uq_core.inputs.outages import INTACT, Outage
from uq_core.models.committee import Committee
from uq_core.predictors.base import Learnt, Wrapper
from uq_core.predictors.bounded import Bounded
from uq_core.predictors.crossed import Crossed
from uq_core.protocols import PointPredictor, Predictor
from uq_core.runtime.progress import Progress
from uq_core.runtime.threads import meanwhile
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.calibrating.thresholds import calibrate, score_samples
from uq_core.sensor.promise.ruling import log_reasons, rule
from uq_core.sensor.run import Run
from uq_core.sensor.selecting.quantity_intervals import Quantities
from uq_core.sensor.selecting.selections import WholeField
from uq_core.sensor.truths.evidence import NO_TRUTHS

# The cost of losing each sensor is measured on so many windows, and for so many sensors at most.
_WINDOWS = 100
_MOST_SENSORS = 32


@dataclass(frozen=True, eq=False)
class Results:
    """A calibrated run, how it did, and what a later recalibration needs."""

    run: Run
    metrics: dict[str, Any]
    assessment: Assessment
    model: CalibratedModel
    test: Samples
    baseline: Sequence[Predictor]
    contradicted: bool  # a test field refuted an inferred bound or a perfect sensor


def evaluate(
    run: Run,
    model: CalibratedModel,
    baseline: Sequence[Predictor],
    test: Samples,
    progress: Progress,
    published: PublishedRule | None = None,
) -> Results:
    """Measure the run on the test samples. This changes nothing.

    `baseline` is the deployed linear model, and then its model for each block, if any. In a
    cross-validation it is the model of each fold.
    """
    trained = run.trained
    # Only the first thread calls the model, which may be the user's own.
    with meanwhile(partial(_rivals, run, model, baseline, test)) as rivals:
        watch = _Watch(run, model, test)
        assessment = assess(model, test, run.delay, progress, watch.add)
        loss_widths = _sensor_loss_widths(model, progress)
    plain, of_mean_field = rivals.result()

    metrics = {
        "guarantee": str(run.guarantee),
        "source": trained.record.source.description,
        "simulated": trained.record.source.simulated,
        "backend": trained.record.backend,
        "case": trained.history.settings["case"],
        "calibrator": run.calibration.method,
        **vars(run.calibration.level),
        **assessment.metrics(),
        **watch.metrics(),
        "baseline": (plain or assessment).metrics(),
        "mean_field": {"relative_l2": of_mean_field},
        "sensor_loss_width": loss_widths,
        **({"backtest": run.calibration.backtest} if run.calibration.backtest else {}),
        **({"published": _published(model, test, published)} if published else {}),
        **trained.history.facts,
        "alarm_rate": max(run.alarm_rate, run.calibration.least_p_value),
    }
    return Results(run, metrics, assessment, model, test, baseline, watch.contradicted)


def _rivals(
    run: Run, model: CalibratedModel, baseline: Sequence[Predictor], test: Samples
) -> tuple[Assessment | None, float | None]:
    """How the baseline does, unless it is the model itself, and the mean field's error."""
    plain = None
    if baseline[0] is not model.predictor.model or isinstance(model.predictor.inner, Wrapper):
        plain = assess(_baseline(run, model, baseline), test, run.delay, Progress())
    unread = run.safeguards.unread(run.trained.score)
    return plain, relative_error(test.targets, lambda _: run.trained.training_mean, unread)


def _baseline(run: Run, model: CalibratedModel, models: Sequence[Predictor]) -> CalibratedModel:
    """The linear model, with the run's checks and bounds, and no other wrapper."""
    score = run.trained.score
    crossed = run.calibration.folds > 1
    linear = Learnt(Committee(tuple(models)) if crossed else models[0])
    inner = linear if score.bounds is None else Bounded(score.bounds, inner=linear)
    predictor = replace(model.predictor, inner=Crossed(inner=inner) if crossed else inner)
    held = replace(model.held_out(), models=tuple(models if crossed else models[1:] or models))
    calibration = calibrate(predictor, score, held, model.method)
    safeguards = replace(run.safeguards, overshoot=None)
    return CalibratedModel(predictor, calibration, lambda: held, None, safeguards)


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
        self._run = run
        self._whole = WholeField(test.layout)
        self._peak = _peak(model, test)
        self._from_log = iter(log_reasons(run, Observations.of(test)))
        self._statuses = Counter(ok=0, degraded=0, suspect=0)
        self.contradicted = False
        self._within: list[bool] = []
        self._peaks: list[tuple[float, bool]] = []

    def add(self, truth: Array, outcome: Outcome) -> None:
        (ruling,) = rule(self._run, [outcome], [next(self._from_log)], [NO_TRUTHS], self._whole)
        self._statuses[ruling.status] += 1
        self.contradicted = self.contradicted or bool(outcome.contradicted_by(truth).any())
        self._within.append(ruling.within_promise)
        if self._peak is not None and outcome.outages == (INTACT,):
            (true,) = self._peak.values(truth)
            (_, lower, upper) = self._peak.interval(outcome)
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
    predictor = model.predictor
    calibration = model.calibration
    names = ("coverage", "min_coverage", "field_pass_rate", "mean_width")
    try:
        completed = model.held_out().under(INTACT, predictor)
        scored, _ = score_samples(predictor, calibration.score, completed)
        if scored.gaps:
            raise InputError("the published rule takes no fields with gaps.")
        band = rule(scored.values, calibration.level)
        theirs = replace(calibration, thresholds=band.thresholds)
        fixed = CalibratedModel(predictor, theirs, model.held_out)
        measured = assess(fixed, test, 0, Progress()).metrics()
        found = band.details | {name: measured[name] for name in names}
    except InputError as error:
        found = {"refused": str(error)} | dict.fromkeys(names)

    def without_randomness(batch: slice) -> Array:
        inputs = predictor.completed(Task.of(test).take(batch))[0].readings
        if isinstance(predictor.model, PointPredictor):
            return predictor.model.predict_point(inputs)
        return predictor.model.predict(inputs).mean

    unread = model.safeguards.unread(calibration.score)
    return found | {"relative_l2": relative_error(test.targets, without_randomness, unread)}


def _sensor_loss_widths(model: CalibratedModel, progress: Progress) -> dict[str, float]:
    """The mean width without each sensor, over that with all, on the same complete windows."""
    check = model.predictor.check
    measured = np.flatnonzero(check.measured).tolist()
    if len(measured) < 2 or len(check.names) > _MOST_SENSORS:
        return {}
    held = model.held_out()
    score = model.calibration.score
    method = model.method
    complete = held.take(np.flatnonzero(~np.isnan(held.samples.inputs).any(axis=(1, 2))))
    needed = method.rule.samples_needed(method.level, held.samples.targets.channels)

    def width(outage: Outage) -> float:
        completed = complete.under(outage, model.predictor, max(_WINDOWS, 2 * needed))
        scored, scale = score_samples(model.predictor, score, completed)
        thresholds = Calibration.fit(method, scored).thresholds
        advance(1)
        return float((score.floored(scale) * thresholds)[score.counted].mean())

    with progress.task("Losing each sensor", len(measured) + 1) as advance:
        if not (with_all := width(INTACT)) > 0:
            return {}
        return {check.names[at]: width(INTACT.without((at,))) / with_all for at in measured}
