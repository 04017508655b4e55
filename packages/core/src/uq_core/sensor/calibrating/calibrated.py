"""A predictor with bands that are calibrated for whichever sensors a window has."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, reduce

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.dataset import Samples
from uq_core.data.task import Task
from uq_core.errors import InputError, RunFolderError
from uq_core.inputs.checking import Finding
from uq_core.inputs.outages import INTACT, UNDATED, Outage
from uq_core.plugins.registry import discover
from uq_core.predictors.base import Estimate
from uq_core.predictors.crossed import with_room
from uq_core.predictors.filled import Filled
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.calibrating.safeguards import NO_SAFEGUARDS, Safeguards
from uq_core.sensor.calibrating.thresholds import calibrate_outage

CACHED_OUTAGES = 32


class CalibratedModel:
    """Predicts windows. An outage is calibrated on `held_out()` when it first occurs."""

    def __init__(
        self,
        predictor: Filled,
        calibration: Calibration,
        held_out: Callable[[], HeldOut],
        undated: Calibration | None = None,
        safeguards: Safeguards = NO_SAFEGUARDS,
    ) -> None:
        """`undated` is for readings without dates, where the model has calendar terms."""
        self.predictor = predictor
        self.calibration = calibration
        self.held_out = held_out
        self.complete = {INTACT: calibration} | ({UNDATED: undated} if undated else {})
        self.safeguards = safeguards
        self._for_outage = lru_cache(CACHED_OUTAGES)(self._calibrate)

    @cached_property
    def method(self) -> Method:
        """Found on first use, so that a run predicts without its calibrator's plugin."""
        return discover().method(self.calibration.method, self.calibration.level)

    def predict(self, task: Task) -> list[Outcome]:
        completed, findings = self.predictor.completed(task)
        undated = UNDATED in self.complete and task.observed.times is None
        outcomes = {}
        usable = np.flatnonzero([finding.usable for finding in findings])
        if len(usable):
            predicted = self.predictor.predict_complete(completed.take(usable))
            beyond = self.safeguards.beyond_bound(self.calibration.score, predicted) > 1
            for at, sample in enumerate(usable.tolist()):
                given = findings[sample], undated, task.readings[sample]
                outcomes[sample] = self._with_band(*given, predicted[at], beyond[at])
        refusal = Reason(Cause.NO_BAND)
        return [
            outcomes.get(sample) or Outcome(found, self.calibration, undated, refusal=refusal)
            for sample, found in enumerate(findings)
        ]

    def outcomes(self, samples: Samples) -> Iterator[tuple[Array, Outcome]]:
        """Yield each sample's true field, with what the service would make of its readings."""
        task = Task.of(samples)
        for batch in samples.targets.batches():
            yield from zip(samples.targets.read(batch), self.predict(task.take(batch)), strict=True)

    def _calibrate(self, outage: Outage) -> Calibration | Reason:
        """Return the outage's calibration, or why there can be none."""
        if outage in self.complete:
            return self.complete[outage]
        intact = self.complete[Outage(undated=outage.undated)]
        own = self.safeguards.own
        unread = own.places[np.isin(own.sensors, list(outage.sensors))].tolist() if own else []
        try:
            held = self.held_out()
            return calibrate_outage(self.predictor, held, self.method, outage, intact, unread)
        except RunFolderError:
            raise
        except InputError as error:
            return Reason(Cause.NO_BAND_FOR_OUTAGE, facts={"why": str(error).rstrip(".")})

    def _with_band(
        self, finding: Finding, undated: bool, window: Array, predicted: Estimate, beyond: bool
    ) -> Outcome:
        outages = _outages(finding.outage, finding.faulty, undated)
        found = []
        for calibration in map(self._for_outage, outages):
            if isinstance(calibration, Reason):
                return Outcome(finding, self.calibration, undated, refusal=calibration)
            found.append(calibration)
        if beyond:
            free = self.calibration.score.certain.bounded(predicted.unbounded)
            predicted = replace(predicted, mean=free)
        thresholds = reduce(np.maximum, (calibration.thresholds for calibration in found))
        believed = window[-1].astype(np.float64)
        for sensor in finding.faulty:
            believed[..., sensor] = np.nan
        return Outcome(
            finding,
            found[0],
            undated,
            with_room(predicted[None], found, thresholds)[0] if predicted.members else predicted,
            thresholds,
            outages,
            beyond_bound=bool(beyond),
            safeguards=self.safeguards,
            own_readings=self.safeguards.own_readings(believed),
        )


@lru_cache(CACHED_OUTAGES)
def _outages(own: Outage, faulty: tuple[int, ...], undated: bool) -> tuple[Outage, ...]:
    """A window's own outage keeps the promise while its sensors are sound.

    The one without the sensors that were set aside keeps it when they really have failed.
    """
    own = replace(own, undated=undated)
    return tuple(dict.fromkeys([own, own.without(faulty)]))
