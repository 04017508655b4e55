"""Which filler suits the data, and how its readings are hidden."""

import numpy as np
from scipy.spatial import KDTree

from uq_core.arrays import Array, scattered
from uq_core.data.geometry import Geometry, Grid, unit_coordinates
from uq_core.models import Frame
from uq_files.field.space import on_the_map
from uq_files.filling.autoregression import Linked
from uq_files.filling.guess import Filler
from uq_files.filling.hiding import shifted_in_space, shifted_in_time
from uq_files.filling.kriging import Places
from uq_files.filling.movie import Movie
from uq_files.filling.survey import Survey
from uq_files.filling.trials import Plan

_STRETCHES = 36
# An autoregression links each pair of points, so its time and memory go with their square.
_MOST_LINKED_POINTS = 256
_MOST_PAIRS_AND_STEPS = 2e8
_ALWAYS_LINKED = 16
_LEAST_STEPS = 12
_SHORT = 30
_AROUND = 4


def places_of(geometry: Geometry | None) -> Places | None:
    """None where the points have only names or no order."""
    if geometry is None or geometry.points < 2:
        return None
    if isinstance(geometry, Grid) and geometry.names is not None:
        return None
    mapped = on_the_map(geometry)
    coordinates = mapped.coordinates
    frame = Frame.fit(coordinates, mapped.axes)
    return Places(frame.features(coordinates), frame.axes, unit_coordinates(geometry))


def plan_in_time(values: Array, places: Places | None, terms: Array, learning: Array) -> Plan:
    """For a record in which every point has a reading."""
    steps, points = values.shape
    gaps = np.isnan(values)
    small = points <= _MOST_LINKED_POINTS and steps * points**2 <= _MOST_PAIRS_AND_STEPS
    suits = points <= _ALWAYS_LINKED or (small and steps >= 2 * points)
    linked = suits and steps >= _LEAST_STEPS
    filler: Filler = Linked(terms, learning) if linked else Movie(places, terms, learning)
    stretches = _stretches(steps)[:, None] if steps >= _LEAST_STEPS else _stretches(points)
    # In a short record, a point with one more gap has much less of a past than the real gaps have.
    positions = places.positions if places and steps < _SHORT and not suits else None
    return Plan(filler, shifted_in_time(gaps, ~gaps & learning[:, None], positions), stretches)


def plan_in_space(values: Array, places: Places, learning: Array) -> Plan:
    """For the points that have no reading at all."""
    known = ~np.isnan(values)
    positions = places.positions
    unseen = np.asarray(~known.any(axis=0))
    masks = shifted_in_space(unseen, known & learning[:, None], positions)
    centres = positions[scattered(len(positions), _STRETCHES)]
    regions = KDTree(centres).query(positions)[1]
    return Plan(Survey(places, places.around(_AROUND), learning), masks, regions)


def _stretches(count: int) -> Array:
    return np.arange(count) * min(_STRETCHES, count) // count
