"""Where in the field a run's sensors sit, and so what a test of its log can feel."""

from collections.abc import Sequence

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.geometry import point_name
from uq_core.data.smoothness import Whereabouts, correlation, nearest_correlation, spread_out
from uq_core.sensor.run import Run

# A place is tested if the test would notice a patch there of this length, as a share of the
# field's diagonal, whose peak is so many times the reach of a sensor's or a probe's band.
_PATCH = 0.1
_PEAK = 2.0
_MOST_REGIONS = 4
_REGIONS_APART = 0.3


def sensor_places(run: Run) -> Array:
    """(sensors,): the value of the flattened field that each reads, or -1 if that is not known."""
    layout = run.trained.layout
    kind = layout.inputs
    places = np.full(len(kind.channels), -1)
    if (own := run.safeguards.own) is not None:
        places[own.sensors] = own.places
    # A forecast holds no present value, so its first lead stands in.
    for at, position in enumerate(kind.positions if kind.leads else ()):
        point = np.abs(layout.geometry.coordinates - position).sum(axis=1).argmin()
        alike = [channel.units == kind.channels[at].units for channel in layout.channels]
        if any(alike):
            places[at] = point * len(alike) + alike.index(True)
    return places


def untested(run: Run, probes: Sequence[int]) -> tuple[float, tuple[str, ...]]:
    """The share of the field that neither the sensors nor these places test, and its regions."""
    marks = _unfelt(run, np.array(probes, dtype=int))
    weights = run.calibration.score.weights
    return float(weights[marks].sum() / weights.sum()), _regions_of(run, marks)


def _unfelt(run: Run, probes: Array) -> Array:
    """(points, channels): where a local difference would move no sensor or probe out of its band.

    `probes` holds places in the flattened field.
    """
    where = Whereabouts.of(run.trained.layout)
    places = sensor_places(run)
    response = np.empty((len(places), 0))
    if (cross := run.trained.cross_check) is not None:
        tested = ~np.isnan(cross.reach)
        response = cross.weights.sum(axis=0)[:, tested]
    response = response[places >= 0]
    counted = run.calibration.score.counted
    centres = where.at(np.arange(counted.size))
    felt = nearest_correlation(centres, where.at(probes), _PATCH)
    for block in row_blocks(counted.size, len(places)):
        by_sensors = correlation(centres[block], where.at(places[places >= 0]), _PATCH) @ response
        felt[block] = np.maximum(felt[block], np.abs(by_sensors).max(axis=1, initial=0))
    return counted & (_PEAK * felt.reshape(counted.shape) < 1)


def _regions_of(run: Run, marks: Array) -> tuple[str, ...]:
    """Name the middles of the few largest regions of marked (points, channels)."""
    layout = run.trained.layout
    points = np.flatnonzero(marks.any(axis=1))
    positions = Whereabouts.of(layout).coordinates[points]
    some = spread_out(positions, 400)
    near = correlation(positions[some], positions[some], _REGIONS_APART)
    left = np.ones(len(some))
    middles: list[str] = []
    while len(middles) < _MOST_REGIONS and left.any():
        middle = int(np.argmax(near @ left * left))
        middles.append(point_name(layout.geometry, int(points[some[middle]])))
        left[near[middle] > 0.5] = 0
    return tuple(middles)
