"""How a study's band did on designs that it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.designs.bands import DesignBands
from uq_core.conformal.designs.trial import Trial
from uq_core.conformal.guarantee import Guarantee
from uq_core.conformal.method import Method
from uq_core.data.geometry import Quantity
from uq_core.evaluation.assessment import mean_relative_l2
from uq_core.evaluation.promise import judged


@dataclass(frozen=True, eq=False)
class DesignTest:
    """Trials, each with margins to which it did not contribute."""

    trials: Sequence[Trial]
    bands: Sequence[DesignBands]
    bounds: Array

    @classmethod
    def of(
        cls, calibration: Sequence[Trial], test: Sequence[Trial], method: Method, bounds: Array
    ) -> "DesignTest":
        """With no test part, each calibration design is tested against all the others."""
        if test:
            return cls(test, [DesignBands.fit(calibration, method, False)] * len(test), bounds)
        others = ([other for other in calibration if other is not own] for own in calibration)
        return cls(calibration, [DesignBands.fit(own, method, False) for own in others], bounds)

    def limits(self, at: int) -> Array:
        """(2, points, channels), at the points that this trial has kept."""
        _, mean, scale = self.trials[at].points
        limits = self.bands[at].limits(mean[None], scale[None], self.trials[at].marks)
        return np.clip(limits, *self.bounds)

    def peaks(self) -> Array:
        """(4, designs, channels): the true peak, the predicted one, and the limits."""
        rows = []
        for trial, bands in zip(self.trials, self.bands, strict=True):
            truth, value, scale = trial.quantities
            limits = np.clip(bands.quantity_limits(value[None], scale[None]), *self.bounds)
            rows.append([truth[0], value[0], *limits[:, 0]])
        return np.swapaxes(rows, 0, 1)

    def metrics(
        self, method: Method, guarantee: Guarantee, channels: Sequence[Quantity]
    ) -> dict[str, Any]:
        """For metrics.json. Each design counts the same, however many points it has."""
        alpha = method.level.alpha
        means = []
        kept = []
        for at, trial in enumerate(self.trials):
            truth = trial.points[0]
            lower, upper = self.limits(at)
            beyond = np.maximum(np.maximum(lower - truth, truth - upper), 0)
            width = upper - lower
            hot = trial.extreme_scores[0] <= self._at_hottest(at)
            each = beyond == 0, width, width + 2 / alpha * beyond, hot
            means.append([own.mean(axis=0) for own in each])
            # A few bad points may have escaped the sample of a large mesh, but not its scores.
            missed = trial.scores > self.bands[at].field.scores[0, 0]
            missed = beyond > 0 if method.loss_is_share else missed
            kept.append(1 - method.loss(missed, np.ones(missed.shape)))
        errors = np.array([trial.errors for trial in self.trials])
        parts = errors, np.array(means), self.peaks().swapaxes(0, 1)
        found = _figures(*parts)
        if len(channels) > 1:
            alone = (_figures(*(own[..., [at]] for own in parts)) for at in range(len(channels)))
            found["channels"] = {
                own.name: figures for own, figures in zip(channels, alone, strict=True)
            }
        return found | {"promised": judged(np.array(kept), method.risk, guarantee, False, 0)}

    def _at_hottest(self, at: int) -> Array:
        bands = self.bands[at]
        return np.maximum(bands.field.scores[0, 0], bands.highest.scores[0, 0])


def relative_errors(trials: Sequence[Trial]) -> Array:
    """(designs,): the relative L2 error, averaged over the channels."""
    squares, _, _, energies = np.stack([trial.errors for trial in trials], axis=1)
    return np.sqrt(squares / np.maximum(energies, 1e-300)).mean(axis=1)


def _figures(errors: Array, means: Array, peaks: Array) -> dict[str, Any]:
    """Each array is (designs, 4, channels)."""
    squares, absolute, largest, energies = errors.swapaxes(0, 1)
    covered, width, score, hot = means.swapaxes(0, 1)
    truth, value, lower, upper = peaks.swapaxes(0, 1)
    return {
        "relative_l2": mean_relative_l2(squares.sum(axis=1), energies.sum(axis=1)),
        "rmse": float(np.sqrt(squares.mean())),
        "mae": float(absolute.mean()),
        "max_error": float(largest.max()),
        "coverage": float(covered.mean()),
        "min_coverage": float(covered.mean(axis=1).min()),
        "mean_width": float(width.mean()),
        "interval_score": float(score.mean()),
        "hot_coverage": float(hot.mean()),
        "peak_error": float(np.abs(value - truth).mean()),
        "peak_coverage": float(np.mean((lower <= truth) & (truth <= upper))),
        "peak_width": float(np.mean(upper - lower)),
    }
