"""The loss of one batch, with the trunk run once for all of its samples."""

from typing import Any

import torch
from torch import Tensor, nn

from uq_core.arrays import blocks
from uq_torch.network import DeepONet, Points

# Points whose activations fit in a processor's cache. A GPU takes far more at once.
POINT_BLOCK = {"cpu": 1024, "cuda": 2**17}


def field_loss(errors: Tensor, emphasis: Tensor, kind: str) -> Tensor:
    """The mean over samples, for (samples, ...) errors."""
    squares = errors.square().flatten(1).mean(dim=1)
    return (emphasis * (squares if kind == "mse" else (squares + 1e-12).sqrt())).mean()


class CoefficientLoss(nn.Module):
    """The loss for a POD basis. Its modes are orthogonal, so no field has to be formed.

    What lies outside the modes is left out, since no weights can change it.
    """

    def __init__(self, network: DeepONet, sizes: Tensor, kind: str) -> None:
        """`sizes` is (modes,): what turns errors in coefficients into those of a mean point."""
        super().__init__()
        self.branch = network.branch
        self.sizes = sizes
        self.kind = kind

    def forward(
        self, inputs: Tensor, branch_masks: list[Tensor], targets: Tensor, emphasis: Tensor, *_: Any
    ) -> Tensor:
        """`targets` is (samples, modes)."""
        return self.of_coefficients(self.branch(inputs, branch_masks), targets, emphasis)

    def of_coefficients(
        self, coefficients: Tensor, targets: Tensor, emphasis: Tensor, *_: Any
    ) -> Tensor:
        """The loss of (samples, modes) coefficients."""
        return field_loss((coefficients - targets) * self.sizes, emphasis, self.kind)


class BatchLoss(nn.Module):
    """Call `backward` on the result to complete the gradient, which the call itself begins.

    All blocks of points but the last are differentiated at once and forgotten. The last is left
    to the caller, because that is the pass in which DistributedDataParallel averages gradients.
    """

    def __init__(self, network: DeepONet, counted: Tensor, kind: str, bf16: bool = False) -> None:
        """`counted` is (points, channels), and False where a target is constant or absent."""
        super().__init__()
        self.network = network
        self.counted = counted
        self.kind = kind
        self.bf16 = bf16

    def forward(
        self,
        inputs: Tensor,
        branch_masks: list[Tensor],
        targets: Tensor,
        emphasis: Tensor,
        points: Tensor | None,
        rng: torch.Generator,
    ) -> Tensor:
        """`targets` is (samples, points, channels), at `points`, or at all if that is None."""
        count = targets.shape[1]
        coefficients = self.network.branch(inputs, branch_masks)
        # Only a mean of squares is a sum over blocks of points.
        size = min(count, POINT_BLOCK[inputs.device.type]) if self.kind == "mse" else count
        trunk_masks = self.network.draw_masks(self.network.trunk.mask_shapes, (size,), rng)

        def block_loss(coefficients: Tensor, block: slice) -> Tensor:
            length = block.stop - block.start
            at: Points = block if points is None else points[block]
            # Inside another autocast, cached casts of the weights would outlive the step.
            with torch.autocast(inputs.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
                basis = self.network.trunk(at, [mask[:length] for mask in trunk_masks])
            errors = self.network.combine(coefficients, basis.float()) - targets[:, block]
            return field_loss(errors * self.counted[at], emphasis, self.kind) * (length / count)

        *earlier, last = blocks(count, size)
        detached = coefficients.detach().requires_grad_()
        done = inputs.new_zeros(())
        for block in earlier:
            loss = block_loss(detached, block)
            loss.backward()
            done += loss.detach()
        if detached.grad is not None:
            coefficients.register_hook(detached.grad.add)
        return block_loss(coefficients, last) + done

    def of_coefficients(
        self, coefficients: Tensor, targets: Tensor, emphasis: Tensor, points: Any
    ) -> Tensor:
        """The loss of (samples, rank) coefficients at these points, without dropout."""
        errors = self.network.combine(coefficients, self.network.trunk(points)) - targets
        return field_loss(errors * self.counted[points], emphasis, self.kind)
