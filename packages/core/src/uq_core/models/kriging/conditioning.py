"""Kriging: exact for up to a few thousand sites, and from neighbours beyond that."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import Array
from uq_core.models.kriging.kernel import Kernel, distances_between
from uq_core.models.kriging.neighbours import neighbour_weights, surrounding
from uq_core.models.kriging.reporting import Reporting

MOST_EXACT = 2000
_NEAR = 16


class Estimate(NamedTuple):
    """Each is (steps, places)."""

    mean: Array
    variance: Array


class ExactKriging:
    """Conditions on (steps, sites) values, which have NaN at gaps.

    Args:
        noise: (sites,) variances beside the nugget.
        extra: gives a covariance beside the kernel's, of the sites with some places or, for None,
            with each other.
    """

    def __init__(
        self,
        kernel: Kernel,
        sites: Array,
        values: Array,
        noise: Array,
        extra: Callable[[Array | None], Array | float] = lambda places: 0.0,
    ) -> None:
        self._kernel = kernel
        self._sites = sites
        self._values = values
        self._extra = extra
        covariance = kernel.among(sites) + np.diag(noise) + extra(None)
        self.reporting = Reporting(covariance, ~np.isnan(values))
        self._solved = self.reporting.solve(values)

    def at(self, places: Array, dtype: DTypeLike = float) -> Estimate:
        """Of new readings at (places, features)."""
        cross = self._kernel.between(self._sites, places) + self._extra(places)
        variance = self.reporting.unexplained(cross, self._kernel.variance(places), dtype)
        return Estimate((self._solved @ cross).astype(dtype, copy=False), variance)

    def left_out(self) -> Estimate:
        """Of each reading, from the others of its step. NaN at gaps."""
        variance = 1 / self.reporting.diagonal
        return Estimate(self._values - self._solved * variance, variance)


class NeighbourKriging:
    """The same for values with no gaps, in a time that is linear in the sites and the places."""

    def __init__(self, kernel: Kernel, sites: Array, values: Array, noise: Array) -> None:
        self._kernel = kernel
        self._sites = sites
        self._values = values
        self._noise = noise

    def at(self, places: Array, dtype: DTypeLike = float) -> Estimate:
        """Of new readings at (places, features)."""
        mean, variance = self._from(surrounding(self._kernel, self._sites, places), places)
        return Estimate(mean.astype(dtype), variance.astype(dtype))

    def left_out(self) -> Estimate:
        """Of each reading, from the others of its step."""
        mean, variance = self._from(surrounding(self._kernel, self._sites), self._sites)
        return Estimate(mean, variance + self._noise)

    def _from(self, chosen: Array, places: Array) -> Estimate:
        weights, variance = neighbour_weights(
            self._kernel, self._sites, chosen, places, self._noise
        )
        mean = np.einsum("tpn,pn->tp", self._values[:, chosen], weights)
        return Estimate(mean, np.tile(variance, (len(mean), 1)))


def by_distance(sites: Array, places: Array, weigh: Callable[[Array], Array]) -> Any:
    """(sites, places) weights of the distances. Of very many sites, only the nearest count."""
    if len(sites) <= MOST_EXACT:
        return weigh(distances_between(sites, places))
    from scipy.sparse import csc_array
    from scipy.spatial import KDTree

    distances, nearest = KDTree(sites).query(places, _NEAR)
    starts = np.arange(len(places) + 1) * _NEAR
    return csc_array((weigh(distances).ravel(), nearest.ravel(), starts), (len(sites), len(places)))
