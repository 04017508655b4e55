"""The built-in dose model: effective dose rate at sea level, from W and the cutoff rigidity.

Its constants are a least-squares fit to maps from PARMA 4.10 (Sato 2015, 2016) for W of 0 to 200.
"""

from datetime import datetime

import numpy as np
import ppigrf
from scipy.interpolate import RectBivariateSpline

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, latitude_longitude_grid

UNITS = "uSv/h"
ACTIVITY_RANGE = (-50.0, 250.0)  # beyond this, the formula has nothing to stand on

_RADIUS_KM = 6371.2 + 3000  # high enough that local anomalies fade, as they do for cosmic rays
_GV_PER_NT = 1.628e-3
_EPOCH = datetime(2010, 1, 1)


def global_grid(stride: int = 1) -> Grid:
    return latitude_longitude_grid(np.arange(-90.0, 91, stride), np.arange(-180.0, 181, stride))


def cutoff_rigidity(grid: Grid) -> Array:
    """Return the vertical cutoff in GV at each point, from the IGRF field."""
    # The field is smooth at this height, so a spline through every fifth degree is enough.
    latitudes, longitudes = global_grid(5).ticks
    colatitudes = np.clip(90 - latitudes, 1e-3, 180 - 1e-3)[:, None]
    up, south, east = ppigrf.igrf_gc(_RADIUS_KM, colatitudes, longitudes, _EPOCH)
    horizontal = np.hypot(south[0], east[0])
    cutoff = _GV_PER_NT * horizontal / (1 + (up[0] / (2 * horizontal)) ** 2) ** 1.5
    return RectBivariateSpline(latitudes, longitudes, cutoff)(*grid.ticks).clip(min=0).ravel()


def dose_fields(activity: Array, grid: Grid) -> Fields:
    """One map for each W. They are computed when read, so they take no memory."""
    cutoff = cutoff_rigidity(grid)
    quiet = 0.022418 + 0.015937 / (1 + (cutoff / 14.26) ** 1.664)
    exposure = 1 / (1 + (cutoff / 14.53) ** 1.293)
    modulation = 1.0015e-5 * activity + 2.3376e-7 * activity**2

    def read(days: Array, points: slice) -> Array:
        maps = np.multiply.outer(-modulation[days], exposure[points])
        maps += quiet[points]
        return maps[..., None]

    return Fields(read, np.arange(len(activity)), grid.points, 1, np.dtype(np.float32))
