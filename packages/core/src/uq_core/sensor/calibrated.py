"""A model with bands that are calibrated for whichever sensors a window has."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import NO_BAND
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.data.dataset import Samples
from uq_core.errors import InputError, RunFolderError
from uq_core.inputs.checking import Finding, InputCheck
from uq_core.inputs.outages import INTACT, Outage
from uq_core.plugins.registry import discover
from uq_core.protocols import Model
from uq_core.runtime.disk_arrays import Scratch, scratch

CACHED_OUTAGES = 32
# An outage is calibrated while its first prediction waits, so it uses only so many windows.
OUTAGE_WINDOWS = 300


@dataclass(frozen=True, eq=False)
class Estimator:
    """A model with all that is fixed before calibration: its input check and its score."""

    model: Model
    check: InputCheck
    score: Score

    def under_outage(
        self, samples: Samples, outage: Outage, most: int | None = None
    ) -> tuple[Samples, Array]:
        """Return the windows as the model would get them in the outage, and their input scores.

        Only windows whose own gaps lie within the outage take part, and at most `most` of them.
        """
        gaps = np.isnan(samples.inputs).reshape(len(samples), -1, samples.inputs.shape[-1])
        rows = np.flatnonzero(~(gaps & ~outage.mask(gaps.shape[1:])).any(axis=(1, 2)))
        if most is not None and len(rows) > most:
            rows = rows[np.linspace(0, len(rows) - 1, most).astype(int)]
        completed, findings = self.check.apply(samples.inputs[rows], outage)
        usable = np.flatnonzero([finding.usable for finding in findings])
        # A wild reading scores infinity. Kept, it would make every later alarm look ordinary.
        scores = np.array([finding.score for finding in findings])
        kept = replace(samples.take(rows), inputs=completed).take(usable)
        return kept, scores[np.isfinite(scores)]

    def predictions(
        self, samples: Samples
    ) -> Iterator[tuple[slice, Array, PredictiveDistribution]]:
        """Yield each batch of completed windows with its truths and its prediction."""
        for batch in samples.targets.batches():
            yield batch, samples.targets.read(batch), self.model.predict(samples.inputs[batch])

    def scores(self, samples: Samples) -> tuple[Scratch, Array]:
        """Return the conformal scores of completed windows, and the mean scale at each point."""
        scores = scratch(samples.targets.shape, np.float64)
        total = np.zeros(self.score.weights.shape)
        for batch, truths, predicted in self.predictions(samples):
            scores[batch] = self.score.of(truths, predicted)
            total += predicted.scale.sum(axis=0)
        return scores, total / max(1, len(samples))


def calibrate(
    estimator: Estimator,
    samples: Samples,
    method: Method,
    outage: Outage = INTACT,
    most: int | None = None,
) -> tuple[Calibration, Array]:
    """Calibrate for one outage. Also return the model's mean scale at each point.

    With `most`, use only so many windows, or twice what the level needs if that is more.
    """
    needed = method.rule.samples_needed(method.level, samples.targets.channels)
    completed, input_scores = estimator.under_outage(
        samples, outage, most and max(most, 2 * needed)
    )
    scores, mean_scale = estimator.scores(completed)
    calibration = Calibration.fit(method, estimator.score, scores)
    return replace(calibration, input_scores=input_scores), mean_scale


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one window. Without a band, `predicted` is None and `refusal` says why."""

    finding: Finding
    calibration: Calibration  # against whose inputs the window's are ranked
    predicted: PredictiveDistribution | None = None  # of (points, channels)
    thresholds: Array | None = None
    outages: tuple[Outage, ...] = ()  # those whose bands this one contains
    refusal: str = ""

    @property
    def p_value(self) -> float:
        ranked = self.finding.usable or self.finding.score > 1
        return self.calibration.p_value(self.finding.score) if ranked else np.nan

    @property
    def reason(self) -> str:
        return "; ".join(filter(None, (self.refusal, *self.finding.remarks)))

    def status(self, alarm_rate: float) -> str:
        finding, rate = self.finding, max(alarm_rate, self.calibration.least_p_value)
        if finding.score > 1 and (not finding.usable or self.p_value <= rate):
            return "suspect"
        # An oddity that calibration windows share raises no alarm, but it is not `ok` either.
        return "degraded" if finding.missing or finding.score > 1 else "ok"

    def within_promise(self, alarm_rate: float) -> bool:
        """A reading that was set aside may have been true, and the band would not know of it."""
        doubted = self.finding.faulty or self.status(alarm_rate) == "suspect"
        return self.predicted is not None and not doubted

    def limits(self, multiplier: float = 1.0) -> tuple[Array, Array]:
        """The lower and upper limits of a window that has a band."""
        assert self.predicted is not None and self.thresholds is not None
        return self.calibration.score.limits(self.predicted, self.thresholds * multiplier)


class CalibratedModel:
    """Predicts windows. An outage is calibrated on `samples()` when it first occurs."""

    def __init__(
        self, estimator: Estimator, calibration: Calibration, samples: Callable[[], Samples]
    ) -> None:
        self.estimator, self.calibration, self.samples = estimator, calibration, samples
        self._for_outage = lru_cache(CACHED_OUTAGES)(self._calibrate)

    @cached_property
    def method(self) -> Method:
        """Found on first use, so that a run predicts without its calibrator's plugin."""
        return discover().method(self.calibration.method, self.calibration.level)

    def predict(self, inputs: Array) -> list[Outcome]:
        completed, findings = self.estimator.check.apply(inputs)
        usable = [sample for sample, finding in enumerate(findings) if finding.usable]
        outcomes = [Outcome(finding, self.calibration, refusal=NO_BAND) for finding in findings]
        if usable:
            predicted = self.estimator.model.predict(completed[usable])
            for at, sample in enumerate(usable):
                outcomes[sample] = self._with_band(findings[sample], predicted[at])
        return outcomes

    def _calibrate(self, outage: Outage) -> Calibration | str:
        """Return the outage's calibration, or why there can be none."""
        if outage == INTACT:
            return self.calibration
        try:
            return calibrate(self.estimator, self.samples(), self.method, outage, OUTAGE_WINDOWS)[0]
        except RunFolderError:
            raise
        except InputError as error:
            return str(error).rstrip(".")

    def _with_band(self, finding: Finding, predicted: PredictiveDistribution) -> Outcome:
        # The window's own outage keeps the promise while its sensors are sound. The one without
        # the sensors that were set aside keeps it when they really have failed.
        outages = tuple(dict.fromkeys([finding.outage, finding.outage.without(finding.faulty)]))
        found = []
        for calibration in map(self._for_outage, outages):
            if isinstance(calibration, str):
                why = f"{NO_BAND} for this outage ({calibration})"
                return Outcome(finding, self.calibration, refusal=why)
            found.append(calibration)
        thresholds = reduce(np.maximum, (calibration.thresholds for calibration in found))
        return Outcome(finding, found[0], predicted, thresholds, outages)
