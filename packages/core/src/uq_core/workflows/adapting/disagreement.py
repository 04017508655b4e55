"""What a plant's log says by itself: how its sensors disagree, once their noise is averaged out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.inputs.cross_check import CrossCheck
from uq_core.workflows.adapting.trends import Trends

# As a share of each error's variance in training. It hides what the errors say of the load.
_FLOOR = 0.05
_MOST_ERRORS = 100
# Of the usual disagreement: how much seems rough, and how much then lasts. A plant's own quick
# changes look rough too, so up to half is overlooked.
_ROUGH = (0.5, 0.75)
_LASTING = (1, 0.05)


class Lasting(NamedTuple):
    """The disagreement that no noise explains."""

    errors: Array  # (windows, errors)
    usual: Array  # (errors, errors): its covariance in training
    share: float  # of that, which a long log keeps; the rest is the field's roughness


@dataclass(frozen=True, eq=False)
class Disagreement:
    """The errors of predicting each sensor from the others, rotated and scaled to be independent.

    In training they have a variance of at most 1, and their mean is 0.
    """

    weights: Array  # (steps * sensors, errors), on the last readings less their centre
    centre: Array  # (steps * sensors,)
    usual: Array  # (errors, errors): their covariance in training
    response: Array  # (errors, sensors): to a shift of each sensor
    noise: Array | None = None  # the part of `usual` that is the instruments', if that is stated

    @classmethod
    def of(cls, cross: CrossCheck | None, sensors: int, noise: Sequence[float]) -> "Disagreement":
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
        stated = weights.T * np.resize(noise, len(weights)) ** 2 @ weights if any(noise) else None
        return cls(weights, centre, weights.T @ cross.moments @ weights, response, stated)

    def __len__(self) -> int:
        return len(self.usual)

    def of_windows(self, windows: Array) -> Array:
        """(windows, errors)"""
        flat = windows.reshape(len(windows), -1)
        return (flat[:, flat.shape[1] - len(self.centre) :] - self.centre) @ self.weights

    def lasting(self, states: Array, errors: Array) -> Lasting:
        """Tell a plant's own difference from its noise, by whether it follows the state.

        Takes (windows, features) and (windows, errors).
        """
        if not len(self):
            return Lasting(errors, self.usual, 1.0)
        trends = Trends.fit(states, errors)
        scatter = trends.left_out.T @ trends.left_out / len(errors)
        variances, axes = np.linalg.eigh(scatter)
        # Scatter beyond that of training, and beyond chance, is no noise: the trend has missed it.
        chance = (1 + np.sqrt(len(self) / len(errors))) ** 2
        kept = axes * (1 - chance / np.maximum(variances, chance)) @ axes.T
        trend = states @ trends.weights
        noise = scatter if self.noise is None else self.noise
        variances, axes = np.linalg.eigh(self.usual - noise)
        variances = np.maximum(variances, 0)
        rough = (self._unsteady(trends.left_out) - np.trace(noise)) / (variances.sum() + 1e-12)
        share = float(np.interp(rough, _ROUGH, _LASTING))
        return Lasting(trend + (errors - trend) @ kept, axes * variances @ axes.T, share)

    def _unsteady(self, errors: Array) -> float:
        """The variance of (windows, errors) that neighbours with no common reading do not share."""
        apart = len(self.centre) // self.response.shape[1]
        changes = errors[apart:] - errors[:-apart]
        return float(np.square(changes).sum() / (2 * max(1, len(changes))))
