"""From predictions and truths to thresholds, and from thresholds back to limits."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.backtest import backtest
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.conformal.scoring import Scored, score_batches
from uq_core.errors import InputError
from uq_core.workflows.own_model.units import Units, periods

_EPSILON = float(np.finfo(np.float64).eps)
_LEAST_HALF_WIDTH = 1e-150  # of quantiles that have moved together


@dataclass(frozen=True, eq=False)
class Fitting:
    """Truths and predictions of (samples, points, channels), and how to calibrate them."""

    method: Method
    score: Score
    truths: Array
    predicted: PredictiveDistribution
    units: Units
    additive: bool  # the scale is half the distance of two quantiles, which move by an offset

    def in_parts(self, parts: list[Array | slice]) -> tuple[Calibration, Array | None]:
        """Calibrate each set of points by itself. Return the whole, and any offsets.

        The whole tells of the part with the fewest samples, and of the largest margin.
        """
        thresholds, offsets = np.full((2, *self.score.present.shape), np.nan)
        found = []
        for number, points in enumerate(parts, 1):
            if not self.score.counted[points].any():  # such as a masked first state
                continue
            try:
                own, offsets[points] = self._at(points)._fitted()
            except InputError as error:
                where = f"At step {number}: " if len(parts) > 1 else ""
                raise InputError(f"{where}{error}") from None
            thresholds[points] = own.thresholds
            found.append(own)
        whole = replace(
            max(found, key=lambda own: len(own.promise)),  # any words on gaps are kept
            score=self.score,
            thresholds=thresholds,
            samples=min(own.samples for own in found),
            backtest=max(
                (own.backtest for own in found if own.backtest),
                key=lambda own: own["margin"],
                default=None,
            ),
        )
        return whole, offsets if self.additive else None

    def _at(self, points: Array | slice) -> "Fitting":
        truths, predicted = self.truths[:, points], self.predicted[:, points]
        return replace(
            self, score=_score_at(self.score, points), truths=truths, predicted=predicted
        )

    def _fitted(self) -> tuple[Calibration, Array]:
        all_count = self.units.times is None and self.units.groups is None
        if all_count and not np.isnan(self.truths.max()):  # large arrays are then not copied
            return self._on(self.truths, self.predicted)[:2]
        rows = self.units.chosen(self.truths, self.score)
        self.method.require(len(rows), self.truths.shape[2])
        truths, predicted = self.truths[rows], self.predicted[rows]
        calibration, offsets, scored = self._on(truths, predicted)
        if self.units.times is not None:
            if self.additive:  # the margin multiplies the width that the offsets give
                scored = score_batches(
                    self.score, [(truths, moved(predicted, offsets))], truths.shape
                )
            blocks = periods(self.units.times[rows])
            found = backtest(
                self.method, scored.values, calibration.thresholds, self.score.weights, blocks
            )
            calibration = calibration.widened(found)
        return calibration, offsets

    def _on(
        self, truths: Array, predicted: PredictiveDistribution
    ) -> tuple[Calibration, Array, Scored]:
        if not self.additive:
            scored = score_batches(self.score, [(truths, predicted)], truths.shape)
            return Calibration.fit(self.method, scored), np.zeros(truths.shape[1:]), scored
        # The score of Romano, Patterson and Candès (2019) is negative between the quantiles. Rules
        # take no negative scores, and a rank is the same after a shift.
        unscaled = replace(self.score, floor=np.zeros(1), relative_floor=0)
        beyond = unscaled.of(truths, PredictiveDistribution(predicted.mean, np.ones(1)))
        beyond -= np.where(self.score.present, predicted.scale, 0)
        shift = np.abs(predicted.scale).max(axis=(0, 1), where=self.score.present, initial=0)
        scored = Scored(self.score, beyond + shift, bool(np.isnan(beyond.max())))
        calibration = Calibration.fit(self.method, scored)
        offsets = calibration.thresholds - shift + 8 * _EPSILON * (calibration.thresholds + shift)
        ones = np.where(self.score.present, 1.0, np.nan)
        return replace(calibration, thresholds=ones), offsets, scored


def moved(predicted: PredictiveDistribution, offsets: Array | None) -> PredictiveDistribution:
    """With both quantiles moved outward by the offsets, if there are any."""
    if offsets is None:
        return predicted
    return replace(predicted, scale=np.maximum(predicted.scale + offsets, _LEAST_HALF_WIDTH))


def limits_in_parts(
    calibration: Calibration, parts: list[Array | slice], predicted: PredictiveDistribution
) -> tuple[Array, Array]:
    if len(parts) == 1:
        return calibration.limits(predicted)
    lower, upper = np.empty((2, *predicted.mean.shape))
    for points in parts:
        score = _score_at(calibration.score, points)
        own = score.limits(predicted[:, points], calibration.thresholds[points])
        lower[:, points], upper[:, points] = own
    return lower, upper


def _score_at(score: Score, points: Array | slice) -> Score:
    """A floor that is relative to the field's scale is then relative to that of these points."""
    return replace(score.at(points), relative_floor=score.relative_floor)
