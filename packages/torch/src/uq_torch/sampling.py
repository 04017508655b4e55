"""Monte Carlo dropout with frozen masks."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import blocks, row_blocks
from uq_torch.network import DeepONet
from uq_torch.workers import share_out, threads_for

# Work is cut to so many values, whatever the number of passes. On a processor, the draws then stay
# in its cache between the product and the reduction.
_ACTIVATIONS = {"cpu": 2**20, "cuda": 2**27}
_DRAWS = {"cpu": 2**19, "cuda": 2**27}
_SAMPLES = 64  # in one product; with fewer, its time goes into reading the basis
_SAMPLES_FOR_THREADS = 16
_FEW_MODES = 8  # beyond this, the pairs of modes cost more than the draws

Blocks = Sequence[slice]  # of points, at which one thread fills in the moments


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
        self.passes = len(masks[0])
        self.device = masks[0].device
        self.cache_bytes = cache_bytes
        self.branch_masks = masks[: len(network.branch.mask_shapes)]
        self.trunk_masks = masks[len(self.branch_masks) :]
        self._bases: dict[int, Tensor] = {}
        self._room = _ACTIVATIONS[self.device.type]
        bases = self.passes if self.trunk_masks else 1
        self._basis_values = bases * network.width * network.points
        size = _power_of_two(self._room // (bases * network.width))
        self._blocks = list(blocks(network.points, size))

    @classmethod
    def drawn(cls, network: DeepONet, passes: int, seed: int, cache_bytes: int) -> "FrozenDropout":
        rng = torch.Generator().manual_seed(seed)
        masks = network.draw_masks(network.mask_shapes, (passes, 1), rng)
        return cls(network, [mask.to(network.bias.device) for mask in masks], cache_bytes)

    def moments(
        self, inputs: Tensor, centre: Tensor, spread: Tensor, error: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean of `centre + spread * draws`, and the root of their variance plus `error**2`.

        The last three arguments are (points, channels) in float64, and each result is
        (samples, points, channels) in float64.
        """
        coefficients = self._coefficients(inputs, self.branch_masks)
        both = _empty((2, len(inputs), spread.numel()), self.device)
        offset = centre + spread * self.network.bias
        units = torch.stack([offset, spread, error.square()]).flatten(1)
        few = not self.trunk_masks and coefficients.shape[-1] <= _FEW_MODES
        reduce = partial(self._by_covariance if few else self._by_draws, coefficients, units, both)
        if self.device.type == "cpu" and len(inputs) >= _SAMPLES_FOR_THREADS:
            share_out(reduce, self._blocks)
        else:
            with threads_for(len(inputs) * self._basis_values):
                reduce(self._blocks)
        mean, scale = both.unflatten(2, spread.shape)
        return mean, scale

    @torch.inference_mode()
    def _by_covariance(self, draws: Tensor, units: Tensor, both: Tensor, own: Blocks) -> None:
        """All draws share the modes, so the coefficients' covariance gives the field's variance."""
        draws = draws.double()
        centre = draws.mean(dim=0)
        spreads = (draws - centre).transpose(0, 1)
        covariance = spreads.mT @ spreads / self.passes
        ones = centre.new_ones(len(centre), 1)
        means, variances = (torch.cat([a.flatten(1), ones], dim=1) for a in (centre, covariance))
        channels = len(self.network.bias)
        for block in own:
            at = slice(block.start * channels, block.stop * channels)
            offset, unit, least = units[:, None, at]
            modes = self.network.trunk(block).mT.contiguous() * unit
            pairs = torch.cat([(modes[:, None] * modes).flatten(0, 1), least])
            torch.mm(means, torch.cat([modes, offset]), out=both[0, :, at])
            for batch in row_blocks(len(means), unit.numel(), _DRAWS[self.device.type] // 8):
                # Rounding can take a variance of zero just below it.
                torch.sqrt((variances[batch] @ pairs).clamp_(min=0), out=both[1, batch, at])

    @torch.inference_mode()
    def _by_draws(self, coefficients: Tensor, units: Tensor, both: Tensor, own: Blocks) -> None:
        offset, unit, least = units
        factors = torch.stack([unit / self.passes, unit.square() / self.passes])[:, None]
        terms = torch.stack([offset, least])[:, None]
        count = both.shape[1]
        samples = min(count, _SAMPLES)
        width = _power_of_two(_DRAWS[self.device.type] // (self.passes * samples))
        room = coefficients.new_empty((self.passes + 2) * samples * min(width, len(unit)))
        for block in own:
            basis = self._basis(block)
            first = block.start * len(self.network.bias)
            for batch, part in product(blocks(count, samples), blocks(basis.shape[-1], width)):
                at = slice(first + part.start, first + part.stop)
                result = both[:, batch, at]
                work = room[: (self.passes + 2) * result[0].numel()].view(-1, *result.shape[1:])
                sums, draws = work.split([2, self.passes])
                torch.matmul(coefficients[..., batch, :], basis[..., part], out=draws)
                torch.sum(draws, 0, out=sums[0])
                draws.sub_(sums[0], alpha=1 / self.passes).square_()
                torch.sum(draws, 0, out=sums[1])
                result.copy_(sums).mul_(factors[..., at]).add_(terms[..., at])[1].sqrt_()

    def fields(self, inputs: Tensor, draws: slice | None) -> Tensor:
        """Return (draws, samples, points, channels); with None, the field without dropout."""
        branch_masks, trunk_masks = (
            [] if draws is None else [mask[draws] for mask in masks]
            for masks in (self.branch_masks, self.trunk_masks)
        )
        coefficients = self._coefficients(inputs, branch_masks)
        with threads_for(self._basis_values):
            bases = (self.network.trunk(block, trunk_masks) for block in self._blocks)
            return torch.cat([self.network.combine(coefficients, basis) for basis in bases], dim=-2)

    def _coefficients(self, inputs: Tensor, masks: list[Tensor]) -> Tensor:
        per_sample = max((prod(mask.shape) for mask in masks), default=2**12)
        batches = row_blocks(len(inputs), per_sample, self._room)
        branch = self.network.branch
        with threads_for(len(inputs) * max(weights.numel() for weights in branch.parameters())):
            return torch.cat([branch(inputs[batch], masks) for batch in batches], dim=-2)

    def _basis(self, block: slice) -> Tensor:
        basis = self._bases.get(block.start)
        if basis is None:
            # Points last in memory is the order in which the product reads fastest.
            basis = self.network.trunk(block, self.trunk_masks).mT.contiguous()
            if basis.nbytes // (block.stop - block.start) * block.stop <= self.cache_bytes:
                self._bases[block.start] = basis
        return basis
