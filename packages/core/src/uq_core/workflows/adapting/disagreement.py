"""What a plant's log says by itself: how its sensors disagree, once their noise is averaged out."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.inputs.cross_check import CrossCheck
from uq_core.workflows.adapting.trends import Trends

# As a share of each error's variance in training. It hides what the errors say of the load.
_FLOOR = 0.05
_MOST_ERRORS = 100


@dataclass(frozen=True, eq=False)
class Disagreement:
    """The errors of predicting each sensor from the others, rotated and scaled to be independent.

    In training they have a variance of at most 1, and their mean is 0.
    """

    weights: Array  # (steps * sensors, errors), on the last readings less their centre
    centre: Array  # (steps * sensors,)
    usual: Array  # (errors, errors): their covariance in training
    response: Array  # (errors, sensors): to a shift of each sensor

    @classmethod
    def of(cls, cross: CrossCheck | None, sensors: int) -> "Disagreement":
        """There are no errors if the sensors do not predict one another."""
        if cross is None or cross.moments is None:
            return cls(np.empty((0, 0)), np.empty(0), np.empty((0, 0)), np.empty((0, sensors)))
        tested = np.flatnonzero(~np.isnan(cross.reach))
        tested = tested[evenly(len(tested), _MOST_ERRORS)]
        weights = cross.weights.reshape(-1, sensors)[:, tested]
        usual = weights.T @ cross.moments @ weights
        variances = np.maximum(usual.diagonal(), (cross.reach[tested] / 4) ** 2)
        root = np.linalg.cholesky(usual + _FLOOR * np.diag(variances))
        weights = np.linalg.solve(root, weights.T).T
        response = weights.reshape(len(cross.weights), sensors, -1).sum(axis=0).T
        centre = np.tile(cross.centre, len(cross.weights))
        return cls(weights, centre, weights.T @ cross.moments @ weights, response)

    def __len__(self) -> int:
        return len(self.usual)

    def of_windows(self, windows: Array) -> Array:
        """(windows, errors)"""
        flat = windows.reshape(len(windows), -1)
        return (flat[:, flat.shape[1] - len(self.centre) :] - self.centre) @ self.weights

    def lasting(self, states: Array, errors: Array) -> tuple[Array, Array]:
        """Tell a plant's own difference from its noise, by whether it follows the state.

        Takes (windows, features) and (windows, errors). Returns that part of the errors, and its
        covariance among plants that are like the training data.
        """
        if not len(self):
            return errors, self.usual
        trends = Trends.fit(states, errors)
        scatter = trends.left_out.T @ trends.left_out / len(errors)
        variances, axes = np.linalg.eigh(scatter)
        # Scatter beyond that of training, and beyond chance, is no noise: the trend has missed it.
        chance = (1 + np.sqrt(len(self) / len(errors))) ** 2
        kept = axes * (1 - chance / np.maximum(variances, chance)) @ axes.T
        trend = states @ trends.weights
        # All that comes and goes averages out, be it the instruments' noise or the field's own.
        variances, axes = np.linalg.eigh(self.usual - scatter)
        return trend + (errors - trend) @ kept, axes * np.maximum(variances, 0) @ axes.T
