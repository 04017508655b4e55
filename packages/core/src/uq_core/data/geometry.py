"""Where a field lives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, TypeAlias

import numpy as np

from uq_core.arrays import Array

EAST, NORTH = "degrees_east", "degrees_north"
# CF has six spellings of each, and tables have more. The letter is that of the direction.
_DEGREES = re.compile(
    r"(?i:(?:decimal[ _])?(?:degrees?|deg|°|º))s?[ _]?(?i:(e)(?:ast)?|(n)(?:orth)?|(w)(?:est)?"
    r"|(s)(?:outh)?)?"
)
_BEARINGS = {1: EAST, 2: NORTH, 3: "degrees_west", 4: "degrees_south"}


def standard_spelling(units: str) -> str:
    """`degrees_east` for `degreeE` or `°E` and so on, and `degree` for any other degrees of arc."""
    found = _DEGREES.fullmatch(units.strip())
    return _BEARINGS.get(found.lastindex or 0, "degree") if found else units


@dataclass(frozen=True)
class Quantity:
    """A named thing with units: an axis, a sensor or a channel of a field."""

    name: str
    units: str = ""
    # In a forecast: so many steps ahead, of the quantity with this name.
    lead: int = 0
    base: str = ""

    def ahead(self, steps: int) -> "Quantity":
        """This quantity some steps later, named as in `T+5`."""
        return Quantity(f"{self.name}+{steps}", self.units, steps, self.name)

    @property
    def label(self) -> str:
        """The name with its units, as in `T (K)`."""
        return f"{self.name} ({self.units})" if self.units else self.name

    @property
    def standard_units(self) -> str:
        """An axis's units: `EAST` for any longitude in degrees, and `NORTH` for any latitude."""
        units = standard_spelling(self.units)
        if units in ("", "degree") and re.fullmatch(r"(?i)l(on(gitude)?|at(itude)?)s?", self.name):
            return EAST if self.name[1] in "oO" else NORTH
        return units if units in _BEARINGS.values() else self.units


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
    # Where its axes are a map's y and x: the CF attributes of the projection, if that is known.
    mapping: Mapping[str, Any] | None = None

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
    # (triangles, 3, 3): the outward-facing boundary of a solid whose cells are not kept.
    skin: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """(points,)"""
        return (self.points,)

    @property
    def points(self) -> int:
        """The number of points."""
        return len(self.coordinates)


Geometry: TypeAlias = Grid | Mesh


def described(axes: Sequence[Quantity], place: Array) -> str:
    """Coordinates as `--at` takes them, such as `x=0.1,y=2`."""
    return ",".join(f"{axis.name}={value:.6g}" for axis, value in zip(axes, place, strict=True))


def point_name(geometry: Geometry, point: int) -> str:
    """Its own name if it has one, or else its coordinates."""
    if geometry.names:
        return geometry.names[point]
    return described(geometry.axes, geometry.coordinates[point])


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
    axes = (Quantity("lat", NORTH), Quantity("lon", EAST))
    return Grid(axes, (latitudes, longitudes), weights)
