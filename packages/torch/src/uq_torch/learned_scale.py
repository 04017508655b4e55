"""A scale from two more networks: one that learns where the first errs, and a rival to it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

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
    "drift_noise": 0.0,
    "refit": False,
}
_SHARE_OF_TRAINING = 0.15
# An error or a disagreement that happens to be near zero would otherwise dominate.
_SOFTENING = 0.2
_TRUST_IN_RIVAL = 1 / 3  # a power; more would widen a few fields far beyond their errors
_PREFIXES = {"log_error": "scale", "rival": "rival"}  # of each network's saved arrays


@dataclass(frozen=True, eq=False)
class LearnedScale:
    """The mean of `base`, with a scale from the network that predicts its log errors.

    That network knows only the errors on training samples, and a rare input is fitted well there
    and badly elsewhere. A briefly trained `rival` disagrees with `base` on such inputs.
    """

    base: DropoutModel
    log_error: DropoutModel
    rival: DropoutModel | None = None  # runs of formats 1 and 2 have none

    @classmethod
    def restore(cls, state: ModelState, layout: Layout, device: str) -> "LearnedScale":
        config = dict(state.config)
        states = {
            name: ModelState(config.pop(name), unprefixed(prefix, state.arrays))
            for name, prefix in _PREFIXES.items()
            if name in config
        }
        states["base"] = ModelState(config, state.arrays)
        return cls(**{name: DropoutModel.restore(s, layout, device) for name, s in states.items()})

    @property
    def networks(self) -> dict[str, DropoutModel]:
        return {name: own for name, own in vars(self).items() if isinstance(own, DropoutModel)}

    @property
    def parameters(self) -> int:
        return sum(model.parameters for model in self.networks.values())

    def predict(self, inputs: Array) -> PredictiveDistribution:
        dropout = self.base.predict(inputs)
        scale = np.exp(self.log_error.predict_point(inputs)) * self.base.fields.spread
        if self.rival is not None:
            scale = scale * self._widening(self.rival.predict_point(inputs) - dropout.mean)
        if self.base.options.scale == "both":
            scale = np.sqrt(scale * dropout.scale)
        return PredictiveDistribution(dropout.mean, scale)

    def _widening(self, differences: Array) -> Array:
        """One factor for each field and channel, since a single point's difference is too noisy."""
        apart = np.where(self.base.fields.varying, np.abs(differences), 0)
        return (_SOFTENING + apart.sum(axis=1, keepdims=True) / self._usual) ** _TRUST_IN_RIVAL

    @cached_property
    def _usual(self) -> Array:
        """(channels,): the sum of the points' typical errors, or 1 for a constant channel."""
        sums = (np.exp(self.log_error.fields.centre) * self.base.fields.spread).sum(axis=0)
        return np.where(sums > 0, sums, 1)

    def predict_point(self, inputs: Array) -> Array:
        return self.base.predict_point(inputs)

    def state(self) -> ModelState:
        states = {name: model.state() for name, model in self.networks.items()}
        base = states.pop("base")
        arrays = dict(base.arrays)
        for name, own in states.items():
            arrays |= prefixed(_PREFIXES[name], own.arrays)
        return ModelState({**base.config, **{n: own.config for n, own in states.items()}}, arrays)


def with_learned_scale(first: Fit, training: Samples, context: FitContext) -> Fit:
    """Train the other two networks for a fitted `DropoutModel`."""
    base = cast(DropoutModel, first.model)
    own = base.options
    brief = {
        "steps": max(1, round(own.steps * _SHARE_OF_TRAINING)),
        "epochs": own.epochs and max(1, round(own.epochs * _SHARE_OF_TRAINING)),
        "passes": 2,
    }

    def stage(name: str, **changes: Any) -> FitContext:
        return replace(context, checkpoint=context.checkpoint.stage(name), deployed=None, **changes)

    errors = _log_errors(base, training)
    second = fit_model(
        replace(training, targets=errors),
        own.model_copy(update=_OPTIONS | brief),
        stage("scale", scaling=FieldScaling.fit(errors)),
    )
    rival = fit_model(training, own.model_copy(update=brief), stage("rival", seed=context.seed + 1))
    assert first.validation is not None and rival.validation is not None
    held, before_refit = first.validation
    deployed = cast(list[DropoutModel], [base, second.model, rival.model])
    validated = cast(list[DropoutModel], [before_refit, second.model, rival.validation[1]])
    curves = (*first.curves, replace(second.curves[0], name="Scale"))
    return Fit(LearnedScale(*deployed), curves, first.details, (held, LearnedScale(*validated)))


def _log_errors(base: DropoutModel, training: Samples) -> Fields:
    errors = scratch(training.targets.shape, np.float32)
    inverse = 1 / np.where(base.fields.varying, base.fields.spread, np.inf)
    for batch in training.targets.batches():
        misfit = training.targets.read(batch) - base.predict_point(training.inputs[batch])
        sizes = np.nan_to_num(np.abs(misfit) * inverse)
        typical = sizes.mean(axis=1, keepdims=True)
        errors[batch] = np.log(sizes + _SOFTENING * typical + 1e-12) * base.fields.varying
    return Fields.from_array(errors)
