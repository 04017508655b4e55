"""A backend that answers with the training fields whose inputs are nearest."""

from dataclasses import dataclass

from pydantic import Field
from scipy.spatial.distance import cdist

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.errors import InputError
from uq_core.options import Options
from uq_core.protocols import Fit, FitContext, ModelState, PredictiveDistribution


class NeighboursOptions(Options):
    neighbours: int = Field(5, ge=2, le=100, description="training samples behind each answer")


@dataclass(frozen=True, eq=False)
class NeighboursModel:
    neighbours: int
    input_scaling: InputScaling
    field_scaling: FieldScaling
    inputs: Array  # (samples, values), scaled
    fields: Array  # (samples, points, channels), scaled

    @property
    def parameters(self) -> int:
        return self.inputs.size + self.fields.size

    def predict(self, inputs: Array) -> PredictiveDistribution:
        distances = cdist(self.input_scaling.apply(inputs).reshape(len(inputs), -1), self.inputs)
        nearest = self.fields[distances.argsort(axis=1)[:, : self.neighbours]]
        return PredictiveDistribution(
            mean=self.field_scaling.restore(nearest.mean(axis=1)),
            scale=nearest.std(axis=1) * self.field_scaling.spread,
        )

    def state(self) -> ModelState:
        scalings = self.input_scaling.arrays() | self.field_scaling.arrays()
        arrays = {"inputs": self.inputs, "fields": self.fields} | scalings
        return ModelState({"neighbours": self.neighbours}, arrays)


class NeighboursBackend:
    def choose_device(self, request: str) -> str:
        if request == "cuda":
            raise InputError("The `neighbours` backend runs on the CPU only. Use --device cpu.")
        return "cpu"

    def fit(self, training: Samples, options: NeighboursOptions, context: FitContext) -> Fit:
        scaling = InputScaling.fit(training)
        inputs = scaling.apply(training.inputs).reshape(len(training), -1)
        fields = context.scaling.apply(training.targets)
        return Fit(NeighboursModel(options.neighbours, scaling, context.scaling, inputs, fields))

    def restore(self, state: ModelState, layout: Layout, device: str) -> NeighboursModel:
        arrays = state.arrays
        scalings = InputScaling.from_arrays(arrays), FieldScaling.from_arrays(arrays)
        return NeighboursModel(
            state.config["neighbours"], *scalings, arrays["inputs"], arrays["fields"]
        )
