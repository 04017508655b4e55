"""The model of a network: any places, from whichever stations report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import Array, row_blocks
from uq_core.data.network import Places, Reports
from uq_core.models.kriging.conditioning import MOST_EXACT, Estimate, by_distance
from uq_core.models.kriging.frame import Frame
from uq_core.models.kriging.power import Power
from uq_core.models.kriging.process import Conditioned, Process, standing_still
from uq_core.models.kriging.process_fitting import amplitudes

_STEP_WEIGHT = 3.0  # of the whole step's amplitude, against a station at the place itself
_BLOCK_VALUES = 2**19
_SINGLE_RANGE = 1e3  # spreads
_SINGLE_SIZE = 1e12


@dataclass(frozen=True, eq=False)
class Scales:
    """From physical units to those that a process takes."""

    frame: Frame
    power: Power
    varying: Array  # (2, varying covariates): the centre and the spread of each

    def of_places(self, places: Places) -> Places:
        """The same places, with features as their columns."""
        varying = (places.varying - self.varying[0]) / self.varying[1]
        return replace(places, columns=self.frame.features(places.columns), varying=varying)

    def of_reports(self, reports: Reports) -> Reports:
        """The same reports, likewise."""
        return Reports(self.power.forward(reports.values), self.of_places(reports.stations))


@dataclass(frozen=True, eq=False)
class PlaceModel:
    """Kriging whose deviation is scaled by how hard the stations around are to predict now."""

    scales: Scales
    process: Process
    spacing: float  # from a usual station to its third neighbour, in features

    def given(self, reports: Reports) -> "Posterior":
        """Condition each step on its own readings."""
        return Posterior(self, self.scales.of_reports(reports))

    def resolved_in_single(self, readings: Array) -> bool:
        """Whether single precision would round a band about these readings by next to nothing."""
        power = self.scales.power
        spread = self.process.spread
        largest = np.fmax.reduce(np.abs(power.forward(readings)), axis=None, initial=0)
        squarable = 1 / _SINGLE_SIZE < (power.unit or spread) < _SINGLE_SIZE
        return bool(squarable and largest < _SINGLE_RANGE * spread)


class Posterior:
    """What the model knows at some steps. All values are on the model's scale.

    Attributes:
        left_out: of each reading, from its station's history and the rest of its step.
        as_new: likewise, as if the station had no history.
    """

    def __init__(self, model: PlaceModel, reports: Reports) -> None:
        self.model = model
        self.reports = reports
        self._axes = model.scales.frame.axes
        self._blocks: list[tuple[slice, Array, Conditioned]] = []
        found = np.full((4, *reports.values.shape), np.nan)
        for steps, used in standing_still(reports):
            conditioned = Conditioned(model.process, reports.at_steps(steps).only(used))
            self._blocks.append((steps, used, conditioned))
            for whole, part in zip(
                found, (*conditioned.left_out, *conditioned.as_new), strict=True
            ):
                whole[steps, used] = part
        self.left_out = Estimate(*found[:2])
        self.as_new = Estimate(*found[2:])
        self._squares = (reports.values - self.as_new.mean) ** 2 / self.as_new.variance
        self.amplitudes = amplitudes(self._squares)

    def pieces(
        self, places: Places, dtype: DTypeLike = float
    ) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Yield steps and places, with their centres and deviations, in parts that fit a cache.

        The places must stand still. A step with no reading gets any values, or none.
        """
        featured = self.model.scales.of_places(places)
        for steps, used, conditioned in self._blocks:
            size = max(len(self.amplitudes[steps]), len(used) if len(used) <= MOST_EXACT else 4)
            for part in row_blocks(len(places), size, _BLOCK_VALUES):
                own = featured.at_steps(steps).only(part)
                centre, variance = conditioned.at(own, dtype)
                total, count = self._around(steps, used, own, dtype)
                variance *= total
                variance /= count
                yield steps, part, centre, np.sqrt(variance, out=variance)

    def at(self, places: Places) -> tuple[Array, Array]:
        """The (steps, places) centres and deviations, which are NaN at steps with no reading."""
        found = np.full((2, len(self.reports), len(places)), np.nan)
        for steps, part, *pair in self.pieces(places):
            found[:, steps, part] = pair
        found[:, np.isnan(self._squares).all(axis=1)] = np.nan
        return found[0], found[1]

    def scores(self) -> Array:
        """(steps, stations): each reading's error over its deviation, nearly as a new place's."""
        scores = np.full(self._squares.shape, np.nan)
        for steps, used, _ in self._blocks:
            squares = self._squares[steps, used]
            stations = self.reports.stations.at_steps(steps).only(used)
            total, count = self._around(steps, used, stations)
            scores[steps, used] = np.sqrt(squares * (count - 1) / (total - squares))
        return scores

    def _around(
        self, steps: slice, used: Array, places: Places, dtype: DTypeLike = float
    ) -> tuple[Array, Array]:
        """The weighted sum of the squared standard errors near each place, and its weight."""
        sites = self.reports.stations.at_steps(steps).columns[0, used, : self._axes]
        positions = places.columns[0, :, : self._axes]
        weights = by_distance(
            sites, positions, lambda away: np.exp(away.astype(dtype) / -self.model.spacing)
        )
        squares = self._squares[steps, used]
        total = np.nan_to_num(squares).astype(dtype) @ weights
        total += _STEP_WEIGHT * self.amplitudes[steps].astype(dtype)
        count = np.isfinite(squares).astype(dtype) @ weights
        count += _STEP_WEIGHT
        return total, count
