"""Linear algebra for a set of sites, of which another subset reports at each step."""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import Array, row_blocks

_CACHED_VALUES = 2**17


class Reporting:
    """The inverse covariance of the sites that report at each step, with zeros for the others.

    One inverse serves all steps, each of which corrects it for its few absent sites. Where most
    are absent, each step inverts the few that are present instead.

    Args:
        covariance: (sites, sites)
        known: (steps, sites) booleans.
    """

    def __init__(self, covariance: Array, known: Array) -> None:
        self.known = known
        self._corrects = known.mean() > 0.5
        self.whole = np.zeros_like(covariance)  # the inverse for all sites, where it is needed
        self._determinant = 0.0
        if self._corrects:
            factor = np.linalg.cholesky(covariance)
            # SciPy's LAPACK has threads of its own, which would compete with NumPy's.
            half = np.linalg.inv(factor)
            self.whole = half.T @ half
            self._determinant = 2 * np.log(np.diag(factor)).sum()
        source = self.whole if self._corrects else covariance
        picked = known != self._corrects
        counts = picked.sum(axis=1)
        # Steps that pick as many sites are inverted together.
        self._groups = []
        for count in np.unique(counts[counts > 0]):
            steps = np.flatnonzero(counts == count)
            sites = np.nonzero(picked[steps])[1].reshape(-1, count)
            root = np.linalg.inv(np.linalg.cholesky(source[sites[:, :, None], sites[:, None, :]]))
            self._groups.append((steps, sites, root))

    def solve(self, values: Array) -> Array:
        """(steps, sites): each step's inverse times its values. Absent ones may be anything."""
        values = np.where(self.known, values, 0.0)
        first = values @ self.whole if self._corrects else values
        picked = np.zeros_like(first)
        for steps, sites, root in self._groups:
            half = root @ first[steps[:, None], sites, None]
            picked[steps[:, None], sites] = (half.mT @ root)[:, 0]
        return (first - picked @ self.whole) * self.known if self._corrects else picked

    def log_determinants(self) -> Array:
        """(steps,), of the covariances."""
        found = np.full(len(self.known), self._determinant)
        for steps, _, root in self._groups:
            found[steps] -= 2 * np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        return found

    def summed(self, weights: Array) -> Array:
        """(sites, sites): the weighted sum of the steps' inverses."""
        size = len(self.whole)
        total = np.zeros(size * size)
        for steps, sites, root in self._groups:
            cells = sites[:, :, None] * size + sites[:, None, :]
            np.add.at(total, cells.ravel(), (weights[steps, None, None] * root.mT @ root).ravel())
        picked = total.reshape(size, size)
        if not self._corrects:
            return picked
        return weights.sum() * self.whole - self.whole @ picked @ self.whole

    def unexplained(self, cross: Array, variance: Array, dtype: DTypeLike = float) -> Array:
        """(steps, places): what each step's sites leave of the places' variance.

        `cross` is (sites, places). Only the small corrections are worked out in `dtype`.
        """
        mapped = cross
        if self._corrects:
            mapped = self.whole @ cross
            variance = (variance - np.einsum("sp,sp->p", mapped, cross)).astype(dtype)
            mapped = mapped.astype(dtype, copy=False)
        found = np.zeros((len(self.known), cross.shape[1]), mapped.dtype)
        for steps, sites, root in self._groups:
            root = root.astype(mapped.dtype, copy=False)
            for part in row_blocks(len(steps), sites.shape[1] * cross.shape[1], _CACHED_VALUES):
                half = root[part] @ mapped[sites[part]]
                found[steps[part]] = np.einsum("tsp,tsp->tp", half, half)
        combine = np.add if self._corrects else np.subtract
        return combine(variance, found, out=found).astype(dtype, copy=False)

    @cached_property
    def diagonal(self) -> Array:
        """(steps, sites): one over each site's variance, given the others. NaN where absent."""
        size = len(self.whole)
        return np.where(self.known, -self.unexplained(np.eye(size), np.zeros(size)), np.nan)
