"""The Sequential DeepONet (He et al. 2024): field = coefficients . basis + bias."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from uq_core.data.layout import Histories, Layout
from uq_torch.branches import FieldBranch, RecurrentBranch
from uq_torch.options import TorchOptions
from uq_torch.switches import FLOAT32_ON_CPU, GLOBAL_GENERATOR
from uq_torch.trunks import CoordinateTrunk, PodTrunk


class DeepONet(nn.Module):
    """A branch and a trunk. `modes` is the number of POD modes in the basis."""

    def __init__(
        self, layout: Layout, options: TorchOptions, seed: int = 0, modes: int = 0
    ) -> None:
        super().__init__()
        branch = RecurrentBranch if isinstance(layout.inputs, Histories) else FieldBranch
        pod = options.basis == "pod"
        rank = modes if pod else modes + options.rank
        with GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):  # the host's state is put back
            torch.default_generator.manual_seed(seed)
            self.branch = branch(layout.inputs.shape, rank, options)
            self.trunk = PodTrunk(layout, modes) if pod else CoordinateTrunk(layout, options, modes)
        self.bias = nn.Parameter(torch.zeros(len(layout.channels), **FLOAT32_ON_CPU), not pod)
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
