"""The scale on which a field is kriged."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array

_LEAST_VARIATION = 0.25  # deviation over mean, below which a power changes next to nothing


@dataclass(frozen=True)
class Power:
    """The readings themselves (1), their square roots (1/2) or their logarithms (0).

    The roots and logarithms are shifted to pass through 0 and mirrored there, so that any reading
    has one.
    """

    exponent: float = 1.0
    unit: float = 0.0  # of the shift, for an amount, which is never under 0

    @classmethod
    def candidates(cls, values: Array) -> list["Power"]:
        """Those worth trying: the others only for amounts that vary about as much as they are."""
        known = values[~np.isnan(values)]
        if known.min() < 0 or known.std() <= _LEAST_VARIATION * known.mean():
            return [cls()]
        unit = 0.1 * float(np.median(known[known > 0]))
        return [cls(exponent, unit) for exponent in (1.0, 0.5, 0.0)]

    def forward(self, values: Array) -> Array:
        """From physical units."""
        if self.exponent == 1:
            return values
        sizes = np.abs(values) / self.unit
        return np.copysign(np.sqrt(1 + sizes) - 1 if self.exponent else np.log1p(sizes), values)

    def inverse(self, values: Array) -> Array:
        """To physical units."""
        if self.exponent == 1:
            return values
        sizes = np.abs(values)
        if self.exponent:
            sizes += 2
            sizes *= values
        else:
            with np.errstate(over="ignore"):
                np.exp(sizes, out=sizes)
            sizes -= 1
            np.negative(sizes, out=sizes, where=values < 0)  # which is faster than copysign
        sizes *= self.unit
        return sizes

    def mean(self, centre: Array, deviation: Array) -> Array:
        """In physical units, of an amount that is normal on this scale."""
        if self.exponent == 1:
            return centre
        if self.exponent:
            return self.inverse(centre) + self.unit * deviation**2
        # A wide band must not carry the mean out to its far tail.
        return self.inverse(centre + np.minimum(deviation, 1) * deviation / 2)
