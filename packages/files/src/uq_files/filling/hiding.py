"""Readings to hide, in the shapes of the real gaps."""

from collections.abc import Iterator
from math import ceil

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from uq_core.arrays import Array, scattered
from uq_files.filling.series import nearest_readings

# Of the readings. Fewer would calibrate on little, and more would leave a different problem.
_LEAST_SHARE = 0.08
_MOST_SHARE = 0.3
_ENOUGH_READINGS = 2000
_MOST_PASSES = 4
_MOST_STEPS = 150
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken


def shifted_in_time(gaps: Array, known: Array, positions: Array | None) -> Iterator[Array]:
    """Yield (steps, points) masks without end: the gaps of another time, laid over the readings.

    Args:
        positions: as for `shifted_in_space`. With them, the gaps come from another place too.
    """
    rng = np.random.default_rng(0)
    steps, points = np.nonzero(gaps)
    length, width = gaps.shape
    affected = gaps.any(axis=0)
    # Gaps stay at their own points, unless those have too few readings to learn from.
    roving = known[:, affected].sum() < _ENOUGH_READINGS
    copies = ceil(_LEAST_SHARE / (gaps if roving else gaps[:, affected]).mean())
    turn = 0.0
    while True:
        turn = (turn + _GOLDEN) % 1
        shifts = 1 + (rng.random(copies) * (length - 1)).astype(int)
        shifts[0] = 1 + int(turn * (length - 1))
        moves = rng.integers(width if roving else 1, size=copies)
        moved = np.zeros_like(gaps)
        moved[(steps + shifts[:, None]) % length, (points + moves[:, None]) % width] = True
        if positions is not None:
            sources = _wrapped(positions + rng.uniform(-1, 1, positions.shape[1]))
            moved = moved[:, KDTree(positions, balanced_tree=False).query(sources)[1]]
        # Gaps that start together are kept together, as in an outage of the whole network.
        starts = np.maximum(nearest_readings(~moved)[0], -1) + 1
        hidden = _thinned(moved & known, starts, known, rng)
        yield hidden & (known & ~hidden).any(axis=0)


def shifted_in_space(gaps: Array, known: Array, positions: Array) -> Iterator[Array]:
    """Yield (steps, points) masks without end: the gaps of another place, at some of the steps.

    Args:
        gaps: (points,) booleans.
        positions: (points, axes), with each axis in [-1, 1].
    """
    rng = np.random.default_rng(0)
    tree = KDTree(positions, balanced_tree=False)
    seen = np.flatnonzero(~gaps)
    steps = np.flatnonzero(known.any(axis=1))
    steps = steps[scattered(len(steps), _MOST_STEPS)]
    tiles = ceil(_LEAST_SHARE * len(seen) / gaps.sum())
    while True:
        covered = np.zeros_like(gaps)
        for _ in range(_MOST_PASSES):
            # Rare gaps are copied many times: the tile about each of some readings gets one.
            centres = positions[rng.choice(seen, tiles)]
            shifts = positions[rng.choice(np.flatnonzero(gaps), tiles)] - centres
            sources = positions[seen] + shifts[KDTree(centres).query(positions[seen])[1]]
            covered[seen] |= gaps[tree.query(_wrapped(sources))[1]]
            if covered.sum() >= _LEAST_SHARE * len(seen):
                break
        hidden = np.zeros_like(known)
        hidden[steps] = known[steps] & _thinned(covered, _pieces(covered, tree), ~gaps, rng)
        yield hidden & (known & ~hidden).any(axis=1, keepdims=True)


def _wrapped(positions: Array) -> Array:
    return np.where(np.abs(positions) <= 1 + 1e-9, positions, (positions + 1) % 2 - 1)


def _pieces(covered: Array, tree: KDTree) -> Array:
    """A number for each point, which the covered points that touch each other share."""
    points = np.flatnonzero(covered)
    count = min(2 * tree.m + 1, tree.n)
    beside = tree.query(tree.data[points], count)[1].ravel()
    touching = covered[beside]
    pairs = (np.repeat(points, count)[touching], beside[touching])
    links = coo_array((np.ones(touching.sum()), pairs), shape=(tree.n, tree.n))
    return connected_components(links, directed=False)[1]


def _thinned(hidden: Array, pieces: Array, known: Array, rng: np.random.Generator) -> Array:
    """Drop whole pieces at random, if too many of the readings would be hidden."""
    share = hidden.sum() / known.sum()
    return hidden & (share * rng.random(pieces.max() + 1) < _MOST_SHARE)[pieces]
