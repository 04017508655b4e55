"""Ridge regression, in a form that lets folds and penalties share the work."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array, leading_directions

PENALTIES = np.logspace(-8, 3, 45)  # for each sample, on features of unit spread
MOST_FEATURES = 1024


@dataclass(frozen=True, eq=False)
class Ridge:
    """One decomposition that serves every penalty. The intercept is not penalised."""

    variances: Array  # (axes, 1), of the features along their principal axes
    axes: Array  # (features, axes)
    moments: Array  # (axes, targets): the covariances with the targets
    feature_mean: Array
    target_mean: Array

    @classmethod
    def from_covariances(cls, of_features: Array, with_targets: Array) -> "Ridge":
        """For data of mean zero. Given a kernel matrix and the targets, it is kernel ridge."""
        variances, axes = np.linalg.eigh(of_features)
        means = map(np.zeros, with_targets.shape)
        return cls(np.maximum(variances, 0)[:, None], axes, axes.T @ with_targets, *means)

    @classmethod
    def from_sums(cls, sums: Array) -> "Ridge":
        """Take what `sums_of` gives."""
        size = len(sums) - 1
        means = sums[0, 1:] / sums[0, 0]
        covariances = sums[1:, 1:] / sums[0, 0] - np.outer(means[:size], means)
        centred = cls.from_covariances(covariances[:, :size], covariances[:, size:])
        return replace(centred, feature_mean=means[:size], target_mean=means[size:])

    @classmethod
    def fit(
        cls,
        features: Array,
        targets: Array,
        directions: Array | None = None,
        disturbances: Array | None = None,
    ) -> "Ridge":
        """Take (samples, features) and (samples, targets).

        Args:
            directions: from `main_directions`. The weights then stay within their span.
            disturbances: (count, features). The fit allows for a random multiple of each, of
                unit variance, in its features.
        """

        def along(rows: Array) -> Array:
            return (rows if directions is None else rows @ directions.T).astype(np.float64)

        reduced = along(features)
        reduced -= reduced.mean(axis=0)
        noise = along(features[:0] if disturbances is None else disturbances)
        found = cls.from_covariances(
            reduced.T @ reduced / len(features) + noise.T @ noise,
            reduced.T @ targets / len(features),
        )
        return replace(
            found,
            axes=found.axes if directions is None else directions.T @ found.axes,
            feature_mean=features.mean(axis=0, dtype=np.float64),
            target_mean=targets.mean(axis=0, dtype=np.float64),
        )

    def solve(self, penalty: float) -> tuple[Array, Array]:
        """Return (features, targets) weights and the (targets,) intercept."""
        weights = self.axes @ (self.moments / (self.variances + penalty))
        return weights, self.target_mean - self.feature_mean @ weights

    def errors(self, features: Array, targets: Array, penalties: Array = PENALTIES) -> Array:
        """Return the sum of squared errors on these samples, for each penalty."""
        rotated = ((features - self.feature_mean) @ self.axes).astype(np.float32)
        wanted = (targets - self.target_mean).astype(np.float32)
        weights = ((self.moments / (self.variances + p)).astype(np.float32) for p in penalties)
        return np.array([((rotated @ w - wanted) ** 2).sum(dtype=np.float64) for w in weights])


def sums_of(features: Array, targets: Array) -> Array:
    """Return the products of [1, features] with [1, features, targets]. Those of parts add up."""
    design = np.hstack([np.ones((len(features), 1)), features])
    return np.hstack([design.T @ design, design.T @ targets])


def main_directions(features: Array, seed: int = 0) -> Array | None:
    """Return the (directions, features) to which a fit should keep, if there are too many."""
    if features.shape[1] <= MOST_FEATURES:
        return None
    return leading_directions(features, MOST_FEATURES, np.random.default_rng(seed))[1]
