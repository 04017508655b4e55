"""The gaps of a vector autoregression, given all readings before and after them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from uq_core.arrays import Array

_BLOCK = 48  # gaps that are eliminated together, to spread the cost of a call to LAPACK
# The first steps have no past, so their equations only keep the solution finite.
_FIRST_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class _Block:
    gaps: slice
    root: Array  # the inverse of its diagonal block of the Cholesky factor
    link: Array  # its block of that factor on the gaps of the block before


class Smoother:
    """Given the readings, the gaps are Gaussian with a block tridiagonal precision.

    Args:
        taps: (order + 1, points, points), such that the sum of `taps[lag] @ x[t - lag]` is white.
        anomalies: (steps, points), with NaN at the gaps.
    """

    def __init__(self, taps: Array, anomalies: Array) -> None:
        self._taps = taps
        self._length = len(anomalies)
        self._steps, self._points = np.nonzero(np.isnan(anomalies))
        self._products = _lag_products(taps)
        self._blocks = self._factorised()
        pull = self._precision_times(np.nan_to_num(anomalies))[self._steps, self._points]
        self._half = self._forward(-pull)

    def mean(self) -> Array:
        return self._backward(self._half)

    def draw(self, rng: np.random.Generator) -> Array:
        return self._backward(self._half + rng.standard_normal(len(self._half)))

    def deviations(self) -> Array:
        """Takahashi's recursion, which needs only the diagonal blocks of the covariance."""
        variances = np.empty(len(self._half))
        later: Array | float = 0.0
        for block in reversed(self._blocks):
            covariance = block.root.T @ (np.eye(len(block.root)) + later) @ block.root
            variances[block.gaps] = np.diag(covariance)
            later = block.link.T @ covariance @ block.link
        return np.sqrt(variances)

    def _precision_times(self, values: Array) -> Array:
        white = np.zeros_like(values)
        for lag, tap in enumerate(self._taps):
            white[lag:] += values[: self._length - lag] @ tap.T
        white[: len(self._taps) - 1] *= _FIRST_WEIGHT
        product = np.zeros_like(values)
        for lag, tap in enumerate(self._taps):
            product[: self._length - lag] += white[lag:] @ tap
        return product

    def _precision(self, rows: slice, others: slice) -> Array:
        order = len(self._taps) - 1
        lags = np.clip(self._steps[rows, None] - self._steps[others], -order - 1, order + 1)
        found = self._products[lags, self._points[rows, None], self._points[others]]
        # The products count the equations at the start in full, and those past the end too.
        if self._steps[others.start] < order:
            for step in range(order):
                part = self._equations(step, rows).T @ self._equations(step, others)
                found -= (1 - _FIRST_WEIGHT) * part
        if self._steps[rows.stop - 1] >= self._length - order:
            for step in range(self._length, self._length + order):
                found -= self._equations(step, rows).T @ self._equations(step, others)
        return found

    def _equations(self, step: int, gaps: slice) -> Array:
        """(points, gaps): the coefficients of these gaps in one step's equations."""
        lags = step - self._steps[gaps]
        within = np.clip(lags, 0, len(self._taps) - 1)
        return self._taps[within, :, self._points[gaps]].T * (lags == within)

    def _cuts(self) -> list[int]:
        """Each block spans the order, so that only neighbouring blocks are linked."""
        count = len(self._steps)
        cuts = [0]
        while cuts[-1] < count:
            spanned = self._steps[cuts[-1]] + len(self._taps) - 2
            last = max(spanned, self._steps[min(cuts[-1] + _BLOCK, count - 1)])
            cuts.append(int(np.searchsorted(self._steps, last, side="right")))
        return cuts

    def _factorised(self) -> list[_Block]:
        blocks: list[_Block] = []
        for start, stop in pairwise(self._cuts()):
            gaps = slice(start, stop)
            link = np.empty((stop - start, 0))
            if blocks:
                link = self._precision(gaps, blocks[-1].gaps) @ blocks[-1].root.T
            factor = np.linalg.cholesky(self._precision(gaps, gaps) - link @ link.T)
            blocks.append(_Block(gaps, lapack.dtrtri(factor, lower=True)[0], link))
        return blocks

    def _forward(self, values: Array) -> Array:
        solved = np.empty_like(values)
        before = np.empty(0)
        for block in self._blocks:
            before = block.root @ (values[block.gaps] - block.link @ before)
            solved[block.gaps] = before
        return solved

    def _backward(self, values: Array) -> Array:
        solved = np.empty_like(values)
        later: Array | float = 0.0
        for block in reversed(self._blocks):
            solved[block.gaps] = (values[block.gaps] - later) @ block.root
            later = solved[block.gaps] @ block.link
        return solved


def _lag_products(taps: Array) -> Array:
    """The precision between two steps, by their signed lag. Lags past the order hold zeros."""
    order = len(taps) - 1
    products = np.zeros((2 * order + 3, *taps.shape[1:]))
    for first, early in enumerate(taps):
        for second, late in enumerate(taps):
            products[second - first] += early.T @ late
    return products
