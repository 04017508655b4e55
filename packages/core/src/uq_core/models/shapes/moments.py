"""Integrals over a boundary under a bell around each point, which do not depend on the mesh."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from uq_core.arrays import Array, blocks

REACH = 4.0  # widths, at which the bell (1 - r²/16)^8 ends
_MOST_SAMPLES = 100_000
_CLUSTERS = {2: 0.5, 3: 0.65}  # the side of one, in widths, by the number of axes
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Boundary:
    """A boundary as small flat pieces."""

    places: Array  # (pieces, axes)
    weights: Array  # (pieces, 1 + axes): the area, and then the outward normal times the area

    @classmethod
    def of(cls, facets: Array, normals: Array, spacing: float) -> "Boundary":
        """Halve the facets until none is longer than the spacing, or there are very many."""
        corners = facets.shape[1]
        places = []
        kept = []
        while len(facets):
            lengths = np.linalg.norm(facets - np.roll(facets, -1, axis=1), axis=2)
            long = (lengths.max(axis=1) > spacing) & (len(facets) < _MOST_SAMPLES)
            places.append(facets[~long].mean(axis=1))
            kept.append(normals[~long])
            # Turn each facet so that its longest edge comes first.
            order = (lengths[long].argmax(axis=1)[:, None] + np.arange(corners)) % corners
            turned = np.take_along_axis(facets[long], order[:, :, None], axis=1)
            halves = np.stack([turned, turned])
            halves[0, :, 0] = halves[1, :, 1] = turned[:, :2].mean(axis=1)
            facets = np.concatenate(halves)
            normals = np.tile(normals[long] / 2, (2, 1))
        outward = np.concatenate(kept)
        return cls(np.concatenate(places), np.c_[np.linalg.norm(outward, axis=1), outward])

    @property
    def axes(self) -> int:
        return self.places.shape[1]

    def distances(self, points: Array) -> Array:
        """From each point to the nearest piece, which is taken for a disc."""
        from scipy.spatial import KDTree

        # Unbalanced boxes fit a surface better, and far points are then found many times faster.
        tree = KDTree(self.places, compact_nodes=False, balanced_tree=False)
        direct, nearest = tree.query(points)
        area, normal = np.split(self.weights[nearest], [1], axis=1)
        above = np.sum((points - self.places[nearest]) * normal / area, axis=1)
        radius = area[:, 0] / 2 if self.axes == 2 else 1.5 * np.sqrt(area[:, 0])
        beside = np.sqrt(np.maximum(direct**2 - above**2, 0))
        return np.hypot(above, np.maximum(beside - radius, 0))


@dataclass(frozen=True, eq=False)
class Moments:
    """Of a boundary's area and normal, under a bell of one width. Lengths are in widths."""

    width: float
    order: int
    places: Array  # (clusters, axes)
    sums: Array  # (clusters, powers * weights): each cluster's moments about the origin

    @classmethod
    def of(cls, boundary: Boundary, width: float, order: int) -> "Moments":
        """Pieces that the bell cannot tell apart are added up, so a fine mesh costs no more."""
        from scipy.sparse import csr_array

        axes = boundary.axes
        places = boundary.places / width
        boxes = np.floor(places / _CLUSTERS[axes] + 0.37).astype(
            np.int64
        )  # walls lie at round places
        boxes -= boxes.min(axis=0)
        numbers = np.ravel_multi_index(tuple(boxes.T), boxes.max(axis=0) + 1)
        cluster = np.unique(numbers, return_inverse=True)[1]
        powers = np.ones((len(places), len(exponents(axes, order))))
        for column, (lower, axis) in enumerate(_parents(axes, order), start=1):
            powers[:, column] = powers[:, lower] * places[:, axis]

        def summed(weights: Array, values: Array) -> Array:
            return csr_array((weights, (cluster, np.arange(len(places))))) @ values

        weights = boundary.weights / width ** (axes - 1)
        sums = np.stack([summed(own, powers) for own in weights.T], axis=2)
        middles = summed(weights[:, 0], places) / sums[:, 0, :1]
        return cls(width, order, middles, sums.reshape(len(sums), -1))

    def at(self, points: Array) -> Array:
        """(points, moments) about each point. It is fastest if neighbours follow each other."""
        points = points / self.width
        axes = points.shape[1]
        found = np.empty((self.sums.shape[1], len(points)))
        for block in blocks(len(points), _BLOCK):
            own = points[block]
            low, high = own.min(axis=0) - REACH, own.max(axis=0) + REACH
            near = np.flatnonzero(((low < self.places) & (self.places < high)).all(axis=1))
            found[:, block] = self.sums[near].T @ _bell(self.places[near], own)
        # Move the origin to each point, by Horner's rule along one axis after the other.
        powers = exponents(axes, self.order)
        moved = found.reshape(len(powers), -1, len(points))
        for axis, least in product(range(axes), range(1, self.order + 1)):
            for at, power in reversed(list(enumerate(powers))):
                if power[axis] >= least:
                    moved[at] -= points[:, axis] * moved[powers.index(_lowered(power, axis))]
        return moved.reshape(-1, len(points)).T


@cache
def exponents(axes: int, order: int) -> list[tuple[int, ...]]:
    """Of all monomials up to this order, the lowest first."""
    return sorted(
        (own for own in product(range(order + 1), repeat=axes) if sum(own) <= order), key=sum
    )


def _lowered(power: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return tuple(own - (at == axis) for at, own in enumerate(power))


def _parents(axes: int, order: int) -> list[tuple[int, int]]:
    """For each monomial but 1: an earlier one, and the axis by which to multiply that."""
    powers = exponents(axes, order)
    lead = [int(np.argmax(power)) for power in powers[1:]]
    return [
        (powers.index(_lowered(own, axis)), axis)
        for own, axis in zip(powers[1:], lead, strict=True)
    ]


def _bell(places: Array, points: Array) -> Array:
    from scipy.spatial.distance import cdist

    bell = cdist(places / REACH, points / REACH, "sqeuclidean")
    np.minimum(bell, 1, out=bell)
    bell -= 1  # its sign is lost in the squares
    for _ in range(3):
        bell *= bell
    return bell
