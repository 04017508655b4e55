"""The backend of a model that was trained elsewhere, and only predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.models.own.calling import Call, Form
from uq_core.models.own.model import CHANGED, Completed, OwnModel
from uq_core.models.own.probes import Probes, probe_inputs
from uq_core.protocols import Fit, FitContext, ModelState, PredictiveDistribution
from uq_core.runtime.files import restored


@dataclass(frozen=True, eq=False)
class TrainedModel(OwnModel):
    """It has seen no block of a backtest, so it is every block's model too."""

    call: Call
    kept: dict[str, Array]  # what the run stores of the user's model itself

    def formula(self, inputs: Array) -> PredictiveDistribution:
        """`predict` with no checks, for a model that can be called on symbols."""
        mean = self.call.fields(self.given(self.call.form.of(inputs)), len(inputs))
        whole = self.completed.whole(mean, None)
        return PredictiveDistribution(whole.mean, np.broadcast_to(whole.scale, mean.shape))

    def state(self) -> ModelState:
        """The scale, the probes and the form of the inputs."""
        return ModelState({"form": self.call.form.value}, {**super().state().arrays, **self.kept})

    def block_state(self, block: Any) -> ModelState:
        """Nothing sets a block's model apart."""
        return ModelState({}, {})

    def restore_block(self, state: ModelState) -> "TrainedModel":
        """Return this very model."""
        return self


class TrainedBackend:
    """Measures a function, a torch module or anything with `predict`, on data that is new to it.

    Args:
        kept: arrays from which a subclass rebuilds the model, if a run can hold it.
    """

    def __init__(self, model: Any, kept: dict[str, Array] | None = None) -> None:
        self.model = model
        self.kept = kept or {}

    def choose_device(self, request: str) -> str:
        """The model runs wherever the user has put it, and all else on the CPU."""
        return "cpu"

    def fit(self, training: Samples, options: Any, context: FitContext) -> Fit:
        """Find how it is called, and take its scale and its probes. Nothing is trained."""
        if isinstance(options, TrainedModel):
            return Fit(options)
        fields = context.scaling
        inputs = probe_inputs(training.inputs, fields.spread.size)
        call = Call.accepted(self.model, inputs, training.layout)
        completed = Completed.measured(call, fields, training)
        probes = Probes.take(completed.predict, inputs, fields, completed.error)
        model = TrainedModel(self.model, completed, probes, call, self.kept)
        return Fit(
            model,
            details={"inputs": call.form.value},
            validation=(np.arange(len(training)), model),
            block_options=model,
            pretrained=True,
        )

    def restore(self, state: ModelState, layout: Layout, device: str) -> TrainedModel:
        """Put the user's model back, if it is the one that was measured."""
        arrays = state.arrays
        call = Call(self.model, Form(state.config["form"]), layout)
        completed = Completed(call, FieldScaling.from_arrays(arrays), arrays["error"])
        probes = restored(Probes, "probes", arrays)
        model = TrainedModel(self.model, completed, probes, call, self.kept)
        if not model.is_unchanged():
            raise InputError(CHANGED)
        return model
