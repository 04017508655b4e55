"""Linear algebra for a set of sites, of which another subset reports at each step."""

from functools import cached_property

import numpy as np

from uq_core.arrays import Array


class Reporting:
    """The inverse covariance of the sites that report at each step, with zeros for the others.

    One inverse serves all steps, each of which corrects it for its few absent sites. Where most
    are absent, each step inverts the few that are present instead.

    Args:
        covariance: (sites, sites)
        known: (steps, sites) booleans.
    """

    def __init__(self, covariance: Array, known: Array) -> None:
        from scipy.linalg import lapack

        self.known = known
        self._corrects = known.mean() > 0.5
        self.whole = np.zeros_like(covariance)  # the inverse for all sites, where it is needed
        self._determinant = 0.0
        if self._corrects:
            factor = np.linalg.cholesky(covariance)
            half = np.tril(lapack.dpotri(factor, lower=True)[0])
            self.whole = half + np.tril(half, -1).T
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

    def explained(self, cross: Array) -> Array:
        """(steps, places): the variance that each step's sites explain, for (sites, places)."""
        mapped = self.whole @ cross if self._corrects else cross
        found = np.zeros((len(self.known), cross.shape[1]))
        for steps, sites, root in self._groups:
            most = max(1, 2**17 // (sites.shape[1] * cross.shape[1]))
            for start in range(0, len(steps), most):
                part = slice(start, start + most)
                half = root[part] @ mapped[sites[part]]
                found[steps[part]] = np.einsum("tsp,tsp->tp", half, half)
        return np.einsum("sp,sp->p", mapped, cross) - found if self._corrects else found

    @cached_property
    def diagonal(self) -> Array:
        """(steps, sites): one over each site's variance, given the others. NaN where absent."""
        return np.where(self.known, self.explained(np.eye(len(self.whole))), np.nan)
