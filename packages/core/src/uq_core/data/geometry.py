"""Where a field lives."""

from dataclasses import dataclass
from math import prod
from typing import ClassVar, TypeAlias

import numpy as np

from uq_core.arrays import Array


@dataclass(frozen=True)
class Quantity:
    """A named thing with units: an axis, a sensor or a channel of a field."""

    name: str
    units: str = ""

    @property
    def label(self) -> str:
        """The name with its units, as in `T (K)`."""
        return f"{self.name} ({self.units})" if self.units else self.name


@dataclass(frozen=True, eq=False)
class Grid:
    """A product of one to three axes. Points are numbered in C order.

    Maps draw the first axis upward, so name two axes (y, x) or (lat, lon).
    """

    kind: ClassVar[str] = "grid"
    morphed: ClassVar[bool] = False
    axes: tuple[Quantity, ...]
    ticks: tuple[Array, ...]
    weights: Array | None = None  # (points,) areas, where they differ
    names: tuple[str, ...] | None = None  # of each point, such as a station's
    # (points, 2) latitudes and longitudes in degrees, where a curvilinear grid's axes only count.
    geographic: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of ticks on each axis."""
        return tuple(len(ticks) for ticks in self.ticks)

    @property
    def points(self) -> int:
        """The number of points in all."""
        return prod(self.shape)

    @property
    def coordinates(self) -> Array:
        """(points, axes)"""
        if not self.ticks:  # one point, for numbers that have no place
            return np.empty((1, 0))
        return np.stack(np.meshgrid(*self.ticks, indexing="ij"), axis=-1).reshape(self.points, -1)


@dataclass(frozen=True, eq=False)
class Mesh:
    """Scattered points, with the cells that join them if those are known.

    With `vertices`, point i is the centre of cell i, counting through the blocks in order.
    Without, the points are themselves the corners of the cells.
    """

    kind: ClassVar[str] = "mesh"
    axes: tuple[Quantity, ...]  # (x, y) or (x, y, z)
    coordinates: Array  # (points, axes)
    weights: Array | None = None  # (points,) areas, where they differ
    vertices: Array | None = None  # (vertices, axes)
    # Blocks of a meshio cell type, such as "quad", and its (cells, corners) indices.
    cells: tuple[tuple[str, Array], ...] = ()
    names: tuple[str, ...] | None = None  # of each point, such as a station's
    morphed: bool = False  # the points move from sample to sample, and these are one sample's

    @property
    def shape(self) -> tuple[int, ...]:
        """(points,)"""
        return (self.points,)

    @property
    def points(self) -> int:
        """The number of points."""
        return len(self.coordinates)


Geometry: TypeAlias = Grid | Mesh


def unit_coordinates(geometry: Geometry) -> Array:
    """Return the coordinates with each axis mapped to [-1, 1], as (points, axes)."""
    coordinates = np.asarray(geometry.coordinates, dtype=np.float64)
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    return (2 * coordinates - low - high) / np.where(high > low, high - low, 1.0)


def latitude_longitude_grid(latitudes: Array, longitudes: Array) -> Grid:
    """Return a grid in degrees, weighted by the area that is nearest to each point."""

    def edges(ticks: Array) -> Array:
        return np.concatenate([ticks[:1], (ticks[1:] + ticks[:-1]) / 2, ticks[-1:]])

    weights = None
    if len(latitudes) > 1 and len(longitudes) > 1:
        heights = np.diff(np.sin(np.radians(edges(latitudes))))
        weights = np.abs(np.outer(heights, np.diff(edges(longitudes)))).ravel()
    axes = (Quantity("lat", "degrees_north"), Quantity("lon", "degrees_east"))
    return Grid(axes, (latitudes, longitudes), weights)
