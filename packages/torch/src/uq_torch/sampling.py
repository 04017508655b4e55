"""Monte Carlo dropout with frozen masks."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import NamedTuple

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


class _Units(NamedTuple):
    """For each value of a field, what turns scaled draws into physical moments.

    Roots take a quarter of the time in float32. They are taken in units of `size`, in which no
    square is too small or too large for it.
    """

    offset: Tensor
    spread: Tensor
    size: Tensor
    of_draws: Tensor  # float32: the squared scale in those units is variance * this + `of_error`
    of_error: Tensor

    @classmethod
    def of(cls, offset: Tensor, spread: Tensor, error: Tensor) -> "_Units":
        size = torch.maximum(spread, error).clamp_(min=1e-300)
        shares = ((part / size).square_().float() for part in (spread, error))
        return cls(*(part.flatten() for part in (offset, spread, size, *shares)))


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
        # Two arrays of a batch are small enough for the allocator to reuse, and one is not.
        mean, scale = (_empty((len(inputs), spread.numel()), self.device) for _ in range(2))
        units = _Units.of(centre + spread * self.network.bias, spread, error)
        few = not self.trunk_masks and coefficients.shape[-1] <= _FEW_MODES
        by = self._by_covariance if few else self._by_draws
        reduce = partial(by, coefficients, units, mean, scale)
        if self.device.type == "cpu" and len(inputs) >= _SAMPLES_FOR_THREADS:
            share_out(reduce, self._blocks)
        else:
            with threads_for(len(inputs) * self._basis_values):
                reduce(self._blocks)
        return mean.unflatten(1, spread.shape), scale.unflatten(1, spread.shape)

    @torch.inference_mode()
    def _by_covariance(
        self, draws: Tensor, units: _Units, mean: Tensor, scale: Tensor, own: Blocks
    ) -> None:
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
            modes = self.network.trunk(block).mT.double().contiguous()
            terms = torch.cat([modes * units.spread[at], units.offset[None, at]])
            torch.mm(means, terms, out=mean[:, at])
            pairs = (modes[:, None] * modes).flatten(0, 1) * units.of_draws[at]
            pairs = torch.cat([pairs, units.of_error[None, at]])
            for batch in row_blocks(len(means), pairs.shape[1], _DRAWS[self.device.type] // 8):
                # Rounding can take a variance of zero just below it.
                roots = (variances[batch] @ pairs).float().clamp_(min=0).sqrt_()
                scale[batch, at].copy_(roots).mul_(units.size[at])

    @torch.inference_mode()
    def _by_draws(
        self, coefficients: Tensor, units: _Units, mean: Tensor, scale: Tensor, own: Blocks
    ) -> None:
        samples = min(len(mean), _SAMPLES)
        width = _power_of_two(_DRAWS[self.device.type] // (self.passes * samples))
        for block in own:
            basis = self._basis(block)
            first = block.start * len(self.network.bias)
            at = slice(first, first + basis.shape[-1])
            for batch in blocks(len(mean), samples):
                sums, squares = self._sums(coefficients[..., batch, :], basis, width)
                unit = units.spread[at] / self.passes
                mean[batch, at].copy_(sums).mul_(unit).add_(units.offset[at])
                squares.mul_(units.of_draws[at] / self.passes).add_(units.of_error[at])
                scale[batch, at].copy_(squares.sqrt_()).mul_(units.size[at])

    def _sums(self, coefficients: Tensor, basis: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Over the draws: their sum, and that of their squared distances from their mean."""
        samples = coefficients.shape[-2]
        sums, squares = basis.new_empty(2, samples, basis.shape[-1])
        room = basis.new_empty(self.passes * samples * min(width, basis.shape[-1]))
        pieces = (whole.split(width, -1) for whole in (basis, sums, squares))
        for part, total, square in zip(*pieces, strict=True):
            draws = room[: self.passes * total.numel()].view(-1, *total.shape)
            torch.matmul(coefficients, part, out=draws)
            torch.sum(draws, 0, out=total)
            torch.sum(draws.sub_(total, alpha=1 / self.passes).square_(), 0, out=square)
        return sums, squares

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
