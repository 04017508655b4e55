"""How alike two values of a field are, if all that is known is that it varies smoothly."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Layout

APART = 1e3  # so far that two values have nothing in common
_MOST_STRETCH = 4  # of an axis, beside the longest


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """Positions in units of the field's diagonal. A further axis keeps its quantities apart."""

    coordinates: Array  # (points, axes)
    quantities: Array  # (channels,): the same number for each lead of a forecast

    @classmethod
    def of(cls, layout: Layout) -> "Whereabouts":
        """Of the layout's points and channels."""
        coordinates = np.asarray(layout.geometry.coordinates, dtype=np.float64)
        spans = np.ptp(coordinates, axis=0)
        # A short axis may be of another kind, such as time, or the thickness of a wall.
        units = np.minimum(spans.max(initial=0), _MOST_STRETCH * spans) + 1e-300
        scaled = (coordinates - coordinates.min(axis=0)) / units
        names = [channel.base or channel.name for channel in layout.channels]
        diagonal = np.linalg.norm(spans / units) or 1
        return cls(scaled / diagonal, np.unique(names, return_inverse=True)[1])

    def at(self, places: Array) -> Array:
        """(places, axes + 1), for places in a flattened (points, channels) field."""
        points, channels = np.divmod(places, len(self.quantities))
        return np.column_stack([self.coordinates[points], APART * self.quantities[channels]])


def correlation(first: Array, second: Array, length: float) -> Array:
    """Matern 3/2, between (n, axes) and (m, axes) positions."""
    from scipy.spatial.distance import cdist

    return _matern(cdist(first, second) / length)


def nearest_correlation(positions: Array, known: Array, length: float) -> Array:
    """That of each position with the nearest of the known ones, or 0 if there are none."""
    from scipy.spatial import KDTree

    return _matern(np.minimum(KDTree(known).query(positions)[0], APART) / length)


def _matern(distances: Array) -> Array:
    scaled = np.sqrt(3) * distances
    return (1 + scaled) * np.exp(-scaled)


def spread_out(positions: Array, count: int) -> Array:
    """The numbers of at most so many positions, each as far as can be from those before it."""
    chosen: list[np.intp] = []
    distances = np.full(len(positions), np.inf)
    while len(chosen) < count and distances.max(initial=0) > 0:
        chosen.append(distances.argmax())
        distances = np.minimum(distances, np.square(positions - positions[chosen[-1]]).sum(axis=1))
    return np.array(chosen, dtype=int)
