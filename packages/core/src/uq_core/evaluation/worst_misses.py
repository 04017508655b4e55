"""The worst miss at each point of a field."""

from collections.abc import Sequence

import numpy as np

from uq_core.arrays import Array


class WorstMisses:
    """Each array is (points, channels). `samples` is -1 where the band never missed."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.sizes = np.zeros(shape)
        self.samples = np.full(shape, -1)
        self.parts = np.zeros((4, *shape))  # the truth, the mean and the two limits

    def add(self, sample: int, places: Array, beyond: Array, parts: Sequence[Array]) -> None:
        """`beyond` is how far the truth lies outside its band, at these places of a flat field."""
        further = beyond > self.sizes.take(places)
        worse = places[further]
        self.sizes.flat[worse] = beyond[further]
        self.samples.flat[worse] = sample
        for kept, part in zip(self.parts, parts, strict=True):
            kept.flat[worse] = part.flat[worse]
