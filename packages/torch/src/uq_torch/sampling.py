"""Monte Carlo dropout with frozen masks, in the network's scaled units."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import torch
from torch import Tensor

from uq_core.arrays import blocks, row_blocks
from uq_core.montecarlo import reduce_draws
from uq_torch.network import DeepONet

# Work is cut to so many values, whatever the number of passes. On a processor, the draws then stay
# in its cache between the product and the reduction.
_ACTIVATIONS = {"cpu": 2**22, "cuda": 2**27}
_DRAWS = {"cpu": 2**20, "cuda": 2**27}


@contextmanager
def exact_inference() -> Iterator[None]:
    """cuDNN's recurrent kernels round to TF32, which would make bands depend on the device."""
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=False):
        yield


class FrozenDropout:
    """Draw k uses the same masks for every input and point, so it is one smooth field.

    Its trunk basis is then independent of the input. Bases are kept until `cache_bytes` is spent,
    and the rest are recomputed: evicting would only churn, since every call scans all points.
    """

    def __init__(self, network: DeepONet, masks: list[Tensor], cache_bytes: int) -> None:
        self.network = network
        self.masks = masks  # the branch's and then the trunk's, each (draws, 1, *shape)
        self.passes, self.device = len(masks[0]), masks[0].device
        self.free_bytes = cache_bytes
        split = len(network.branch.mask_shapes)
        self._branch_masks, self._trunk_masks = masks[:split], masks[split:]
        self._bases: dict[int, Tensor] = {}
        self._room = _ACTIVATIONS[self.device.type]
        self._blocks = list(row_blocks(network.points, self.passes * network.width, self._room))

    @classmethod
    def drawn(cls, network: DeepONet, passes: int, seed: int, cache_bytes: int) -> "FrozenDropout":
        shapes = network.branch.mask_shapes + network.trunk.mask_shapes
        masks = network.draw_masks(shapes, (passes, 1), torch.Generator().manual_seed(seed))
        return cls(network, [mask.to(network.bias.device) for mask in masks], cache_bytes)

    def moments(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation of the draws, each (samples, points, channels)."""
        network = self.network
        mean, scale = inputs.new_empty(2, len(inputs), network.points, len(network.bias))
        coefficients = self._coefficients(inputs, self._branch_masks)
        for block in self._blocks:
            basis = self._basis(block)
            samples = _DRAWS[self.device.type] // (self.passes * basis.shape[-2])
            for batch in blocks(len(inputs), max(samples, 1)):
                draws = network.product(coefficients[..., batch, :], basis)
                mean[batch, block], scale[batch, block] = reduce_draws([draws])
        return mean.add_(network.bias), scale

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
            basis = self.network.trunk(block, self._trunk_masks).mT.contiguous().mT
            if basis.nbytes <= self.free_bytes:
                self.free_bytes -= basis.nbytes
                self._bases[block.start] = basis
        return basis
