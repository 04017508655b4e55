"""Training time to 0.2% on the real five-station dose set. Scaling the data is not timed."""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from statistics import median
from time import perf_counter

import numpy as np
from measuring import Result, isolated, show
from racing import default_job, least_budget, relative_l2

from uq_core.data.geometry import unit_coordinates
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.protocols import FitContext

TARGET = 0.002
RATES = (3e-3, 1e-2, 1e-3)
MOST_SECONDS = 180
CHECK_EVERY = 10  # steps


def ours(data, device):
    import torch

    from uq_torch.model import DropoutModel
    from uq_torch.network import DeepONet
    from uq_torch.sampling import FrozenDropout
    from uq_torch.targets import Targets
    from uq_torch.training import Trainer, TrainingData

    options, training, judged = default_job("torch", "dose", data)
    inputs, fields = InputScaling.fit(training), FieldScaling.fit(training.targets)
    fitted, held = training.hold_out(options.validation)
    targets = Targets(training.targets, fields, held, options.points, 0, torch.device(device))
    arrays = (inputs.apply(training.inputs), np.ones(len(training), np.float32), fields.varying)
    prepared = TrainingData(
        targets, fitted, held, *(torch.tensor(a, device=device) for a in arrays)
    )
    truths = judged.targets.read()

    def attempt(epochs, seed):
        started = perf_counter()
        network = DeepONet(training.layout, options, seed).to(device)
        budget = options.model_copy(update={"epochs": epochs})
        trainer = Trainer(network, prepared, budget, FitContext(fields, seed, device))
        trainer.train()
        seconds = perf_counter() - started
        sampler = FrozenDropout.drawn(network, options.passes, seed, 0)
        mean = DropoutModel(options, sampler, inputs, fields).predict(judged.inputs).mean
        error = relative_l2(mean, truths)
        print(f"uq, {epochs} epochs: {error:.3%} in {seconds:.1f} s", file=sys.stderr)
        note = f"{epochs * trainer.steps_an_epoch} steps"
        return Result(seconds, note=note, reached=error <= TARGET)

    return least_budget(attempt, (1, 2, 3, 4, 6, 8, 12, 16, 32))


def deepxde(data, device, sampled):
    """Our network's widths and batch, at the best of three rates, stopped at its first success."""
    os.environ["DDE_BACKEND"] = "pytorch"
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import deepxde as dde

    options, training, judged = default_job("torch", "dose", data)
    inputs, fields = InputScaling.fit(training), FieldScaling.fit(training.targets)
    histories, asked = (inputs.apply(s.inputs).reshape(len(s), -1) for s in (training, judged))
    places = unit_coordinates(training.layout.geometry).astype(np.float32)
    targets, truths = fields.apply(training.targets)[..., 0], judged.targets.read()

    class Data(dde.data.TripleCartesianProd):
        def train_next_batch(self, batch_size=None):
            if not sampled:
                return super().train_next_batch(batch_size)
            # Version 1.15 indexes the targets wrongly when it is asked to sample points itself.
            rows = self.branch_sampler.get_next(batch_size)
            points = self.trunk_sampler.get_next(options.points)
            return (histories[rows], places[points]), targets[np.ix_(rows, points)]

    class Clock(dde.callbacks.Callback):
        def __init__(self, most_seconds):
            super().__init__()
            self.seconds, self.steps, self.error, self.most_seconds = 0.0, 0, 1.0, most_seconds

        def on_epoch_begin(self):
            self.started = perf_counter()

        def on_epoch_end(self):
            self.seconds += perf_counter() - self.started
            self.steps += 1
            if self.steps % (CHECK_EVERY * (5 if sampled else 1)) == 0:
                predicted = fields.restore(self.model.predict((asked, places))[..., None])
                self.error = relative_l2(predicted, truths)
                self.model.stop_training = self.error <= TARGET or self.seconds > self.most_seconds

    def attempt(rate, seed, most_seconds):
        dde.config.set_random_seed(seed)
        network = dde.nn.DeepONetCartesianProd(
            [histories.shape[1], *[options.hidden] * options.layers, options.rank],
            [2, *options.trunk, options.rank],
            "gelu",
            "Glorot normal",
        )
        given = Data((histories, places), targets, (histories[:1], places), targets[:1])
        model, clock = dde.Model(given, network), Clock(most_seconds)
        with redirect_stdout(None):
            model.compile("adam", lr=rate)
            model.train(10**6, options.batch, display_every=10**6, callbacks=[clock])
        print(f"DeepXDE at {rate}: {clock.error:.3%} in {clock.seconds:.1f} s", file=sys.stderr)
        note = f"{clock.steps} steps at rate {rate:g}"
        return Result(clock.seconds, rate, note, reached=clock.error <= TARGET)

    best = attempt(RATES[0], 0, MOST_SECONDS)
    for rate in RATES[1:]:
        other = attempt(rate, 0, best.seconds)
        best = min(best, other, key=lambda result: (not result.reached, result.seconds))
    if not best.reached:
        return best
    repeats = [attempt(best.answer, seed, MOST_SECONDS).seconds for seed in (1, 2)]
    return replace(best, seconds=median([best.seconds, *repeats]))


def main(arguments):
    if arguments.five is None:
        print("The dose race is left out: give --five FOLDER.", file=sys.stderr)
        return
    job = (arguments.five, arguments.device)
    own = isolated(ours, *job)
    for name, sampled in (("DeepXDE", False), ("DeepXDE, patched to sample points", True)):
        show("training to 0.2% on five stations", name, isolated(deepxde, *job, sampled), own)
