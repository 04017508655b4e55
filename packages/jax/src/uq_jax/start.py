"""The closed-form fit that the base network starts from, for sensor histories."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.models import PodBackend, PodModel, PodOptions
from uq_core.protocols import FitContext
from uq_jax.steps import Examples

_SHARES = np.linspace(0, 1, 11)


def fit_start(samples: Samples, context: FitContext) -> PodModel:
    """Fit the linear baseline on the base network's samples."""
    model = PodBackend().fit(samples, PodOptions(), replace(context, device="cpu")).model
    assert isinstance(model, PodModel)
    return model


def with_scaled_output(weights: Mapping[str, Array], factor: float) -> dict[str, Array]:
    """The weights of a network whose output is this one's times `factor`."""
    return {
        name: array * np.float32(factor) if name.startswith("output.") else array
        for name, array in weights.items()
    }


def useful_share(outputs: Array, unseen: Examples) -> float:
    """The share of (samples, nodes, channels) outputs that gives the least loss on `unseen`.

    At 0 the model is its closed-form start, so it cannot end worse than that on these samples.
    """

    def loss(share: float) -> float:
        squares = np.square(unseen.emphasis * (share * outputs - unseen.targets)).sum(axis=(1, 2))
        return float((np.sqrt(squares) / unseen.norms).mean())

    return float(min(_SHARES, key=loss))
