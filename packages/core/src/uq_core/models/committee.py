"""The models of the folds of a cross-validation, held as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.protocols import Model, PredictiveDistribution, Predictor


@dataclass(frozen=True, eq=False)
class Committee:
    """By itself it gives their mean. For a band, the wrapper `Crossed` asks each member."""

    members: tuple[Any, ...]

    @property
    def parameters(self) -> int:
        return self.members[0].parameters

    def predict(self, inputs: Array) -> PredictiveDistribution:
        each = [member.predict(inputs) for member in self.members]
        return PredictiveDistribution(*np.mean([(own.mean, own.scale) for own in each], axis=0))


def as_one(models: Sequence[Model]) -> Any:
    """A lone model, or the committee of several."""
    return Committee(tuple(models)) if models[1:] else models[0]


def members_of(model: Predictor) -> tuple[Any, ...]:
    """Undo `as_one`."""
    return model.members if isinstance(model, Committee) else (model,)
