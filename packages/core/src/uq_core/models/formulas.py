"""The built-in models as formulas, which `uq export` can follow.

A formula is NumPy arithmetic that also runs on symbols, which record what is done to them. It keeps
the samples on the first axis, fills no array in place, and takes no branch that depends on a value.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.score import PredictiveDistribution
from uq_core.errors import InputError
from uq_core.models.auto.model import AutoModel, Blend
from uq_core.models.auto.networks import NetworkModel
from uq_core.models.pod import PodModel
from uq_core.models.widths import SAMPLE_FEATURES, WidthModel
from uq_core.plugins.registry import discover, implementation

Formula: TypeAlias = Callable[[Any, Array], PredictiveDistribution]
"""Takes a backend's model and symbols for its inputs, and gives what the model's `predict` does."""


class Recurrent(Protocol):
    """What a symbol can do beyond NumPy's arithmetic."""

    def recurrent(self, cell: str, weights: Array, hidden: Array, biases: Array) -> Array:
        """Run a "gru" or "lstm" layer, from (samples, steps, inputs) to (samples, steps, units).

        `weights` is (gates * units, inputs), `hidden` is (gates * units, units), and `biases` joins
        the biases of both. The gates are in ONNX's order. A GRU resets after its linear map.
        """
        ...


def formula_of(backend: str) -> Formula:
    """Return the formula of a backend's models."""
    reference = discover().backend(backend).formula
    if reference is None:
        raise InputError(
            f"A model of the `{backend}` backend cannot be exported, since that backend does not "
            "describe its arithmetic as a formula. Train with `--backend auto --set network=none`, "
            "`pod` or `torch`, or hand the run over with `uq serve`."
        )
    return implementation(reference)


def pod(model: PodModel, inputs: Array) -> PredictiveDistribution:
    """The formula of the `pod` backend."""
    return model.predict(inputs)


def auto(model: AutoModel | NetworkModel, inputs: Array) -> PredictiveDistribution:
    """The formula of the `auto` backend."""
    if isinstance(model, NetworkModel):
        return formula_of(model.backend)(model.network, inputs)
    return replace(model, plain=_BlendFormula(**vars(model.plain))).predict(inputs)


class _BlendFormula(Blend):
    def __call__(self, values: Array) -> tuple[Array, Array]:
        outputs = np.stack([member(values.astype(np.float64)) for member in self.members], axis=1)
        blended = (outputs * self.shares[:, None]).sum(axis=1)
        disagreement = (np.square(outputs - blended[:, None]).sum(axis=2) * self.shares).sum(axis=1)
        return blended, np.sqrt(self.widening[0] + self.widening[1] * disagreement)


class WidthFormula(WidthModel):
    """The width model, without the blocks in which it works on arrays."""

    def apply(self, predicted: PredictiveDistribution, readings: Array) -> PredictiveDistribution:
        mean, scale, probes = predicted.mean, predicted.scale, self.probes
        features = self.at(probes).sample_features(mean[:, probes], scale[:, probes], readings)
        features = features.clip(*self.limits)
        by_point = self.coefficients.shape[1] > SAMPLE_FEATURES
        of_points = list(self.point_features(mean, scale)) if by_point else []
        sides = []
        for coefficients in self.coefficients:
            of_sample, weights = np.split(coefficients, [SAMPLE_FEATURES])
            logs = (features @ of_sample[:, None])[..., None].astype(np.float32)
            for weight, feature in zip(weights.astype(np.float32), of_points, strict=True):
                logs = logs + weight * feature
            sides.append(np.exp(logs) * self.error)
        return PredictiveDistribution(mean, *sides)
