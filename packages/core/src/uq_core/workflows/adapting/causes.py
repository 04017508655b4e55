"""Ways in which a plant may differ. Each turns independent unit causes into clues and errors."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.smoothness import correlation
from uq_core.workflows.adapting.setting import Setting


class Source(Protocol):
    """Of a difference."""

    @property
    def clues(self) -> Array:
        """(causes, clues)"""

    def errors(self, causes: Array, places: Array) -> Array:
        """(rows, causes) -> (rows, places): the truth less the model's mean."""


@dataclass(frozen=True, eq=False)
class Patterns:
    """A source with a field for each of its few causes."""

    clues: Array
    fields: Array  # (causes, values)

    @classmethod
    def usual(cls, setting: Setting) -> "Patterns":
        """The model's own errors, which no sensor shows."""
        unfelt = np.zeros((len(setting.usual), len(setting.response)))
        return cls(np.hstack([unfelt, setting.at_sites(setting.usual)]), setting.usual)

    @classmethod
    def disagreeing(cls, setting: Setting) -> "Patterns":
        """The sensors' usual disagreement, which says nothing of the field."""
        variances, axes = np.linalg.eigh(setting.lasting)
        root = (axes * np.sqrt(np.maximum(variances, 0))).T
        clues = np.pad(root, ((0, 0), (0, len(setting.site_places))))
        return cls(clues, np.broadcast_to(0.0, (len(root), len(setting.spread))))

    @classmethod
    def offset(cls, setting: Setting, sensor: int) -> "Patterns":
        """One sensor reads too high by one of its units, and the field is as usual."""
        return cls(setting.shifts.T[[sensor]], -setting.sensitivity[[sensor]])

    def errors(self, causes: Array, places: Array) -> Array:
        return causes @ self.fields[:, places]


class Smooth:
    """A Gaussian process that is added to the field, less what the model makes of it."""

    def __init__(self, setting: Setting, length: float, even: bool) -> None:
        """It is as large as the field's spread at each point, or else `even` over the field."""
        self._setting = setting
        self._length = length
        self._spread = setting.even_spread if even else setting.spread
        variances, axes = np.linalg.eigh(correlation(setting.knots, setting.knots, length))
        kept = variances > 1e-12 * variances[-1]
        self._at_knots = (axes[:, kept] / np.sqrt(variances[kept])).T
        in_field = (setting.sensor_places >= 0) & (setting.sensor_spread > 0)
        spread = np.where(in_field, self._spread[setting.sensor_places], setting.sensor_spread)
        self._at_sensors = self._at_knots @ self._between(setting.sensor_positions, spread)
        nearby = self.errors(np.eye(kept.sum()), setting.site_places.ravel())
        at_sites = nearby.reshape(len(nearby), *setting.site_places.shape) * setting.site_weights
        self.clues = np.hstack([self._at_sensors @ setting.response.T, at_sites.sum(axis=2)])

    def errors(self, causes: Array, places: Array) -> Array:
        setting = self._setting
        errors = -(causes @ self._at_sensors) @ setting.sensitivity[:, places]
        at_knots = causes @ self._at_knots
        for block in row_blocks(len(places), len(setting.knots), 2**18):
            own = places[block]
            errors[:, block] += at_knots @ self._between(setting.where.at(own), self._spread[own])
        return errors

    def _between(self, positions: Array, spread: Array) -> Array:
        """(knots, positions)"""
        return correlation(self._setting.knots, positions, self._length) * spread
