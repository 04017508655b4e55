"""`uq verify`: testing from a log alone whether a plant behaves like the training data.

Each sensor is predicted from the others, with a band for that reading. A plant like the training
data keeps most of its readings inside, and one unlike it does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, by_pattern, evenly, remembered
from uq_core.conformal.backtest import margin
from uq_core.data.relations import error_weights
from uq_core.data.splits import folds_in_order
from uq_core.inputs.tolerances import MARGIN

LEVEL = 0.95
_PENALTIES = (1e-8, 1e-5, 1e-3, 1e-1)  # for each window, on readings of unit spread
_MOST_FEATURES = 300
_LEAST_WINDOWS = 20
_MOST_WINDOWS = 10_000
_LEAST_EXPLAINED = 0.5
# The test of a log starts to reject about where so many windows have only this share inside.
_STRETCH = 150
_STRETCH_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class CrossCheck:
    centre: Array  # (sensors,)
    weights: Array  # (steps, sensors, sensors): from the last steps to each last reading's error
    reach: Array  # (sensors,): of the band, and NaN where the others cannot predict the sensor
    # Of the flattened steps and sensors, so that the test can do without a dead sensor.
    moments: Array | None = None
    penalties: Array | None = None

    @classmethod
    def fit(cls, windows: Array, measured: Array, ordered: bool) -> "CrossCheck | None":
        """Take (samples, steps, sensors) training windows. None if they allow no such test."""
        sensors = windows.shape[-1]
        windows = windows[:, -max(1, min(_MOST_FEATURES, len(windows) // 5) // sensors) :]
        windows = windows[~np.isnan(windows).any(axis=(1, 2))]
        if sensors < 2 or len(windows) < _LEAST_WINDOWS:
            return None
        windows = windows[evenly(len(windows), _MOST_WINDOWS)].astype(np.float64)
        centre = windows.mean(axis=(0, 1))
        spread = windows.std(axis=(0, 1))
        spread[spread == 0] = 1
        rows = ((windows - centre) / spread).reshape(len(windows), -1)
        blocks = [rows[fold.held] for fold in folds_in_order(len(rows))]
        moments = rows.T @ rows
        identity = np.eye(len(moments))
        others = [(moments - block.T @ block) / (len(rows) - len(block)) for block in blocks]

        def errors(penalty: float) -> list[Array]:
            return [
                np.abs(own @ error_weights(rest + penalty * identity, sensors))
                for own, rest in zip(blocks, others, strict=True)
            ]

        penalty = min(_PENALTIES, key=lambda p: np.log(np.vstack(errors(p)).mean(0) + 1e-12).sum())
        unseen = errors(penalty)
        reach = np.quantile(np.vstack(unseen), LEVEL, axis=0) + 1e-9
        if ordered:
            factors = np.array([np.quantile(block, LEVEL, axis=0) for block in unseen]) / reach
            reach *= [margin(column) for column in factors.T]
            reach *= _for_wandering(np.vstack(unseen) / reach)
        unexplained = (np.vstack(unseen) ** 2).mean(axis=0)
        variance = rows[:, -sensors:].var(axis=0)
        reach[~measured | (unexplained >= (1 - _LEAST_EXPLAINED) * variance)] = np.nan
        weights = error_weights(moments / len(rows) + penalty * identity, sensors)
        weights = weights.reshape(-1, sensors, sensors) / spread[:, None] * spread
        if np.isnan(reach).all():
            return None
        spreads = np.tile(spread, len(weights))
        moments *= np.outer(spreads, spreads) / len(rows)
        return cls(centre, weights, reach * spread, moments, penalty * spreads**2)

    def errors(self, windows: Array) -> Array:
        """(samples, sensors): each last reading less its prediction, in units of the band's reach.

        A sensor with no reading in the steps that are used is done without. Any other gap, like a
        sensor that the rest cannot predict, gives NaN.
        """
        windows = windows[:, -len(self.weights) :] - self.centre
        errors = np.tensordot(windows, self.weights, 2) / self.reach
        dead = np.all(np.isnan(windows), axis=1)
        if self.moments is not None and dead.any():
            for present, rows in by_pattern(~dead):
                if present.sum() > 1:
                    own = windows[rows][..., present]
                    errors[np.ix_(rows, present)] = np.tensordot(own, self._with_only(present), 2)
        return errors

    def steady_errors(self, offsets: Sequence[float]) -> Array:
        """(sensors,): the largest of `errors` that instruments with these offsets can explain."""
        effects = np.array(offsets)[:, None] * self.weights.sum(axis=0)
        return np.nan_to_num(3 * np.linalg.norm(effects, axis=0) / self.reach)

    @remembered
    def _with_only(self, present: Array) -> Array:
        """The weights of the present sensors, with reaches that grow as their errors do."""
        assert self.moments is not None and self.penalties is not None
        kept = np.tile(present, len(self.weights))
        count = present.sum()
        moments = self.moments[np.ix_(kept, kept)]
        weights = error_weights(moments + np.diag(self.penalties[kept]), count)
        usual = self.weights.reshape(len(kept), -1)[:, present]
        before, after = (
            (m @ w * w).sum(axis=0) for m, w in ((self.moments, usual), (moments, weights))
        )
        reach = self.reach[present] * np.sqrt(np.maximum(after / (before + 1e-300), 1))
        reach[after > (1 - _LEAST_EXPLAINED) * moments.diagonal()[-count:]] = np.nan
        return weights.reshape(-1, count, count) / reach


def _for_wandering(errors: Array) -> Array:
    """(sensors,): factors on the reach, so that no stretch of the record itself would be rejected.

    Instruments wander for months, and the backtest has allowed for that in the field's band. What
    two of them did, any may do next. A steady record gets no factor.
    """
    length = min(_STRETCH, len(errors))
    starts = range(0, len(errors) - length + 1, max(1, length // 5))
    stretches = [np.quantile(errors[at : at + length], _STRETCH_SHARE, axis=0) for at in starts]
    worst = np.max(stretches, axis=0)
    return np.maximum(MARGIN * np.maximum(worst, np.sort(worst)[-2]), 1)
