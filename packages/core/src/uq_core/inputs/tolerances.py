"""Scores of how unusual a window is. Training data fixes them so that 1 is the most tolerated."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.relations import Relations
from uq_core.data.splits import folds_in_order

# A tolerance is this many times what 99% of training windows stay under.
MARGIN = 1.4
# In a real event each sensor responds in its own way, so it may stray by this share of the event.
EVENT_SHARE = 0.3
LEAST_REPEATS = 2.5


@dataclass(frozen=True, eq=False)
class Tolerances:
    offset: Array  # (sensors,): of a reading from what the others predict, in standard errors
    jump: Array  # (sensors,): the same, once the window's median offset is taken out
    repeats: Array  # (sensors,): of exactly equal readings in a row
    novelty: Array  # (3,): of all sensors together, in peak size, mean size and roughness

    @classmethod
    def fit(cls, windows: Array, repeats: Array, relations: Relations) -> "Tolerances":
        """Each part of the training data is scored by relations fitted on the rest."""
        everyone = np.ones(windows.shape[-1], dtype=bool)
        offsets = []
        jumps = []
        usable = windows[~np.isnan(windows).all(axis=(1, 2))]
        for fold in folds_in_order(len(usable)):
            rest = usable[fold.fitted]
            trial = relations if np.isnan(rest).all(axis=(0, 1)).any() else Relations.fit(rest)
            scaled = trial.standardised(trial.fill(usable[fold.held]))
            expected, errors = trial.expected(scaled, everyone)
            offsets.append(np.abs((scaled - expected) / errors).max(axis=1))
            jumps.append(np.abs(_about_median((scaled - expected) / errors)).max(axis=1))
        scaled = relations.standardised(relations.fill(usable))
        return cls(
            _tolerance(np.concatenate(offsets), least=4),
            _tolerance(np.concatenate(jumps), least=1),
            _tolerance(repeats, least=LEAST_REPEATS),
            _tolerance(_sizes(scaled), least=1e-3),
        )

    def disagreement(self, scaled: Array, present: Array, relations: Relations) -> Array:
        """(samples, sensors): how badly the other present sensors predict each sensor."""
        expected, errors = relations.expected(scaled, present)
        offset = np.abs(scaled - expected) / (self.offset * errors + EVENT_SHARE * np.abs(expected))
        allowed = self.jump * errors + EVENT_SHARE * np.abs(_about_median(expected))
        return np.maximum(offset, np.abs(_about_median(scaled - expected)) / allowed).max(axis=1)

    def distance(self, scaled: Array, present: Array) -> Array:
        """(samples,): how far the present sensors, together, are from the training inputs."""
        return (_sizes(scaled[..., present]) / self.novelty).max(axis=1)


def _tolerance(values: Array, least: float) -> Array:
    return np.maximum(MARGIN * np.quantile(values, 0.99, axis=0), least)


def _about_median(values: Array) -> Array:
    """Sorting a window's few steps takes a third of the time of `np.median`."""
    steps = values.shape[1]
    ordered = np.sort(values, axis=1)
    return values - (ordered[:, (steps - 1) // 2] + ordered[:, steps // 2])[:, None] / 2


def _sizes(scaled: Array) -> Array:
    squares = (scaled**2).mean(axis=2)
    roughness = (np.diff(scaled, axis=1) ** 2).mean(axis=2).max(axis=1, initial=0)
    return np.sqrt(np.column_stack([squares.max(axis=1), squares.mean(axis=1), roughness]))
