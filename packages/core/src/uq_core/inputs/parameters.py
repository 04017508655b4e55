"""Estimating the parameters of simulations, such as a conductivity, from a plant's log.

The error of predicting each sensor from the others is regressed on the state, times each parameter.
A log is then explained by the parameters that fit its errors best.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array, evenly, leading_directions
from uq_core.conformal.ranks import conformal_rank
from uq_core.data.dataset import Samples
from uq_core.data.ridge import Ridge
from uq_core.inputs.cross_check import CrossCheck
from uq_core.inputs.tolerances import MARGIN

_STATE_MODES = 6
_LEAST_SIMULATIONS = 30
_MOST_SIMULATIONS = 1000
_MOST_VALUES = 2**22


class Estimates(NamedTuple):
    """Each array is (parameters,). A limit is infinite where the simulations end before it."""

    values: Array
    lower: Array
    upper: Array
    explains: bool  # the log, as well as the true parameters explain a simulation's


@dataclass(frozen=True, eq=False)
class ParameterFit:
    centre: Array  # (readings,) of the last steps of a window, flattened
    weights: Array  # (readings, modes + errors): to the state, and then to the sensors' errors
    ranges: Array  # (2, parameters) of the simulations
    slopes: Array  # (1 + parameters, 1 + modes, errors), for errors of unit noise
    noise_root: Array  # (errors, errors), which gives them that
    windows: Array  # (1,): of one simulation. A longer log counts for no more.
    scores: Array  # (simulations, 1 + parameters): when left out, the misfit and then each error

    @classmethod
    def fit(cls, samples: Samples, cross: CrossCheck | None) -> "ParameterFit | None":
        """None if the samples have no parameters, or too few simulations."""
        if cross is None or samples.parameters is None:
            return None
        samples = _some_simulations(samples)
        groups = np.arange(len(samples)) if samples.groups is None else samples.groups
        assert samples.parameters is not None
        values = samples.parameters.values
        if len(np.unique(groups)) < _LEAST_SIMULATIONS or not np.ptp(values, axis=0).all():
            return None
        steps, sensors = cross.weights.shape[:2]
        readings = samples.inputs[:, -steps:].reshape(len(samples), -1).astype(np.float64)
        spread = readings.std(axis=0) + 1e-300
        scaled = (readings - readings.mean(axis=0)) / spread / np.sqrt(len(readings))
        sizes, modes = leading_directions(scaled, _STATE_MODES, np.random.default_rng(0))
        of_errors = (cross.weights / cross.reach).reshape(-1, sensors)[:, ~np.isnan(cross.reach)]
        bare = cls(
            readings.mean(axis=0),
            np.hstack([modes.T / spread[:, None] / np.sqrt(sizes * sizes[0]), of_errors]),
            np.array([values.min(axis=0), values.max(axis=0)]),
            np.empty((0, 1 + len(modes), 0)),
            np.empty(0),
            np.array([len(groups) / len(np.unique(groups))]),
            np.empty(0),
        )
        scores = []
        for fold in replace(samples, times=None, groups=groups).folds():
            trial = bare._trained(samples.inputs[fold.fitted], values[fold.fitted])
            for group in np.unique(groups[fold.held]):
                rows = np.flatnonzero(groups == group)
                found, deviations, misfit = trial._solved(samples.inputs[rows])
                errors = np.abs(found - trial._scaled(values[rows].mean(axis=0))) / deviations
                scores.append([misfit, *errors])
        return replace(bare._trained(samples.inputs, values), scores=np.array(scores))

    def estimate(self, windows: Array, alpha: float) -> Estimates:
        """From the complete windows of one plant, with intervals from the simulations left out."""
        found, deviations, misfit = self._solved(windows)
        ranked = np.vstack([np.sort(self.scores, axis=0), np.full(self.scores.shape[1], np.inf)])
        usual_misfit, *factors = ranked[
            min(conformal_rank(alpha, len(self.scores)), len(ranked)) - 1
        ]
        reach = deviations * factors
        low, high = self.ranges
        values, lower, upper = (
            low + (high - low) * (own / np.sqrt(12) + 0.5)
            for own in (found, found - reach, found + reach)
        )
        return Estimates(
            values.clip(low, high),
            np.where(lower <= low, -np.inf, np.minimum(lower, high)),
            np.where(upper >= high, np.inf, np.maximum(upper, low)),
            bool(misfit <= MARGIN * usual_misfit),
        )

    def _scaled(self, values: Array) -> Array:
        """To unit variance, if they are spread evenly."""
        low, high = self.ranges
        return np.sqrt(12) * ((values - low) / (high - low) - 0.5)

    def _parts(self, windows: Array) -> tuple[Array, Array]:
        """The states, which begin with 1, and the sensors' errors."""
        readings = windows.reshape(len(windows), -1)[:, -len(self.centre) :]
        both = np.column_stack([np.ones(len(windows)), (readings - self.centre) @ self.weights])
        return both[:, : self.slopes.shape[1]], both[:, self.slopes.shape[1] :]

    def _trained(self, windows: Array, values: Array) -> "ParameterFit":
        states, errors = self._parts(windows)
        causes = np.column_stack([np.ones(len(values)), self._scaled(values)])
        design = (causes[:, :, None] * states[:, None]).reshape(len(values), -1)
        slopes = Ridge.from_covariances(design.T @ design, design.T @ errors).solve(0.1)[0]
        left = errors - design @ slopes
        noise = left.T @ left / len(left)
        root = np.linalg.inv(np.linalg.cholesky(noise + np.diag(0.05 * noise.diagonal() + 1e-12))).T
        slopes = (slopes @ root).reshape(causes.shape[1], states.shape[1], -1)
        return replace(self, slopes=slopes, noise_root=root)

    def _solved(self, windows: Array) -> tuple[Array, Array, float]:
        """The scaled parameters, their deviations, and the mean square of what they leave."""
        states, errors = self._parts(windows)
        effects = (states @ self.slopes).reshape(len(self.slopes), -1)
        wanted = (errors @ self.noise_root).ravel() - effects[0]
        share = min(1, self.windows[0] / len(windows))
        covariance = np.linalg.inv(share * effects[1:] @ effects[1:].T + np.eye(len(effects) - 1))
        found = covariance @ (share * effects[1:] @ wanted)
        misfit = float(np.square(wanted - found @ effects[1:]).mean())
        return found, np.sqrt(covariance.diagonal()), misfit


def _some_simulations(samples: Samples) -> Samples:
    """Enough whole simulations, with their complete windows."""
    assert samples.parameters is not None
    gaps = np.isnan(samples.inputs).any(axis=(1, 2)) | np.isnan(samples.parameters.values).any(
        axis=1
    )
    groups = np.arange(len(samples)) if samples.groups is None else samples.groups
    names = np.unique(groups)
    most = np.clip(_MOST_VALUES * len(names) // samples.inputs.size, 200, _MOST_SIMULATIONS)
    return samples.take(np.flatnonzero(np.isin(groups, names[evenly(len(names), most)]) & ~gaps))
