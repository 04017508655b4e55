"""A model with bands that are calibrated for whichever sensors a window has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import NO_BAND
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.score import PredictiveDistribution
from uq_core.errors import InputError, RunFolderError
from uq_core.inputs.checking import Finding
from uq_core.inputs.outages import INTACT, UNDATED, Outage
from uq_core.io.queries import Query
from uq_core.plugins.registry import discover
from uq_core.sensor.calibrating import calibrate_outage
from uq_core.sensor.estimator import Estimator, HeldOut

CACHED_OUTAGES = 32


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

    @property
    def within_promise(self) -> bool:
        """An unusual reading may be true even if it was set aside, and the band cannot know."""
        return self.predicted is not None and self.finding.score <= 1

    def limits(self, multiplier: float = 1.0) -> tuple[Array, Array]:
        """The lower and upper limits of a window that has a band."""
        assert self.predicted is not None and self.thresholds is not None
        return self.calibration.score.limits(self.predicted, self.thresholds * multiplier)


class CalibratedModel:
    """Predicts windows. An outage is calibrated on `held_out()` when it first occurs."""

    def __init__(
        self,
        estimator: Estimator,
        calibration: Calibration,
        held_out: Callable[[], HeldOut],
        undated: Calibration | None = None,
    ) -> None:
        """`undated` is for readings without dates, where the model has calendar terms."""
        self.estimator, self.calibration, self.held_out = estimator, calibration, held_out
        self.complete = {INTACT: calibration, UNDATED: undated or calibration}
        self._for_outage = lru_cache(CACHED_OUTAGES)(self._calibrate)

    @cached_property
    def method(self) -> Method:
        """Found on first use, so that a run predicts without its calibrator's plugin."""
        return discover().method(self.calibration.method, self.calibration.level)

    def without_outage(self, query: Query) -> Outage:
        """What these readings lack even if they have every sensor: their dates, or nothing."""
        return UNDATED if self.estimator.uses_dates and query.times is None else INTACT

    def predict(self, query: Query, believe: bool = False) -> list[Outcome]:
        """With `believe`, no reading is set aside."""
        completed, findings = self.estimator.check.apply(query.inputs, query.repeats, None, believe)
        usable = [sample for sample, finding in enumerate(findings) if finding.usable]
        outcomes = [Outcome(finding, self.calibration, refusal=NO_BAND) for finding in findings]
        if usable:
            times = None if query.times is None else query.times[usable]
            predicted = self.estimator.predict(completed[usable], times)
            undated = self.without_outage(query).undated
            for at, sample in enumerate(usable):
                outcomes[sample] = self._with_band(findings[sample], predicted[at], undated)
        return outcomes

    def _calibrate(self, outage: Outage) -> Calibration | str:
        """Return the outage's calibration, or why there can be none."""
        if outage in self.complete:
            return self.complete[outage]
        intact = self.complete[Outage(undated=outage.undated)]
        try:
            return calibrate_outage(self.estimator, self.held_out(), self.method, outage, intact)
        except RunFolderError:
            raise
        except InputError as error:
            return str(error).rstrip(".")

    def _with_band(
        self, finding: Finding, predicted: PredictiveDistribution, undated: bool
    ) -> Outcome:
        # The window's own outage keeps the promise while its sensors are sound. The one without
        # the sensors that were set aside keeps it when they really have failed.
        own = replace(finding.outage, undated=undated)
        outages = tuple(dict.fromkeys([own, own.without(finding.faulty)]))
        found = []
        for calibration in map(self._for_outage, outages):
            if isinstance(calibration, str):
                why = f"{NO_BAND} for this outage ({calibration})"
                return Outcome(finding, self.calibration, refusal=why)
            found.append(calibration)
        thresholds = reduce(np.maximum, (calibration.thresholds for calibration in found))
        return Outcome(finding, found[0], predicted, thresholds, outages)
