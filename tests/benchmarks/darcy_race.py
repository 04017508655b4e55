"""Training time to 1.5% on simulated Darcy flow at 64 x 64, from the same 1,000 samples."""

import sys
from time import perf_counter

import numpy as np
from measuring import Result, isolated, show
from racing import default_job, least_budget, relative_l2

from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.protocols import FitContext

TARGET, SAMPLES = 0.015, 1000
# Modes, channels, learning rate and batch, in two editions of the peer's Darcy tutorial.
RECIPES = {"current": (8, 24, 1e-2, 64), "earlier": (16, 32, 8e-3, 32)}


def job():
    options, training, judged = default_job("jax", "darcy")
    return options, training.take(np.arange(SAMPLES)), judged


def ours(device):
    """The whole fit, compilation included, with the shortest residual stage."""
    import jax

    from uq_jax.backend import JaxBackend

    options, training, judged = job()
    backend, scaling = JaxBackend(), FieldScaling.fit(training.targets)
    base_only = {"residual_steps": 1, "residual_share": 0.01, "validation_share": 0}

    def attempt(epochs, seed):
        jax.clear_caches()
        budget = options.model_copy(update=base_only | {"epochs": epochs})
        started = perf_counter()
        model = backend.fit(training, budget, FitContext(scaling, seed, device)).model
        seconds = perf_counter() - started
        error = relative_l2(model.predict(judged.inputs).mean, judged.targets.read())
        print(f"uq, {epochs} epochs: {error:.3%} in {seconds:.1f} s", file=sys.stderr)
        return Result(seconds, note=f"{epochs} epochs", reached=error <= TARGET)

    return least_budget(attempt, (8, 12, 16, 24, 32))


def neuraloperator(device, modes, width, rate, size):
    """On our logarithmic inputs, and stopped at its first success."""
    import torch
    from neuralop import H1Loss
    from neuralop.models import FNO
    from neuralop.training import AdamW

    _, training, judged = job()
    scaling, fields = InputScaling.fit(training), training.targets.read()
    centre, spread = fields.mean(), fields.std()

    def tensor(array):
        return torch.tensor(array.reshape(-1, 1, 64, 64), device=device)

    inputs, asked = (tensor(scaling.apply(part.inputs)) for part in (training, judged))
    targets, epochs = tensor((fields - centre) / spread), 30
    torch.manual_seed(0)
    model = FNO((modes, modes), 1, 1, hidden_channels=width, projection_channel_ratio=2).to(device)
    optimiser = AdamW(model.parameters(), lr=rate, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, T_max=epochs)
    loss, seconds = H1Loss(d=2), 0.0
    for epoch in range(1, epochs + 1):
        started = perf_counter()
        for batch in torch.randperm(SAMPLES).split(size):
            optimiser.zero_grad()
            value = loss(model(inputs[batch]), targets[batch])
            value.backward()
            optimiser.step()
        schedule.step()
        value.item()  # waits for a GPU
        seconds += perf_counter() - started
        with torch.no_grad():
            predicted = torch.cat([model(batch) for batch in asked.split(32)]).cpu().numpy()
        error = relative_l2(predicted * spread + centre, judged.targets.read())
        print(f"neuraloperator, epoch {epoch}: {error:.3%} in {seconds:.0f} s", file=sys.stderr)
        if error <= TARGET:
            break
    return Result(seconds, note=f"{epoch} epochs, {error:.2%}", reached=error <= TARGET)


def main(arguments):
    job()  # solves the samples once, outside both processes
    own = isolated(ours, arguments.device)
    for name, recipe in RECIPES.items():
        theirs = isolated(neuraloperator, arguments.device, *recipe)
        show("training to 1.5% on Darcy flow", f"neuraloperator, {name} tutorial", theirs, own)
