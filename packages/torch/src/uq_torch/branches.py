"""Branches turn an input into coefficients.

Dropout is a list of masks that the caller passes, one for each of `mask_shapes`. A mask of shape
(samples, *shape) trains; one of (draws, 1, *shape) gives every sample the same draws at once.

An export runs `forward` on symbols, so it uses only layers and the methods that NumPy has too.
"""

from collections.abc import Sequence
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor, nn

from uq_core.arrays import Array, leading_directions
from uq_torch.features import history_features
from uq_torch.options import TorchOptions
from uq_torch.start import RidgeStart
from uq_torch.switches import FLOAT32_ON_CPU

Masks = Sequence[Tensor] | None
ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU, "tanh": nn.Tanh}
MOST_FIELD_FEATURES = 128


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """A dense layer that ignores the host program's default type and device."""
    return nn.Linear(inputs, outputs, bias, **FLOAT32_ON_CPU)


def perceptron(layers: nn.ModuleList, activation: nn.Module, units: Tensor, masks: Masks) -> Tensor:
    """Run dense layers, each with its activation and its dropout mask."""
    for depth, layer in enumerate(layers):
        units = activation(layer(units))
        if masks:
            units = units * masks[depth]
    return units


class Branch(nn.Module):
    """The end that both kinds share: a head, a linear skip, and any closed-form start."""

    def __init__(self) -> None:
        super().__init__()
        self.start: RidgeStart | None = None
        self.mask_shapes: list[tuple[int, ...]] = []

    def _add_head(self, features: int, rank: int, options: TorchOptions) -> None:
        self.head = linear(options.hidden, rank)
        # A linear path keeps extrapolating where the hidden units saturate.
        self.skip = linear(features, rank, bias=False)
        nn.init.zeros_(self.skip.weight)
        if options.starts_from_ridge:
            self.start = RidgeStart(features, rank)
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    def _coefficients(self, hidden: Tensor, features: Tensor) -> Tensor:
        learnt = self.head(hidden) + self.skip(features)
        return learnt if self.start is None else self.start(features, learnt)


class RecurrentBranch(Branch):
    """Layers are separate modules, since cuDNN's dropout between them cannot be frozen."""

    def __init__(self, shape: tuple[int, ...], rank: int, options: TorchOptions) -> None:
        super().__init__()
        steps, features = history_features(np.zeros((1, *shape)), options).shape[1:]
        self.sensors = shape[1]
        self.patch = options.patch
        self.pad = nn.ZeroPad2d((0, 0, -steps % options.patch, 0))
        cell = nn.GRU if options.cell == "gru" else nn.LSTM
        sizes = [features * self.patch] + [options.hidden] * (options.layers - 1)
        self.layers = nn.ModuleList(
            cell(size, options.hidden, batch_first=True, **FLOAT32_ON_CPU) for size in sizes
        )
        self.norm = nn.LayerNorm(options.hidden, **FLOAT32_ON_CPU)
        between = (ceil(steps / self.patch), options.hidden)
        self.mask_shapes = [between] * (options.layers - 1)
        self.has_head = options.head
        if self.has_head:
            self._add_head(steps * self.sensors, rank, options)
            self.mask_shapes.append((options.hidden,))

    def forward(self, inputs: Tensor, masks: Masks = None) -> Tensor:
        """(samples, steps, sensors) -> (..., samples, rank)"""
        hidden = self.pad(inputs).reshape(*inputs.shape[:-2], -1, self.patch * inputs.shape[-1])
        for depth, layer in enumerate(self.layers):
            if masks and depth:
                hidden = hidden * masks[depth - 1]
            states = layer(hidden.reshape(-1, *hidden.shape[-2:]))[0]
            hidden = states.reshape(*hidden.shape[:-1], -1)
        state = self.norm(hidden[..., -1, :])
        if not self.has_head:
            return state
        state = state * masks[-1] if masks else state
        return self._coefficients(state, self.linear_features(inputs))

    def linear_features(self, inputs: Tensor) -> Tensor:
        """(samples, features): the readings, which the linear paths take."""
        return inputs[..., : self.sensors].reshape(*inputs.shape[:-2], -1)


class FieldBranch(Branch):
    """A perceptron on the input field's leading principal components, in any dimension."""

    projection: Tensor

    def __init__(self, shape: tuple[int, ...], rank: int, options: TorchOptions) -> None:
        super().__init__()
        self.axes = len(shape)
        features = min(prod(shape), MOST_FIELD_FEATURES)
        self.register_buffer("projection", torch.zeros(prod(shape), features, **FLOAT32_ON_CPU))
        sizes = [features] + [options.hidden] * (options.layers - 1)
        self.layers = nn.ModuleList(linear(size, options.hidden) for size in sizes)
        self.activation = ACTIVATIONS[options.activation]()
        self._add_head(features, rank, options)
        self.mask_shapes = [(options.hidden,)] * options.layers

    def forward(self, inputs: Tensor, masks: Masks = None) -> Tensor:
        """(samples, *grid, channels) -> (..., samples, rank)"""
        features = self.linear_features(inputs)
        hidden = perceptron(self.layers, self.activation, features, masks)
        return self._coefficients(hidden, features)

    def linear_features(self, inputs: Tensor) -> Tensor:
        """(samples, features): the principal components, which the linear paths take."""
        return inputs.reshape(*inputs.shape[: -self.axes], -1) @ self.projection

    def fit_projection(self, inputs: Array, seed: int) -> None:
        """Find the principal components of scaled training inputs."""
        flat = inputs.reshape(len(inputs), -1)
        flat = flat - flat.mean(axis=0)
        rng = np.random.default_rng(seed)
        strengths, directions = leading_directions(flat, self.projection.shape[1], rng)
        unit = max(strengths[0] / np.sqrt(len(flat)), 1e-12)
        self.projection[:, : len(directions)] = torch.from_numpy(directions.T / unit)
