"""The `pod` backend: ridge regression from scaled inputs to POD coefficients."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.data.modes import pod_modes
from uq_core.data.ridge import PENALTIES, Ridge, main_directions
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.errors import InputError
from uq_core.options import Options
from uq_core.protocols import Fit, FitContext, ModelState, PredictiveDistribution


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
        inputs = InputScaling.fit(training)
        fields = context.scaling.per_channel()
        modes, coefficients = pod_modes(training.targets, fields, options.rank, context.seed)
        features = inputs.apply(training.inputs).reshape(len(training), -1)
        directions = main_directions(features, context.seed)
        fitted, held = training.hold_out(options.validation)
        trial = Ridge.fit(features[fitted], coefficients[fitted], directions)
        errors = trial.errors(features[held], coefficients[held])
        penalty = options.penalty or float(PENALTIES[errors.argmin()])

        unscaled = PodModel(inputs, fields, *trial.solve(penalty), modes, fields.spread)
        scale = fields.typical_error(
            training.targets.take(held),
            lambda rows: unscaled.predict(training.inputs[held[rows]]).mean,
        )
        final = Ridge.fit(features, coefficients, directions)
        return Fit(
            PodModel(inputs, fields, *final.solve(penalty), modes, scale),
            details={"penalty": penalty, "modes": len(modes)},
            validation=(held, replace(unscaled, scale=scale)),
            # A backtest measures this model, so its blocks take the same penalty.
            block_options=options.model_copy(update={"penalty": penalty}),
        )

    def restore(self, state: ModelState, layout: Layout, device: str) -> PodModel:
        """Rebuild a saved model."""
        arrays = state.arrays
        return PodModel(
            InputScaling.from_arrays(arrays),
            FieldScaling.from_arrays(arrays),
            *(arrays[name] for name in ("weights", "intercept", "modes", "scale")),
        )
