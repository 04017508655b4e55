"""The tuned path against the plain one, for the published dose network on 181 x 361 points."""

from functools import partial
from statistics import median
from time import perf_counter

import numpy as np
import torch
from plain_deeponet import plain_field, plain_moments

from uq_core.data.geometry import Quantity, latitude_longitude_grid
from uq_core.data.layout import Histories, Layout
from uq_torch.network import DeepONet
from uq_torch.options import TorchOptions
from uq_torch.plugin import PAPER
from uq_torch.sampling import FrozenDropout
from uq_torch.steps import BatchLoss
from uq_torch.switches import exact_inference

BATCH = 64


def seconds(work, repeats):
    work()
    times = []
    for _ in range(repeats):
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return median(times)


def show(name, plain, tuned):
    print(
        f"{name}: plain {1e3 * plain:.0f} ms, tuned {1e3 * tuned:.2f} ms, {plain / tuned:.0f} times"
    )


def main():
    grid = latitude_longitude_grid(np.arange(-90.0, 91), np.arange(-180.0, 181))
    sensors = Histories(tuple(Quantity(str(at)) for at in range(12)), steps=7)
    network = DeepONet(Layout(sensors, grid, (Quantity("dose"),)), TorchOptions(**PAPER))
    inputs, targets = torch.randn(BATCH, 7, 12), torch.randn(BATCH, grid.points, 1)
    rng = torch.Generator().manual_seed(0)
    loss = BatchLoss(network, torch.ones(grid.points, 1), "mse")
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)

    def tuned_step():
        optimiser.zero_grad()
        masks = network.draw_masks(network.branch.mask_shapes, (BATCH,), rng)
        loss(inputs, masks, targets, torch.ones(BATCH), None, rng).backward()
        optimiser.step()

    def plain_sample():
        # As nn.Dropout does, the trunk draws its masks for every point.
        branch_masks = network.draw_masks(network.branch.mask_shapes, (1,), rng)
        trunk_masks = network.draw_masks(network.trunk.mask_shapes, (grid.points,), rng)
        field = plain_field(network, inputs[0], branch_masks, trunk_masks)
        (field - targets[0, :, 0]).square().mean().backward()

    show("Training step, a sample", seconds(plain_sample, 5), seconds(tuned_step, 5) / BATCH)

    sampler = FrozenDropout.drawn(network, passes=10, seed=0, cache_bytes=2**30)
    unit = torch.ones(grid.points, 1, dtype=torch.float64)
    moments = partial(sampler.moments, centre=0 * unit, spread=unit, error=0 * unit)
    with exact_inference(torch.device("cpu")):
        plain = seconds(lambda: plain_moments(network, inputs[0], sampler.masks), 3)
        show("Ten passes, one sample", plain, seconds(lambda: moments(inputs[:1]), 15))
        show("Ten passes, in batches", plain, seconds(lambda: moments(inputs), 7) / BATCH)
        pairs = zip(moments(inputs), plain_moments(network, inputs[0], sampler.masks), strict=True)
        worst = max(
            (ours[0, :, 0] - theirs).abs().max() / theirs.abs().max() for ours, theirs in pairs
        )
    print(f"Largest relative difference of mean or scale: {worst:.1e}")


if __name__ == "__main__":
    main()
