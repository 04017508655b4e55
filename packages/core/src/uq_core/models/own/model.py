"""What every kind of own model shares: a scale, the field's constants, and a watch for changes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array, blocks, in_blocks
from uq_core.data.dataset import Samples
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.models.own.calling import parameters_of
from uq_core.models.own.probes import Probes
from uq_core.protocols import ModelState, PredictiveDistribution
from uq_core.runtime.files import prefixed

CHANGED = (
    "The model is not the one that was calibrated: its outputs for the run's stored inputs have "
    "changed, so no band would hold. Use the model as it was, or run again with this one."
)
_MOST_WINDOWS = 1024  # in one call, since a network's layers may be far larger than its output


@dataclass(frozen=True, eq=False)
class Completed:
    """The user's function, with what it need not know of the field."""

    function: Callable[[Array], tuple[Array, Array | None]]  # a mean, and any scale of its own
    fields: FieldScaling
    error: Array  # (points, channels): the scale of a function that gives none

    @classmethod
    def measured(
        cls, function: Callable[[Array], Any], fields: FieldScaling, unseen: Samples
    ) -> "Completed":
        """Take the scale from its errors on samples that it has not seen."""
        unscaled = cls(function, fields, fields.spread)
        error = fields.typical_error(
            unseen.targets, lambda rows: unscaled.predict(unseen.inputs[rows]).mean
        )
        # An exact model would leave calibration nothing to multiply.
        return cls(function, fields, np.maximum(error, 1e-12 * fields.spread))

    def predict(self, inputs: Array) -> PredictiveDistribution:
        def outputs(rows: slice) -> list[Array]:
            whole = self.whole(*self.function(inputs[rows].astype(np.float64)))
            return [whole.mean, np.broadcast_to(whole.scale, whole.mean.shape)]

        mean, scale = in_blocks(outputs, blocks(len(inputs), _MOST_WINDOWS), len(inputs))
        if not np.all(np.isfinite(mean + scale) & (scale >= 0), where=self.fields.varying):
            raise InputError(
                "The model gives NaN, infinity or a negative scale inside the domain, for readings "
                f"from {inputs.min():g} to {inputs.max():g}. Make it finite for all such readings."
            )
        return PredictiveDistribution(mean, scale)

    def whole(self, mean: Array, scale: Array | None) -> PredictiveDistribution:
        """Put in the points that are constant or absent. This is a formula."""
        varying = self.fields.varying
        mean = np.where(varying, mean, self.fields.centre)
        return PredictiveDistribution(
            mean, self.error if scale is None else np.where(varying, scale, 0)
        )


@dataclass(frozen=True, eq=False)
class OwnModel:
    """A user's model that is refused as soon as it changes, as by more training in a notebook."""

    given: Any  # the user's object
    completed: Completed
    probes: Probes

    @property
    def parameters(self) -> int:
        """The number of trained values, or 0 if the model does not say."""
        return parameters_of(self.given)

    def predict(self, inputs: Array) -> PredictiveDistribution:
        """Predict the windows in one batch with a probe."""
        predicted = self.completed.predict(np.concatenate([self.probes.inputs[:1], inputs]))
        if not self.probes.match(predicted[:1]):
            raise InputError(CHANGED)
        return predicted[1:]

    def is_unchanged(self) -> bool:
        """Whether it gives the stored outputs for all the probes."""
        try:
            return self.probes.match(self.completed.predict(self.probes.inputs))
        except Exception:  # another model may take another shape
            return False

    def state(self) -> ModelState:
        """The scale and the probes. The user's object is no part of it."""
        arrays = self.completed.fields.arrays() | prefixed("probes", self.probes)
        return ModelState({}, arrays | {"error": self.completed.error})
