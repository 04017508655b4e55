"""The trained model for `uq export`: its own branch runs on symbols, with NumPy in its layers."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from scipy.special import erf
from torch import Tensor, nn

from uq_core.arrays import Array, blocks
from uq_core.errors import InputError
from uq_core.models import Recurrent
from uq_core.protocols import PredictiveDistribution
from uq_torch.features import history_features
from uq_torch.learned_scale import LearnedScale
from uq_torch.model import DropoutModel
from uq_torch.switches import exact_inference

_MOST_BASIS_VALUES = 2**30


def formula(model: DropoutModel | LearnedScale, inputs: Array) -> PredictiveDistribution:
    """Give what `model.predict` gives."""
    if isinstance(model, DropoutModel):
        return _Traced.of(model).predict(inputs)
    return LearnedScale(*map(_Traced.of, model.networks.values())).predict(inputs)


class _Traced(DropoutModel):
    """Takes the moments of the draws in one expression, where the sampler works in blocks."""

    @classmethod
    def of(cls, model: DropoutModel) -> "_Traced":
        return cls(**vars(replace(model)))

    def predict(self, inputs: Array) -> PredictiveDistribution:
        coefficients = self._coefficients(inputs, self.sampler.branch_masks)
        bases = self._bases(self.sampler.trunk_masks)
        if len(bases) > 1:
            draws = (coefficients[:, :, None] @ bases)[:, :, 0]
            mean = draws.mean(axis=1)
            variance = np.square(draws - mean[:, None]).mean(axis=1)
        else:
            centre = coefficients.mean(axis=1)
            mean = centre @ bases[0]
            spreads = coefficients - centre[:, None]
            if len(bases[0]) < self.sampler.passes:  # then the covariance is the smaller matrix
                covariance = spreads.swapaxes(1, 2) @ spreads / self.sampler.passes
                variance = np.maximum((covariance @ bases[0] * bases[0]).sum(axis=1), 0)
            else:
                variance = np.square(spreads @ bases[0]).mean(axis=1)
        variance = variance.reshape(-1, *self.fields.spread.shape) * self.fields.spread**2
        scale = np.sqrt(variance if self.error is None else variance + self.error**2)
        return PredictiveDistribution(self._physical(mean), scale)

    def predict_point(self, inputs: Array) -> Array:
        return self._physical(self._coefficients(inputs, [])[:, 0] @ self._bases([])[0])

    def _physical(self, scaled: Array) -> Array:
        bias = _in_numpy(self.sampler.network.bias)
        return self.fields.restore(scaled.reshape(-1, *self.fields.spread.shape) + bias)

    def _coefficients(self, inputs: Array, masks: list[Tensor]) -> Array:
        """(samples, draws, rank). The samples stay on the first axis, as a formula must."""
        features = history_features(self.inputs.apply(inputs), self.options)
        branch = _in_numpy(self.sampler.network.branch)
        return branch(features[:, None], [_in_numpy(mask)[:, 0] for mask in masks])

    def _bases(self, masks: list[Tensor]) -> Array:
        """(draws, rank, points * channels). The trunk does not depend on the inputs."""
        network = self.sampler.network
        with exact_inference(self.sampler.device):
            values = network.trunk(slice(0, 1), masks).numel() * network.points
            if values > _MOST_BASIS_VALUES:
                raise InputError(
                    f"The trunk's basis has {values:,} values over all dropout masks, but at most "
                    f"{_MOST_BASIS_VALUES:,} can be exported. Train with --set basis=pod."
                )
            parts = [network.trunk(block, masks).mT for block in blocks(network.points, 1024)]
            bases = _in_numpy(torch.cat(parts, dim=-1))
        return bases.reshape(-1, *bases.shape[-2:])


def _in_numpy(part: Any) -> Any:
    """A tensor as an array, one of torch's layers as a function, or a module of ours with those."""
    if isinstance(part, Tensor):
        return part.detach().cpu().numpy()
    if type(part) in _LAYERS:
        return partial(_LAYERS[type(part)], part)
    if isinstance(part, nn.ModuleList):
        return list(map(_in_numpy, part))
    twin = copy(part)
    members = [*part.named_children(), *part.named_buffers(recurse=False)]
    vars(twin).update({name: _in_numpy(member) for name, member in members})
    return twin


def _dense(layer: nn.Linear, values: Array) -> Array:
    product = values @ _in_numpy(layer.weight).T
    return product if layer.bias is None else product + _in_numpy(layer.bias)


def _normalised(layer: nn.LayerNorm, values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    spread = np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + layer.eps)
    return centred / spread * _in_numpy(layer.weight) + _in_numpy(layer.bias)


def _padded(layer: nn.ZeroPad2d, values: Array) -> Array:
    zeros = np.zeros((*values.shape[:-2], layer.padding[2], values.shape[-1]), np.float32)
    return np.concatenate([zeros, values], axis=-2)


def _recurrent(cell: str, gates: list[int], layer: nn.RNNBase, values: Array) -> tuple[Array]:
    """`gates` puts torch's gates in ONNX's order."""
    parts = (np.array(np.split(_in_numpy(part), len(gates))) for part in layer.parameters())
    weights, hidden, *biases = (np.concatenate(part[gates]) for part in parts)
    return (cast(Recurrent, values).recurrent(cell, weights, hidden, np.concatenate(biases)),)


_LAYERS: dict[type, Callable[[Any, Array], Any]] = {
    nn.Linear: _dense,
    nn.LayerNorm: _normalised,
    nn.ZeroPad2d: _padded,
    nn.GRU: partial(_recurrent, "gru", [1, 0, 2]),
    nn.LSTM: partial(_recurrent, "lstm", [0, 3, 1, 2]),
    nn.GELU: lambda _, x: x * (1 + erf(x * 0.5**0.5)) / 2,
    nn.ReLU: lambda _, x: np.maximum(x, 0),
    nn.Tanh: lambda _, x: np.tanh(x),
}
