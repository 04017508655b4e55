"""Checks of a backend, on the CPU. Each public function is one."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.scaling import FieldScaling
from uq_core.options import Options
from uq_core.plugins.registry import new_backend
from uq_core.plugins.specs import BackendSpec
from uq_core.protocols import (
    Backend,
    FitContext,
    Model,
    ModelState,
    PredictiveDistribution,
    StochasticPredictor,
)
from uq_core.runtime.files import load_arrays, save_arrays
from uq_core.testing.check import require
from uq_core.testing.toy_data import CONSTANT, CONSTANT_POINTS, ToyData
from uq_core.workflows.preparation import FLOOR

# Differences, as shares of the field's spread, that single precision can explain.
ROUNDING = 1e-4
RETRAINING = 1e-2
# The error to stay under, as a share of the training mean's.
SKILL = 0.7


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model and its prediction for the test inputs."""

    training: Samples
    scaling: FieldScaling
    model: Model
    inputs: Array
    truths: Array
    predicted: PredictiveDistribution

    def require_usable(self, context: str) -> None:
        present = ~np.isnan(self.scaling.centre)
        for name in ("mean", "scale"):
            values = getattr(self.predicted, name)
            require(
                isinstance(values, np.ndarray) and values.shape == self.truths.shape,
                f"{context}, the {name} is a {type(values).__name__} of shape {np.shape(values)}. "
                f"It must be a NumPy array of (samples, points, channels) = {self.truths.shape}.",
            )
            require(np.isfinite(values[:, present]).all(), f"{context}, the {name} is not finite.")
        scale = self.predicted.scale
        require((scale[:, present] >= 0).all(), f"{context}, the scale is negative.")
        require(scale[:, self.scaling.varying].any(), f"{context}, the scale is zero everywhere.")

    def require_skill(self, context: str) -> None:
        self.require_usable(context)
        for channel in np.flatnonzero(self.scaling.varying.any(axis=0)):
            ours, plain = (
                np.linalg.norm((self.truths - guess)[:, self.scaling.varying[:, channel], channel])
                for guess in (self.predicted.mean, self.scaling.centre)
            )
            require(
                ours < SKILL * plain,
                f"{context}, the error in channel {channel} is {ours / plain:.3g} times that of "
                f"the training mean. On this easy problem it must be under {SKILL}.",
            )

    def require_same(
        self,
        other: PredictiveDistribution,
        cause: str,
        samples: Any = slice(None),
        tolerance: float = ROUNDING,
    ) -> None:
        for name in ("mean", "scale"):
            ours = getattr(self.predicted, name)[samples]
            self.require_close(ours, getattr(other, name), cause, name, tolerance)

    def require_close(
        self, ours: Array, theirs: Array, cause: str, name: str, tolerance: float = ROUNDING
    ) -> None:
        require(ours.shape == theirs.shape, f"{cause} gives a {name} of shape {theirs.shape}.")
        varying = self.scaling.varying
        spread = np.broadcast_to(self.scaling.channel_spread, varying.shape)[varying]
        change = (np.abs(ours - theirs)[..., varying] / spread).max()
        require(
            change <= tolerance,
            f"{cause} changes the {name} by {change:.3g} of the field's spread, and at most "
            f"{tolerance:g} is allowed.",
        )


class Bench:
    """Fits each data set once, however many checks look at it."""

    def __init__(
        self, spec: BackendSpec, options: Callable[[], Options], model: Any = None
    ) -> None:
        self.spec = spec
        self._options = options
        self._model = model
        self._fit_once = cache(self.fit)

    def backend(self) -> Backend:
        return new_backend(self.spec, self._model)

    def data(self, **changes: Any) -> ToyData:
        return replace(ToyData(self.spec.inputs[0], self.spec.geometries[0]), **changes)

    def fitted(self, **changes: Any) -> Fitted:
        return self._fit_once(self.data(**changes))

    def fit(self, data: ToyData) -> Fitted:
        training, inputs, truths = data.draw()
        backend = self.backend()
        scaling = FieldScaling.fit(training.targets)
        context = FitContext(scaling, seed=1, device=backend.choose_device("cpu"))
        model = backend.fit(training, self._options(), context).model
        return Fitted(training, scaling, model, inputs, truths, model.predict(inputs))


def predicts_a_finite_mean_and_scale(bench: Bench) -> None:
    fitted = bench.fitted()
    fitted.require_usable("On plain data")
    count = fitted.model.parameters
    require(isinstance(count, Integral), f"`parameters` is {count!r}, but must be an integer.")


def beats_the_training_mean(bench: Bench) -> None:
    bench.fitted().require_skill("On plain data")


def leaves_its_data_unchanged(bench: Bench) -> None:
    fitted = bench.fitted()
    given = fitted.training
    training, inputs, _ = bench.data().draw()
    for name, used, fresh in (
        ("fit() changed the training inputs", given.inputs, training.inputs),
        ("fit() changed the training fields", given.targets.read(), training.targets.read()),
        ("predict() changed its inputs", fitted.inputs, inputs),
    ):
        require(np.array_equal(used, fresh, equal_nan=True), f"{name}. Work on a copy.")


def batch_and_order_do_not_matter(bench: Bench) -> None:
    fitted = bench.fitted()
    model = fitted.model
    everything = np.arange(len(fitted.inputs))
    for cause, samples in (
        ("Predicting again", everything),
        ("Reversing the samples", everything[::-1]),
        ("Predicting five samples by themselves", everything[3:8]),
        ("Predicting one sample by itself", everything[-1:]),
    ):
        inputs = fitted.inputs[samples]
        fitted.require_same(model.predict(inputs), cause, samples)
        if isinstance(model, StochasticPredictor):
            whole, part = (np.concatenate(list(model.draws(x))) for x in (fitted.inputs, inputs))
            fitted.require_close(whole[:, samples], part, cause, "draws")


def same_seed_gives_the_same_model(bench: Bench) -> None:
    again = bench.fit(bench.data())
    bench.fitted().require_same(again.predicted, "Fitting again with the same seed")


def state_survives_saving(bench: Bench) -> None:
    fitted = bench.fitted()
    state = fitted.model.state()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.safetensors")
        save_arrays(path, state.arrays, dict(state.config))
        arrays, config = load_arrays(path)
    restored = bench.backend().restore(ModelState(config, arrays), fitted.training.layout, "cpu")
    fitted.require_same(restored.predict(fitted.inputs), "Saving and restoring")


def learns_every_declared_layout(bench: Bench) -> None:
    for inputs, geometry in product(bench.spec.inputs, bench.spec.geometries):
        require(
            inputs in ("history", "field") and geometry in ("grid", "mesh"),
            f"The spec declares `{inputs}` on `{geometry}`. Inputs are history or field, and "
            "geometries are grid or mesh.",
        )
        fitted = bench.fitted(inputs=inputs, geometry=geometry)
        fitted.require_skill(f"With {inputs} inputs on a {geometry}")


def learns_several_channels(bench: Bench) -> None:
    bench.fitted(several_channels=True).require_skill(
        "With channels of size 1, 10,000 and constant"
    )


def handles_constant_and_nan_points(bench: Bench) -> None:
    fitted = bench.fitted(holes=True)
    fitted.require_skill("With constant points, NaN points and a constant input")
    # Calibrators may give such points no weight, so only the floor of the scale covers them.
    error = np.abs(fitted.predicted.mean[:, CONSTANT_POINTS] - CONSTANT).max()
    require(
        error <= FLOOR * fitted.scaling.channel_spread[0],
        f"The mean is off by {error:.3g} where the field is constant. `context.scaling.restore` "
        "returns such points exactly.",
    )


def takes_float64(bench: Bench) -> None:
    bench.fitted(dtype="float64").require_skill("With float64 data")
    single = bench.fitted()
    doubled = single.model.predict(single.inputs.astype(np.float64))
    single.require_same(doubled, "Passing the same inputs as float64")


def resolves_small_changes_of_large_values(bench: Bench) -> None:
    fitted = bench.fitted(dtype="float64", offset=101_325.0, input_unit=0.1, field_unit=0.1)
    fitted.require_skill("With inputs and fields of 101325 +/- 0.1")


def change_of_units_only_rescales(bench: Bench) -> None:
    # Powers of two change no digit, so training cannot drift apart through rounding.
    unit = 2.0**-30
    small = bench.fitted(input_unit=2.0**10, field_unit=unit).predicted
    rescaled = PredictiveDistribution(small.mean / unit, small.scale / unit)
    bench.fitted().require_same(rescaled, "A change of units", tolerance=RETRAINING)
