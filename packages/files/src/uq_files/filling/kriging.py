"""Kriging of many gaps in linear time, from coarse to fine (Guinness 2018).

Each gap is predicted from the nearest readings and the nearest gaps that came before it, so what
lies on the far side of a hole reaches its middle.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from uq_core.arrays import Array, blocks, scattered
from uq_core.models import Group, Kernel, groups_of, likeliest, neighbour_weights

_GROWTH = 2
_FIRST_LEVEL = 8
_MOST_AT_ONCE = 2**16
_FOR_DEVIATION = 6
_STEPS_FITTED = 8


@dataclass(frozen=True, eq=False)
class Places:
    """The points as a kernel takes them."""

    features: Array  # (points, features)
    axes: int  # how many of the features are the position
    positions: Array  # (points, any), with each of the data's own axes in [-1, 1]

    def take(self, points: Array) -> "Places":
        return Places(self.features[points], self.axes, self.positions[points])

    def kernel(self, values: Array, start: Kernel | None = None) -> Kernel:
        """The likeliest for (steps, points) values of about unit spread."""
        counts = np.isfinite(values).sum(axis=1)
        full = np.flatnonzero(counts >= counts.max() / 2)
        values = values[full[scattered(len(full), _STEPS_FITTED)]]
        seen = np.flatnonzero(np.isfinite(values).any(axis=0))
        seen = np.random.default_rng(0).permutation(seen)
        chosen = (seen[sites] for sites in groups_of(self.features[seen], self.axes))
        groups = [Group(self.features[sites], values[:, sites]) for sites in chosen]
        return likeliest(groups, self.axes, start)

    def around(self, count: int) -> Array:
        """(points, count): the nearest other points."""
        everywhere = np.arange(len(self.features))
        return _Finder(self.features, everywhere, count + 1)(self.features)[:, 1:]


class Kriging:
    """The weights for one pattern of readings and gaps, which serve any values on it.

    Args:
        features: (points, features)
        known: (points,) booleans, of which one must be true. All other points are predicted.
        count: how many readings predict a gap, beside as many earlier gaps.
    """

    def __init__(self, kernel: Kernel, features: Array, known: Array, count: int) -> None:
        gaps = np.flatnonzero(~known)
        mapped = features @ kernel.metric().T
        self.nearest = _Finder(mapped, np.flatnonzero(known), count)(mapped[gaps])
        self.distances = np.linalg.norm(features[gaps] - features[self.nearest[:, 0]], axis=1)
        closest = self.nearest[:, :_FOR_DEVIATION]
        self.deviations = np.sqrt(neighbour_weights(kernel, features, closest, features[gaps])[1])
        self._levels = []
        order = np.random.default_rng(0).permutation(len(gaps))
        start = 0
        while start < len(gaps):
            level = np.sort(order[start : max(_FIRST_LEVEL, _GROWTH * start)])
            earlier = _Finder(mapped, gaps[order[:start]], count) if start else None
            for part in blocks(len(level), _MOST_AT_ONCE):
                points = gaps[level[part]]
                chosen = self.nearest[level[part]]
                if earlier:
                    chosen = np.hstack([chosen, earlier(mapped[points])])
                weights, _ = neighbour_weights(kernel, features, chosen, features[points])
                self._levels.append((points, chosen, weights.astype(np.float32)))
            start += len(level)

    def fill(self, values: Array) -> None:
        """Write the predictions into (points,) values."""
        for points, chosen, weights in self._levels:
            values[points] = np.einsum("pn,pn->p", weights, values[chosen])


class _Finder:
    """The nearest of a set of points, nearest first."""

    def __init__(self, mapped: Array, points: Array, count: int) -> None:
        self._points = points.astype(np.int32)
        self._tree = KDTree(mapped[points], balanced_tree=False)
        self._count = min(count, len(points))

    def __call__(self, places: Array) -> Array:
        found = np.empty((len(places), self._count), np.int32)
        for part in blocks(len(places), _MOST_AT_ONCE):
            nearest = self._tree.query(places[part], self._count)[1]
            found[part] = self._points[nearest.reshape(-1, self._count)]
        return found
