"""The Sequential DeepONet (He et al. 2024): field = coefficients . basis + bias."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uq_core.arrays import Array, leading_directions
from uq_core.data.fields import Fields
from uq_core.data.layout import Histories, Layout
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import FieldScaling
from uq_torch.branches import FieldBranch, RecurrentBranch
from uq_torch.options import TorchOptions
from uq_torch.switches import FLOAT32_ON_CPU, GLOBAL_GENERATOR
from uq_torch.trunks import CoordinateTrunk, PodTrunk


class DeepONet(nn.Module):
    def __init__(self, layout: Layout, options: TorchOptions, seed: int = 0) -> None:
        super().__init__()
        branch = RecurrentBranch if isinstance(layout.inputs, Histories) else FieldBranch
        trunk = CoordinateTrunk if options.basis == "trunk" else PodTrunk
        with GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):  # the host's state is put back
            torch.default_generator.manual_seed(seed)
            self.branch = branch(layout.inputs.shape, options.rank, options)
            self.trunk = trunk(layout, options)
        self.bias = nn.Parameter(torch.zeros(len(layout.channels), **FLOAT32_ON_CPU))
        self.sensors = len(layout.inputs.channels)
        self.points = layout.geometry.points
        self.dropout = options.dropout
        self.width = max(*options.trunk, options.rank * len(layout.channels))  # at one point

    def combine(self, coefficients: Tensor, basis: Tensor) -> Tensor:
        """Return (..., samples, points, channels)."""
        return (coefficients @ basis.mT).unflatten(-1, (-1, len(self.bias))) + self.bias

    def draw_masks(
        self, shapes: Sequence[tuple[int, ...]], leading: tuple[int, ...], rng: torch.Generator
    ) -> list[Tensor]:
        keep = 1 - self.dropout
        kind: dict[str, Any] = {"generator": rng, "device": rng.device, "dtype": torch.float32}
        return [torch.rand(*leading, *at, **kind).lt_(keep).div_(keep) for at in shapes]

    def set_fixed_parts(
        self, inputs: Array, targets: Fields, scaling: FieldScaling, seed: int
    ) -> None:
        """Fill in the decompositions that come from the data and are not trained."""
        if isinstance(self.branch, FieldBranch):
            flat = inputs.reshape(len(inputs), -1)
            flat = flat - flat.mean(axis=0)
            projection = self.branch.projection
            rng = np.random.default_rng(seed)
            strengths, directions = leading_directions(flat, projection.shape[1], rng)
            unit = max(strengths[0] / np.sqrt(len(flat)), 1e-12)
            projection[:, : len(directions)] = torch.from_numpy(directions.T / unit)
        if isinstance(self.trunk, PodTrunk):
            basis = self.trunk.modes.flatten(0, 1)
            modes, coefficients = pod_modes(targets, scaling, basis.shape[1], seed)
            # Each mode carries its own size, so that all coefficients are of order one.
            basis[:, : len(modes)] = torch.from_numpy(modes.T * coefficients.std(axis=0))
