"""Where a simulated field has values: the run's own points, and a few places between them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .registry import Registry, pick

PLACES = Registry()
BETWEEN = 6


@dataclass
class Places:
    """Arrays along places hold the run's own points first, and then those between them."""

    kind: str  # "grid", "stations" or "mesh"
    own: np.ndarray  # (points, axes)
    between: np.ndarray
    relief: np.ndarray  # a steady pattern, which interpolation may or may not resolve
    ticks: dict[str, np.ndarray] = field(default_factory=dict)
    axes: tuple[str, ...] = ("x", "y")
    units: dict[str, str] = field(default_factory=dict)
    fine: bool = False  # so smooth that the run should vouch for places between its points

    @property
    def count(self) -> int:
        return len(self.own)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ticks.values())) or (self.count,)

    @cached_property
    def scaled(self) -> np.ndarray:
        """All places, with each axis from 0 to 1."""
        return (np.vstack([self.own, self.between]) - self.own.min(0)) / np.ptp(self.own, axis=0)

    @property
    def area(self) -> np.ndarray:
        """Each own point's weight. On a globe or a mesh, a point at the edge has half a cell."""
        if "lat" in self.axes:
            ticks = self.ticks["lat"]
            edges = np.r_[ticks[0], (ticks[1:] + ticks[:-1]) / 2, ticks[-1]]
            return np.repeat(np.diff(np.sin(np.radians(edges))), self.shape[1])
        at_an_end = np.isin(self.scaled[: self.count, 0], (0, 1))
        return np.where(at_an_end & (self.kind == "mesh"), 0.5, 1.0)

    def around(self, point: int, count: int) -> np.ndarray:
        """Mark the region that holds a point and its nearest neighbours."""
        distance = np.linalg.norm(self.scaled - self.scaled[point], axis=1)
        return distance <= np.sort(distance[: self.count])[count - 1]


def _grid(rng, **ticks) -> Places:
    own = np.stack(np.meshgrid(*ticks.values(), indexing="ij"), -1).reshape(-1, len(ticks))
    between = rng.uniform(own.min(0), own.max(0), (BETWEEN, len(ticks)))
    return Places("grid", own, between, np.zeros(len(own) + BETWEEN), ticks, tuple(ticks))


@PLACES.add(weight=2)
def fine_grid(rng):
    places = _grid(rng, y=np.arange(8.0), x=np.arange(10.0))
    places.relief, places.fine = 4 * places.scaled[:, 1], True
    return places


@PLACES.add()
def fine_line(rng):
    places = _grid(rng, x=np.arange(30.0))
    places.relief, places.fine = 4 * places.scaled[:, 0], True
    return places


@PLACES.add(weight=2)
def coarse_grid(rng):
    """Its relief has a wave of under three cells."""
    places = _grid(rng, y=np.arange(4.0), x=np.arange(6.0))
    places.relief = 4 * np.sin(12 * places.scaled[:, 1] + rng.uniform(0, 6))
    return places


@PLACES.add()
def globe(rng):
    places = _grid(rng, lat=np.array([-20.0, 0, 20]), lon=30.0 * np.arange(12))
    east = pick(rng, ["degrees_east", "degree_east", "degrees_E", "degreeE"])
    places.units = {"lat": "degrees_north", "lon": east}
    places.relief = 8 * places.scaled[:, 1]
    return places


@PLACES.add(weight=2)
def stations(rng, count=None):
    """Each place has an altitude of its own, which its neighbours do not reveal."""
    own = rng.uniform(0, 100, (count or pick(rng, [6, 10, 25]), 2)).round(2)
    between = rng.dirichlet(np.ones(len(own)), BETWEEN) @ own
    return Places("stations", own, between, rng.uniform(-5, 5, len(own) + BETWEEN))


def bar(rng) -> Places:
    """Two rows of nodes, for a mesh that is stretched from design to design."""
    grid = _grid(rng, y=np.array([0, 0.1]), x=np.linspace(0, 1, 8))
    relief = 20 * grid.scaled[:, 1]
    return Places("mesh", grid.own[:, ::-1], grid.between[:, ::-1], relief)
