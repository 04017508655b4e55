"""Formulas: the form of prediction that `uq export` can follow.

A formula is NumPy arithmetic that also runs on symbols, which record what is done to them. It keeps
the samples on the first axis, fills no array in place, and takes no branch that depends on a value.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from uq_core.arrays import Array
from uq_core.conformal.score import PredictiveDistribution
from uq_core.errors import InputError
from uq_core.plugins.registry import discover, implementation
from uq_core.plugins.specs import ModelSpec
from uq_core.protocols import Predictor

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
    spec = discover().backend(backend)
    reference = spec.formula
    if reference is None and isinstance(spec, ModelSpec):
        raise InputError(
            "A run of your own Python model cannot be exported. Save the trained model as ONNX, "
            "and give that file to `uq run` with data that it has not seen. Or use `uq serve`."
        )
    if reference is None:
        raise InputError(
            f"A model of the `{backend}` backend cannot be exported, since that backend does not "
            "describe its arithmetic as a formula. Train with `--backend auto --set network=none`, "
            "`pod` or `torch`, or hand the run over with `uq serve`."
        )
    return implementation(reference)


def as_predicted(model: Predictor, inputs: Array) -> PredictiveDistribution:
    """The formula of a model whose own `predict` is one."""
    return model.predict(inputs)
