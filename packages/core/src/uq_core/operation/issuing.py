"""Issuing bands that are calibrated for whichever sensors a window has."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from uq_core.arrays import Array
from uq_core.band import NO_BAND
from uq_core.conformal.calibration import Calibration, Scoring, fit_calibration
from uq_core.conformal.level import Level
from uq_core.data.dataset import Samples
from uq_core.errors import InputError, RunFolderError
from uq_core.protocols import ConformalCalibrator, PredictiveDistribution, Predictor
from uq_core.sensors.outages import INTACT, Outage
from uq_core.sensors.review import Finding, Reviewer
from uq_core.storage.scratch import Scratch, scratch

CACHED_OUTAGES = 32
# An outage is calibrated while its first prediction waits, so it uses only so many windows.
OUTAGE_WINDOWS = 300


@dataclass(frozen=True, eq=False)
class Reference:
    """What the calibration windows say under one outage."""

    calibration: Calibration
    input_scores: Array

    @property
    def p_floor(self) -> float:
        return 1 / (len(self.input_scores) + 1)

    def p_value(self, score: float) -> float:
        return float(1 + np.sum(self.input_scores >= score)) / (len(self.input_scores) + 1)


@dataclass(frozen=True)
class Recipe:
    """How to calibrate."""

    method: str
    level: Level
    rule: ConformalCalibrator


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each array is (points, channels)."""

    mean: Array
    scale: Array
    half: Array  # the calibrated half-width
    outages: tuple[Outage, ...]  # those whose bands this one contains


@dataclass(frozen=True, eq=False)
class Issued:
    """One window's outcome."""

    finding: Finding
    reference: Reference | None  # against which its input is judged
    prediction: Prediction | None = None
    refusal: str = ""

    @property
    def p_value(self) -> float:
        judged = self.finding.usable or self.finding.score > 1
        return self.reference.p_value(self.finding.score) if self.reference and judged else np.nan

    @property
    def reason(self) -> str:
        return "; ".join(filter(None, (self.refusal, *self.finding.remarks)))

    def status(self, alarm_rate: float) -> str:
        finding = self.finding
        least = self.reference.p_floor if self.reference else 1
        if finding.score > 1 and (not finding.usable or self.p_value <= max(alarm_rate, least)):
            return "suspect"
        # An oddity that calibration windows share raises no alarm, but it is not `ok` either.
        return "degraded" if finding.missing or finding.score > 1 else "ok"


class Issuer:
    def __init__(
        self,
        predictor: Predictor,
        reviewer: Reviewer,
        scoring: Scoring,
        recipe: Callable[[], Recipe],
        samples: Callable[[], Samples],
        intact: Reference | None = None,
    ) -> None:
        """`recipe` and `samples` are called only when something has to be calibrated."""
        self.predictor, self.reviewer, self.scoring = predictor, reviewer, scoring
        self.recipe, self.samples, self.intact = recipe, samples, intact
        self._recalibrated = lru_cache(CACHED_OUTAGES)(self._recalibrate)

    def issue(self, inputs: Array) -> list[Issued]:
        completed, findings = self.reviewer.review(inputs)
        usable = [sample for sample, finding in enumerate(findings) if finding.usable]
        issued = [Issued(finding, self.intact, refusal=NO_BAND) for finding in findings]
        if usable:
            predicted = self.predictor.predict(completed[usable])
            for sample, mean, scale in zip(usable, predicted.mean, predicted.scale, strict=True):
                issued[sample] = self._with_band(findings[sample], mean, scale)
        return issued

    def rehearse(
        self, outage: Outage, most: int | None, within: Outage | None = None
    ) -> tuple[Samples, Array]:
        """Return the calibration windows as the model would get them under the outage.

        Only windows whose own gaps lie within it, or `within` if given, take part. Also return
        their input scores.
        """
        samples = self.samples()
        gaps = np.isnan(samples.inputs).reshape(len(samples), -1, samples.inputs.shape[-1])
        rows = np.flatnonzero(~(gaps & ~(within or outage).mask(gaps.shape[1:])).any(axis=(1, 2)))
        if most is not None and len(rows) > most:
            rows = rows[np.linspace(0, len(rows) - 1, most).astype(int)]
        completed, findings = self.reviewer.review(samples.inputs[rows], outage)
        usable = np.array([finding.usable for finding in findings], dtype=bool)
        kept = Samples(samples.layout, completed[usable], samples.targets.take(rows[usable]))
        # A wild reading is no sound input. Its windows would outrank every later alarm.
        scores = np.array([finding.score for finding in findings])
        return kept, scores[np.isfinite(scores)]

    def predictions(
        self, samples: Samples
    ) -> Iterator[tuple[slice, Array, PredictiveDistribution]]:
        """Yield each batch with its truths and its prediction."""
        for batch in samples.targets.batches():
            yield batch, samples.targets.read(batch), self.predictor.predict(samples.inputs[batch])

    def scores(
        self, samples: Samples, advance: Callable[[int], None] = lambda done: None
    ) -> tuple[Scratch, Array]:
        """Return the conformal scores, and the mean scale at each point."""
        scores = scratch(samples.targets.shape, np.float64)
        total = np.zeros(self.scoring.weights.shape)
        for batch, truths, predicted in self.predictions(samples):
            scores[batch] = self.scoring.scores(truths, predicted.mean, predicted.scale)
            total += predicted.scale.sum(axis=0)
            advance(len(truths))
        return scores, total / max(1, len(samples))

    def calibrate(self, scores: Scratch) -> Calibration:
        recipe = self.recipe()
        return fit_calibration(recipe.method, recipe.rule, recipe.level, self.scoring, scores)

    def windows_for(self, least: int) -> int:
        """So many windows, or twice what the level needs if that is more."""
        recipe = self.recipe()
        return max(
            least, 2 * recipe.rule.samples_needed(recipe.level, self.scoring.weights.shape[1])
        )

    def reference(self, outage: Outage) -> Reference | str:
        """Return the outage's calibration, or why there can be none."""
        return self.intact if outage == INTACT and self.intact else self._recalibrated(outage)

    def _recalibrate(self, outage: Outage) -> Reference | str:
        try:
            samples, input_scores = self.rehearse(outage, self.windows_for(OUTAGE_WINDOWS))
            return Reference(self.calibrate(self.scores(samples)[0]), input_scores)
        except RunFolderError:
            raise
        except InputError as error:
            return str(error).rstrip(".")

    def _with_band(self, finding: Finding, mean: Array, scale: Array) -> Issued:
        # The window's own outage keeps the promise while its sensors are sound. The one without
        # the sensors that were set aside keeps it when they really have failed.
        outages = tuple(dict.fromkeys([finding.outage, finding.outage.without(finding.faulty)]))
        references = []
        for reference in map(self.reference, outages):
            if isinstance(reference, str):
                why = f"{NO_BAND} for this outage ({reference})"
                return Issued(finding, self.intact, refusal=why)
            references.append(reference)
        half = reduce(np.maximum, (each.calibration.half_width(scale) for each in references))
        return Issued(finding, references[0], Prediction(mean, scale, half, outages))
