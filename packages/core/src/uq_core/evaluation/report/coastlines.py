"""The world's coastlines.

coastlines.npz holds Natural Earth's 1:50m land boundary, version 4.1.0, which is in the public
domain. It was read from the package world-atlas 2.0.2 and rounded to 0.01 degrees. `steps` are the
differences between successive (longitude, latitude) points, in hundredths of a degree, and
`starts` are the points at which a new line begins.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from uq_core.arrays import Array

_DETAIL = 700  # cells across a map, within which a line needs no more than one point


@cache
def _world() -> Array:
    with (files(__package__) / "coastlines.npz").open("rb") as file, np.load(file) as stored:
        points = np.cumsum(stored["steps"], axis=1).T / 100
        return np.insert(points, stored["starts"], np.nan, axis=0)


def coastlines(west: float, east: float, south: float, north: float) -> Array:
    """Return the (points, 2) longitudes and latitudes near this box, with NaN between lines."""
    gap = np.full((1, 2), np.nan)
    turns = [turn for turn in (-360, 0, 360) if turn - 180 < east and turn + 180 > west]
    points = np.concatenate([gap, *(np.vstack([_world() + np.array([t, 0]), gap]) for t in turns)])
    beyond = (points < [west - 2, south - 2]) | (points > [east + 2, north + 2])
    points[beyond.any(axis=1)] = np.nan
    cells = np.nan_to_num(np.round(points * _DETAIL / (east - west)), nan=0.5)
    return points[np.diff(cells, axis=0, prepend=np.inf).any(axis=1)]
