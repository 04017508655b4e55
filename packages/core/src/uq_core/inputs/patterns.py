"""Work that depends only on which sensors are present, and so is done once for each pattern."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from uq_core.arrays import Array

Result = TypeVar("Result")


def by_pattern(present: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each row of (rows, sensors) that lacks some but not all, and where it occurs."""
    patterns, numbers = np.unique(present, axis=0, return_inverse=True)
    for number in np.flatnonzero(patterns.any(axis=1) & ~patterns.all(axis=1)):
        yield patterns[number], np.flatnonzero(numbers.ravel() == number)


def once(solve: Callable[[Any, Array], Result]) -> "cached_property[Callable[[Array], Result]]":
    """Make a method remember its result for the latest patterns."""

    def remembering(self: Any) -> Callable[[Array], Result]:
        known = lru_cache(64)(lambda pattern: solve(self, np.frombuffer(pattern, dtype=bool)))
        return lambda present: known(present.tobytes())

    return cached_property(remembering)
