"""Choosing sensors by how much of the field's variance a linear estimate from them removes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.data.ridge import Ridge

_PASSES = 3
_BETTER = 1e-9  # of the field's variance; a smaller gain is rounding
# Sensors that must survive a loss are sought among the best few stand-ins for each, and others.
_STAND_INS = 24
_OTHERS = 200


class Covariances:
    """Second moments of what sensors would read at some points, and of the field.

    Args:
        readings: (samples, points, channels) true values.
        field: (samples, modes) coefficients, whose squares add up to the field's variance.
        noise: (points, channels) variances of the instruments' errors, all positive.
    """

    def __init__(self, readings: Array, field: Array, noise: Array) -> None:
        self.readings = readings
        self.field = field
        self.noise = noise
        read, wanted = (own - own.mean(axis=0) for own in (readings, field))
        read /= np.sqrt(len(read))
        wanted /= np.sqrt(len(wanted))
        self.total = float((wanted**2).sum())
        flat = read.reshape(len(read), -1)
        self.cross = (flat.T @ wanted).reshape(*noise.shape, -1)
        self.own = np.einsum("npc,npd->pcd", read, read)
        self.own += noise[:, :, None] * np.eye(noise.shape[1])
        # The whole matrix would be too large, and only the rows of chosen points are needed.
        self.rows = cache(lambda point: read[:, point].T @ flat)

    def given(self, points: Sequence[int]) -> "Posterior":
        """Return what is still unknown once these points are read."""
        factor = np.empty((0, self.noise.size))
        return Posterior(self, (), factor, self.cross, self.own, self.total).given(points)

    def among(self, points: Array) -> "Covariances":
        """Keep only these points, which are numbered anew."""
        return Covariances(self.readings[:, points], self.field, self.noise[points])

    def error(self, at: list[int], readings: Array, field: Array) -> float:
        """Return the expected sum of squared errors on other samples, with noisy instruments."""
        own = self.readings[:, at].reshape(len(self.field), -1)
        noise = self.noise[at].ravel()
        weights, intercept = Ridge.fit(own, self.field, disturbances=np.diag(noise**0.5)).solve(0)
        misses = readings[:, at].reshape(len(field), -1) @ weights + intercept - field
        return float((misses**2).sum() + len(field) * noise @ (weights**2).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The covariances that remain once some points are read: a partial Cholesky factorisation."""

    prior: Covariances
    points: tuple[int, ...]
    factor: Array  # (readings taken, points * channels)
    cross: Array  # (points, channels, modes)
    own: Array  # (points, channels, channels)
    variance: float  # of the field

    def given(self, points: Sequence[int]) -> "Posterior":
        """Read these points too."""
        if not len(points):
            return self
        _, rows, learnt = self._news(list(points))
        after = self._changed((*self.points, *points), rows, learnt, -1)
        return replace(after, factor=np.vstack([self.factor, rows]))

    def replacing(self, points: Sequence[int]) -> Callable[[int], Array]:
        """Read these points too, and return `with_each` for when the one in a slot is taken away.

        What that sensor adds to the rest is given back, which is far quicker than reading the rest.
        """
        inverse, rows, learnt = self._news(list(points))
        with_all = self._changed(self.points, rows, learnt, -1)

        def without(slot: int) -> Array:
            own = np.linalg.qr(np.hsplit(inverse, len(points))[slot])[0].T
            others = (*self.points, *_without(points, slot))
            return with_all._changed(others, own @ rows, own @ learnt, +1).with_each()

        return without

    def _news(self, at: list[int]) -> tuple[Array, Array, Array]:
        """What whitens these readings, and then their covariances with all others and the field."""
        noise = self.prior.noise
        columns = np.arange(noise.size).reshape(noise.shape)[at].ravel()
        rows = np.vstack([self.prior.rows(point) for point in at])
        if len(self.factor):
            rows -= self.factor[:, columns].T @ self.factor
        inverse = np.linalg.inv(np.linalg.cholesky(rows[:, columns] + np.diag(noise[at].ravel())))
        return inverse, inverse @ rows, inverse @ self.cross[at].reshape(len(columns), -1)

    def _changed(
        self, points: tuple[int, ...], rows: Array, learnt: Array, sign: int
    ) -> "Posterior":
        by_point = rows.reshape(-1, *self.prior.noise.shape)
        cross = np.dot(rows.T, sign * learnt).reshape(self.cross.shape)
        cross += self.cross
        own = self.own + sign * np.einsum("kpc,kpd->pcd", by_point, by_point)
        variance = self.variance + sign * float((learnt**2).sum())
        return replace(self, points=points, cross=cross, own=own, variance=variance)

    def with_each(self) -> Array:
        """Return the (points,) variance left with one more sensor; infinite where one stands."""
        own = self.own.copy()
        own[list(self.points)] = np.eye(own.shape[1])
        shared = np.einsum("pcr,pdr->pcd", self.cross, self.cross)
        ratios = shared / own if own.shape[1] == 1 else np.linalg.solve(own, shared)
        left = self.variance - np.trace(ratios, axis1=1, axis2=2)
        left[list(self.points)] = np.inf
        return left


def greedy(prior: Covariances, kept: Sequence[int], count: int) -> list[int]:
    """Add to the kept points the one that removes most variance, until there are `count`."""
    known = prior.given(kept)
    while len(known.points) < count:
        known = known.given([int(np.argmin(known.with_each()))])
    return list(known.points)


def exchanged(prior: Covariances, points: Sequence[int], kept: int) -> list[int]:
    """Move each sensor but the first `kept` to its best place, given the others.

    The greedy rule puts its first sensor in the middle, where it is wasted once there are more.
    """
    replacing = lru_cache(1)(prior.given(()).replacing)
    return _moved(prior, points, kept, lambda now, slot: replacing(tuple(now))(slot))


def surviving(prior: Covariances, points: Sequence[int], kept: int) -> list[int]:
    """Move each sensor but the first `kept`, to lower the variance after the worst single loss."""
    stand_ins = [left.argsort()[:_STAND_INS] for left in _replacing_each(prior, points)]
    pool = np.unique(np.concatenate([points, *stand_ins, evenly(len(prior.noise), _OTHERS)]))
    prior = prior.among(pool)

    def after_loss(now: list[int], slot: int) -> Array:
        others = _without(now, slot)
        left = [*_replacing_each(prior, others), np.full(len(pool), prior.given(others).variance)]
        # A high norm in place of the maximum still tells apart moves that leave the worst case.
        worst = np.linalg.norm(np.maximum(left, 0) / prior.total, 16, axis=0) * prior.total
        worst[others] = np.inf
        return worst

    return pool[_moved(prior, np.searchsorted(pool, points).tolist(), kept, after_loss)].tolist()


def _moved(
    prior: Covariances, points: Sequence[int], kept: int, moving: Callable[[list[int], int], Array]
) -> list[int]:
    """`moving` takes the sensors and a slot, and gives the variance with that one at each point."""
    points = list(points)
    for _ in range(_PASSES):
        before = list(points)
        for slot in range(kept, len(points)):
            variances = moving(points, slot)
            if variances.min() < variances[points[slot]] - _BETTER * prior.total:
                points[slot] = int(np.argmin(variances))
        if points == before:
            break
    return points


def _replacing_each(prior: Covariances, points: Sequence[int]) -> list[Array]:
    return list(map(prior.given(()).replacing(points), range(len(points))))


def _without(points: Sequence[int], slot: int) -> list[int]:
    return [*points[:slot], *points[slot + 1 :]]
