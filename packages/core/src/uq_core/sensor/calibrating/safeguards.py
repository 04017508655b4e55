"""Tests of a window against its own prediction, with tolerances from unseen samples.

Each score is over 1 where it speaks against the promise. The scores are formulas, so that an
exported file holds the very same ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.data.task import Task
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.outages import INTACT
from uq_core.inputs.tolerances import MARGIN
from uq_core.predictors.base import Estimate
from uq_core.predictors.filled import Filled
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.sensor.calibrating.interpolation_error import InterpolationError
from uq_core.sensor.calibrating.own_points import OwnPoints

_MOST_SAMPLES = 2000
_MOST_VALUES = 2**22
_SURVEYED_POINTS = 256
_LEAST_TOLERANCE = 0.5  # in half-widths


@dataclass(frozen=True, eq=False)
class Safeguards:
    """A test that has no tolerance passes."""

    surveyed: Array | None = None  # the points that stand for the field
    half_widths: Array | None = None  # (channels,): their mean
    excess: Array | None = None  # (1,): tolerated of a reading beyond its band, in half-widths
    overshoot: Array | None = None  # (channels,): tolerated of a mean beyond an inferred bound
    own: OwnPoints | None = None
    interpolation: InterpolationError | None = None

    @classmethod
    def measure(
        cls, predictor: Filled, held: HeldOut, calibration: Calibration, alarm_rate: float
    ) -> "Safeguards":
        """Predict some of the complete calibration windows again."""
        score = calibration.score
        alpha = calibration.level.alpha
        least = min(200, round(2 / alpha))
        most = max(least, min(_MOST_SAMPLES, _MOST_VALUES // score.weights.size))
        held = _as_read(predictor, held).under(INTACT, predictor, most)
        truths = held.samples.targets.read()
        counted = np.flatnonzero(score.counted.any(axis=1) & score.present.all(axis=1))
        if len(counted) == 0:
            return cls()
        found = cls(
            surveyed=counted[evenly(len(counted), _SURVEYED_POINTS)],
            own=OwnPoints.find(held.samples, truths, alarm_rate),
        )
        parts: list[tuple[Array, ...]] = []
        for _, predicted in held.predictions(predictor):
            lower, upper = score.limits(predicted, calibration.thresholds)
            half_widths = (upper - lower)[:, found.surveyed].mean(axis=1) / 2
            sizes = found.sizes(score, predicted)
            overshoots = found._overshoots(score, predicted)
            parts.append((half_widths, sizes, overshoots, *map(found.at_own, (lower, upper))))
        half_widths, sizes, overshoots, lower, upper = map(np.concatenate, zip(*parts, strict=True))

        sizes /= (calibration.backtest or {}).get("margin", 1)
        geometry = held.samples.layout.geometry
        interpolation = InterpolationError.measure(geometry, truths, sizes, alpha)
        usual = half_widths.mean(axis=0)
        found = replace(found, half_widths=usual + 1e-300, interpolation=interpolation)
        if score.inferred is not None:
            least = _LEAST_TOLERANCE * usual
            seen = overshoots.max(axis=0)
            # A model of a field that really stops at its bound runs far past it as a rule.
            tolerated = np.maximum(MARGIN * seen + 2 * (seen - least).clip(min=0), least)
            found = replace(found, overshoot=tolerated + 1e-300)
        if found.own is not None:
            readings = held.samples.inputs[:, -1, found.own.sensors]
            worst = found._excesses(readings, lower, upper).max(axis=1)
            rare = np.quantile(worst, [1 - alarm_rate], method="higher")
            found = replace(found, excess=np.maximum(MARGIN * rare, _LEAST_TOLERANCE))
        return found

    def frozen(self, check: InputCheck, repeats: Array) -> Array:
        """(windows, sensors): how long each has kept one reading, if that cannot be real.

        One sensor that nothing vouches for may be a closed valve, but most of them at once are not.
        """
        scores = repeats / check.tolerances.repeats * check.measured
        in_field = check.predictable.copy()
        if check.kind.step is not None:
            in_field[[] if self.own is None else self.own.sensors] = True
            most = 2 * (scores > 1).astype(np.float64).sum(axis=1) > check.measured.sum()
            return np.where(most[:, None], scores, scores * in_field)
        return scores * in_field

    def outside_own_band(self, readings: Array, lower: Array, upper: Array) -> Array:
        """From the readings and the limits at the own points. It is NaN where one is missing."""
        return self._excesses(readings, lower, upper) / self.excess

    def beyond_bound(self, score: Score, predicted: Estimate) -> Array:
        """(windows,): how far the model itself puts the field beyond a bound that was inferred."""
        if self.overshoot is None:
            return np.zeros(len(predicted.mean))
        return (self._overshoots(score, predicted) / self.overshoot).max(axis=1)

    def sizes(self, score: Score, predicted: PredictiveDistribution) -> Array:
        """(..., channels): the mean scale, with which the error of interpolating grows."""
        assert self.surveyed is not None
        floor = np.broadcast_to(score.floor, score.present.shape)[self.surveyed]
        both = predicted.scale[..., self.surveyed, :] + predicted.above[..., self.surveyed, :]
        return np.maximum(both / 2, floor).mean(axis=-2)

    def unread(self, score: Score) -> Array:
        """(points, channels): the values that no sensor reads, or all if that leaves none."""
        unread = score.present.copy()
        unread.flat[[] if self.own is None else self.own.places] = False
        return np.where((unread & score.counted).any(axis=0), unread, score.present)

    def at_own(self, fields: Array) -> Array:
        """(..., points, channels) -> (..., own points)"""
        places = np.empty(0, dtype=int) if self.own is None else self.own.places
        return fields[..., *np.divmod(places, fields.shape[-1])]

    def own_readings(self, readings: Array) -> Array | None:
        """(..., sensors) -> (..., own points), if there are any."""
        return None if self.own is None else readings[..., self.own.sensors]

    def _excesses(self, readings: Array, lower: Array, upper: Array) -> Array:
        own = self.own
        assert own is not None and self.half_widths is not None
        # A model copies a reading so well that the band there is no measure of what matters.
        usual = self.half_widths[own.places % len(self.half_widths)]
        return own.excess(readings, lower, upper) / np.maximum((upper - lower) / 2, usual)

    def _overshoots(self, score: Score, predicted: Estimate) -> Array:
        free = score.certain.bounded(predicted.unbounded[:, self.surveyed])
        return np.sqrt(np.square(free - score.bounded(free)).mean(axis=1))


NO_SAFEGUARDS = Safeguards()


def _as_read(predictor: Filled, held: HeldOut) -> HeldOut:
    """Without windows that set a sensor aside, whose filled-in reading is not the instrument's."""
    _, findings = predictor.completed(Task.of(held.samples))
    sound = np.flatnonzero([not (found.faulty or found.missing) for found in findings])
    return held.take(sound) if len(sound) else held
