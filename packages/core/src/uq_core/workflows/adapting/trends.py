"""How values follow the state of the plant: ridge regression, judged on windows left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.ridge import Ridge
from uq_core.data.splits import FOLDS, Fold, folds_in_order

_PENALTIES = np.logspace(-4, 2, 13)  # on features of unit size
_USUAL_PENALTY = 0.01


@dataclass(frozen=True, eq=False)
class Trends:
    """For each column of values. One whose trend does not help where left out has none."""

    weights: Array  # (features, columns)
    left_out: Array  # (rows, columns): the values less their trend, fitted without their block
    features: Array  # (rows, features)

    @classmethod
    def fit(cls, features: Array, values: Array, emphases: Array | None = None) -> "Trends":
        """Take (rows, features) and (rows, columns) in time order, with NaN where not observed.

        Each row of `emphases` is one guess at how much each feature matters.
        """
        emphases = np.ones((1, features.shape[1])) if emphases is None else emphases
        weights = np.zeros((features.shape[1], values.shape[1]))
        left_out = values.copy()
        for rows, columns in _patterns(values) if values.size else ():
            weights[:, columns] = _weights(features[rows], values[np.ix_(rows, columns)], emphases)
            for fold in _folds(len(rows)):
                fitted, held = rows[fold.fitted], rows[fold.held]
                trial = _weights(features[fitted], values[np.ix_(fitted, columns)], emphases)
                left_out[np.ix_(held, columns)] -= features[held] @ trial
        # A small gain on a few rows may be chance. One row can be left out of nothing.
        counts = (~np.isnan(values)).sum(axis=0)
        needed = np.nansum(values**2, axis=0) * (1 - 3 / (counts + 6))
        useless = (np.nansum(left_out**2, axis=0) > needed) & (counts > 1)
        weights[:, useless] = 0
        return cls(weights, np.where(useless, values, left_out), features)

    def root(self) -> Array:
        """Any features times this give the size of their errors, over that of the rows left out.

        The variance of a ridge's error is 1 plus its leverage.
        """

        def form(rows: Array) -> Array:
            constant = np.eye(1, rows.shape[1])
            precision = rows.T @ rows + _USUAL_PENALTY * np.eye(rows.shape[1])
            return np.linalg.inv(precision) + constant.T @ constant

        total = 0.0
        for fold in _folds(len(self.features)):
            held = self.features[fold.held]
            total += np.sum(held @ form(self.features[fold.fitted]) * held)
        return np.linalg.cholesky(form(self.features) * len(self.features) / total)


def _patterns(values: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the rows and the columns of each block of columns that have the same gaps."""
    known = ~np.isnan(values)
    keys = np.ascontiguousarray(np.packbits(known, axis=0).T)
    _, numbers, counts = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), False, True, True)
    for columns in np.split(np.argsort(numbers, kind="stable"), counts.cumsum()[:-1]):
        rows = np.flatnonzero(known[:, columns[0]])
        for block in row_blocks(len(columns), len(rows) + 500):
            yield rows, columns[block]


def _weights(features: Array, values: Array, emphases: Array) -> Array:
    """(features, columns): the mean over emphases and penalties, by their marginal likelihood."""
    fits = [_ridges(features * own, values) for own in emphases]
    deviances = np.array([own for _, own in fits])
    shares = np.exp((deviances.min(axis=(0, 1)) - deviances) / 2)
    shares /= shares.sum(axis=(0, 1))
    total = np.zeros((features.shape[1], values.shape[1]))
    for emphasis, (ridge, _), share in zip(emphases, fits, shares, strict=True):
        gains = 1 / (ridge.variances + _PENALTIES) @ share
        total += emphasis[:, None] * ridge.axes @ (ridge.moments * gains)
    return total


def _ridges(features: Array, values: Array) -> tuple[Ridge, Array]:
    """With (penalties, columns) deviances. The constant is penalised, as few rows may mislead."""
    # Neighbouring windows err alike, so they are fewer than their number.
    count = min(len(values), 4 * np.sqrt(len(values)))
    share = count / max(1, len(values))
    ridge = Ridge.from_covariances(share * features.T @ features, share * features.T @ values)
    squares = share * np.square(values).sum(axis=0)
    variances = ridge.variances.T + _PENALTIES[:, None]
    left = squares - 1 / variances @ ridge.moments**2
    deviances = count * np.log(np.maximum(left, 1e-12 * squares + 1e-300))
    return ridge, deviances + np.log(variances / _PENALTIES[:, None]).sum(axis=1, keepdims=True)


def _folds(rows: int) -> list[Fold]:
    return folds_in_order(rows, min(FOLDS, rows))
