"""What is known of a plant's difference before its data is seen, and the clues that it gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.smoothness import APART, Whereabouts, correlation, spread_out

_KNOTS = 256
_CANDIDATE_KNOTS = 20_000


@dataclass(frozen=True, eq=False)
class Setting:
    """Fields are flattened."""

    where: Whereabouts
    spread: Array  # (values,), of the training fields
    even_spread: Array  # that of each value's channel, or 0 where the value never varied
    usual: Array  # (causes, values): the lasting part of the model's errors, as unit causes
    sensor_places: Array  # (sensors,), and -1 for one that reads no value of the field
    sensor_spread: Array  # (sensors,), and 0 for a control
    sensitivity: Array  # (sensors, values): of the model, to a shift of each sensor
    # The clues are the sensors' disagreements, and then the model's errors at sites.
    response: Array  # (disagreements, sensors)
    lasting: Array  # (disagreements, disagreements): their usual covariance
    site_places: Array  # (sites, neighbours)
    site_weights: Array  # (sites, neighbours)
    noise: float  # the variance of each clue

    def at_sites(self, fields: Array) -> Array:
        """(..., values) -> (..., sites)"""
        return (fields[..., self.site_places] * self.site_weights).sum(axis=-1)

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
        varying = np.flatnonzero(self.spread)
        some = np.random.default_rng(0).permutation(varying)[:_CANDIDATE_KNOTS]
        positions = self.where.at(some)
        sites = self.where.at(self.site_places[:, 0])
        knots = [self.sensor_positions, sites, positions[spread_out(positions, _KNOTS)]]
        return np.unique(np.vstack(knots), axis=0)


class Smooth:
    """A Gaussian process of one length and of unit size, as a sum of independent causes."""

    def __init__(self, setting: Setting, length: float, even: bool) -> None:
        """It is as large as the field's spread at each point, or else `even` over the field."""
        self._setting = setting
        self._length = length
        self._spread = setting.even_spread if even else setting.spread
        variances, axes = np.linalg.eigh(correlation(setting.knots, setting.knots, length))
        kept = variances > 1e-9 * variances[-1]
        self._causes = axes[:, kept] / np.sqrt(variances[kept])
        in_field = (setting.sensor_places >= 0) & (setting.sensor_spread > 0)
        spread = np.where(in_field, self._spread[setting.sensor_places], setting.sensor_spread)
        self._at_sensors = self._at(setting.sensor_positions, spread) @ self._causes
        places = setting.site_places.ravel()
        nearby = self._at(setting.where.at(places), self._spread[places]) @ self._causes
        nearby = nearby.reshape(*setting.site_places.shape, self._causes.shape[1])
        at_sites = (nearby * setting.site_weights[..., None]).sum(axis=1)
        self.clues = setting.shifts @ self._at_sensors  # (clues, causes)
        self.clues[len(setting.response) :] += at_sites

    def errors(self, causes: Array) -> Array:
        """(rows, causes) -> (rows, values): the difference, less what the model makes of it."""
        setting = self._setting
        errors = -(causes @ self._at_sensors.T) @ setting.sensitivity
        at_knots = causes @ self._causes.T
        for block in row_blocks(len(self._spread), len(setting.knots), 2**18):
            positions = setting.where.at(np.arange(block.start, block.stop))
            errors[:, block] += at_knots @ self._at(positions, self._spread[block]).T
        return errors

    def _at(self, positions: Array, spread: Array) -> Array:
        return spread[:, None] * correlation(positions, self._setting.knots, self._length)
