"""Trunks give the basis functions at chosen points, as (..., points * channels, rank)."""

import torch
from torch import Tensor, nn

from uq_core.data.geometry import unit_coordinates
from uq_core.data.layout import Layout
from uq_torch.branches import ACTIVATIONS, Masks, linear
from uq_torch.options import TorchOptions
from uq_torch.switches import FLOAT32_ON_CPU

Points = Tensor | slice


def _room_for_modes(layout: Layout, modes: int) -> Tensor:
    return torch.zeros(layout.geometry.points, len(layout.channels), modes, **FLOAT32_ON_CPU)


class CoordinateTrunk(nn.Module):
    """A network on the coordinates. The modes of a closed-form start come before its functions."""

    modes: Tensor | None
    coordinates: Tensor
    frequencies: Tensor

    def __init__(self, layout: Layout, options: TorchOptions, modes: int) -> None:
        super().__init__()
        self.register_buffer("modes", _room_for_modes(layout, modes) if modes else None)
        coordinates = torch.tensor(unit_coordinates(layout.geometry), **FLOAT32_ON_CPU)
        self.register_buffer("coordinates", coordinates, persistent=False)
        frequencies = torch.pi / 2 * 2.0 ** torch.arange(options.fourier, **FLOAT32_ON_CPU)
        self.register_buffer("frequencies", frequencies, persistent=False)
        sizes = [coordinates.shape[1] * (1 + 2 * options.fourier), *options.trunk]
        self.layers = nn.ModuleList(map(linear, sizes, sizes[1:]))
        self.activation = ACTIVATIONS[options.activation]()
        self.output = linear(sizes[-1], len(layout.channels) * options.rank)
        self.rank = options.rank
        self.mask_shapes: list[tuple[int, ...]] = [(width,) for width in options.trunk]

    def forward(self, points: Points, masks: Masks = None) -> Tensor:
        hidden = self.coordinates[points]
        if len(self.frequencies):
            angles = (hidden[..., None] * self.frequencies).flatten(1)
            hidden = torch.cat([hidden, angles.sin(), angles.cos()], dim=1)
        for depth, layer in enumerate(self.layers):
            hidden = self.activation(layer(hidden))
            if masks:
                hidden = hidden * masks[depth]
        basis = self.output(hidden)
        basis = basis.reshape(*basis.shape[:-2], -1, self.rank)
        if self.modes is None:
            return basis
        modes = self.modes[points].flatten(0, 1)
        return torch.cat([modes.expand(*basis.shape[:-1], -1), basis.float()], dim=-1)


class PodTrunk(nn.Module):
    """Fixed modes of the training fields (Lu et al. 2022). They resolve any sharp feature."""

    modes: Tensor

    def __init__(self, layout: Layout, modes: int) -> None:
        super().__init__()
        self.register_buffer("modes", _room_for_modes(layout, modes))
        self.mask_shapes: list[tuple[int, ...]] = []

    def forward(self, points: Points, masks: Masks = None) -> Tensor:
        return self.modes[points].flatten(0, 1)
