"""One Adam step of the published FNO: 64 x 64 points, 12 modes, 32 channels, 32 samples."""

from dataclasses import replace
from itertools import cycle

import numpy as np
from measuring import Result, isolated, show, timed

SIDE, MODES, WIDTH, LAYERS, HEAD, BATCH, RATE = 64, 12, 32, 4, 128, 32, 1e-3


def batch():
    """Inputs, coordinates and targets, with channels last."""
    inputs, targets = np.random.default_rng(0).standard_normal((2, BATCH, SIDE, SIDE, 1))
    ticks = np.linspace(0, 1, SIDE)
    places = np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1)
    return (array.astype(np.float32) for array in (inputs, places, targets))


def ours(device_name):
    import jax

    from uq_jax import network, steps
    from uq_jax.architecture import Architecture
    from uq_jax.devices import find_device
    from uq_jax.losses import RootMeanSquare
    from uq_jax.training import pieces

    device, (inputs, places, targets) = find_device(device_name), batch()
    sizes = Architecture((SIDE, SIDE), (MODES, MODES), 0, WIDTH, LAYERS, HEAD, 1, 2, 1)
    weights = network.initial_weights(sizes, np.random.default_rng(1))
    method = steps.StepSpec(sizes, RootMeanSquare(), 0, 0.999, pieces(sizes, BATCH, device))
    ones = np.ones(BATCH, np.float32)
    emphasis = np.ones((SIDE**2, 1), np.float32)
    examples = steps.Examples(inputs, targets.reshape(BATCH, -1, 1), ones, emphasis, places)
    epoch = steps.Epoch(np.arange(BATCH, dtype=np.int32)[None], ones[None] / BATCH, ones[:1] * RATE)
    state = steps.StepState(weights, method.optimiser.init(weights), ones[:1])
    state, examples, epoch = jax.device_put((jax.tree.map(np.copy, state), examples, epoch), device)
    fields = network.evaluate(sizes, weights, inputs[:2], examples.features)

    def step():
        nonlocal state
        state = steps.advance(method, state, examples, epoch, 0, 1)
        return float(state.losses[0])

    result = timed(step, 15)
    return replace(result, answer=(weights, fields.ravel(), result.answer))


def neuraloperator(weights, device):
    import torch
    from neuralop.models import FNO

    def gelu(values):
        return torch.nn.functional.gelu(values, approximate="tanh")

    model = FNO(
        (2 * MODES, 2 * MODES - 2),  # 24 x 12, once the last axis is halved
        in_channels=3,
        out_channels=1,
        hidden_channels=WIDTH,
        n_layers=LAYERS,
        lifting_channel_ratio=0,
        projection_channel_ratio=HEAD // WIDTH,
        positional_embedding=None,
        non_linearity=gelu,
        use_channel_mlp=False,
    )
    # Without its channel network, version 2.0 applies the activation twice in a row.
    turns = cycle([gelu, lambda values: values])
    model.fno_blocks.non_linearity = lambda values: next(turns)(values)
    copy_weights(weights, model)
    model.to(device)
    inputs, places, targets = batch()
    inputs = np.concatenate([inputs, np.broadcast_to(places, (BATCH, *places.shape))], axis=-1)
    inputs, targets = (
        torch.tensor(array.transpose(0, 3, 1, 2).copy(), device=device)
        for array in (inputs, targets)
    )
    fields = model(inputs[:2]).numpy(force=True)
    optimiser = torch.optim.Adam(model.parameters(), RATE)

    def step():
        optimiser.zero_grad()
        loss = (model(inputs) - targets).square().mean(dim=(1, 2, 3)).sqrt().mean()
        loss.backward()
        optimiser.step()
        return loss.item()

    result = timed(step, 15)
    return Result(result.seconds, (fields.ravel(), result.answer))


def copy_weights(weights, model):
    import torch

    def put(parameter, values):
        parameter.data.copy_(torch.tensor(np.ascontiguousarray(values)).reshape(parameter.shape))

    layers = (*model.lifting.fcs, *model.projection.fcs)
    for name, layer in zip(("lift.dense", "head", "output"), layers, strict=True):
        put(layer.weight, weights[f"{name}.kernel"].T)
        put(layer.bias, weights[f"{name}.bias"])
    blocks = model.fno_blocks
    for at, (spectral, skip) in enumerate(zip(blocks.convs, blocks.fno_skips, strict=True)):
        put(skip.conv.weight, weights[f"layers.{at}.skip.kernel"].T)
        put(spectral.bias, weights[f"layers.{at}.skip.bias"])
        real, imaginary = np.split(weights[f"layers.{at}.spectral.weights"], 2, axis=-1)
        modes = (real + 1j * imaginary).reshape(MODES, 2 * MODES, WIDTH, WIDTH)
        put(spectral.weight.tensor, np.fft.fftshift(modes, axes=1).transpose(2, 3, 1, 0))


def main(arguments):
    own = isolated(ours, arguments.device)
    weights, fields, loss = own.answer
    theirs = isolated(neuraloperator, weights, arguments.device)
    # cuDNN rounds the peer's pointwise convolutions to TF32.
    tolerance = 1e-4 if arguments.device == "cpu" else 1e-2
    assert np.linalg.norm(theirs.answer[0] - fields) < tolerance * np.linalg.norm(fields)
    np.testing.assert_allclose(theirs.answer[1], loss, rtol=tolerance)
    show("FNO training step, published size", "neuraloperator", theirs, own)
