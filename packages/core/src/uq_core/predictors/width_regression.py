"""The quantile regression behind the width model."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.splits import Fold

_SMOOTHING = 0.1  # of the quantile loss's corner, in logarithms of the error


@dataclass(frozen=True)
class Quantiles:
    """Quantile regression of the (2, pairs) logarithms of the errors under and over the mean.

    In logarithms a small field's misses count as much as a large one's.
    """

    tail: float
    penalty: float  # on the coefficients
    apart: float  # on the differences between the two sides' coefficients

    def held_out(self, features: Array, logs: Array, offset: Array, folds: list[Fold]) -> Array:
        """Each fold's loss, for coefficients fitted on the others. `offset` joins each width."""
        losses = []
        for fold in (fold for fold in folds if fold.held.any()):
            rest = np.flatnonzero(fold.fitted)[::2]
            coefficients = self.fit(features[rest], logs[:, rest] - offset[rest])
            widths = coefficients @ features[fold.held].T + offset[fold.held]
            losses.append((widths + np.maximum(logs[:, fold.held] - widths, 0) / self.tail).mean())
        return np.array(losses)

    def fit(self, features: Array, logs: Array) -> Array:
        """Return (2, features) coefficients, by Newton's method."""
        pairs, count = features.shape
        centre = np.r_[0, features[:, 1:].mean(axis=0)]
        spread = np.r_[1, np.maximum(features[:, 1:].std(axis=0), 0.05)]
        scaled = (features - centre) / spread
        # The sides share their coefficients unless the data shows that they differ.
        shared = self.penalty * np.diag(np.r_[0, np.ones(count - 1)])
        apart = np.eye(count) * (self.apart if count > 1 else 1e6)  # a bare factor is for both
        penalty = np.block([[shared + apart, -apart], [-apart, shared + apart]])

        def loss(flat: Array) -> float:
            widths = flat.reshape(2, -1) @ scaled.T
            beyond = _SMOOTHING * np.logaddexp(0, (logs - widths) / _SMOOTHING) / self.tail
            return (widths + beyond).mean(axis=1).sum() + flat @ penalty @ flat / 2

        flat = np.zeros(2 * count)
        flat[::count] = np.quantile(logs, 1 - self.tail)
        now = loss(flat)
        for _ in range(25):
            over = (1 + np.tanh((logs - flat.reshape(2, -1) @ scaled.T) / _SMOOTHING / 2)) / 2
            slope = ((1 - over / self.tail) @ scaled).ravel() / pairs + penalty @ flat
            curvature = penalty + 1e-3 * np.eye(2 * count)
            for side, weights in enumerate(over * (1 - over) / (_SMOOTHING * self.tail)):
                own = slice(side * count, (side + 1) * count)
                curvature[own, own] += (scaled.T * weights) @ scaled / pairs
            step = np.linalg.solve(curvature, slope)
            while (trial := loss(flat - step)) > now and np.abs(step).max() > 1e-3:
                step /= 2
            flat = flat - step
            if now - trial < 1e-4:
                break
            now = trial
        coefficients = flat.reshape(2, -1) / spread
        coefficients[:, 0] -= coefficients @ centre
        return coefficients
