"""A trained S-DeepONet in physical units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from uq_core.arrays import Array, row_blocks
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.errors import InputError
from uq_core.protocols import Curve, FitContext, ModelState, PredictiveDistribution
from uq_torch.features import history_features
from uq_torch.network import DeepONet
from uq_torch.options import TorchOptions
from uq_torch.sampling import FrozenDropout
from uq_torch.switches import exact_inference, with_gradients
from uq_torch.targets import Targets
from uq_torch.training import Trainer, TrainingData


@dataclass(frozen=True, eq=False)
class DropoutModel:
    """Takes and gives physical units. Draws are reduced on the device."""

    options: TorchOptions
    sampler: FrozenDropout
    inputs: InputScaling
    fields: FieldScaling

    @classmethod
    @with_gradients()
    def fit(
        cls, training: Samples, options: TorchOptions, context: FitContext
    ) -> tuple["DropoutModel", Curve]:
        inputs = InputScaling.fit(training)
        fields = context.scaling if options.scaling == "point" else context.scaling.per_channel()
        if (options.hysteresis or options.recent) and training.layout.inputs.kind != "history":
            raise InputError("hysteresis and recent are for sensor histories. Leave them out.")
        scaled = history_features(inputs.apply(training.inputs), options)
        fitted, held = training.hold_out(options.validation)
        network = DeepONet(training.layout, options, context.seed)
        if not network.branch.mask_shapes + network.trunk.mask_shapes:
            raise InputError("This network has no dropout. Set layers to 2 or more.")
        network.set_fixed_parts(scaled[fitted], training.targets.take(fitted), fields, context.seed)
        network.to(context.device)

        emphasis = np.ones(len(training), dtype=np.float32)
        if options.loss == "relative":
            emphasis = _inverse_norms(training.targets)
        device = network.bias.device
        targets = Targets(training.targets, fields, held, options.points, context.seed, device)
        tensors = (
            torch.from_numpy(array).to(device) for array in (scaled, emphasis, fields.varying)
        )
        data = TrainingData(targets, fitted, held, *tensors)
        curve = Trainer(network, data, options, context).train()
        sampler = FrozenDropout.drawn(network, options.passes, context.seed, options.cache_mb << 20)
        return cls(options, sampler, inputs, fields), curve

    @classmethod
    def restore(cls, state: ModelState, layout: Layout, device: str) -> "DropoutModel":
        options, arrays = TorchOptions.model_validate(state.config), state.arrays
        network = DeepONet(layout, options)
        names = network.state_dict()
        network.load_state_dict(
            {name: torch.tensor(arrays[f"network.{name}"], device="cpu") for name in names}
        )
        sites = range(len(network.branch.mask_shapes + network.trunk.mask_shapes))
        masks = [torch.tensor(arrays[f"mask.{site}"], device=device) for site in sites]
        sampler = FrozenDropout(network.to(device), masks, options.cache_mb << 20)
        scalings = InputScaling.from_arrays(arrays), FieldScaling.from_arrays(arrays)
        return cls(options, sampler, *scalings)

    @property
    def parameters(self) -> int:
        return sum(value.numel() for value in self.sampler.network.parameters())

    @cached_property
    def units(self) -> list[torch.Tensor]:
        """The fields' centre and spread, on the device."""
        parts = (self.fields.centre, self.fields.spread)
        return [torch.tensor(part, device=self.sampler.device) for part in parts]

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
        return ModelState(self.options.model_dump(mode="json"), arrays)

    def _scaled(self, inputs: Array) -> torch.Tensor:
        scaled = history_features(self.inputs.apply(inputs), self.options)
        return torch.from_numpy(scaled).to(self.sampler.device)


def _inverse_norms(fields: Fields) -> Array:
    """1 for a typical field, and at most 100 for a nearly empty one."""
    squares = (np.square(fields.read(batch), dtype=np.float64) for batch in fields.batches())
    norms = np.sqrt(np.concatenate([np.nansum(batch, axis=(1, 2)) for batch in squares]))
    return (1 / np.maximum(norms / norms.mean(), 0.01)).astype(np.float32)
