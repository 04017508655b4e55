"""Averages over the points of a field: plain, by area, and for each channel."""

from collections.abc import Sequence

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.score import Score

PLAIN = 0


class Averages:
    """Each result is a vector with one entry a weighting, the plain mean first."""

    def __init__(self, score: Score, channels: Sequence[str]) -> None:
        # A weighting's path says where its figures go in metrics.json.
        self.paths: list[tuple[str, ...]] = [()]
        weightings = [np.ones(score.weights.shape)]
        if score.by_area:
            self.paths.append(("weighted",))
            weightings.append(score.weights)
        if len(channels) > 1:
            for selector, name in zip(np.eye(len(channels)), channels, strict=True):
                if (score.counted * selector).any():
                    self.paths.append(("channels", name))
                    weightings.append(weightings[PLAIN] * selector)
        self._present = _normalised(np.stack(weightings) * score.present)
        self._counted = _normalised(np.stack(weightings) * score.counted)

    def present(self, values: Array) -> Array:
        """Over all points of the domain."""
        return self._present @ values.ravel()

    def counted(self, values: Array) -> Array:
        """Leaving out constant points, which any band covers."""
        return self._counted @ values.ravel()


def _normalised(weightings: Array) -> Array:
    flat = weightings.reshape(len(weightings), -1)
    return flat / flat.sum(axis=1, keepdims=True)
