"""What `auto` saves, and how it predicts. Only NumPy is needed."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from uq_core.arrays import Array, in_blocks, row_blocks
from uq_core.data.scaling import InputScaling
from uq_core.protocols import ModelState, PredictiveDistribution
from uq_core.runtime.files import prefixed, restored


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

        def blended(rows: slice) -> tuple[Array, Array]:
            part = values[rows].astype(np.float64)
            return combine(np.stack([member(part) for member in self.members], axis=1), self.shares)

        width = values.shape[1] + sum(len(m.centres) + len(m.intercept) for m in self.members)
        coefficients, disagreement = in_blocks(blended, row_blocks(len(values), width), len(values))
        return coefficients, np.sqrt(self.widening[0] + self.widening[1] * disagreement)

    @property
    def parameters(self) -> int:
        """The number of values in the members' weights."""
        return sum(m.linear.size + m.intercept.size + m.weights.size for m in self.members)

    def arrays(self, prefix: str) -> dict[str, Array]:
        """Name the arrays for saving."""
        own = {name: getattr(self, name) for name in ("shares", "error", "widening")}
        for at, member in enumerate(self.members):
            own |= prefixed(str(at), member)
        return prefixed(prefix, own)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> "Blend":
        """Undo `arrays`."""
        own = [arrays[f"{prefix}.{name}"] for name in ("shares", "error", "widening")]
        members = tuple(restored(Member, f"{prefix}.{at}", arrays) for at in range(len(own[0])))
        return cls(members, *own)


def combine(outputs: Array, shares: Array) -> tuple[Array, Array]:
    """Return the blend of (samples, members, modes), and the members' variance about it."""
    blended = (outputs * shares[:, None]).sum(axis=1)
    return blended, (np.square(outputs - blended[:, None]).sum(axis=2) * shares).sum(axis=1)


@dataclass(frozen=True, eq=False)
class AutoModel:
    """Predicts `centre + coefficients @ modes`, with the coefficients from a blend."""

    inputs: InputScaling
    centre: Array  # (points, channels), NaN outside the domain
    modes: Array  # (modes, points * channels), in the field's units
    blend: Blend

    @property
    def parameters(self) -> int:
        """The number of values in the modes and the members' weights."""
        return self.modes.size + self.blend.parameters

    def predict(self, inputs: Array, terms: Array | None = None) -> PredictiveDistribution:
        """Predict from (samples, *input shape), and any calendar terms that the blend takes."""
        values = self.inputs.apply(inputs).reshape(len(inputs), prod(inputs.shape[1:]))
        coefficients, factors = self.blend(values if terms is None else np.hstack([values, terms]))
        anomalies = coefficients.astype(self.modes.dtype) @ self.modes
        mean = anomalies.reshape(-1, *self.centre.shape) + self.centre
        return PredictiveDistribution(mean, factors[:, None, None] * self.blend.error)

    def state(self) -> ModelState:
        """Return the arrays that `restore` needs."""
        own = {"centre": self.centre, "modes": self.modes}
        return ModelState({}, own | self.inputs.arrays() | self.blend.arrays("plain"))

    @classmethod
    def restore(cls, arrays: Mapping[str, Array]) -> "AutoModel":
        """Undo `state`."""
        blend = Blend.from_arrays(arrays, "plain")
        return cls(InputScaling.from_arrays(arrays), arrays["centre"], arrays["modes"], blend)
