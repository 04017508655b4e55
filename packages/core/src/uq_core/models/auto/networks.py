"""Trying an installed network in place of the blend, through the ordinary backend protocol."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import InputFields, Layout
from uq_core.errors import InputError
from uq_core.models.formulas import formula_of
from uq_core.plugins.registry import discover, implementation, mismatch
from uq_core.protocols import (
    Backend,
    Fit,
    FitContext,
    Model,
    ModelState,
    PredictiveDistribution,
    Predictor,
)

NETWORKS = ("torch", "jax")
_LEAST_SAMPLES = 500
_LEAST_IN_TIME = 10_000  # such samples are correlated, and their backtest trains six networks
_LEAST_ERROR = 0.01  # of the blend, as a share of the field's spread
_MOST_OF_LINEAR = 0.95  # the blend's error, as a share of the linear models'
_JUDGING_FOLDS = 10
_MOST_JUDGED = 100


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """Another backend's model, saved together with that backend's name."""

    backend: str
    network: Model

    @property
    def parameters(self) -> int:
        """The network's number of trained values."""
        return self.network.parameters

    def predict(self, inputs: Array) -> PredictiveDistribution:
        """Predict (samples, points, channels) from (samples, *input shape)."""
        return self.network.predict(inputs)

    def state(self) -> ModelState:
        """Return the network's state, with the name of the backend that restores it."""
        state = self.network.state()
        return ModelState({"network": self.backend, "config": dict(state.config)}, state.arrays)

    @classmethod
    def restore(cls, state: ModelState, layout: Layout, device: str) -> "NetworkModel":
        """Undo `state`. This imports the network's library."""
        name = state.config["network"]
        own = ModelState(state.config["config"], state.arrays)
        backend = backend_named(name)
        return cls(name, backend.restore(own, layout, backend.choose_device(device)))


def formula(model: Model, inputs: Array) -> PredictiveDistribution:
    """The formula of the `auto` backend. A blend's own `predict` is one."""
    if isinstance(model, NetworkModel):
        return formula_of(model.backend)(model.network, inputs)
    return model.predict(inputs)


def backend_named(name: str) -> Backend:
    """Import an installed backend."""
    return implementation(discover().backend(name).implementation)()


def gpu_of_any() -> str:
    """Return `cuda` if some network finds a GPU. The one that the data calls for is asked later."""
    installed = discover().backends
    refusals = []
    for name in (own for own in NETWORKS if own in installed):
        try:
            return backend_named(name).choose_device("cuda")
        except InputError as error:
            refusals.append(str(error))
    raise InputError(
        " ".join(refusals)
        or "Without torch or JAX, the `auto` backend runs on the CPU only. Use --device cpu."
    )


def network_for(layout: Layout) -> str | None:
    """Name the installed network that suits these data best, if there is one."""
    backends = discover().backends
    kinds = (layout.inputs.kind, layout.geometry.kind)
    # The Fourier operator leads from one field to another, and the DeepONet from histories.
    order = NETWORKS[::-1] if isinstance(layout.inputs, InputFields) else NETWORKS
    return next((at for at in order if at in backends and not mismatch(backends[at], *kinds)), None)


def likely_to_gain(training: Samples, error: float, of_linear: float) -> bool:
    """Whether there are many samples, much error, and a sign that it is not just noise.

    `error` is the blend's as a share of the field's spread, and `of_linear` as a share of the
    linear models'. Where kernels find nothing that a line does not, networks rarely do.
    """
    enough = len(training) >= (_LEAST_SAMPLES if training.times is None else _LEAST_IN_TIME)
    return enough and error >= _LEAST_ERROR and of_linear <= _MOST_OF_LINEAR


def network_options(name: str, values: dict[str, Any], layout: Layout) -> Any:
    """Check that the named backend can be tried, and return its options."""
    spec = discover().backend(name)
    if reason := mismatch(spec, layout.inputs.kind, layout.geometry.kind):
        raise InputError(f"network={name} cannot be tried: {reason}. Leave that option out.")
    try:
        return implementation(spec.options)(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, ["network_tuning", name, *problem["loc"]]))
        raise InputError(f"{place} is not allowed: {problem['msg']}.") from None


def judging_split(training: Samples) -> tuple[Array, Array]:
    """Return the sample numbers that both rivals learn from, and those that decide between them."""
    if training.times is not None or training.groups is not None:
        return training.hold_out(1 / _JUDGING_FOLDS)
    fold = training.folds(max(_JUDGING_FOLDS, len(training) // _MOST_JUDGED))[0]
    return np.flatnonzero(fold.fitted), np.flatnonzero(fold.held)


def practice_for(name: str, training: Samples, context: FitContext) -> Samples:
    """The samples with the outages that this backend would have in a run of its own."""
    if context.with_outages is None:  # the user chose a share, and `training` has it already
        return training
    return context.with_outages(discover().backend(name).outages or 0)


def fit_network(name: str, training: Samples, options: Any, context: FitContext) -> Fit:
    """Train the named backend."""
    backend = backend_named(name)
    context = replace(context, with_outages=None, device=backend.choose_device(context.device))
    fit = backend.fit(training, options, context)
    return replace(fit, model=NetworkModel(name, fit.model))


def scaled_error(model: Predictor, samples: Samples, context: FitContext) -> float:
    """Return the size of the typical errors, with each channel in units of its spread."""
    errors = context.scaling.typical_error(
        samples.targets, lambda rows: model.predict(samples.inputs[rows]).mean
    )
    return float(np.linalg.norm(errors / np.maximum(context.scaling.channel_spread, 1e-300)))
