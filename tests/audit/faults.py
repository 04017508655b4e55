"""What can go wrong in service. Each fault edits some steps of a timeline, and says what it did.

The sizes are in errors of the least-squares reference, so that they suit every world.
"""

from dataclasses import dataclass

import numpy as np

from .registry import Registry, pick
from .timeline import PRELUDE
from .training import spoil_test_period

PLANT_FAULTS = Registry()
SENSOR_FAULTS = Registry()
EVERYWHERE, NOWHERE = np.True_, np.False_


@dataclass
class Effect:
    """What the checks must know in order to be fair."""

    harms: np.ndarray = NOWHERE  # the places where the calibrated band need not cover
    sensed: bool = True  # it shows in the readings, if perhaps too little to be felt
    plain: bool = False  # the readings show it beyond doubt
    steady: bool = True  # truths can teach its size
    gross: bool = False  # any probe at a harmed place shows it
    moves_extremes: bool = False  # even where it harms no place
    benign: bool = False  # service should go on within the promise


def _has_sensors(world):
    return len(world.sites) > 1


def _error(timeline) -> np.ndarray:
    """(places, channels). At a sensor the error is near 0, so the median is the least."""
    error = timeline.trained.reference.field_error()
    return np.maximum(error, np.median(error))


def _region(timeline, rng) -> np.ndarray:
    places = timeline.world.places
    return places.around(rng.integers(places.count), pick(rng, [1, 1, 2, 4]))


def _limited(timeline, shift: np.ndarray) -> np.ndarray:
    """A truth that is five times off would rightly be refused as a slip."""
    return np.clip(shift, -1, 1) if timeline.world.decades else np.clip(shift, -40, 40)


@PLANT_FAULTS.add(weight=4)
def regional_bias(timeline, steps, rng):
    region, size = _region(timeline, rng), pick(rng, [-12, 6, 12, 50])
    timeline.plant.unseen[steps, region] += _limited(timeline, size * _error(timeline)[region])
    return Effect(region, sensed=False, gross=not timeline.world.decades)


@PLANT_FAULTS.add(weight=2)
def whole_field_bias(timeline, steps, rng):
    size = pick(rng, [-3, 1, 2, 8])
    timeline.plant.unseen[steps] += _limited(timeline, size * _error(timeline))
    return Effect(EVERYWHERE, sensed=False, gross=size > 5 and not timeline.world.decades)


@PLANT_FAULTS.add(weight=2)
def rough_away_from_sensors(timeline, steps, rng):
    plant, size = timeline.plant, pick(rng, [2, 5])
    rough = size * _error(timeline) * plant.residual[steps] / timeline.world.residual
    rough[:, timeline.world.sites] = 0
    plant.unseen[steps] += _limited(timeline, rough)
    return Effect(EVERYWHERE, sensed=False)


@PLANT_FAULTS.add()
def rough_spell(timeline, steps, rng):
    timeline.plant.residual[steps] *= pick(rng, [2, 3, 8])
    return Effect(EVERYWHERE)


@PLANT_FAULTS.add(weight=2)
def calm_spell(timeline, steps, rng):
    timeline.plant.residual[steps] *= 0.15
    return Effect(moves_extremes=True)


@PLANT_FAULTS.add(_has_sensors, weight=2)
def warm_spot_at_a_sensor(timeline, steps, rng):
    world = timeline.world
    region = world.places.around(pick(rng, world.sites), pick(rng, [1, 3]))
    size = pick(rng, [4, 8, 20])
    timeline.plant.shift[steps, region] += _limited(timeline, size * _error(timeline)[region])
    # The model spreads one odd reading over the whole field.
    return Effect(EVERYWHERE)


@PLANT_FAULTS.add(_has_sensors, weight=3)
def unlike_plant(timeline, steps, rng):
    """A shape that no driver has, and that is mostly too small to alarm in any one window."""
    scaled = timeline.world.places.scaled
    shape = np.sin(scaled @ rng.uniform(5, 9, scaled.shape[1]) + rng.uniform(0, 6))
    size = pick(rng, [2.5, 3.5, 5])
    timeline.plant.shift[steps] += _limited(timeline, size * shape[:, None] * _error(timeline))
    return Effect(EVERYWHERE)


@PLANT_FAULTS.add(lambda world: world.bound, weight=4)
def beyond_the_bound(timeline, steps, rng):
    """The whole plant stands on the far side of a value that training data never crossed."""
    world, plant = timeline.world, timeline.plant
    usual = plant.fields()[0][steps]
    beyond = pick(rng, [3, 8, 20]) * (1 if world.ceiling else -1)
    plant.shift[steps] += world.bound + beyond + 0.2 * plant.residual[steps] - usual
    return Effect(EVERYWHERE, plain=True)


@PLANT_FAULTS.add(lambda world: world.test_fault, weight=10)
def as_in_the_test_period(timeline, steps, rng):
    """The run was saved knowing of this fault, if it comes alone and before any sound truths."""
    known = steps.start == PRELUDE and not timeline.plant.unseen[steps].any()
    spoil_test_period(timeline.world, timeline.plant, steps)
    return Effect(NOWHERE if known else EVERYWHERE, sensed=False)


def _sensor(timeline, rng) -> int:
    return int(rng.integers(timeline.readings.shape[1]))


@SENSOR_FAULTS.add(_has_sensors, weight=5)
def dead_sensor(timeline, steps, rng):
    timeline.readings[steps, _sensor(timeline, rng)] = np.nan
    return Effect(benign=True)


@SENSOR_FAULTS.add(_has_sensors)
def stuck_sensor(timeline, steps, rng):
    sensor = _sensor(timeline, rng)
    timeline.readings[steps, sensor] = timeline.readings[steps.start, sensor]
    timeline.cycling[steps, sensor] = 0
    return Effect(EVERYWHERE, steady=False)


@SENSOR_FAULTS.add(_has_sensors)
def offset_sensor(timeline, steps, rng):
    sensor, size = _sensor(timeline, rng), pick(rng, [-4, 3, 4, 15])
    offset = _limited(timeline, size * timeline.trained.reference.sensor_error(sensor))
    readings = timeline.readings[steps, sensor]
    readings[:] = timeline.world.shifted(readings, offset)
    return Effect(EVERYWHERE)


@SENSOR_FAULTS.add(lambda world: _has_sensors(world) and not world.decades)
def spiking_sensor(timeline, steps, rng):
    """The spikes are far outside the training range, which must always raise an alarm."""
    sensor, spiked = _sensor(timeline, rng), np.arange(steps.start, steps.stop)[::13]
    timeline.readings[spiked, sensor] += 4 * np.ptp(timeline.trained.readings[:, sensor]) + 1
    return Effect()


@SENSOR_FAULTS.add(lambda world: _has_sensors(world) and not world.rounding, weight=1.5)
def frozen_logger(timeline, steps, rng):
    # Readings at a bound repeat in sound service too, so the logger freezes at ordinary values.
    timeline.readings[steps] = np.median(timeline.trained.reference.readings, axis=0)
    timeline.cycling[steps] = 0
    if timeline.world.ceiling:
        return Effect(EVERYWHERE, steady=False)
    timeline.doubtful[steps.start + 40 * timeline.stride : steps.stop] = True
    return Effect(EVERYWHERE, plain=True, steady=False)


@SENSOR_FAULTS.add(lambda world: world.fine_step, weight=10)
def partly_logged_steps(timeline, steps, rng):
    partly = np.arange(steps.start, steps.stop)[rng.integers(4) :: 4]
    timeline.logged[partly] = pick(rng, [0.55, 0.7])
    timeline.doubtful[partly] = True
    return Effect()


@SENSOR_FAULTS.add(lambda world: world.control, weight=5)
def only_controls(timeline, steps, rng):
    silent = slice(steps.stop - pick(rng, [15, 40]), steps.stop)
    timeline.readings[silent] = np.nan
    return Effect()
