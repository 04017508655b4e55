"""A batch of means and scales on the dose grid, against the matrix products that it needs."""

import numpy as np
from measuring import in_turns, show, timed

BATCH = 64
DOSE_MODES = 4  # in PARMA's maps
CHECKED = 50  # points at which the two are compared


def model(preset, device):
    """An untrained network: the published one, the dose `default`, or a default-sized `trunk`."""
    import torch

    from uq_core.data.geometry import Quantity, latitude_longitude_grid
    from uq_core.data.layout import Histories, Layout
    from uq_core.data.scaling import FieldScaling, InputScaling
    from uq_dose.plugin import DEEPONET
    from uq_torch.model import DropoutModel
    from uq_torch.network import DeepONet
    from uq_torch.options import TorchOptions
    from uq_torch.plugin import PAPER
    from uq_torch.sampling import FrozenDropout

    grid = latitude_longitude_grid(np.arange(-90.0, 91), np.arange(-180.0, 181))
    sensors = Histories(tuple(Quantity(str(at)) for at in range(12)), steps=7)
    options = TorchOptions(
        **{"paper": PAPER, "default": DEEPONET, "trunk": {"start": "random"}}[preset]
    )
    modes = DOSE_MODES if options.basis == "pod" else 0
    network = DeepONet(Layout(sensors, grid, (Quantity("dose"),)), options, 0, modes).to(device)
    sampler = FrozenDropout.drawn(network, options.passes, 0, options.cache_mb << 20)
    unit = FieldScaling(np.zeros((grid.points, 1)), np.ones((grid.points, 1)))
    inputs = torch.randn(BATCH, 7, 12, generator=torch.Generator().manual_seed(0))
    return DropoutModel(
        options, sampler, InputScaling(np.zeros(12), np.ones(12), False), unit
    ), inputs


def ours(preset, device):
    predictor, inputs = model(preset, device)

    def work():
        predicted = predictor.predict(inputs.numpy())
        return predicted.mean[:, -CHECKED:, 0], predicted.scale[:, -CHECKED:, 0]

    return work


def products(preset, device):
    """The branch's products, and coefficients times ready bases at the fastest block size."""
    import torch

    from uq_torch.switches import exact_inference

    predictor, inputs = model(preset, device)
    network, masks = predictor.sampler.network, predictor.sampler.masks
    split = len(network.branch.mask_shapes)

    def in_blocks(size):
        starts = range(0, network.points, size)
        bases = [
            network.trunk(slice(at, at + size), masks[split:]).mT.contiguous() for at in starts
        ]
        buffers = {b.shape[-1]: b.new_empty(len(b), BATCH, b.shape[-1]) for b in bases}

        @exact_inference(torch.device(device))
        def work():
            for left, right, out in recurrent:
                torch.mm(left, right, out=out)
            for basis in bases:
                draws = torch.bmm(coefficients, basis, out=buffers[basis.shape[-1]])
            return (draws[..., -CHECKED:] + network.bias).cpu().numpy()

        return work

    def factors(rows, weights):
        left = weights.new_ones(rows, weights.shape[1])
        return left, weights.T, left @ weights.T

    with exact_inference(torch.device(device)):
        recurrent, steps = [], inputs.shape[1]
        for depth, layer in enumerate(network.branch.layers):
            rows = BATCH * (predictor.sampler.passes if depth else 1)  # no dropout comes before
            recurrent += [factors(rows * steps, layer.weight_ih_l0)]
            recurrent += [factors(rows, layer.weight_hh_l0)] * steps
        coefficients = network.branch(inputs.to(device), masks[:split])
        sizes = (256, 512, 2048) if device == "cpu" else (4096, network.points)
        return in_blocks(min(sizes, key=lambda size: timed(in_blocks(size), 3).seconds))


def main(arguments):
    for preset in ("trunk", "paper"):
        theirs, own = in_turns((products, ours), 25, preset, arguments.device)
        moments = theirs.answer.mean(axis=0), theirs.answer.std(axis=0)
        np.testing.assert_allclose(moments, own.answer, atol=1e-5)
        show(f"prediction, {BATCH} dose fields, `{preset}` network", "bare products", theirs, own)
