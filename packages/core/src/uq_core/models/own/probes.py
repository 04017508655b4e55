"""A few inputs with a model's outputs, by which the model is known again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.protocols import PredictiveDistribution

_MOST_PROBES = 32
_LEAST_PROBES = 4
_MOST_VALUES = 2**20
# Single precision explains a difference of so much of the field's spread, and of the value itself.
_OF_SPREAD = 1e-4
_OF_VALUE = 1e-6
# Kernels differ with the size of a batch. That may move an output by this share of a usual error.
_OF_ERROR = 0.02
_HEADROOM = 4

Predict: TypeAlias = Callable[[Array], PredictiveDistribution]


def probe_inputs(inputs: Array, field_size: int) -> Array:
    """Each mixes two windows, since models that differ may agree on those that they have learnt."""
    count = int(np.clip(_MOST_VALUES // field_size, _LEAST_PROBES, _MOST_PROBES))
    some = inputs[scattered(len(inputs), count)].astype(np.float64)
    return 0.7 * some + 0.3 * np.roll(some, 1, axis=0)


@dataclass(frozen=True, eq=False)
class Probes:
    inputs: Array  # (probes, *input)
    outputs: Array  # (probes, 2, points, channels): the mean and the scale
    tolerance: Array  # (points, channels)

    @classmethod
    def take(cls, predict: Predict, inputs: Array, fields: FieldScaling, error: Array) -> "Probes":
        """Refuse a model whose outputs are random, or depend on the rest of their batch."""
        outputs = _stacked(predict(inputs))
        rounding = _OF_SPREAD * fields.channel_spread + _OF_VALUE * np.abs(outputs).max(axis=(0, 1))
        alone = [_stacked(predict(window[None])) for window in inputs[:_LEAST_PROBES]]
        again, backwards = _stacked(predict(inputs)), _stacked(predict(inputs[::-1]))[::-1]
        wobble = np.zeros(error.shape)
        for trial, fault in ((again, _RANDOM), (backwards, _BATCH), (np.vstack(alone), _BATCH)):
            wobble = np.maximum(wobble, np.abs(trial - outputs[: len(trial)]).max(axis=(0, 1)))
            if (wobble > rounding + _OF_ERROR * error).any():
                raise InputError(fault.format(change=np.max(wobble)))
        return cls(inputs, outputs, rounding + _HEADROOM * wobble.max(axis=0))

    def match(self, predicted: PredictiveDistribution) -> bool:
        """Whether these are the outputs of the first probes."""
        outputs = _stacked(predicted)
        return bool((np.abs(outputs - self.outputs[: len(outputs)]) <= self.tolerance).all())


_RANDOM = (
    "The model is random, or remembers earlier calls: the same windows gave outputs that differ by "
    "{change:.3g}. A band is calibrated for one function. Turn its randomness off, or for dropout, "
    "pass uq_torch.MonteCarloDropout(module)."
)
_BATCH = (
    "The model's output for a window changes by {change:.3g} with the other windows of its batch, "
    "so no band would hold. Make it treat each by itself, as with fixed statistics in place of the "
    "batch's."
)


def _stacked(predicted: PredictiveDistribution) -> Array:
    """Points outside the domain become 0."""
    return np.nan_to_num(np.stack([predicted.mean, predicted.scale], axis=1))
