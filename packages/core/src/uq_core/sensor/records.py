"""What a run says of itself in words and numbers, beside its arrays."""

from typing import Any, Literal

from pydantic import BaseModel

from uq_core.conformal.guarantee import Adaptation
from uq_core.data.dataset import Samples, Source
from uq_core.data.designs import DesignForm
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Inputs
from uq_core.data.network import Covariates
from uq_core.protocols import Curve


class ModelRecord(BaseModel):
    """What gives the stored arrays their meaning. The calibration is bound to it."""

    backend: str
    inputs: Inputs
    channels: tuple[Quantity, ...]
    geometry: Literal["grid", "mesh"]
    axes: tuple[Quantity, ...]
    dtype: Literal["float32", "float64"]
    ordered: bool
    source: Source
    network: Covariates | None = None  # where every station is a sensor
    designs: DesignForm | None = None  # where every sample has its own shape
    parameters: tuple[Quantity, ...] = ()  # of the training simulations
    adaptation: Adaptation | None = None
    pretrained: bool = False  # the model had learnt before the run

    @classmethod
    def of(
        cls, backend: str, training: Samples, source: Source, pretrained: bool = False
    ) -> "ModelRecord":
        layout = training.layout
        return cls(
            backend=backend,
            inputs=layout.inputs,
            channels=layout.channels,
            geometry=layout.geometry.kind,
            axes=layout.geometry.axes,
            dtype=training.targets.dtype.name,
            ordered=training.times is not None,
            source=source,
            parameters=training.parameters.quantities if training.parameters else (),
            pretrained=pretrained,
        )


class History(BaseModel):
    """How the model was made. A recalibration keeps it."""

    settings: dict[str, Any]
    versions: dict[str, str]
    curves: tuple[Curve, ...]
    facts: dict[str, Any]  # the part of metrics.json that calibration does not change
