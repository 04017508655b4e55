"""Averages over the points of a field: plain, by area, and for each channel."""

from collections.abc import Sequence

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Scoring

PLAIN = 0


class Averages:
    """Each result is a vector with one entry a view, the plain mean first."""

    def __init__(self, scoring: Scoring, channels: Sequence[str]) -> None:
        # A view's path says where its figures go in metrics.json.
        self.paths: list[tuple[str, ...]] = [()]
        views = [np.ones(scoring.weights.shape)]
        if scoring.by_area:
            self.paths.append(("weighted",))
            views.append(scoring.weights)
        if len(channels) > 1:
            for selector, name in zip(np.eye(len(channels)), channels, strict=True):
                if (scoring.counted * selector).any():
                    self.paths.append(("channels", name))
                    views.append(views[PLAIN] * selector)
        self._present = _normalised(np.stack(views) * scoring.present)
        self._counted = _normalised(np.stack(views) * scoring.counted)

    def present(self, values: Array) -> Array:
        """Over all points of the domain."""
        return self._present @ values.ravel()

    def counted(self, values: Array) -> Array:
        """Leaving out constant points, which any band covers."""
        return self._counted @ values.ravel()


def _normalised(views: Array) -> Array:
    flat = views.reshape(len(views), -1)
    return flat / flat.sum(axis=1, keepdims=True)
