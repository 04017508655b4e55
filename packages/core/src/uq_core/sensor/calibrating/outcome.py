"""One window's prediction with its thresholds, and the limits that follow from them.

`interval` and `outside_own_band` also take many windows at once, and an export follows them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.reasons import Reason
from uq_core.conformal.score import Score
from uq_core.inputs.checking import Finding
from uq_core.inputs.outages import Outage
from uq_core.predictors.base import Estimate
from uq_core.sensor.calibrating.safeguards import NO_SAFEGUARDS, Safeguards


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

    @property
    def has_perfect_sensors(self) -> bool:
        own = self.safeguards.own
        return own is not None and self.own_readings is not None and bool(own.exact.any())

    def is_alarming(self, alarm_rate: float) -> bool:
        """An oddity that the calibration windows share raises no alarm."""
        rate = max(alarm_rate, self.calibration.least_p_value)
        return self.finding.score > 1 and (not self.finding.usable or self.p_value <= rate)

    def interval(self, multipliers: Array | float = 1.0, contradicted: bool = False) -> list[Array]:
        """The mean and the limits of a window that has a band.

        Once a truth has `contradicted` them, it trusts no inferred bound and no perfect sensor.
        """
        assert self.predicted is not None and self.thresholds is not None
        score = self.score.certain if contradicted else self.score
        limits = score.limits(self.predicted, self.thresholds * multipliers)
        if self.own_readings is None:
            return [self.predicted.mean, *limits]
        return self._with_readings([self.predicted.mean.copy(), *limits], not contradicted)

    def limits(self, multiplier: float = 1.0) -> list[Array]:
        """The lower and the upper limit of `interval`."""
        return self.interval(multiplier)[1:]

    def perfect_readings(self) -> list[Array]:
        """The limits that perfect sensors set, as (points, channels) that are NaN elsewhere."""
        blanks = list(np.full((3, *self.score.present.shape), np.nan))
        return self._with_readings(blanks, trusted=True)[1:]

    def contradicted_by(self, truth: Array, read: Callable[[Array], Array] = np.asarray) -> Array:
        """Mark the true values that pass an inferred bound or differ from a perfect reading.

        `read` takes a field to the places of the truth, if those are probes.
        """
        return self.calibration.score.beyond(truth) | self.ruled_out(truth, read)

    def ruled_out(self, truth: Array, read: Callable[[Array], Array]) -> Array:
        """Those of them that this window's band cannot cover, however far it is widened."""
        marks = self.score.beyond(truth)
        if self.has_perfect_sensors:
            lower, upper = map(read, self.perfect_readings())
            marks |= (truth < lower) | (truth > upper)
        return marks

    def outside_own_band(self, multipliers: Array | float) -> Array:
        """For each own point, whether the band there misses the reading by too much."""
        own = self.safeguards.own
        assert own is not None and self.own_readings is not None
        assert self.predicted is not None and self.thresholds is not None
        points, channels = np.divmod(own.places, self.thresholds.shape[1])
        thresholds = self.thresholds * np.maximum(multipliers, 1)
        limits = self.score.limits_at(points, self.predicted, thresholds)
        lower, upper = (limit[..., np.arange(len(points)), channels] for limit in limits)
        return self.safeguards.outside_own_band(self.own_readings, lower, upper) > 1

    def _with_readings(self, band: list[Array], trusted: bool) -> list[Array]:
        """Change the mean and the limits in place, so that they agree with the readings."""
        own = self.safeguards.own
        assert own is not None and self.own_readings is not None
        before = list(map(self.safeguards.at_own, band))
        after = own.joined(self.own_readings, before, self.score.certain.bounds, trusted)
        for field, values in zip(band, after, strict=True):
            field[..., *np.divmod(own.places, field.shape[-1])] = values
        return band
