"""A batch of means and scales on the dose grid, against the matrix products that it needs."""

from dataclasses import replace

import numpy as np
from measuring import isolated, show, timed

BATCH = 64


def model(preset, device):
    import torch

    from uq_core.data.geometry import Quantity, latitude_longitude_grid
    from uq_core.data.layout import Histories, Layout
    from uq_core.data.scaling import FieldScaling, InputScaling
    from uq_torch.model import DropoutModel
    from uq_torch.network import DeepONet
    from uq_torch.options import TorchOptions
    from uq_torch.plugin import PAPER
    from uq_torch.sampling import FrozenDropout

    grid = latitude_longitude_grid(np.arange(-90.0, 91), np.arange(-180.0, 181))
    sensors = Histories(tuple(Quantity(str(at)) for at in range(12)), steps=7)
    options = TorchOptions(**PAPER if preset == "paper" else {})
    network = DeepONet(Layout(sensors, grid, (Quantity("dose"),)), options).to(device)
    sampler = FrozenDropout.drawn(network, options.passes, 0, options.cache_mb << 20)
    unit = FieldScaling(np.zeros((grid.points, 1)), np.ones((grid.points, 1)))
    inputs = torch.randn(BATCH, 7, 12, generator=torch.Generator().manual_seed(0))
    return DropoutModel(
        options, sampler, InputScaling(np.zeros(12), np.ones(12), False), unit
    ), inputs


def ours(preset, device):
    predictor, inputs = model(preset, device)
    result = timed(lambda: predictor.predict(inputs.numpy()), 15)
    moments = np.stack([result.answer.mean, result.answer.scale])
    return replace(result, answer=moments[:, :, -100:, 0])


def products(preset, device):
    """Coefficients times ready bases, into a reused buffer, at the fastest of several blocks."""
    import torch

    from uq_torch.sampling import exact_inference

    predictor, inputs = model(preset, device)
    network, masks = predictor.sampler.network, predictor.sampler.masks
    split = len(network.branch.mask_shapes)

    def in_blocks(size):
        starts = range(0, network.points, size)
        bases = [
            network.trunk(slice(at, at + size), masks[split:]).mT.contiguous() for at in starts
        ]
        buffers = {b.shape[-1]: b.new_empty(len(b), BATCH, b.shape[-1]) for b in bases}

        def work():
            for basis in bases:
                draws = torch.bmm(coefficients, basis, out=buffers[basis.shape[-1]])
            return draws[..., -100:].cpu().numpy()

        return timed(work, 15)

    with exact_inference():
        coefficients = network.branch(inputs.to(device), masks[:split])
        best = min(map(in_blocks, (256, 1024, 4096, 32_768 - 100)), key=lambda r: r.seconds)
        draws = in_blocks(4096).answer + network.bias.item()
    return replace(best, answer=np.stack([draws.mean(axis=0), draws.std(axis=0)]))


def main(arguments):
    for preset in ("default", "paper"):
        theirs, own = (isolated(work, preset, arguments.device) for work in (products, ours))
        np.testing.assert_allclose(theirs.answer, own.answer, atol=1e-5)
        show(f"prediction, {BATCH} dose fields, `{preset}` network", "bare products", theirs, own)
