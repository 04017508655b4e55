"""Ridge regression from sums, so that folds and penalties share the work."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories

FOLDS = 5
PENALTIES = np.logspace(-9, 2, 23)  # for each sample, on features of about unit length
_AS_GOOD = 0.003


@dataclass(frozen=True, eq=False)
class Fold:
    """Marks the (samples,) that are scored, and those that the fit leaves out for them."""

    held: Array
    excluded: Array  # the held samples, and those that share a reading or a field with them


def folds_of(samples: Samples, rows: Array, seed: int) -> list[Fold]:
    """Divide these sample numbers: by group, in consecutive blocks of time, or at random."""
    if samples.groups is not None and len(np.unique(samples.groups[rows])) > 1:
        units = np.unique(samples.groups[rows], return_inverse=True)[1]
    elif samples.times is None and samples.groups is None:
        units = np.arange(len(rows))
    else:
        inputs = samples.layout.inputs
        overlap = inputs.overlap if isinstance(inputs, Histories) else 0
        gap = min(overlap, len(samples) // FOLDS)
        return [
            Fold(np.isin(rows, block), (rows >= block[0] - gap) & (rows <= block[-1] + gap))
            for block in np.array_split(rows, min(FOLDS, len(rows)))
        ]
    numbers = np.random.default_rng(seed).permutation(units.max() + 1)[units] % FOLDS
    return [Fold(numbers == at, numbers == at) for at in np.unique(numbers)]


def sums_of(features: Array, targets: Array) -> Array:
    """Return the products of [1, features] with [1, features, targets]. Those of parts add up."""
    design = np.hstack([np.ones((len(features), 1)), features])
    return np.hstack([design.T @ design, design.T @ targets])


class Ridge:
    """One decomposition that serves every penalty. The intercept is not penalised."""

    def __init__(self, sums: Array) -> None:
        size, means = len(sums) - 1, sums[0, 1:] / sums[0, 0]
        self.feature_mean, self.target_mean = means[:size], means[size:]
        covariances = sums[1:, 1:] / sums[0, 0] - np.outer(self.feature_mean, means)
        variances, self.axes = np.linalg.eigh(covariances[:, :size])
        self.variances = np.maximum(variances, 0)[:, None]
        self.moments = self.axes.T @ covariances[:, size:]

    def solve(self, penalty: float) -> tuple[Array, Array]:
        """Return (features, modes) weights and the (modes,) intercept."""
        weights = self.axes @ (self.moments / (self.variances + penalty))
        return weights, self.target_mean - self.feature_mean @ weights

    def errors(self, features: Array, targets: Array) -> Array:
        """Return the sum of squared errors on these samples, for each of `PENALTIES`."""
        rotated = ((features - self.feature_mean) @ self.axes).astype(np.float32)
        wanted = (targets - self.target_mean).astype(np.float32)
        weights = ((self.moments / (self.variances + p)).astype(np.float32) for p in PENALTIES)
        return np.array([((rotated @ w - wanted) ** 2).sum(dtype=np.float64) for w in weights])


def cross_validate(features: Array, targets: Array, folds: list[Fold]) -> tuple[float, Array]:
    """Return the best penalty, and each sample's prediction by a fit that left it out."""
    total = sums_of(features, targets)
    fits = [Ridge(total - sums_of(features[f.excluded], targets[f.excluded])) for f in folds]
    pairs = list(zip(fits, folds, strict=True))
    errors = np.sum([fit.errors(features[f.held], targets[f.held]) for fit, f in pairs], axis=0)
    # Among penalties that do equally well, the largest suffers least when the sensors drift.
    penalty = float(PENALTIES[errors <= (1 + _AS_GOOD) * errors.min()][-1])
    predicted = np.empty(targets.shape)
    for fit, fold in pairs:
        weights, intercept = fit.solve(penalty)
        predicted[fold.held] = features[fold.held] @ weights + intercept
    return penalty, predicted
