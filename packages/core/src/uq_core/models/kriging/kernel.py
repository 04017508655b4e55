"""The covariance of a field between places, and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uq_core.arrays import Array

_LEAST_NUGGET = 1e-6
_LEVEL = 100.0  # the variance of the common level, which is all but unknown
_LENGTHS = (0.3, 1.5)  # of the rough and the smooth part, before any data is seen


@dataclass(frozen=True, eq=False)
class Kernel:
    """A rough part (exponential), a smooth one (Matern 3/2), a linear trend and a nugget.

    A place's features are its position and then its covariates, each of about unit spread. Both
    parts have a length for the position, which may be stretched in any direction of the first two
    axes, and one for each covariate.
    """

    parameters: Array
    axes: int  # how many of the features are the position

    @classmethod
    def prior(cls, axes: int, features: int) -> tuple["Kernel", Array]:
        """The kernel that is likeliest with no data, and the deviation of each parameter."""
        covariates = features - axes
        means = [np.log(0.1), np.log(0.1), *[np.log(0.3)] * covariates]
        deviations = [3.0, 2.0, *[2.0] * covariates]
        for length in _LENGTHS:
            means += [np.log(0.4), -np.log(length), 0, 0, *[np.log(0.2)] * covariates]
            deviations += [2.0, 1.5, 0.1, 0.1, *[1.5] * covariates]
        return cls(np.array(means), axes), np.array(deviations)

    def smooth_within(self, length: float) -> "Kernel":
        """The same kernel with its parts' roles exchanged: smooth nearby, and rough beyond."""
        parts = self._parts.copy()
        parts[:, 1] = parts[1, 1], -np.log(length)
        return Kernel(np.append(self.parameters[: -parts.size], parts), self.axes)

    @property
    def nugget(self) -> float:
        """The variance that a reading shares with no other, however near."""
        return float(np.exp(self.parameters[0])) + _LEAST_NUGGET

    def variance(self, places: Array) -> Array:
        """Of a reading at each of (..., features)."""
        own = sum(np.exp(part[0]) for part in self._parts)
        return places**2 @ self._slopes + own + _LEVEL + self.nugget

    def between(self, first: Array, second: Array) -> Array:
        """(..., n, m), for (..., n, features) and (..., m, features). It holds no nugget."""
        total = (first * self._slopes) @ np.swapaxes(second, -1, -2) + _LEVEL
        for smooth, part in enumerate(self._parts):
            metric = self._metric(part)
            distances = distances_between(first @ metric.T, second @ metric.T)
            decay = np.exp(part[0] - distances)
            total += decay
            if smooth:
                decay *= distances
                total += decay
        return total

    def among(self, places: Array) -> Array:
        """(..., n, n): the covariance of readings at these places."""
        return self.between(places, places) + self.nugget * np.eye(places.shape[-2])

    def with_gradient(self, places: Array) -> tuple[Array, Callable[[Array], Array]]:
        """`among`, and the map from a loss's derivative in it to that in the parameters."""
        total = (places * self._slopes) @ places.T + _LEVEL + self.nugget * np.eye(len(places))
        kept = []
        for smooth, part in enumerate(self._parts):
            mapped = places @ self._metric(part).T
            distances = distances_between(mapped, mapped)
            decay = np.exp(part[0] - distances)
            value = decay * (1 + distances) if smooth else decay
            # The derivative in the distance, divided by minus that distance.
            fall = decay if smooth else decay / np.where(distances > 1e-7, distances, np.inf)
            total += value
            kept.append((part, value, fall))

        def gradient(outer: Array) -> Array:
            trend = np.einsum("if,if->f", places, outer @ places) * self._slopes
            found = [np.trace(outer) * np.exp(self.parameters[0]), trend[: self.axes].sum()]
            found.extend(trend[self.axes :])
            for part, value, fall in kept:
                weights = outer * fall
                spread = places.T @ (weights.sum(axis=1)[:, None] * places - weights @ places)
                in_metric = -2 * self._metric(part) @ spread
                found += [np.vdot(outer, value), *self._from_metric(part, in_metric)]
            return np.array(found)

        return total, gradient

    def metric(self) -> Array:
        """A map of features under which near places are those that the shorter part links."""
        return self._metric(self._parts[np.argmax(self._parts[:, 1])])

    @cached_property
    def _covariates(self) -> int:
        return (len(self.parameters) - 10) // 3

    @cached_property
    def _slopes(self) -> Array:
        position, *others = np.exp(self.parameters[1 : 2 + self._covariates])
        return np.array([position] * self.axes + others)

    @cached_property
    def _parts(self) -> Array:
        """For each: log variance, log inverse length, stretch, shear, and covariates' lengths."""
        return self.parameters[2 + self._covariates :].reshape(2, -1)

    def _metric(self, part: Array) -> Array:
        metric = np.diag(np.exp([part[1]] * self.axes + list(part[4:])))
        if self.axes > 1:
            metric[:2, :2] = metric[0, 0] * np.array(
                [[np.exp(part[2]), part[3]], [0, np.exp(-part[2])]]
            )
        return metric

    def _from_metric(self, part: Array, outer: Array) -> list[float]:
        each = outer * self._metric(part)
        flat = self.axes > 1
        stretch = each[0, 0] - each[1, 1] if flat else 0.0
        shear = outer[0, 1] * np.exp(part[1]) if flat else 0.0
        return [each[: self.axes, : self.axes].sum(), stretch, shear, *np.diag(each)[self.axes :]]


def distances_between(first: Array, second: Array) -> Array:
    """Euclidean, as (..., n, m). Differences keep the digits that a product would lose."""
    if first.ndim == second.ndim == 2:
        from scipy.spatial.distance import cdist

        return cdist(first, second)
    # In a stack of neighbourhoods, each is small, so its own origin keeps those digits too.
    origin = first[..., :1, :]
    first = first - origin
    second = second - origin
    squares = -2 * first @ np.swapaxes(second, -1, -2)
    squares += np.einsum("...f,...f->...", first, first)[..., :, None]
    squares += np.einsum("...f,...f->...", second, second)[..., None, :]
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
