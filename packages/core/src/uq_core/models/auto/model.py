"""What `auto` saves, and how it predicts. Only NumPy is needed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.scaling import InputScaling
from uq_core.models.auto.calendar import calendar_terms
from uq_core.protocols import ModelState, PredictiveDistribution

_MEMBER_ARRAYS = ("linear", "intercept", "directions", "centres", "weights")


def kernel(features: Array, centres: Array) -> Array:
    """Return 1 / (1 + squared distance), of shape (samples, centres).

    This rational quadratic kernel mixes Gaussian ones of all lengths, so that few lengths need
    trying. It fades far from the centres, where a member's linear part takes over.
    """
    squares = features @ (-2 * centres.T)
    squares += 1 + np.einsum("nd,nd->n", features, features)[:, None]
    squares += np.einsum("md,md->m", centres, centres)
    return np.reciprocal(squares, out=squares)


@dataclass(frozen=True, eq=False)
class Member:
    """A linear map plus a kernel expansion, from (samples, values) to (samples, modes).

    The values are the flattened, scaled inputs, followed by any calendar terms. A linear member
    has no centres. The kernel's weights are large and cancel, so they need float64.
    """

    linear: Array  # (values, modes)
    intercept: Array  # (modes,)
    directions: Array  # (values, features), divided by the kernel's length
    centres: Array  # (centres, features)
    weights: Array  # (centres, modes)

    def __call__(self, values: Array) -> Array:
        expansion = kernel(values @ self.directions, self.centres) @ self.weights
        return values @ self.linear + self.intercept + expansion


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted sum of members, and the size of its error."""

    members: tuple[Member, ...]
    shares: Array  # (members,), adding up to 1
    error: Array  # (points, channels): the root mean square error on held-out samples
    # The scale is `error * sqrt(widening[0] + widening[1] * disagreement)`.
    widening: Array  # (2,)

    def __call__(self, values: Array) -> tuple[Array, Array]:
        """Return (samples, modes) coefficients, and the (samples,) factors on `error`."""
        coefficients = np.empty((len(values), len(self.members[0].intercept)))
        disagreement = np.empty(len(values))
        width = values.shape[1] + max(len(member.centres) for member in self.members)
        for rows in row_blocks(len(values), width + len(self.members) * coefficients.shape[1]):
            part = values[rows].astype(np.float64)
            outputs = np.stack([member(part) for member in self.members])
            coefficients[rows], disagreement[rows] = combine(outputs, self.shares)
        return coefficients, np.sqrt(self.widening[0] + self.widening[1] * disagreement)

    def arrays(self, prefix: str) -> dict[str, Array]:
        """Name the arrays for saving."""
        own = {name: getattr(self, name) for name in ("shares", "error", "widening")}
        for at, member in enumerate(self.members):
            own |= {f"{at}.{name}": getattr(member, name) for name in _MEMBER_ARRAYS}
        return {f"{prefix}.{name}": array for name, array in own.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> "Blend":
        """Undo `arrays`."""
        own = [arrays[f"{prefix}.{name}"] for name in ("shares", "error", "widening")]
        members = tuple(
            Member(*(arrays[f"{prefix}.{at}.{name}"] for name in _MEMBER_ARRAYS))
            for at in range(len(own[0]))
        )
        return cls(members, *own)


def combine(outputs: Array, shares: Array) -> tuple[Array, Array]:
    """Return the blend of (members, samples, modes), and the members' variance about it."""
    blended = np.tensordot(shares, outputs, 1)
    return blended, shares @ ((outputs - blended) ** 2).sum(axis=2)


@dataclass(frozen=True, eq=False)
class AutoModel:
    """Predicts `centre + coefficients @ modes`, with the coefficients from a blend."""

    inputs: InputScaling
    centre: Array  # (points, channels), NaN outside the domain
    modes: Array  # (modes, points * channels), in the field's units
    plain: Blend  # without calendar terms

    @property
    def parameters(self) -> int:
        """The number of values in the modes and the members' weights."""
        trained = ("modes", "linear", "intercept", "weights")
        return sum(array.size for at, array in self.state().arrays.items() if at.endswith(trained))

    def predict(self, inputs: Array) -> PredictiveDistribution:
        """Predict (samples, points, channels) from (samples, *input shape)."""
        return self._fields(self.plain, self._values(inputs))

    def state(self) -> ModelState:
        """Return the arrays that `restore_blend` needs."""
        own = {"centre": self.centre, "modes": self.modes}
        return ModelState({}, own | self.inputs.arrays() | self.plain.arrays("plain"))

    def _values(self, inputs: Array) -> Array:
        return self.inputs.apply(inputs).reshape(len(inputs), len(self.plain.members[0].linear))

    def _fields(self, blend: Blend, values: Array) -> PredictiveDistribution:
        coefficients, factors = blend(values)
        anomalies = coefficients.astype(self.modes.dtype) @ self.modes
        mean = anomalies.reshape(-1, *self.centre.shape) + self.centre
        return PredictiveDistribution(mean, factors[:, None, None] * blend.error)


@dataclass(frozen=True, eq=False)
class DatedAutoModel(AutoModel):
    """Has a second blend, with calendar terms, for readings that have dates."""

    dated: Blend
    periods: Array  # (waves,), in seconds

    def predict_dated(self, inputs: Array, times: Array) -> PredictiveDistribution:
        """Predict windows whose last steps start at these (samples,) datetime64 times."""
        values = np.hstack([self._values(inputs), calendar_terms(times, self.periods)])
        return self._fields(self.dated, values)

    def state(self) -> ModelState:
        """Return the arrays that `restore_blend` needs."""
        own = self.dated.arrays("dated") | {"periods": self.periods}
        return ModelState({}, {**super().state().arrays, **own})


def restore_blend(arrays: Mapping[str, Array]) -> AutoModel:
    """Rebuild a model from the arrays of its state."""
    inputs, plain = InputScaling.from_arrays(arrays), Blend.from_arrays(arrays, "plain")
    if "periods" not in arrays:
        return AutoModel(inputs, arrays["centre"], arrays["modes"], plain)
    dated = Blend.from_arrays(arrays, "dated")
    return DatedAutoModel(
        inputs, arrays["centre"], arrays["modes"], plain, dated, arrays["periods"]
    )
