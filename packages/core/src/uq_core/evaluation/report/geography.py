"""Which geometries lie on the globe."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import EAST, NORTH, Geometry, Grid, Mesh, Quantity


def longitude_and_latitude(geometry: Geometry) -> tuple[int, ...]:
    """The numbers of those two axes, or nothing. Rotated poles have other names and units."""
    units = [axis.standard_units for axis in geometry.axes]
    return (units.index(EAST), units.index(NORTH)) if {EAST, NORTH} <= set(units) else ()


def on_globe(geometry: Geometry) -> Geometry:
    """A curvilinear grid as a mesh of longitudes and latitudes. Any other geometry as it is."""
    if not isinstance(geometry, Grid) or geometry.geographic is None or len(geometry.axes) != 2:
        return geometry
    places: Array = geometry.geographic[:, ::-1].astype(np.float64)
    if not np.isfinite(places).all() or min(geometry.shape) < 2:
        return geometry
    middle = np.angle(np.exp(1j * np.radians(places[:, 0])).mean(), deg=True)
    places[:, 0] = (places[:, 0] - middle + 180) % 360 + middle - 180
    axes = (Quantity("lon", EAST), Quantity("lat", NORTH))
    if np.abs(np.diff(places[:, 0].reshape(geometry.shape))).max() > 180:
        return Mesh(axes, places)  # cells would stretch across the whole map
    # Each point is the centre of a cell, whose corners lie between it and its neighbours.
    padded = np.pad(
        places.reshape(*geometry.shape, 2), ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd"
    )
    corners = (padded[1:, 1:] + padded[1:, :-1] + padded[:-1, 1:] + padded[:-1, :-1]) / 4
    rows, columns = corners.shape[:2]
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    cells = (("quad", first + np.array([0, 1, columns + 1, columns])),)
    return Mesh(axes, places, vertices=corners.reshape(-1, 2), cells=cells)
