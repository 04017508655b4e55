"""From coordinates and covariates to the features that a kernel takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import EAST, NORTH, Quantity

EARTH_RADIUS = 6371.0  # km


@dataclass(frozen=True, eq=False)
class Frame:
    """Positions keep their shape, and each other column gets a unit spread.

    A longitude and a latitude become a point of the sphere, on axes that run east, north and up
    at the network's centre. Distances are then chords, which the date line and the poles do not
    disturb. A third coordinate, such as a depth, has its own length as a covariate does.
    """

    order: Array  # of the columns, with the position's first
    rotation: Array  # (3, 3) on the sphere, and else the identity of one or two axes
    centre: Array  # (features,)
    spread: Array  # (features,), in km for a position on the sphere

    @classmethod
    def fit(cls, columns: Array, axes: Sequence[Quantity]) -> "Frame":
        """For (places, coordinates and then covariates)."""
        units = [axis.standard_units for axis in axes]
        if EAST in units and NORTH in units:
            first = [units.index(EAST), units.index(NORTH)]
            rotation = _east_north_up(_on_sphere(columns[:, first]).mean(axis=0))
        else:
            first = [0, 1] if units[1:2] == units[:1] else [0]
            rotation = np.eye(len(first))
        order = np.array(first + [at for at in range(columns.shape[1]) if at not in first])
        features = cls(order, rotation, np.zeros(1), np.ones(1)).features(columns)
        variances = features.var(axis=0)
        variances[: len(rotation)] = variances[: len(rotation)].sum()
        spread = np.sqrt(np.where(variances > 0, variances, 1.0))
        return cls(order, rotation, features.mean(axis=0), spread)

    @property
    def axes(self) -> int:
        """How many of the features are the position."""
        return len(self.rotation)

    @property
    def on_sphere(self) -> bool:
        """Whether positions are longitudes and latitudes."""
        return self.axes == 3

    @property
    def others(self) -> Array:
        """The numbers of the columns that are no part of the position."""
        return self.order[min(self.axes, 2) :]

    def positions(self, columns: Array) -> Array:
        """Those of the features that are the position."""
        return self.features(columns)[..., : self.axes]

    def features(self, columns: Array) -> Array:
        """(..., features), for (..., columns)."""
        features = columns[..., self.order]
        if self.on_sphere:
            positions = EARTH_RADIUS * _on_sphere(features[..., :2]) @ self.rotation.T
            features = np.concatenate([positions, features[..., 2:]], axis=-1)
        return (features - self.centre) / self.spread


def _on_sphere(degrees: Array) -> Array:
    east, north = np.moveaxis(np.radians(degrees), -1, 0)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _east_north_up(centre: Array) -> Array:
    longitude = np.arctan2(centre[1], centre[0])
    latitude = np.arctan2(centre[2], np.hypot(centre[0], centre[1]))
    up = _on_sphere(np.degrees([longitude, latitude]))
    east = np.array([-np.sin(longitude), np.cos(longitude), 0.0])
    return np.array([east, np.cross(up, east), up])
