"""A second, smaller network that learns where the first one errs."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling
from uq_core.protocols import Fit, FitContext, ModelState, PredictiveDistribution
from uq_core.runtime import prefixed, scratch, unprefixed
from uq_torch.fitting import fit_model
from uq_torch.model import DropoutModel

_OPTIONS = {
    "basis": "pod",
    "rank": 24,
    "head": True,
    "scaling": "channel",
    "loss": "mse",
    "passes": 2,
    "drift_noise": 0.0,
    "refit": False,
}
_SHARE_OF_TRAINING = 0.15
# An error that happens to be near zero would otherwise dominate the logarithms.
_SOFTENING = 0.2


@dataclass(frozen=True, eq=False)
class LearnedScale:
    """The mean of `base`, with a scale from the network that predicts its log errors."""

    base: DropoutModel
    log_error: DropoutModel

    @classmethod
    def restore(cls, state: ModelState, layout: Layout, device: str) -> "LearnedScale":
        config = dict(state.config)
        second = ModelState(config.pop("log_error"), unprefixed("scale", state.arrays))
        base = DropoutModel.restore(ModelState(config, state.arrays), layout, device)
        return cls(base, DropoutModel.restore(second, layout, device))

    @property
    def parameters(self) -> int:
        return self.base.parameters + self.log_error.parameters

    def predict(self, inputs: Array) -> PredictiveDistribution:
        dropout = self.base.predict(inputs)
        scale = np.exp(self.log_error.predict_point(inputs)) * self.base.fields.spread
        if self.base.options.scale == "both":
            scale = np.sqrt(scale * dropout.scale)
        return PredictiveDistribution(dropout.mean, scale)

    def predict_point(self, inputs: Array) -> Array:
        return self.base.predict_point(inputs)

    def state(self) -> ModelState:
        base = self.base.state()
        second = self.log_error.state()
        arrays = prefixed("scale", second.arrays)
        return ModelState({**base.config, "log_error": second.config}, {**base.arrays, **arrays})


def with_learned_scale(first: Fit, training: Samples, context: FitContext) -> Fit:
    """Train the second network on the errors of a fitted `DropoutModel`."""
    base = cast(DropoutModel, first.model)
    errors = scratch(training.targets.shape, np.float32)
    inverse = 1 / np.where(base.fields.varying, base.fields.spread, np.inf)
    for batch in training.targets.batches():
        misfit = training.targets.read(batch) - base.predict_point(training.inputs[batch])
        sizes = np.nan_to_num(np.abs(misfit) * inverse)
        typical = sizes.mean(axis=1, keepdims=True)
        errors[batch] = np.log(sizes + _SOFTENING * typical + 1e-12) * base.fields.varying

    own = base.options
    length = {
        "steps": max(1, round(own.steps * _SHARE_OF_TRAINING)),
        "epochs": own.epochs and max(1, round(own.epochs * _SHARE_OF_TRAINING)),
    }
    targets = Fields.from_array(errors)
    checkpoint = context.checkpoint.stage("scale")
    scaling = FieldScaling.fit(targets)
    stage = replace(context, scaling=scaling, checkpoint=checkpoint, deployed=None)
    options = own.model_copy(update=_OPTIONS | length)
    second = fit_model(replace(training, targets=targets), options, stage)
    model = LearnedScale(base, cast(DropoutModel, second.model))
    curves = (*first.curves, replace(second.curves[0], name="Scale"))
    assert first.validation is not None
    held, before_refit = first.validation
    validated = replace(model, base=cast(DropoutModel, before_refit))
    return Fit(model, curves, first.details, (held, validated))
