"""A trained UQNO: a base network for the mean and a residual network for the scale."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.errors import InputError
from uq_core.models import PodBackend
from uq_core.protocols import ModelState, PredictiveDistribution
from uq_core.runtime import prefixed, unprefixed
from uq_jax.architecture import Architecture
from uq_jax.encoding import Encoding
from uq_jax.losses import SOFTPLUS_OFFSET
from uq_jax.network import evaluate
from uq_jax.working_grid import WorkingGrid


@dataclass(frozen=True, eq=False)
class UqnoModel:
    """Predicts (samples, points, channels) means and scales in physical units."""

    sizes: Architecture
    encoding: Encoding
    features: Array  # (*working grid, features)
    base: Mapping[str, Array]
    residual: Mapping[str, Array]
    error_unit: Array  # (points, channels): the physical size of a half-width of 1
    published: bool  # whether the half-width is the output's magnitude, rather than its softplus
    device: jax.Device

    @property
    def parameters(self) -> int:
        return sum(array.size for array in self.base.values())

    @cached_property
    def _on_device(self) -> Any:
        return jax.device_put((self.base, self.residual, self.features), self.device)

    def predict(self, inputs: Array) -> PredictiveDistribution:
        inputs = np.asarray(inputs)
        expected = self.encoding.layout.inputs.shape
        if inputs.shape[1:] != expected:
            raise InputError(
                f"The inputs have shape {inputs.shape}, but this model takes "
                f"(samples, {', '.join(map(str, expected))})."
            )
        base, residual, features = self._on_device
        interpolate = self.encoding.grid.interpolate
        mean, scale = (np.empty((len(inputs), *self.error_unit.shape)) for _ in range(2))
        for block in row_blocks(len(inputs), self.error_unit.size):
            scaled = self.encoding.inputs(inputs[block])
            anomalies = evaluate(self.sizes, base, scaled, features)
            np.multiply(interpolate(anomalies), self.encoding.field_scaling.spread, out=mean[block])
            mean[block] += self.encoding.origin(inputs[block])
            outputs = evaluate(self.sizes, residual, scaled, features)
            widths = abs(outputs) if self.published else np.logaddexp(0, outputs + SOFTPLUS_OFFSET)
            np.multiply(interpolate(widths), self.error_unit, out=scale[block])
        return PredictiveDistribution(mean, scale)

    def state(self) -> ModelState:
        start = self.encoding.start
        return ModelState(
            {"architecture": asdict(self.sizes), "published": self.published},
            {
                **self.encoding.input_scaling.arrays(),
                **self.encoding.field_scaling.arrays(),
                **prefixed("base", self.base),
                **prefixed("residual", self.residual),
                **prefixed("start", start.state().arrays if start else {}),
                "features": self.features,
                "error_unit": self.error_unit,
            },
        )

    @classmethod
    def from_state(cls, state: ModelState, layout: Layout, device: jax.Device) -> "UqnoModel":
        saved = state.config["architecture"]
        sizes = Architecture(**saved | {name: tuple(saved[name]) for name in ("grid", "modes")})
        arrays = state.arrays
        start = unprefixed("start", arrays)
        encoding = Encoding(
            layout,
            InputScaling.from_arrays(arrays),
            FieldScaling.from_arrays(arrays),
            WorkingGrid(layout.geometry.shape, sizes.grid),
            PodBackend().restore(ModelState({}, start), layout, "cpu") if start else None,
        )
        return cls(
            sizes=sizes,
            encoding=encoding,
            features=arrays["features"],
            base=unprefixed("base", arrays),
            residual=unprefixed("residual", arrays),
            error_unit=arrays["error_unit"],
            published=state.config["published"],
            device=device,
        )
