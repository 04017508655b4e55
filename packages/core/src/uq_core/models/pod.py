"""The `pod` backend: ridge regression from scaled inputs to POD coefficients."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from uq_core.arrays import BLOCK_VALUES, Array, evenly, leading_directions
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.errors import InputError
from uq_core.options import Options
from uq_core.protocols import Fit, FitContext, ModelState, PredictiveDistribution

PENALTIES = np.logspace(-8, 3, 45)  # for each sample, on inputs of unit spread
_MOST_FEATURES = 1024
_LEAST_SCALED = 128  # validation fields that measure the scale, however large they are


class PodOptions(Options):
    """The settings of the `pod` backend."""

    rank: int = Field(64, ge=1, le=4096, description="most POD modes kept")
    validation: float = Field(0.15, gt=0, le=0.5, description="share that chooses the penalty")
    penalty: float | None = Field(None, gt=0, description="ridge penalty; chosen if not given")


@dataclass(frozen=True, eq=False)
class PodModel:
    """A linear map from the scaled inputs to the coefficients of POD modes."""

    inputs: InputScaling
    fields: FieldScaling
    weights: Array  # (input values, modes)
    intercept: Array  # (modes,)
    modes: Array  # (modes, points * channels)
    scale: Array  # (points, channels): the root mean square validation error

    @property
    def parameters(self) -> int:
        """The number of fitted values."""
        return self.weights.size + self.intercept.size + self.modes.size

    def predict(self, inputs: Array) -> PredictiveDistribution:
        """From (samples, ...) inputs, a mean and a scale of (samples, points, channels)."""
        features = self.inputs.apply(inputs).reshape(len(inputs), -1)
        coefficients = (features @ self.weights + self.intercept).astype(self.modes.dtype)
        mean = self.fields.restore((coefficients @ self.modes).reshape(-1, *self.scale.shape))
        return PredictiveDistribution(mean, np.broadcast_to(self.scale, mean.shape))

    def state(self) -> ModelState:
        """The arrays that `PodBackend.restore` needs."""
        own = {name: getattr(self, name) for name in ("weights", "intercept", "modes", "scale")}
        return ModelState({}, own | self.inputs.arrays() | self.fields.arrays())


class PodBackend:
    """The linear baseline, which a network can also start from."""

    def choose_device(self, request: str) -> str:
        """Always the CPU."""
        if request == "cuda":
            raise InputError("The `pod` backend runs on the CPU only. Use --device cpu or auto.")
        return "cpu"

    def fit(self, training: Samples, options: PodOptions, context: FitContext) -> Fit:
        """Choose the penalty on validation samples, and then fit on all the samples."""
        inputs, fields = InputScaling.fit(training), context.scaling.per_channel()
        modes, coefficients = pod_modes(training.targets, fields, options.rank, context.seed)
        features = inputs.apply(training.inputs).reshape(len(training), -1)
        directions = None
        if features.shape[1] > _MOST_FEATURES:
            rng = np.random.default_rng(context.seed)
            directions = leading_directions(features, _MOST_FEATURES, rng)[1]
            features = features @ directions.T

        fitted, held = training.hold_out(options.validation)
        trial = _Ridge(features[fitted], coefficients[fitted])

        def predicted(penalty: float) -> Array:
            weights, intercept = trial.solve(penalty)
            return features[held] @ weights + intercept

        tried = [options.penalty] if options.penalty else PENALTIES.tolist()
        penalty = min(tried, key=lambda p: ((predicted(p) - coefficients[held]) ** 2).sum())
        some = evenly(len(held), max(_LEAST_SCALED, BLOCK_VALUES // modes.shape[1]))
        scale = _error_scale(training.take(held[some]), predicted(penalty)[some], modes, fields)

        def model(ridge: _Ridge) -> PodModel:
            weights, intercept = ridge.solve(penalty)
            weights = weights if directions is None else directions.T @ weights
            return PodModel(inputs, fields, weights, intercept, modes, scale)

        details = {"penalty": penalty, "modes": len(modes)}
        # A backtest measures this model, so its blocks take the same penalty.
        same = options.model_copy(update={"penalty": penalty})
        return Fit(model(_Ridge(features, coefficients)), (), details, (held, model(trial)), same)

    def restore(self, state: ModelState, layout: Layout, device: str) -> PodModel:
        """Rebuild a saved model."""
        arrays = state.arrays
        return PodModel(
            InputScaling.from_arrays(arrays),
            FieldScaling.from_arrays(arrays),
            *(arrays[name] for name in ("weights", "intercept", "modes", "scale")),
        )


class _Ridge:
    """One decomposition that serves every penalty. The intercept is not penalised."""

    def __init__(self, features: Array, targets: Array) -> None:
        self.feature_mean = features.mean(axis=0, dtype=np.float64)
        self.target_mean = targets.mean(axis=0, dtype=np.float64)
        centred = features - self.feature_mean
        self.variances, self.axes = np.linalg.eigh(centred.T @ centred / len(features))
        self.moments = self.axes.T @ (centred.T @ (targets - self.target_mean)) / len(features)

    def solve(self, penalty: float) -> tuple[Array, Array]:
        weights = self.axes @ (self.moments / (self.variances[:, None] + penalty))
        return weights, self.target_mean - self.feature_mean @ weights


def _error_scale(held: Samples, coefficients: Array, modes: Array, fields: FieldScaling) -> Array:
    squares = np.zeros(fields.spread.shape)
    for batch in held.targets.batches():
        scaled = fields.apply(held.targets.take(batch))
        scaled -= (coefficients[batch].astype(modes.dtype) @ modes).reshape(scaled.shape)
        squares += (scaled**2).sum(axis=0)
    return np.sqrt(squares / len(held)) * fields.spread
