"""Kriging from a few neighbours of each place, in a time that is linear in the places."""

import numpy as np

from uq_core.arrays import Array
from uq_core.models.kriging.kernel import Kernel

_NEAREST = 32
_OF_EACH_THINNING = 8
_THINNING = 16
_BATCH_VALUES = 2**17


def neighbour_weights(
    kernel: Kernel, known: Array, chosen: Array, places: Array, noise: Array | None = None
) -> tuple[Array, Array]:
    """The (places, neighbours) weights of kriging, and the variance of a reading at each place.

    Args:
        known: (sites, features)
        chosen: (places, neighbours) numbers of sites, which differ within a row.
        noise: (sites,) variances beside the nugget.
    """
    weights = np.empty(chosen.shape)
    variances = kernel.variance(places)
    diagonal = np.arange(chosen.shape[1])
    size = max(1, _BATCH_VALUES // chosen.shape[1] ** 2)
    for batch in (slice(start, start + size) for start in range(0, len(places), size)):
        near = known[chosen[batch]]
        covariance = kernel.among(near)
        if noise is not None:
            covariance[:, diagonal, diagonal] += noise[chosen[batch]]
        cross = kernel.between(near, places[batch, None])
        weights[batch] = np.linalg.solve(covariance, cross)[..., 0]
        variances[batch] -= np.einsum("pn,pn->p", weights[batch], cross[..., 0])
    return weights, np.maximum(variances, kernel.nugget)


def surrounding(kernel: Kernel, known: Array, places: Array | None = None) -> Array:
    """(places, neighbours): the nearest sites, and some from ever thinner sets, for the trend.

    Without `places`, they are the sites themselves, and none is its own neighbour.
    """
    from scipy.spatial import KDTree

    mapped = known @ kernel.metric().T
    wanted = mapped if places is None else places @ kernel.metric().T
    # The order of the sites must not matter, so they are drawn in that of their positions.
    sites = np.lexsort(known.T)[np.random.default_rng(0).permutation(len(known))]
    found = []
    count = _NEAREST
    while len(sites) > count:
        thinner = len(sites) // _THINNING if len(sites) > 2 * _THINNING * _OF_EACH_THINNING else 0
        level = sites[thinner:]
        near = level[KDTree(mapped[level]).query(wanted, count + 1)[1]]
        if places is None:
            itself = near == np.arange(len(near))[:, None]
            near = np.take_along_axis(near, np.argsort(itself, axis=1, kind="stable"), axis=1)
        found.append(near[:, :count])
        sites = sites[:thinner]
        count = _OF_EACH_THINNING
    return np.concatenate(found, axis=1)
