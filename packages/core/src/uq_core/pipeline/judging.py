"""Calibrating a trained model and its baseline, and measuring both on the test split."""

from collections import Counter
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from uq_core.conformal.calibration import Calibration
from uq_core.conformal.published import PublishedRule
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment, RelativeError
from uq_core.evaluation.requirements import Requirement
from uq_core.operation.issuing import Issuer, Recipe, Reference
from uq_core.progress import Progress
from uq_core.protocols import PointPredictor, Predictor
from uq_core.sensors.outages import INTACT, Outage
from uq_core.trained import Evidence, Trained

_COST_WINDOWS = 100
_MOST_SENSORS_COSTED = 32


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    delay: int
    alarm_rate: float
    requirements: tuple[Requirement, ...] = ()
    published_rule: PublishedRule | None = None


class Judge:
    """Calibrates on construction; `test` then fills `assessment` and returns the metrics."""

    def __init__(
        self, trained: Trained, evidence: Evidence, request: Request, progress: Progress
    ) -> None:
        self.trained, self.evidence, self.request = trained, evidence, request
        self.progress = progress
        self._published: dict[str, Any] = {}
        self._published_band: Assessment | None = None
        started = perf_counter()
        self.issuer, self.reference = self._calibrated(
            "the model", trained.model, request.published_rule
        )
        self.assessment = self._assessment(self.reference.calibration)
        self._judged = [(self.issuer, self.assessment)]
        if evidence.baseline is not trained.model:
            baseline, reference = self._calibrated("the baseline", evidence.baseline, None)
            self._judged.append((baseline, self._assessment(reference.calibration)))
        self.seconds = {"calibrate": perf_counter() - started}

    def test(self) -> dict[str, Any]:
        started = perf_counter()
        test, trained = self.evidence.test, self.trained
        mean_field, dropout_off = (RelativeError(trained.scoring.present) for _ in range(2))
        statuses = Counter(ok=0, degraded=0, suspect=0)
        with self.progress.task("Testing", len(test)) as advance:
            for batch in test.targets.batches():
                inputs, truths = test.inputs[batch], test.targets.read(batch)
                for issuer, assessment in self._judged:
                    for truth, issued in zip(truths, issuer.issue(inputs), strict=True):
                        band = issued.prediction
                        if band is None:
                            raise InputError(f"A test sample cannot be judged: {issued.reason}.")
                        assessment.add_field(truth, band.mean, band.scale, band.half)
                        if issuer is self.issuer:
                            statuses[issued.status(self.request.alarm_rate)] += 1
                            if self._published_band is not None:
                                half = self._published_band.calibration.half_width(band.scale)
                                self._published_band.add_field(truth, band.mean, band.scale, half)
                mean_field.add(truths, trained.training_mean)
                if self.request.published_rule is not None and isinstance(
                    trained.model, PointPredictor
                ):
                    completed = trained.reviewer.review(inputs)[0]
                    dropout_off.add(truths, trained.model.predict_point(completed))
                advance(len(inputs))

        metrics = self.assessment.metrics()
        metrics["baseline"] = self._judged[-1][1].metrics()
        metrics["mean_field"] = {"relative_l2": mean_field.value()}
        metrics["statuses"] = dict(statuses)
        metrics["sensor_loss_width"] = self._sensor_loss_widths()
        if self.request.published_rule is not None:
            theirs = self._published_band.metrics() if self._published_band else {}
            names = ("coverage", "min_coverage", "field_pass_rate", "mean_width")
            separate = isinstance(trained.model, PointPredictor)
            metrics["published"] = {
                **self._published,
                **{name: theirs.get(name) for name in names},
                "relative_l2": dropout_off.value() if separate else metrics["relative_l2"],
            }
        self.seconds["evaluate"] = perf_counter() - started
        return metrics

    def _assessment(self, calibration: Calibration) -> Assessment:
        channels = [channel.name for channel in self.trained.layout.channels]
        delay = self.request.delay if self.trained.ordered else None
        return Assessment(calibration, self.request.recipe.rule, channels, delay)

    def _calibrated(
        self, name: str, predictor: Predictor, published: PublishedRule | None
    ) -> tuple[Issuer, Reference]:
        trained, recipe = self.trained, self.request.recipe
        issuer = Issuer(
            predictor,
            trained.reviewer,
            trained.scoring,
            lambda: recipe,
            lambda: self.evidence.calibration,
        )
        samples, input_scores = issuer.rehearse(INTACT, None)
        with self.progress.task(f"Calibrating {name}", len(samples)) as advance:
            scores, mean_scale = issuer.scores(samples, advance)
            if predictor is not self.evidence.baseline and not np.nanmax(mean_scale) > 0:
                raise InputError("The model's scale is zero everywhere. Is its dropout turned off?")
            issuer.intact = Reference(issuer.calibrate(scores), input_scores)
        if published is not None:
            try:
                band = published(scores, recipe.level)
                theirs = replace(issuer.intact.calibration, thresholds=band.thresholds)
                self._published, self._published_band = dict(band.details), self._assessment(theirs)
            except InputError as error:
                self._published = {"refused": str(error)}
        return issuer, issuer.intact

    def _sensor_loss_widths(self) -> dict[str, float]:
        """The mean width without each sensor, over that with all, on the same complete windows."""
        issuer, kind = self.issuer, self.trained.layout.inputs
        if not isinstance(kind, Histories) or not 1 < len(kind.channels) <= _MOST_SENSORS_COSTED:
            return {}
        outages = [INTACT, *(INTACT.without((at,)) for at in range(len(kind.channels)))]

        def width(outage: Outage) -> float:
            samples, _ = issuer.rehearse(outage, issuer.windows_for(_COST_WINDOWS), within=INTACT)
            scores, mean_scale = issuer.scores(samples)
            half = issuer.calibrate(scores).half_width(mean_scale)
            return float(half[issuer.scoring.counted].mean())

        widths = []
        with self.progress.task("Losing each sensor", len(outages)) as advance:
            for outage in outages:
                widths.append(width(outage))
                advance(1)
        pairs = zip(kind.channels, widths[1:], strict=True)
        return {sensor.name: without / widths[0] for sensor, without in pairs if widths[0] > 0}
