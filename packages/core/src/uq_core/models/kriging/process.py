"""A Gaussian process over places, with what each station's history shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import Array
from uq_core.data.network import Places, Reports
from uq_core.models.kriging.conditioning import (
    MOST_EXACT,
    Estimate,
    ExactKriging,
    NeighbourKriging,
)
from uq_core.models.kriging.kernel import Kernel

_SAME_PLACE = 1e-3  # in features, which have a unit spread


@dataclass(frozen=True, eq=False)
class Lasting:
    """The part of the field that does not change, as the stations' means show it."""

    kernel: Kernel
    spread: float  # the kernel's unit
    numbers: Array  # of the stations that have a history, ascending
    features: Array
    means: Array
    noise: Array  # the variances of those means

    @cached_property
    def _kriging(self) -> ExactKriging:
        values = self.means[None] / self.spread
        return ExactKriging(self.kernel, self.features, values, self.noise / self.spread**2)

    def at(self, places: Array) -> Estimate:
        """For one step, at (places, features) that have no history."""
        return self._scaled(self._kriging.at(places))

    @cached_property
    def left_out(self) -> Estimate:
        """Of each station's mean, from those of the others."""
        return self._scaled(self._kriging.left_out())

    def unknown_between(self, first: Array, second: Array) -> Array:
        """The covariance of this part that the histories leave, with no nugget."""
        left, right = (self.kernel.between(self.features, own) for own in (first, second))
        known = left.T @ self._kriging.reporting.whole @ right
        return self.spread**2 * (self.kernel.between(first, second) - known)

    def rows_of(self, stations: Places) -> Array:
        """Where each one's history is, or -1 if it has none or has been moved since."""
        rows = np.minimum(np.searchsorted(self.numbers, stations.numbers), len(self.numbers) - 1)
        stays = np.abs(self.features[rows] - stations.columns[0]).max(axis=1) <= _SAME_PLACE
        return np.where(stays & (self.numbers[rows] == stations.numbers), rows, -1)

    def _scaled(self, estimate: Estimate) -> Estimate:
        return Estimate(self.spread * estimate.mean, self.spread**2 * estimate.variance)


@dataclass(frozen=True, eq=False)
class Process:
    """A reading is a lasting part, a line in the varying covariates, and its step's own field."""

    kernel: Kernel  # of a step's own field
    spread: float  # that kernel's unit
    slopes: Array  # (varying covariates,)
    # (stations + 1,) variances beside the nugget, in the kernel's unit. New stations take the last.
    noise: Array
    lasting: Lasting | None = None


class Conditioned:
    """A process, given reports whose stations stand still and have features as their columns."""

    def __init__(self, process: Process, reports: Reports) -> None:
        self._process = process
        stations = reports.stations
        self._sites = sites = stations.columns[0]
        noise = process.noise[stations.numbers]
        expected = stations.varying @ process.slopes
        self._new = np.zeros(len(sites), dtype=bool)
        # How much worse each station would be predicted without its history.
        self._as_new = Estimate(*np.zeros((2, len(sites))))
        if (lasting := process.lasting) is not None:
            rows = lasting.rows_of(stations)
            self._new = rows < 0
            means = lasting.means[rows]
            means[self._new] = lasting.at(sites[self._new]).mean[0]
            expected = expected + means
            unsure = np.where(
                self._new, lasting.spread**2 * lasting.kernel.nugget, lasting.noise[rows]
            )
            noise = noise + unsure / process.spread**2
            others = lasting.left_out
            shift = others.mean[0, rows] - means
            self._as_new = Estimate(shift * ~self._new, others.variance[0, rows] * ~self._new)
        self._values = reports.values
        rest = reports.values - expected
        self._level = step_means(rest)
        self._rest = rest = (rest - self._level) / process.spread
        self._kriging = (
            ExactKriging(process.kernel, sites, rest, noise, self._unknown)
            if len(sites) <= MOST_EXACT
            else NeighbourKriging(process.kernel, sites, rest, noise)
        )

    def at(self, places: Places, dtype: DTypeLike = float) -> Estimate:
        """Of the readings of new stations at these places."""
        process = self._process
        features = places.columns[0]
        mean, variance = self._kriging.at(features, dtype)
        mean *= process.spread
        mean += self._level.astype(dtype)
        if len(process.slopes):
            mean += places.varying @ process.slopes
        variance += float(process.noise[-1])
        variance *= process.spread**2
        if process.lasting is not None:
            lasting = process.lasting.at(features)
            mean += lasting.mean.astype(dtype)
            variance += lasting.variance.astype(dtype)
        least = process.spread**2 * process.kernel.nugget  # which rounding may have passed
        return Estimate(mean, np.maximum(variance, least, out=variance))

    @cached_property
    def left_out(self) -> Estimate:
        """Of each reading, from its station's history and the other readings of its step."""
        mean, variance = self._kriging.left_out()
        spread = self._process.spread
        return Estimate(self._values + spread * (mean - self._rest), spread**2 * variance)

    @property
    def as_new(self) -> Estimate:
        """Likewise, but as if the station had no history."""
        mean, variance = self.left_out
        return Estimate(mean + self._as_new.mean, variance + self._as_new.variance)

    def _unknown(self, places: Array | None) -> Array | float:
        """A new station's reading also tells of the lasting part around it."""
        lasting = self._process.lasting
        if lasting is None or not self._new.any():
            return 0.0
        others = self._sites if places is None else places
        covariance = np.zeros((len(self._sites), len(others)))
        covariance[self._new] = lasting.unknown_between(self._sites[self._new], others)
        return covariance * (self._new if places is None else 1) / self._process.spread**2


def step_means(values: Array) -> Array:
    """(steps, 1): the mean of each step's readings, and 0 where it has none."""
    counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    return np.nansum(values, axis=1, keepdims=True) / np.maximum(counts, 1)


def standing_still(reports: Reports) -> Iterator[tuple[slice, Array]]:
    """Yield steps that can be solved together, and the numbers of the stations that report."""
    known = ~np.isnan(reports.values)
    together = not reports.stations.moving and known.any(axis=0).sum() <= MOST_EXACT
    for steps in [slice(None)] if together else (slice(at, at + 1) for at in range(len(known))):
        if known[steps].any():
            yield steps, np.flatnonzero(known[steps].any(axis=0))
