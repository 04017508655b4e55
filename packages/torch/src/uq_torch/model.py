"""A trained S-DeepONet in physical units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from uq_core.arrays import Array, row_blocks
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.protocols import ModelState, PredictiveDistribution
from uq_core.runtime import if_memory_runs_out
from uq_torch.features import history_features
from uq_torch.network import DeepONet
from uq_torch.options import TorchOptions
from uq_torch.sampling import FrozenDropout
from uq_torch.switches import exact_inference


@dataclass(frozen=True, eq=False)
class DropoutModel:
    """Takes and gives physical units. Draws are reduced on the device.

    The scale is the root of the draws' variance plus the square of `error`. Dropout disturbs only
    what the network adds to its closed-form start, so without `error` the scale could be zero.
    """

    options: TorchOptions
    sampler: FrozenDropout
    inputs: InputScaling
    fields: FieldScaling
    error: Array | None = None  # (points, channels): the root mean square, on validation samples

    @classmethod
    def restore(cls, state: ModelState, layout: Layout, device: str) -> "DropoutModel":
        options = TorchOptions.model_validate({"start": "random", **state.config})
        arrays = state.arrays
        modes = arrays.get("network.trunk.modes")
        network = DeepONet(layout, options, modes=0 if modes is None else modes.shape[-1])
        weights = {name: arrays[f"network.{name}"] for name in network.state_dict()}
        network.load_state_dict({n: torch.tensor(w, device="cpu") for n, w in weights.items()})
        sites = range(len(network.mask_shapes))
        masks = [torch.tensor(arrays[f"mask.{site}"], device=device) for site in sites]
        sampler = FrozenDropout(network.to(device), masks, options.cache_mb << 20)
        scalings = InputScaling.from_arrays(arrays), FieldScaling.from_arrays(arrays)
        return cls(options, sampler, *scalings, arrays.get("error"))

    @property
    def parameters(self) -> int:
        return sum(value.numel() for value in self.sampler.network.parameters())

    @cached_property
    def units(self) -> list[torch.Tensor]:
        """The fields' centre and spread, and `error`, on the device in float64."""
        error = np.zeros(self.fields.spread.shape) if self.error is None else self.error
        parts = (self.fields.centre, self.fields.spread, error)
        return [torch.tensor(p, dtype=torch.float64, device=self.sampler.device) for p in parts]

    @if_memory_runs_out("Predict with --device cpu, or train with a lower cache_mb or passes.")
    def predict(self, inputs: Array) -> PredictiveDistribution:
        with exact_inference(self.sampler.device):
            moments = self.sampler.moments(self._scaled(inputs), *self.units)
        return PredictiveDistribution(*(part.cpu().numpy() for part in moments))

    def predict_point(self, inputs: Array) -> Array:
        with exact_inference(self.sampler.device):
            scaled = self.sampler.fields(self._scaled(inputs), None)
        return self.fields.restore(scaled.cpu().numpy())

    def draws(self, inputs: Array) -> Iterator[Array]:
        for group in row_blocks(self.sampler.passes, len(inputs) * self.fields.spread.size):
            with exact_inference(self.sampler.device):
                scaled = self.sampler.fields(self._scaled(inputs), group)
            yield self.fields.restore(scaled.cpu().numpy())

    def state(self) -> ModelState:
        tensors = {f"network.{name}": v for name, v in self.sampler.network.state_dict().items()}
        tensors |= {f"mask.{site}": mask for site, mask in enumerate(self.sampler.masks)}
        arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
        arrays |= self.inputs.arrays() | self.fields.arrays()
        if self.error is not None:
            arrays["error"] = self.error
        return ModelState(self.options.model_dump(mode="json"), arrays)

    def _scaled(self, inputs: Array) -> torch.Tensor:
        scaled = history_features(self.inputs.apply(inputs), self.options)
        return torch.from_numpy(np.ascontiguousarray(scaled)).to(self.sampler.device)
