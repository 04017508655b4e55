"""A model with bands that are calibrated for whichever sensors a window has."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.reasons import Cause, Reason
from uq_core.conformal.score import Score
from uq_core.data.dataset import Samples
from uq_core.data.task import Observations
from uq_core.errors import InputError, RunFolderError
from uq_core.inputs.checking import Finding
from uq_core.inputs.outages import INTACT, UNDATED, Outage
from uq_core.plugins.registry import discover
from uq_core.sensor.calibrating.held_out import Estimate, Estimator, HeldOut
from uq_core.sensor.calibrating.safeguards import NO_SAFEGUARDS, Safeguards
from uq_core.sensor.calibrating.thresholds import calibrate_outage

CACHED_OUTAGES = 32


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one window. Without a band, `predicted` is None and `refusal` says why."""

    finding: Finding
    calibration: Calibration  # against whose inputs the window's are ranked
    undated: bool  # the readings lack the dates that the model could use
    predicted: Estimate | None = None  # of (points, channels)
    thresholds: Array | None = None
    outages: tuple[Outage, ...] = ()  # those whose bands this one contains
    refusal: Reason | None = None
    beyond_bound: bool = False  # the model speaks against an inferred bound, which is then dropped
    safeguards: Safeguards = NO_SAFEGUARDS
    own_readings: Array | None = None  # at the safeguards' own points; NaN unless believed

    @property
    def p_value(self) -> float:
        ranked = self.finding.usable or self.finding.score > 1
        return self.calibration.p_value(self.finding.score) if ranked else np.nan

    @property
    def score(self) -> Score:
        """With the bounds that hold for this window."""
        return self.calibration.score.certain if self.beyond_bound else self.calibration.score

    def is_alarming(self, alarm_rate: float) -> bool:
        """An oddity that the calibration windows share raises no alarm."""
        finding, rate = self.finding, max(alarm_rate, self.calibration.least_p_value)
        return finding.score > 1 and (not finding.usable or self.p_value <= rate)

    def interval(self, multipliers: Array | float = 1.0, contradicted: bool = False) -> list[Array]:
        """The mean and the limits of a window that has a band.

        Once a truth has `contradicted` them, it trusts no inferred bound and no perfect sensor.
        """
        assert self.predicted is not None and self.thresholds is not None
        score = self.score.certain if contradicted else self.score
        fields = [self.predicted.mean, *score.limits(self.predicted, self.thresholds * multipliers)]
        if (own := self.safeguards.own) is not None and self.own_readings is not None:
            fields[0] = fields[0].copy()
            before = [field.flat[own.places] for field in fields]
            after = own.joined(self.own_readings, before, score.certain.bounds, not contradicted)
            for field, values in zip(fields, after, strict=True):
                field.flat[own.places] = values
        return fields

    def perfect_readings(self) -> tuple[Array, Array]:
        """The limits that perfect sensors set, as (points, channels) that are NaN elsewhere."""
        limits = np.full((2, *self.score.present.shape), np.nan)
        if (own := self.safeguards.own) is not None and self.own_readings is not None:
            blanks = [limits[0].flat[own.places]] * 3
            pinned = own.joined(self.own_readings, blanks, self.score.certain.bounds, True)[1:]
            for limit, values in zip(limits, pinned, strict=True):
                limit.flat[own.places] = values
        return limits[0], limits[1]

    def contradicted_by(self, truth: Array, read: Callable[[Array], Array] = np.asarray) -> Array:
        """Mark the true values that pass an inferred bound or differ from a perfect reading.

        `read` takes a field to the places of the truth, if those are probes.
        """
        return self.calibration.score.beyond(truth) | self.ruled_out(truth, read)

    def ruled_out(self, truth: Array, read: Callable[[Array], Array]) -> Array:
        """Those of them that this window's band cannot cover, however far it is widened."""
        marks = self.score.beyond(truth)
        if self.own_readings is not None:
            lower, upper = map(read, self.perfect_readings())
            marks |= (truth < lower) | (truth > upper)
        return marks

    def limits(self, multiplier: float = 1.0) -> list[Array]:
        """The lower and the upper limit of `interval`."""
        return self.interval(multiplier)[1:]

    def outside_own_band(self, multipliers: Array | float) -> list[int]:
        """The sensors whose readings the band at their own points misses by too much."""
        if (own := self.safeguards.own) is None or self.own_readings is None:
            return []
        assert self.predicted is not None and self.thresholds is not None
        points, channels = np.divmod(own.places, self.thresholds.shape[1])
        thresholds = self.thresholds * np.maximum(multipliers, 1)
        limits = self.score.limits_at(points, self.predicted, thresholds)
        lower, upper = (limit[np.arange(len(points)), channels] for limit in limits)
        scores = self.safeguards.outside_own_band(self.own_readings, lower, upper)
        return own.sensors[scores > 1].tolist()


class CalibratedModel:
    """Predicts windows. An outage is calibrated on `held_out()` when it first occurs."""

    def __init__(
        self,
        estimator: Estimator,
        calibration: Calibration,
        held_out: Callable[[], HeldOut],
        undated: Calibration | None = None,
        safeguards: Safeguards = NO_SAFEGUARDS,
    ) -> None:
        """`undated` is for readings without dates, where the model has calendar terms."""
        self.estimator, self.calibration, self.held_out = estimator, calibration, held_out
        self.complete = {INTACT: calibration, UNDATED: undated or calibration}
        self.safeguards = safeguards
        self._for_outage = lru_cache(CACHED_OUTAGES)(self._calibrate)

    @cached_property
    def method(self) -> Method:
        """Found on first use, so that a run predicts without its calibrator's plugin."""
        return discover().method(self.calibration.method, self.calibration.level)

    def without_outage(self, observed: Observations) -> Outage:
        """What these readings lack even if they have every sensor: their dates, or nothing."""
        return UNDATED if self.estimator.uses_dates and observed.times is None else INTACT

    def predict(self, observed: Observations, believe: bool = False) -> list[Outcome]:
        """With `believe`, no reading is set aside."""
        completed, findings = self.estimator.check.apply(
            observed.inputs, observed.repeats, None, believe
        )
        usable = [sample for sample, finding in enumerate(findings) if finding.usable]
        undated, refusal = self.without_outage(observed).undated, Reason(Cause.NO_BAND)
        outcomes = [
            Outcome(found, self.calibration, undated, refusal=refusal) for found in findings
        ]
        if usable:
            times = None if observed.times is None else observed.times[usable]
            predicted = self.estimator.predict(completed[usable], times)
            beyond = self.safeguards.beyond_bound(self.calibration.score, predicted) > 1
            for at, sample in enumerate(usable):
                window = observed.inputs[sample]
                outcomes[sample] = self._with_band(
                    outcomes[sample], window, predicted[at], beyond[at]
                )
        return outcomes

    def outcomes(self, samples: Samples) -> Iterator[tuple[Array, Outcome]]:
        """Yield each sample's true field, with what the service would make of its readings."""
        observed = Observations.of(samples)
        for batch in samples.targets.batches():
            found = self.predict(observed.take(batch), self.estimator.believes_samples)
            yield from zip(samples.targets.read(batch), found, strict=True)

    def _calibrate(self, outage: Outage) -> Calibration | str:
        """Return the outage's calibration, or why there can be none."""
        if outage in self.complete:
            return self.complete[outage]
        intact = self.complete[Outage(undated=outage.undated)]
        own = self.safeguards.own
        unread = (
            [] if own is None else own.places[np.isin(own.sensors, list(outage.sensors))].tolist()
        )
        try:
            held = self.held_out()
            return calibrate_outage(self.estimator, held, self.method, outage, intact, unread)
        except RunFolderError:
            raise
        except InputError as error:
            return str(error).rstrip(".")

    def _with_band(
        self, outcome: Outcome, window: Array, predicted: Estimate, beyond_bound: bool
    ) -> Outcome:
        # The window's own outage keeps the promise while its sensors are sound. The one without
        # the sensors that were set aside keeps it when they really have failed.
        finding = outcome.finding
        outage = replace(finding.outage, undated=outcome.undated)
        outages = tuple(dict.fromkeys([outage, outage.without(finding.faulty)]))
        found = []
        for calibration in map(self._for_outage, outages):
            if isinstance(calibration, str):
                refusal = Reason(Cause.NO_BAND_FOR_OUTAGE, facts={"why": calibration})
                return replace(outcome, refusal=refusal)
            found.append(calibration)
        if beyond_bound:
            free = self.calibration.score.certain.bounded(predicted.unbounded)
            predicted = replace(predicted, mean=free)
        readings = None
        if (own := self.safeguards.own) is not None:
            last = window[-1].astype(np.float64)
            last[list(finding.faulty)] = np.nan
            readings = last[own.sensors]
        return Outcome(
            finding,
            found[0],
            outcome.undated,
            predicted,
            reduce(np.maximum, (calibration.thresholds for calibration in found)),
            outages,
            beyond_bound=bool(beyond_bound),
            safeguards=self.safeguards,
            own_readings=readings,
        )
