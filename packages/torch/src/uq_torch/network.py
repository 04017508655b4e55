"""The Sequential DeepONet (He et al. 2024): field = coefficients . basis + bias.

A trunk gives the basis functions at chosen points, as (..., points * channels, rank).
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from uq_core.data.geometry import unit_coordinates
from uq_core.data.layout import Histories, Layout
from uq_torch.branches import ACTIVATIONS, FieldBranch, Masks, RecurrentBranch, linear, perceptron
from uq_torch.options import TorchOptions
from uq_torch.switches import FLOAT32_ON_CPU, GLOBAL_GENERATOR

Points = Tensor | slice


class CoordinateTrunk(nn.Module):
    """A network on the coordinates. The modes of a closed-form start come before its functions."""

    modes: Tensor | None
    coordinates: Tensor
    frequencies: Tensor

    def __init__(self, layout: Layout, options: TorchOptions, modes: Tensor) -> None:
        super().__init__()
        self.register_buffer("modes", modes if modes.numel() else None)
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
        basis = self.output(perceptron(self.layers, self.activation, hidden, masks))
        basis = basis.reshape(*basis.shape[:-2], -1, self.rank)
        if self.modes is None:
            return basis
        modes = self.modes[points].flatten(0, 1)
        return torch.cat([modes.expand(*basis.shape[:-1], -1), basis.float()], dim=-1)


class PodTrunk(nn.Module):
    """Fixed modes of the training fields (Lu et al. 2022). They resolve any sharp feature."""

    modes: Tensor

    def __init__(self, modes: Tensor) -> None:
        super().__init__()
        self.register_buffer("modes", modes)
        self.mask_shapes: list[tuple[int, ...]] = []

    def forward(self, points: Points, masks: Masks = None) -> Tensor:
        return self.modes[points].flatten(0, 1)


class DeepONet(nn.Module):
    """A branch and a trunk. `modes` is the number of POD modes in the basis."""

    def __init__(
        self, layout: Layout, options: TorchOptions, seed: int = 0, modes: int = 0
    ) -> None:
        super().__init__()
        branch = RecurrentBranch if isinstance(layout.inputs, Histories) else FieldBranch
        pod = options.basis == "pod"
        rank = modes if pod else modes + options.rank
        room = torch.zeros(layout.geometry.points, len(layout.channels), modes, **FLOAT32_ON_CPU)
        with GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):  # the host's state is put back
            torch.default_generator.manual_seed(seed)
            self.branch = branch(layout.inputs.shape, rank, options)
            self.trunk = PodTrunk(room) if pod else CoordinateTrunk(layout, options, room)
        self.bias = nn.Parameter(torch.zeros(len(layout.channels), **FLOAT32_ON_CPU), not pod)
        self.mask_shapes = self.branch.mask_shapes + self.trunk.mask_shapes
        self.points = layout.geometry.points
        self.dropout = options.dropout
        self.width = max(*options.trunk, rank * len(layout.channels))  # at one point

    def combine(self, coefficients: Tensor, basis: Tensor) -> Tensor:
        """Return (..., samples, points, channels)."""
        return (coefficients @ basis.mT).unflatten(-1, (-1, len(self.bias))) + self.bias

    def draw_masks(
        self, shapes: Sequence[tuple[int, ...]], leading: tuple[int, ...], rng: torch.Generator
    ) -> list[Tensor]:
        keep = 1 - self.dropout
        kind: dict[str, Any] = {"generator": rng, "device": rng.device, "dtype": torch.float32}
        return [torch.rand(*leading, *at, **kind).lt_(keep).div_(keep) for at in shapes]
