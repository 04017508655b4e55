"""Gaps that have no past: those of a survey or an image, and points that a record never saw."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.models import Kernel
from uq_files.filling.guess import Guess, columns
from uq_files.filling.kriging import Kriging, Places
from uq_files.filling.series import mean_of_readings

_NEIGHBOURS = 16


@dataclass(eq=False)
class Survey:
    """Krige each step from its own readings. A step with a wanted gap must have one."""

    places: Places
    around: Array  # (points, few): the nearest other points
    learning: Array  # (steps,) booleans
    kernel: Kernel | None = None  # the last trial's, from which the next fit has little way to go

    def __call__(self, values: Array, wanted: Array) -> Guess:
        anomalies = (values - mean_of_readings(values, axis=1))[self.learning]
        size = float(np.nanstd(anomalies)) or 1.0
        self.kernel = self.places.kernel(anomalies / size, self.kernel)
        guesses = []
        kriging = None
        pattern = np.empty(0, bool)
        for step in np.flatnonzero(wanted.any(axis=1)):
            known = ~np.isnan(values[step])
            if kriging is None or not np.array_equal(known, pattern):
                kriging = Kriging(self.kernel, self.places.features, known, _NEIGHBOURS)
                pattern = known
            guesses.append(self._guess(kriging, values[step], size).take(wanted[step, ~known]))
        return Guess.joined(guesses)

    def _guess(self, kriging: Kriging, values: Array, size: float) -> Guess:
        gaps = np.isnan(values)
        level = np.nanmean(values)
        whole = values - level
        kriging.fill(whole)
        whole += level
        near = values[kriging.nearest]
        roughness = np.abs(whole - whole[self.around].mean(axis=1))
        clues = [
            near.std(axis=1),
            roughness[kriging.nearest].mean(axis=1),
            np.full(len(near), np.nanstd(values)),
        ]
        return Guess(
            mean=whole[gaps],
            spread=size * kriging.deviations,
            rivals=np.empty((len(near), 0), np.float32),
            clues=columns(clues),
            reach=columns([kriging.distances]),
        )
