"""Calibrating a trained model and its baseline, and measuring both on the test split."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration, Scoring, fit_calibration
from uq_core.conformal.level import Level
from uq_core.conformal.published import PublishedRule
from uq_core.data.dataset import Samples
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment, RelativeError
from uq_core.progress import Progress
from uq_core.protocols import ConformalCalibrator, PointPredictor, Predictor
from uq_core.trained import Evidence, Trained


@dataclass(frozen=True)
class Request:
    """How to calibrate."""

    method: str
    level: Level
    rule: ConformalCalibrator
    delay: int
    published_rule: PublishedRule | None = None


@dataclass(frozen=True, eq=False)
class Judgement:
    assessment: Assessment
    metrics: dict[str, Any]
    seconds: dict[str, float]


def calibration_scores(
    predictor: Predictor, samples: Samples, scoring: Scoring, advance: Callable[[int], None]
) -> Array:
    scores = np.empty(samples.targets.shape)
    largest_scale = 0.0
    for batch in samples.targets.batches():
        predicted = predictor.predict(samples.inputs[batch])
        scores[batch] = scoring.scores(samples.targets.read(batch), predicted.mean, predicted.scale)
        largest_scale = largest_scale or np.nanmax(predicted.scale)
        advance(len(predicted.mean))
    if largest_scale == 0:
        raise InputError("The model's scale is zero everywhere. Is its dropout turned off?")
    return scores


def judge(trained: Trained, evidence: Evidence, request: Request, progress: Progress) -> Judgement:
    started = perf_counter()
    predictors: dict[str, Predictor] = {"model": trained.model}
    if evidence.baseline is not trained.model:
        predictors["baseline"] = evidence.baseline
    calibrations, published = _calibrate(predictors, evidence, trained.scoring, request, progress)
    calibrated = perf_counter()

    channels = [channel.name for channel in trained.layout.channels]
    delay = request.delay if trained.ordered else None
    assessments = {
        name: Assessment(calibration, request.rule, channels, delay)
        for name, calibration in calibrations.items()
    }
    mean_field, dropout_off = (RelativeError(trained.scoring.present) for _ in range(2))
    test, model = evidence.test, trained.model
    with progress.task("Testing", len(test)) as advance:
        for batch in test.targets.batches():
            inputs, truths = test.inputs[batch], test.targets.read(batch)
            predicted = {name: predictor.predict(inputs) for name, predictor in predictors.items()}
            for name, assessment in assessments.items():
                assessment.add(truths, predicted.get(name, predicted["model"]))
            mean_field.add(truths, trained.training_mean)
            if request.published_rule is not None:
                point = predicted["model"].mean
                if isinstance(model, PointPredictor):
                    point = model.predict_point(inputs)
                dropout_off.add(truths, point)
            advance(len(inputs))

    metrics = assessments["model"].metrics()
    metrics["baseline"] = assessments.get("baseline", assessments["model"]).metrics()
    metrics["mean_field"] = {"relative_l2": mean_field.value()}
    if request.published_rule is not None:
        band = assessments["published"].metrics() if "published" in assessments else {}
        names = ("coverage", "min_coverage", "field_pass_rate", "mean_width")
        metrics["published"] = published | {name: band.get(name) for name in names}
        metrics["published"]["relative_l2"] = dropout_off.value()
    seconds = {"calibrate": calibrated - started, "evaluate": perf_counter() - calibrated}
    return Judgement(assessments["model"], metrics, seconds)


def _calibrate(
    predictors: dict[str, Predictor],
    evidence: Evidence,
    scoring: Scoring,
    request: Request,
    progress: Progress,
) -> tuple[dict[str, Calibration], dict[str, Any]]:
    """Return each predictor's calibration, the source's own if asked for, and its details."""
    calibrations: dict[str, Calibration] = {}
    details: dict[str, Any] = {}
    with progress.task("Calibrating", len(predictors) * len(evidence.calibration)) as advance:
        for name, predictor in predictors.items():
            scores = calibration_scores(predictor, evidence.calibration, scoring, advance)
            ours = fit_calibration(request.method, request.rule, request.level, scoring, scores)
            calibrations[name] = ours
            if name == "model" and request.published_rule is not None:
                try:
                    band = request.published_rule(scores, request.level)
                    calibrations["published"] = replace(ours, thresholds=band.thresholds)
                    details = dict(band.details)
                except InputError as error:
                    details = {"refused": str(error)}
            del scores  # two sets of scores would double the peak memory
    return calibrations, details
