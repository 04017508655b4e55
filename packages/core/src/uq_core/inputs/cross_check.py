"""`uq verify`: testing from a log alone whether a plant behaves like the training data.

Each sensor is predicted from the others, with a band for that reading. A plant like the training
data keeps most of its readings inside, and one unlike it does not.
"""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.backtest import BLOCKS, margin

LEVEL = 0.95
_PENALTIES = (1e-8, 1e-5, 1e-3, 1e-1)  # for each window, on readings of unit spread
_MOST_FEATURES = 300
_LEAST_WINDOWS, _MOST_WINDOWS = 20, 10_000
_LEAST_EXPLAINED = 0.5


@dataclass(frozen=True, eq=False)
class CrossCheck:
    centre: Array  # (sensors,)
    weights: Array  # (steps, sensors, sensors): from the last steps to each last reading's error
    reach: Array  # (sensors,): of the band, and NaN where the others cannot predict the sensor

    @classmethod
    def fit(cls, windows: Array, measured: Array, ordered: bool) -> "CrossCheck | None":
        """Take (samples, steps, sensors) training windows. None if they allow no such test."""
        sensors = windows.shape[-1]
        windows = windows[:, -max(1, min(_MOST_FEATURES, len(windows) // 5) // sensors) :]
        windows = windows[~np.isnan(windows).any(axis=(1, 2))]
        if sensors < 2 or len(windows) < _LEAST_WINDOWS:
            return None
        windows = windows[evenly(len(windows), _MOST_WINDOWS)].astype(np.float64)
        centre, spread = windows.mean(axis=(0, 1)), windows.std(axis=(0, 1))
        spread[spread == 0] = 1
        rows = ((windows - centre) / spread).reshape(len(windows), -1)
        blocks, moments = np.array_split(rows, BLOCKS), rows.T @ rows
        others = [(moments - block.T @ block) / (len(rows) - len(block)) for block in blocks]

        def errors(penalty: float) -> list[Array]:
            pairs = zip(blocks, others, strict=True)
            return [np.abs(own @ _error_weights(rest, penalty, sensors)) for own, rest in pairs]

        penalty = min(_PENALTIES, key=lambda p: np.log(np.vstack(errors(p)).mean(0) + 1e-12).sum())
        unseen = errors(penalty)
        reach = np.quantile(np.vstack(unseen), LEVEL, axis=0) + 1e-9
        if ordered:
            factors = np.array([np.quantile(block, LEVEL, axis=0) for block in unseen]) / reach
            reach *= [margin(column) for column in factors.T]
        explained = rows[:, -sensors:].var(axis=0) - (np.vstack(unseen) ** 2).mean(axis=0)
        reach[~measured | (explained < _LEAST_EXPLAINED)] = np.nan
        weights = _error_weights(moments / len(rows), penalty, sensors)
        weights = weights.reshape(-1, sensors, sensors) / spread[:, None] * spread
        return None if np.isnan(reach).all() else cls(centre, weights, reach * spread)

    def errors(self, windows: Array, offsets: Array) -> Array:
        """(samples, sensors): each last reading less its prediction, for windows with no gap.

        `offsets` are the instruments' stated ones. One plant has one draw of them for good, so a
        steady error that they can explain is taken out.
        """
        errors = np.tensordot(windows[:, -len(self.weights) :] - self.centre, self.weights, 2)
        allowed = 3 * np.linalg.norm(offsets[:, None] * self.weights.sum(axis=0), axis=0)
        return errors - np.clip(np.median(errors, axis=0), -allowed, allowed)


def _error_weights(moments: Array, penalty: float, sensors: int) -> Array:
    """(features, sensors): ridge regression on the other sensors, for all from one inverse."""
    precision = np.linalg.inv(moments + penalty * np.eye(len(moments)))
    own = (precision[at::sensors] for at in range(sensors))
    return np.array([np.linalg.solve(r[:, at::sensors], r)[-1] for at, r in enumerate(own)]).T
