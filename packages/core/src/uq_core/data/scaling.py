"""Scalings that backends fit on training data and save with their weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import BLOCK_VALUES, Array, scattered
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.errors import InputError

# The 5% and 95% quantiles of a normal law are this many standard deviations apart.
_NORMAL_SPAN = 3.29
_LEAST_FIELDS = 128  # that measure an error, however large they are


@dataclass(frozen=True, eq=False)
class InputScaling:
    """Centres and scales each sensor or channel by quantiles, which a spike cannot move."""

    centre: Array  # (channels,)
    spread: Array  # (channels,), positive
    logarithmic: bool

    @classmethod
    def fit(cls, samples: Samples) -> "InputScaling":
        """Measure the samples' inputs, which must hold no NaN."""
        kind = samples.layout.inputs
        values = samples.inputs.reshape(-1, len(kind.channels)).astype(np.float64)
        values = np.log(values) if kind.logarithmic else values
        low, centre, high = np.quantile(values, [0.05, 0.5, 0.95], axis=0)
        spread = np.where(high > low, (high - low) / _NORMAL_SPAN, np.ptp(values, axis=0))
        return cls(centre, np.where(spread > 0, spread, 1.0), kind.logarithmic)

    def apply(self, inputs: Array) -> Array:
        """Return float32 of the same shape. Nothing is clipped."""
        values = inputs.astype(np.float64, copy=False)
        values = np.log(values) if self.logarithmic else values
        return ((values - self.centre) / self.spread).astype(np.float32)

    def arrays(self) -> dict[str, Array]:
        """The arrays to save in a `ModelState`."""
        return {
            "input.centre": self.centre,
            "input.spread": self.spread,
            "input.logarithmic": np.array([self.logarithmic]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "InputScaling":
        """Undo `arrays`."""
        logarithmic = bool(arrays["input.logarithmic"][0])
        return cls(arrays["input.centre"], arrays["input.spread"], logarithmic)


@dataclass(frozen=True, eq=False)
class FieldScaling:
    """The training mean and standard deviation at each point, in float64.

    A constant point has spread 0. A point outside the domain has centre NaN and spread 0.
    """

    centre: Array  # (points, channels)
    spread: Array  # (points, channels)
    gaps: float = 0.0  # the share of the values inside the domain that were NaN

    @classmethod
    def fit(cls, fields: Fields) -> "FieldScaling":
        """Measure the fields, from the values that they have."""
        if (factors := fields.factors) is not None:
            coefficients = factors.coefficients[fields.rows]
            mean = coefficients.mean(axis=0)
            root = np.linalg.qr(coefficients - mean, mode="r") / len(fields) ** 0.5
            spread = np.linalg.norm(np.tensordot(root, factors.modes, 1), axis=0)
            return cls(factors.origin + np.tensordot(mean, factors.modes, 1), spread)
        # Sums are taken about a first value, so 101325 +/- 0.1 loses nothing to cancellation.
        origin = fields.read(slice(0, 1))[0].astype(np.float64)
        count, total, squares = np.zeros((3, *origin.shape))
        for batch in fields.batches():
            values = fields.read(batch)
            gaps = np.isnan(values)
            count += len(values)
            if gaps.any():
                origin = np.where(np.isnan(origin), np.fmax.reduce(values), origin)
                count -= gaps.sum(axis=0)
            offsets = np.subtract(values, origin, dtype=np.float64)
            offsets[gaps] = 0
            total += offsets.sum(axis=0)
            squares += np.einsum("npc,npc->pc", offsets, offsets)
        if not np.isfinite(squares).all():
            raise InputError("The training fields hold infinity. Use NaN for a value not observed.")
        shift = total / count.clip(min=1)
        squares = squares / count.clip(min=1)
        missing = 1 - count.sum() / max(1, len(fields) * np.count_nonzero(count))
        return cls(origin + shift, np.sqrt(np.maximum(squares - shift**2, 0)), float(missing))

    @property
    def varying(self) -> Array:
        """(points, channels): whether the training fields differ there."""
        return self.spread > 0

    @property
    def channel_spread(self) -> Array:
        """(channels,): the root mean square spread over the points that vary, or 0."""
        return np.sqrt((self.spread**2).sum(axis=0) / np.maximum(self.varying.sum(axis=0), 1))

    def per_channel(self) -> "FieldScaling":
        """Give all varying points of a channel one spread, so that errors keep their sizes."""
        return FieldScaling(self.centre, self.varying * self.channel_spread)

    def apply(self, fields: Fields) -> Array:
        """Read and scale all fields, as float32. Constant and absent points become 0."""
        scaled = np.empty(fields.shape, dtype=np.float32)
        inverse = np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.varying)
        for batch in fields.batches():
            np.multiply(fields.read(batch) - self.centre, inverse, out=scaled[batch])
        if np.isnan(self.centre).any():
            scaled[:, np.isnan(self.centre)] = 0
        return scaled

    def restore(self, scaled: Array) -> Array:
        """Return float64 fields in physical units. A scaled width needs only `* spread`."""
        fields = scaled * self.spread
        fields += self.centre
        return fields

    def typical_error(self, truths: Fields, predict: Callable[[Array], Array]) -> Array:
        """(points, channels): the root mean square error on enough of these fields.

        `predict` gives a model's fields for sample numbers.
        """
        chosen = scattered(len(truths), max(_LEAST_FIELDS, BLOCK_VALUES // self.spread.size))
        squares = np.zeros(self.spread.shape)
        for batch in truths.take(chosen).batches():
            errors = predict(chosen[batch]) - truths.read(chosen[batch])
            squares += np.einsum("npc,npc->pc", errors, errors)
        return np.where(self.varying, np.sqrt(squares / len(chosen)), 0)

    def arrays(self) -> dict[str, Array]:
        """The arrays to save in a `ModelState`."""
        return {"field.centre": self.centre, "field.spread": self.spread}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "FieldScaling":
        """Undo `arrays`."""
        return cls(arrays["field.centre"], arrays["field.spread"])
