"""Averages over the points of a field: plain, by area, and for each channel."""

from collections.abc import Sequence

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.score import Score

PLAIN = 0


def weighting_paths(score: Score, channels: Sequence[str]) -> dict[tuple[str, ...], int | None]:
    """Where each weighting's figures go in metrics.json, and the channel that it is limited to."""
    paths: dict[tuple[str, ...], int | None] = {(): None}
    if score.by_area:
        paths["weighted",] = None
    for at, name in enumerate(channels if len(channels) > 1 else ()):
        if score.counted[:, at].any():
            paths["channels", name] = at
    return paths


class Average:
    """Calling it gives a vector with one mean for each weighting, the plain one first."""

    def __init__(
        self, paths: dict[tuple[str, ...], int | None], chosen: Array, areas: Array
    ) -> None:
        """Average over the `chosen` (points, channels)."""
        self.chosen = chosen
        self.places = np.flatnonzero(chosen)
        self.counts = np.count_nonzero(chosen, axis=0).tolist()  # of each channel
        rows = np.zeros((len(paths), *chosen.shape))
        for row, (path, channel) in zip(rows, paths.items(), strict=True):
            columns = slice(None) if channel is None else channel
            row[:, columns] = (chosen * areas if path == ("weighted",) else chosen)[:, columns]
        rows = rows.reshape(len(paths), -1)
        self.totals = rows.sum(axis=1)  # how much this field weighs beside others
        self._rows = rows / np.where(self.totals > 0, self.totals, 1)[:, None]

    def __call__(self, values: Array) -> Array:
        return self._rows @ values.ravel()

    def of_few(self, places: Array, values: Array) -> Array:
        """For a field that is zero except at these places, once it is flattened."""
        return self._rows.take(places, axis=1) @ values
