"""Learning a filler's errors from the readings that were hidden from it."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from uq_core.arrays import Array, blocks, scattered
from uq_files.filling.guess import Guess

_LEAST_FOR_BLEND = 200
_LEAST_FOR_TREES = 3000
_MOST_FOR_MEAN = 250_000
_MOST_FOR_SCALE = 60_000
_VALUES_PER_TREE = 600
_MOST_TREES = 250
_SCALE_TREES = 60
_REWEIGHTINGS = 5
_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Correction:
    """A blend with the rival guesses, trees on what that leaves, and trees on its size.

    All work in units of the filler's own spread. With few hidden readings, they change nothing.
    """

    blend: Array
    shift: HistGradientBoostingRegressor | None
    size: HistGradientBoostingRegressor | None

    @classmethod
    def fit(cls, guess: Guess, truth: Array) -> "Correction":
        rows = scattered(len(truth), _MOST_FOR_MEAN)
        guess = guess.take(rows)
        errors = (truth[rows] - guess.mean) / guess.spread
        rivals = guess.rivals / guess.spread[:, None]
        blend = _least_deviations(rivals, errors)
        errors -= rivals @ blend
        if len(errors) < _LEAST_FOR_TREES or not errors.any():
            return cls(blend, None, None)
        features = _features(guess, blend)
        shift = None
        if len(blend):  # with no rival, the filler is kriging, whose mean trees do not better
            trees = min(_MOST_TREES, len(errors) // _VALUES_PER_TREE + 10)
            shift = _trees("absolute_error", trees, leaves=63, least=60).fit(features, errors)
            errors -= shift.predict(features)
        rows = scattered(len(errors), _MOST_FOR_SCALE)
        sizes = np.abs(errors[rows]) + 0.02 * np.abs(errors).mean() + 1e-12
        size = _trees("gamma", _SCALE_TREES, leaves=12, least=300).fit(features[rows], sizes)
        return cls(blend, shift, size)

    def __call__(self, guess: Guess) -> tuple[Array, Array]:
        """The corrected mean, and the scale of its error."""
        mean = guess.mean + guess.rivals @ self.blend
        scale = guess.spread.astype(np.float64)
        for rows in blocks(len(mean) if self.size else 0, _AT_ONCE):
            features = _features(guess.take(rows), self.blend)
            if self.shift:
                mean[rows] += guess.spread[rows] * self.shift.predict(features)
            if self.size:
                scale[rows] *= self.size.predict(features)
        return mean, scale


def _features(guess: Guess, blend: Array) -> Array:
    parts = [guess.mean, guess.spread, guess.rivals @ blend, guess.rivals, guess.reach, guess.clues]
    features = np.column_stack(parts)
    # The trees cannot bin a clue that is never known, and take this as a value below all others.
    return np.where(np.isnan(features), -1e9, features)


def _trees(loss: str, count: int, leaves: int, least: int) -> HistGradientBoostingRegressor:
    return HistGradientBoostingRegressor(
        loss=loss,
        max_iter=count,
        max_leaf_nodes=leaves,
        min_samples_leaf=least,
        max_features=0.35,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )


def _least_deviations(terms: Array, targets: Array) -> Array:
    """Least absolute errors by reweighting, so that a few wild readings do not set the blend."""
    found = np.zeros(terms.shape[1])
    if len(targets) < _LEAST_FOR_BLEND or not targets.any():
        return found
    floor = 0.1 * np.abs(targets).mean()
    for _ in range(_REWEIGHTINGS):
        weighted = terms.T / np.maximum(np.abs(targets - terms @ found), floor)
        normal = weighted @ terms
        ridge = (np.diag(normal) * 10 / len(targets) + 1e-12) * np.eye(len(found))
        found = np.linalg.solve(normal + ridge, weighted @ targets)
    return found
