"""A trained operator, in physical units."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import nn

from uq_core.arrays import Array
from uq_core.data.designs import Encoded
from uq_core.protocols import ModelState, PredictiveDistribution
from uq_core.runtime import prefixed, restored, unprefixed
from uq_torch.designs.network import Architecture, Operator
from uq_torch.designs.standards import Standards
from uq_torch.switches import GLOBAL_GENERATOR, exact_inference
from uq_torch.workers import threads_for

_LOG_ERRORS = (-9.0, 3.0)
_DISAGREEMENT = 1.0


def new_operator(architecture: Architecture, seed: int) -> Operator:
    """With random weights, leaving the host program's generator as it was."""
    with GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Operator(architecture)


@dataclass(frozen=True, eq=False)
class OperatorModel:
    """The mean of its operators. Where they disagree, the scale is larger."""

    operators: Sequence[Operator]
    standards: Standards

    @property
    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.operators[0].parameters())

    def predict(self, design: Encoded, features: Array) -> PredictiveDistribution:
        device = self.operators[0].entry.weight.device
        pooled = len(design.features) if self.operators[0].attention else 0
        inputs = self.standards.inputs(design, np.vstack([design.features[:pooled], features]))
        each = []
        largest = len(inputs) * self.operators[0].architecture.width ** 2
        with exact_inference(device), threads_for(largest):
            given = [torch.from_numpy(own[None]).to(device) for own in (inputs, design.volumes)]
            for operator in self.operators:
                values, states = operator(*given)
                errors = operator.log_error(states).clamp(*_LOG_ERRORS).exp()
                each.append([own[0, pooled:].cpu().numpy() for own in (values, errors)])
        means, scales = np.swapaxes(each, 0, 1)
        scale = np.hypot(scales.mean(axis=0), _DISAGREEMENT * means.std(axis=0))
        level, size = self.standards.level_and_size(design)
        return PredictiveDistribution(level + size * means.mean(axis=0), size * scale)

    def state(self) -> ModelState:
        weights = nn.ModuleList(self.operators).state_dict()
        arrays = prefixed("operators", {name: own.cpu().numpy() for name, own in weights.items()})
        config = {"members": len(self.operators), "each": asdict(self.operators[0].architecture)}
        return ModelState(config, arrays | prefixed("standards", self.standards))

    @classmethod
    def restore(cls, state: ModelState, device: str) -> "OperatorModel":
        architecture = Architecture(**state.config["each"])
        operators = [
            new_operator(architecture, 0).to(device) for _ in range(state.config["members"])
        ]
        weights = unprefixed("operators", state.arrays).items()
        nn.ModuleList(operators).load_state_dict(
            {name: torch.from_numpy(own) for name, own in weights}
        )
        return cls(operators, restored(Standards, "standards", state.arrays))
