"""What a filler says of the values that it was not shown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from uq_core.arrays import Array


@dataclass(frozen=True, eq=False)
class Guess:
    """A row for each wanted value, in the order of `np.nonzero`."""

    mean: Array
    spread: Array  # the size of error that the filler expects, up to a common factor
    rivals: Array  # (values, few): other guesses, less `mean`
    clues: Array  # (values, many): whatever else may tell of the error, with NaN where unknown
    reach: Array  # (values, few): how far the nearest reading is, in time or in space

    def take(self, rows: Array | slice) -> "Guess":
        return Guess(*(getattr(self, part.name)[rows] for part in fields(self)))

    @classmethod
    def joined(cls, guesses: Sequence["Guess"]) -> "Guess":
        parts = ([getattr(guess, part.name) for guess in guesses] for part in fields(cls))
        return cls(*map(np.concatenate, parts))


# From (steps, points) values with NaN at the gaps, and booleans that mark the wanted gaps.
Filler = Callable[[Array, Array], Guess]


def columns(vectors: Iterable[Array]) -> Array:
    """Set vectors side by side in single precision, as they come."""
    return np.array([vector.astype(np.float32) for vector in vectors]).T
