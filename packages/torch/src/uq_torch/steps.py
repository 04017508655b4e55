"""One gradient computation, with the trunk run once for the whole batch."""

import torch
from torch import Tensor

from uq_core.arrays import blocks
from uq_torch.network import DeepONet
from uq_torch.trunks import Points

# Points whose activations fit in a processor's cache. A GPU takes far more at once.
_POINT_BLOCK = {"cpu": 1024, "cuda": 2**17}


def field_loss(errors: Tensor, emphasis: Tensor, kind: str) -> Tensor:
    """The mean over samples, for (samples, points, channels) errors."""
    squares = errors.square().mean(dim=(1, 2))
    return (emphasis * (squares if kind == "mse" else (squares + 1e-12).sqrt())).mean()


def backpropagate(
    network: DeepONet,
    inputs: Tensor,
    targets: Tensor,
    emphasis: Tensor,
    counted: Tensor,
    points: Tensor | None,
    loss_kind: str,
    rng: torch.Generator,
) -> Tensor:
    """Add the loss's gradient to the network's, and return the loss.

    Args:
        targets: (samples, points, channels), at `points`, or at all points if that is None.
        emphasis: (samples,), the weight of each sample's error.
        counted: (all points, channels), 0 where a target is constant or absent.
    """
    branch_masks = network.draw_masks(network.branch.mask_shapes, (len(inputs),), rng)
    coefficients = network.branch(inputs, branch_masks)
    count = targets.shape[1]
    # Only a mean of squares is a sum over blocks of points.
    size = min(count, _POINT_BLOCK[inputs.device.type]) if loss_kind == "mse" else count
    trunk_masks = network.draw_masks(network.trunk.mask_shapes, (size,), rng)

    # Each block is differentiated at once and forgotten; the branch follows at the end.
    detached = coefficients.detach().requires_grad_()
    total = torch.zeros((), device=inputs.device)
    for block in blocks(count, size):
        length = block.stop - block.start
        at: Points = block if points is None else points[block]
        basis = network.trunk(at, [mask[:length] for mask in trunk_masks])
        errors = (network.combine(detached, basis) - targets[:, block]) * counted[at]
        loss = field_loss(errors, emphasis, loss_kind) * (length / count)
        loss.backward()
        total += loss.detach()
    coefficients.backward(detached.grad)
    return total
