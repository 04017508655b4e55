"""The closed-form fit that a network starts from: ridge regression on the POD coefficients."""

import numpy as np
import torch
from torch import Tensor, nn

from uq_core.arrays import Array
from uq_core.data.ridge import PENALTIES, Ridge, main_directions
from uq_torch.switches import FLOAT32_ON_CPU

# The parabola stays only if it leaves less than this share of the squared validation error.
_WORTH_A_PARABOLA = 0.9


class RidgeStart(nn.Module):
    """Adds a fixed map of the features to what a branch has learnt, which is zero at first.

    The map is linear, plus a parabola in its own first coefficient. Hidden units saturate outside
    the training range, whereas the parabola carries a curved response on into it. It turns into
    its tangent at `reach`, so that a wild reading is not squared.

    `gain` is the size of the map's error in each coefficient. It makes what is left to learn of
    order one, so that the first steps of training do not spoil a good start.
    """

    weights: Tensor
    intercept: Tensor
    parabola: Tensor  # (2, rank): the factors of the first coefficient, and of its square
    reach: Tensor
    gain: Tensor

    def __init__(self, features: int, rank: int) -> None:
        super().__init__()
        shapes = {"weights": (features, rank), "parabola": (2, rank), "reach": (1,)}
        for name, shape in (shapes | {"intercept": (rank,), "gain": (rank,)}).items():
            self.register_buffer(name, torch.zeros(shape, **FLOAT32_ON_CPU))

    def forward(self, features: Tensor, learnt: Tensor) -> Tensor:
        """(samples, features) and (..., samples, rank) -> (..., samples, rank)"""
        linear = features @ self.weights
        first = linear[..., :1]
        within = first.clip(-self.reach, self.reach)
        curved = first * self.parabola[0] + within * (2 * first - within) * self.parabola[1]
        return linear + curved + self.intercept + self.gain * learnt

    def fit(
        self, features: Array, coefficients: Array, parts: tuple[Array, Array], disturbances: Array
    ) -> None:
        """Fit the first coefficients, each in units of its spread.

        Args:
            features: (samples, features).
            coefficients: (samples, modes), on orthonormal modes.
            parts: the samples to fit on, and those that choose the penalty and the parabola.
            disturbances: (count, features). The fit allows for a random multiple of each, of
                unit variance, in its features.
        """
        fitted, held = parts
        sizes = mode_sizes(coefficients)
        self._disturbances = disturbances
        ridge = self._ridge(features[fitted], coefficients[fitted])
        errors = ridge.errors(features[held], coefficients[held], PENALTIES)
        self._penalty = PENALTIES[errors.argmin()]
        weights = ridge.solve(self._penalty)[0]
        linear = features @ weights
        first = linear[:, 0] / sizes[0]
        left = coefficients - linear
        terms = np.stack([np.ones_like(first), first, first**2], axis=1)
        flat = np.outer([1, 0, 0], left[fitted].mean(axis=0))
        curved = np.linalg.lstsq(terms[fitted], left[fitted])[0]
        misfits = [np.square(terms[held] @ f - left[held]).sum() for f in (curved, flat)]
        factors = curved if misfits[0] < _WORTH_A_PARABOLA * misfits[1] else flat
        error = np.sqrt(np.square(terms @ factors - left).mean(axis=0))

        modes = len(sizes)
        self.weights[:, :modes] = torch.from_numpy(weights / sizes)
        self.intercept[:modes] = torch.from_numpy(factors[0] / sizes)
        self.parabola[:, :modes] = torch.from_numpy(factors[1:] / sizes)
        self.reach[:] = 2 * float(np.abs(first).max())
        self.gain[:modes] = torch.from_numpy(error / sizes)
        self.gain[modes:] = float(np.linalg.norm(error) / np.linalg.norm(sizes))

    def refit(self, features: Array, misfits: Array) -> None:
        """Update the linear map by one Newton step, as if `fit` had been given all the samples.

        `misfits` is (samples, rank): the truth less the whole model's coefficients, and 0 for the
        samples already fitted. Where the network has left little error, little changes.
        """
        step, shift = self._ridge(features, misfits).solve(self._penalty)
        self.weights += torch.from_numpy(step).to(self.weights)
        self.intercept += torch.from_numpy(shift).to(self.intercept)

    def _ridge(self, features: Array, targets: Array) -> Ridge:
        return Ridge.fit(features, targets, main_directions(features), self._disturbances)


def mode_sizes(coefficients: Array) -> Array:
    """(modes,): the spread of each of these (samples, modes) coefficients, kept above zero."""
    return np.maximum(coefficients.std(axis=0), 1e-12)
