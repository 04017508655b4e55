"""The published network written the plain way: the trunk runs for each sample and each pass."""

import torch


def plain_field(network, history, branch_masks, trunk_masks):
    """One pass for one (steps, sensors) history, over all points."""
    hidden = history[None]
    for depth, layer in enumerate(network.branch.layers):
        hidden = layer(hidden * branch_masks[depth - 1] if depth else hidden)[0]
    coefficients = network.branch.norm(hidden[0, -1])
    hidden = network.trunk.coordinates
    for layer, mask in zip(network.trunk.layers, trunk_masks, strict=True):
        hidden = network.trunk.activation(layer(hidden)) * mask
    return network.trunk.output(hidden) @ coefficients + network.bias


def plain_moments(network, history, masks):
    split = len(network.branch.mask_shapes)
    passes = [[mask[k] for mask in masks] for k in range(len(masks[0]))]
    draws = torch.stack([plain_field(network, history, at[:split], at[split:]) for at in passes])
    return draws.mean(0), draws.std(0, correction=0)
