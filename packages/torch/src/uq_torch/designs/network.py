"""A perceptron at each point, with slice attention between the points if that is asked for."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from uq_torch.switches import FLOAT32_ON_CPU

_FOLDED = 3  # components of the vector whose length joins each channel
_HEADS = 4
_USUAL_LOG_ERROR = -3.0


@dataclass(frozen=True)
class Architecture:
    features: int
    channels: int
    width: int
    layers: int
    slices: int


def _linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, **FLOAT32_ON_CPU)


class SliceAttention(nn.Module):
    """Points are pooled in soft slices, which attend to each other (Transolver, Wu et al. 2024).

    The slices are pooled from a sample of the design, so each point can be predicted by itself.
    """

    def __init__(self, width: int, slices: int) -> None:
        super().__init__()
        self.membership = _linear(width, slices)
        self.projections = _linear(width, 3 * width)
        self.output = _linear(width, width)
        nn.init.zeros_(self.output.weight)

    def forward(self, states: Tensor, volumes: Tensor) -> Tensor:
        """`states` is (designs, points, width), and `volumes` weighs the first of those points."""
        normed = functional.layer_norm(states, states.shape[-1:])
        shares = self.membership(normed).softmax(dim=-1)
        pooled = volumes.shape[1]
        weights = (shares[:, :pooled] * volumes[..., None]).transpose(1, 2)
        slices = weights @ normed[:, :pooled] / (weights.sum(dim=2, keepdim=True) + 1e-6)
        heads = self.projections(slices).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return states + shares @ self.output(mixed)


class Operator(nn.Module):
    """From standardised features to standardised values, and to the size of their error."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        layers = range(architecture.layers)
        self.entry = _linear(architecture.features, width)
        self.gates = nn.ModuleList(_linear(width, 2 * width) for _ in layers)
        slices = architecture.slices
        self.attention = nn.ModuleList(SliceAttention(width, slices) for _ in layers[1:] if slices)
        self.exit = _linear(width, architecture.channels * (1 + _FOLDED))
        self.error = nn.Sequential(
            _linear(width, width), nn.SiLU(), _linear(width, architecture.channels)
        )

    def forward(self, features: Tensor, volumes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (designs, points, channels) values, and the states that `log_error` takes."""
        states = self.entry(features)
        for layer, gate in enumerate(self.gates):
            if layer and self.attention:
                states = self.attention[layer - 1](states, volumes)
            switch, signal = gate(states).chunk(2, dim=-1)
            states = torch.addcmul(states, functional.silu(switch), signal)
        parts = self.exit(states).unflatten(-1, (-1, 1 + _FOLDED))
        # A stress or a speed is the length of something smooth, and has creases where that is 0.
        return parts[..., 0] + parts[..., 1:].norm(dim=-1), states

    def log_error(self, states: Tensor) -> Tensor:
        """The logarithm of the usual absolute error."""
        return _USUAL_LOG_ERROR + self.error(functional.layer_norm(states, states.shape[-1:]))
