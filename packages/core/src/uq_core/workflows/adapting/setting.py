"""What is known of a plant's difference before its data is seen, and the clues that it gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uq_core.arrays import Array
from uq_core.data.smoothness import APART, Whereabouts, spread_out

_KNOTS = 256
_CANDIDATE_KNOTS = 20_000


@dataclass(frozen=True, eq=False)
class Setting:
    """Fields are flattened."""

    where: Whereabouts
    spread: Array  # (values,), of the training fields
    even_spread: Array  # that of each value's channel, or 0 outside the domain
    surveyed: Array  # enough of the values that vary to stand for the field
    usual: Array  # (causes, values): the lasting part of the model's errors, as unit causes
    sensor_places: Array  # (sensors,), and -1 for one that reads no value of the field
    sensor_spread: Array  # (sensors,), and 0 for a control
    sensitivity: Array  # (sensors, values): of the model, to a shift of each sensor
    # The clues are the sensors' disagreements, and then the model's errors at sites.
    response: Array  # (disagreements, sensors)
    lasting: Array  # (disagreements, disagreements): their usual covariance
    lasting_share: float  # of that, which stays in a long log of a like plant
    site_places: Array  # (sites, neighbours)
    site_weights: Array  # (sites, neighbours)

    def at_sites(self, fields: Array) -> Array:
        """(..., values) -> (..., sites)"""
        return (fields[..., self.site_places] * self.site_weights).sum(axis=-1)

    def size(self, surveyed: Array) -> float:
        """Of the sum of independent (causes, surveyed values), with no channel favoured."""
        return float(np.linalg.norm(surveyed / (self.even_spread[self.surveyed] + 1e-150)))

    @cached_property
    def shifts(self) -> Array:
        """(clues, sensors): how the clues follow a shift of each sensor's readings alone."""
        return np.vstack([self.response, -self.at_sites(self.sensitivity).T])

    @cached_property
    def sensor_positions(self) -> Array:
        positions = self.where.at(self.sensor_places)
        elsewhere = np.flatnonzero(self.sensor_places < 0)
        positions[elsewhere, -1] = -APART * (1 + elsewhere)
        return positions

    @cached_property
    def knots(self) -> Array:
        """Positions between which a smooth process is interpolated."""
        present = np.flatnonzero(self.even_spread)
        some = np.random.default_rng(0).permutation(present)[:_CANDIDATE_KNOTS]
        positions = self.where.at(some)
        sites = self.where.at(self.site_places[:, 0])
        knots = [self.sensor_positions, sites, positions[spread_out(positions, _KNOTS)]]
        return np.unique(np.vstack(knots), axis=0)
