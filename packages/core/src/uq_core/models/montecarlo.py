"""From draws to a mean and a scale."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.protocols import PredictiveDistribution, StochasticPredictor

Tensor = TypeVar("Tensor", bound=Any)


def reduce_draws(groups: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the mean and the population standard deviation over the groups' first axis.

    One group is held at a time (Chan, Golub and LeVeque 1979). Only arithmetic is used, so a
    backend can pass its own tensors and keep the reduction on its device.
    """
    count = 0
    mean: Any = 0
    squares: Any = 0
    for group in groups:
        size = len(group)
        group_mean = group.mean(0)
        deviations = group - group_mean
        deviations *= deviations
        shift = group_mean - mean
        mean = mean + shift * (size / (count + size))
        squares = squares + deviations.sum(0) + shift * (shift * (count * size / (count + size)))
        count += size
    if count < 2:
        raise InputError(f"A scale needs at least 2 draws, but the predictor gave {count}.")
    return mean, (squares / count) ** 0.5


@dataclass(frozen=True)
class MonteCarlo:
    """Makes a `StochasticPredictor` a `Predictor`."""

    sampler: StochasticPredictor

    def predict(self, inputs: Array) -> PredictiveDistribution:
        """Return the mean and the standard deviation of the draws."""
        groups = (group.astype("float64", copy=False) for group in self.sampler.draws(inputs))
        return PredictiveDistribution(*reduce_draws(groups))
