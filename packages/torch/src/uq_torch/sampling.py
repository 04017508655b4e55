"""Monte Carlo dropout with frozen masks."""

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import blocks, row_blocks
from uq_torch.network import DeepONet
from uq_torch.workers import share_out

# Work is cut to so many values, whatever the number of passes. On a processor, the draws then stay
# in its cache between the product and the reduction.
_ACTIVATIONS = {"cpu": 2**20, "cuda": 2**27}
_DRAWS = {"cpu": 2**19, "cuda": 2**27}
_SAMPLES = 64  # in one product; with fewer, its time goes into reading the basis
_SAMPLES_FOR_THREADS = 16


def _power_of_two(count: int) -> int:
    """Round down, so that pieces divide blocks with nothing left over."""
    return 1 << (max(count, 1).bit_length() - 1)


def _empty(shape: tuple[int, ...], device: torch.device) -> Tensor:
    if device.type == "cpu":  # NumPy asks for huge pages, which are far quicker to touch first
        return torch.from_numpy(np.empty(shape))
    return torch.empty(shape, dtype=torch.float64, device=device)


class FrozenDropout:
    """Draw k uses the same masks for every input and point, so it is one smooth field.

    Its trunk basis is then independent of the input. Bases are kept until `cache_bytes` is spent,
    and the rest are recomputed: evicting would only churn, since every call scans all points.
    """

    def __init__(self, network: DeepONet, masks: list[Tensor], cache_bytes: int) -> None:
        self.network = network
        self.masks = masks  # the branch's and then the trunk's, each (draws, 1, *shape)
        self.passes, self.device = len(masks[0]), masks[0].device
        self.cache_bytes = cache_bytes
        split = len(network.branch.mask_shapes)
        self._branch_masks, self._trunk_masks = masks[:split], masks[split:]
        self._bases: dict[int, Tensor] = {}
        self._room = _ACTIVATIONS[self.device.type]
        size = _power_of_two(self._room // (self.passes * network.width))
        self._blocks = list(blocks(network.points, size))

    @classmethod
    def drawn(cls, network: DeepONet, passes: int, seed: int, cache_bytes: int) -> "FrozenDropout":
        shapes = network.branch.mask_shapes + network.trunk.mask_shapes
        masks = network.draw_masks(shapes, (passes, 1), torch.Generator().manual_seed(seed))
        return cls(network, [mask.to(network.bias.device) for mask in masks], cache_bytes)

    def moments(self, inputs: Tensor, centre: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation of `centre + spread * draws`, in float64.

        `centre` and `spread` are (points, channels), and each result (samples, points, channels).
        """
        passes, channels = self.passes, spread.shape[1]
        coefficients = self._coefficients(inputs, self._branch_masks)
        offset, unit = (centre + spread * self.network.bias).flatten(), spread.flatten()
        units = torch.stack([unit / passes, unit / passes**0.5])[:, None]
        both = _empty((2, len(inputs), len(unit)), self.device)
        samples = min(len(inputs), _SAMPLES)
        width = _power_of_two(_DRAWS[self.device.type] // (passes * samples))

        @torch.inference_mode()
        def reduce(own: Sequence[slice]) -> None:
            room = inputs.new_empty((passes + 2) * samples * min(width, len(unit)))
            for block in own:
                basis, first = self._basis(block), block.start * channels
                for batch, part in product(
                    blocks(len(inputs), samples), blocks(basis.shape[-1], width)
                ):
                    at = slice(first + part.start, first + part.stop)
                    result = both[:, batch, at]
                    work = room[: (passes + 2) * result[0].numel()].view(-1, *result.shape[1:])
                    sums, draws = work[:2], work[2:]
                    torch.matmul(coefficients[..., batch, :], basis[..., part], out=draws)
                    torch.sum(draws, 0, out=sums[0])
                    draws.sub_(sums[0], alpha=1 / passes).square_()
                    torch.sum(draws, 0, out=sums[1]).sqrt_()
                    result.copy_(sums).mul_(units[..., at])[0].add_(offset[at])

        if self.device.type == "cpu" and samples >= _SAMPLES_FOR_THREADS:
            share_out(reduce, self._blocks)
        else:
            reduce(self._blocks)
        mean, scale = both.unflatten(2, (-1, channels))
        return mean, scale

    def fields(self, inputs: Tensor, draws: slice | None) -> Tensor:
        """Return (draws, samples, points, channels); with None, the field without dropout."""
        branch_masks, trunk_masks = (
            [] if draws is None else [mask[draws] for mask in masks]
            for masks in (self._branch_masks, self._trunk_masks)
        )
        coefficients, trunk = self._coefficients(inputs, branch_masks), self.network.trunk
        parts = [self.network.combine(coefficients, trunk(at, trunk_masks)) for at in self._blocks]
        return torch.cat(parts, dim=-2)

    def _coefficients(self, inputs: Tensor, masks: list[Tensor]) -> Tensor:
        per_sample = max((prod(mask.shape) for mask in masks), default=2**12)
        batches = row_blocks(len(inputs), per_sample, self._room)
        return torch.cat([self.network.branch(inputs[batch], masks) for batch in batches], dim=-2)

    def _basis(self, block: slice) -> Tensor:
        basis = self._bases.get(block.start)
        if basis is None:
            # Points last in memory is the order in which the product reads fastest.
            basis = self.network.trunk(block, self._trunk_masks).mT.contiguous()
            if basis.nbytes // (block.stop - block.start) * block.stop <= self.cache_bytes:
                self._bases[block.start] = basis
        return basis
