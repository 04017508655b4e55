"""The loss of one batch, with the trunk run once for all of its samples."""

import torch
from torch import Tensor, nn

from uq_core.arrays import blocks
from uq_torch.network import DeepONet
from uq_torch.trunks import Points

# Points whose activations fit in a processor's cache. A GPU takes far more at once.
_POINT_BLOCK = {"cpu": 1024, "cuda": 2**17}


def field_loss(errors: Tensor, emphasis: Tensor, kind: str) -> Tensor:
    """The mean over samples, for (samples, points, channels) errors."""
    squares = errors.square().mean(dim=(1, 2))
    return (emphasis * (squares if kind == "mse" else (squares + 1e-12).sqrt())).mean()


class BatchLoss(nn.Module):
    """Call `backward` on the result to complete the gradient, which the call itself begins.

    All blocks of points but the last are differentiated at once and forgotten. The last is left
    to the caller, because that is the pass in which DistributedDataParallel averages gradients.
    """

    def __init__(self, network: DeepONet, counted: Tensor, kind: str, bf16: bool = False) -> None:
        """`counted` is (points, channels), and False where a target is constant or absent."""
        super().__init__()
        self.network, self.counted, self.kind, self.bf16 = network, counted, kind, bf16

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
        network, count = self.network, targets.shape[1]
        coefficients = network.branch(inputs, branch_masks)
        # Only a mean of squares is a sum over blocks of points.
        size = min(count, _POINT_BLOCK[inputs.device.type]) if self.kind == "mse" else count
        trunk_masks = network.draw_masks(network.trunk.mask_shapes, (size,), rng)

        def block_loss(coefficients: Tensor, block: slice) -> Tensor:
            length = block.stop - block.start
            at: Points = block if points is None else points[block]
            # Inside another autocast, cached casts of the weights would outlive the step.
            with torch.autocast(inputs.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
                basis = network.trunk(at, [mask[:length] for mask in trunk_masks])
            errors = network.combine(coefficients, basis.float()) - targets[:, block]
            return field_loss(errors * self.counted[at], emphasis, self.kind) * (length / count)

        *earlier, last = blocks(count, size)
        detached, done = coefficients.detach().requires_grad_(), inputs.new_zeros(())
        for block in earlier:
            loss = block_loss(detached, block)
            loss.backward()
            done += loss.detach()
        if detached.grad is not None:
            coefficients.register_hook(detached.grad.add)
        return block_loss(coefficients, last) + done
