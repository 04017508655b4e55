"""Training time to 0.2% on the real five-station dose set.

Each side's one pass over the raw maps is not timed. DeepXDE gets them scaled and in memory. We get
them as every run loads them, in compact form.
"""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from math import ceil
from statistics import median
from time import perf_counter

import numpy as np
from measuring import Result, isolated, show
from racing import default_job, judging, least_budget, relative_l2

from uq_core.data.geometry import unit_coordinates
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.protocols import FitContext

TARGET = 0.002
RATES = (3e-3, 1e-2, 1e-3)
MOST_SECONDS = 180
CHECK_EVERY = 10  # steps
WIDTHS, BATCH, POINTS = (64, 64, 32), 64, 256  # DeepXDE's, which are those of our default trunk


def job(data):
    """Also return the worse of a model's errors on validation and on calibration samples.

    The calibration years are calm enough for a linear fit to meet the target. The validation
    blocks span the solar cycle.
    """
    options, training, calibration = default_job("torch", "dose", data)
    fitted, held = training.hold_out(options.validation)
    parts = [(s.inputs, s.targets.read()) for s in (judging(training.take(held)), calibration)]

    def error_of(predict):
        return max(relative_l2(predict(inputs), truths) for inputs, truths in parts)

    return options, training, fitted, held, error_of


def ours(data, device):
    """The whole fit: the POD, the closed-form start, the training and the validation error."""
    from uq_torch.backend import TorchBackend

    options, training, fitted, _, error_of = job(data)
    scaling = FieldScaling.fit(training.targets)

    def attempt(epochs, seed):
        budget = options.model_copy(update={"epochs": epochs})
        started = perf_counter()
        model = TorchBackend().fit(training, budget, FitContext(scaling, seed, device)).model
        seconds = perf_counter() - started
        error = error_of(lambda asked: model.predict(asked).mean)
        print(f"uq, {epochs} epochs: {error:.3%} in {seconds:.2f} s", file=sys.stderr)
        note = f"{epochs * ceil(len(fitted) / options.batch)} steps"
        return Result(seconds, note=note, reached=error <= TARGET)

    return least_budget(attempt, (1, 2, 3, 4, 6, 8, 12, 16, 32))


def deepxde(data, device, sampled):
    """At the best of three rates, stopped at its first success."""
    os.environ["DDE_BACKEND"] = "pytorch"
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import deepxde as dde

    _, training, fitted, _, error_of = job(data)
    inputs, fields = InputScaling.fit(training), FieldScaling.fit(training.targets)
    histories = inputs.apply(training.inputs[fitted]).reshape(len(fitted), -1)
    places = unit_coordinates(training.layout.geometry).astype(np.float32)
    targets = fields.apply(training.targets.take(fitted))[..., 0]

    class Data(dde.data.TripleCartesianProd):
        def train_next_batch(self, batch_size=None):
            if not sampled:
                return super().train_next_batch(batch_size)
            # Version 1.15 indexes the targets wrongly when it is asked to sample points itself.
            rows = self.branch_sampler.get_next(batch_size)
            points = self.trunk_sampler.get_next(POINTS)
            return (histories[rows], places[points]), targets[np.ix_(rows, points)]

    class Clock(dde.callbacks.Callback):
        def __init__(self, most_seconds):
            super().__init__()
            self.seconds, self.steps, self.error, self.most_seconds = 0.0, 0, 1.0, most_seconds

        def predict(self, asked):
            flat = inputs.apply(asked).reshape(len(asked), -1)
            return fields.restore(self.model.predict((flat, places))[..., None])

        def on_epoch_begin(self):
            self.started = perf_counter()

        def on_epoch_end(self):
            self.seconds += perf_counter() - self.started
            self.steps += 1
            if self.steps % (CHECK_EVERY * (5 if sampled else 1)) == 0:
                self.error = error_of(self.predict)
                self.model.stop_training = self.error <= TARGET or self.seconds > self.most_seconds

    def attempt(rate, seed, most_seconds):
        dde.config.set_random_seed(seed)
        network = dde.nn.DeepONetCartesianProd(
            [histories.shape[1], *WIDTHS],
            [2, *WIDTHS],
            "gelu",
            "Glorot normal",
        )
        given = Data((histories, places), targets, (histories[:1], places), targets[:1])
        model, clock = dde.Model(given, network), Clock(most_seconds)
        with redirect_stdout(StringIO()):
            model.compile("adam", lr=rate)
            model.train(10**6, BATCH, display_every=10**6, callbacks=[clock])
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
    given = (arguments.five, arguments.device)
    own = isolated(ours, *given)
    for name, sampled in (("DeepXDE", False), ("DeepXDE, patched to sample points", True)):
        show("training to 0.2% on five stations", name, isolated(deepxde, *given, sampled), own)
