"""Plants with a smooth difference from a world, and the run as adapted to each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import uq_core as uq

from ..interfaces import Answer, answer_of, new_file
from ..registry import Registry
from ..timeline import Timeline
from ..training import Trained
from ..truths import Parcel

GIVEN = Registry()
LOGS = Registry()
LEARNT = range(40, 240)
JUDGED = range(250, 350)
_WAVES = 4


@GIVEN.add(lambda world: len(world.sites) >= 4 and world.residual < 1, weight=2)
def the_log_alone(timeline, rng):
    return None


def _parcel(timeline: Timeline, seen: np.ndarray, probes: bool):
    """The truths that are marked in (windows, points)."""
    world = timeline.world
    values = timeline.fields[LEARNT] if world.dated else timeline.truth(LEARNT)
    values = np.where(seen[..., None], values[:, : world.places.count], np.nan)
    return Parcel(timeline, LEARNT, values, world.dated, probes).truth()


@GIVEN.add(lambda world: world.sites and (world.dated or len(world.leads) < 2), weight=2)
def three_probes(timeline, rng):
    points = timeline.world.places.count
    seen = np.isin(np.arange(points), rng.choice(points, 3, replace=False))
    return _parcel(timeline, np.tile(seen, (len(LEARNT), 1)), probes=True)


@GIVEN.add(weight=2)
def twelve_fields(timeline, rng):
    seen = np.zeros((len(LEARNT), timeline.world.places.count), dtype=bool)
    seen[5 + rng.choice(len(LEARNT) - 5, 12, replace=False)] = True
    return _parcel(timeline, seen, probes=False)


@GIVEN.add()
def many_fields_with_gaps(timeline, rng):
    seen = rng.random((len(LEARNT), timeline.world.places.count)) > 0.2
    return _parcel(timeline, seen, probes=False)


@LOGS.add(weight=4)
def a_sound_log(timeline, rng):
    pass


@LOGS.add(lambda world: len(world.sites) >= 5 and not world.decades)
def a_dead_sensor(timeline, rng):
    timeline.readings[:, rng.integers(timeline.readings.shape[1])] = np.nan


@LOGS.add(lambda world: len(world.sites) >= 5 and world.residual < 1)
def gaps_in_the_log(timeline, rng):
    learnt = timeline.readings[timeline.steps(LEARNT)]
    learnt[rng.random(learnt.shape) < 0.1 / learnt.shape[1]] = np.nan


@LOGS.add(lambda world: len(world.sites) >= 5 and world.residual < 1 and not world.decades)
def a_biased_sensor(timeline, rng):
    sensor = rng.integers(timeline.readings.shape[1])
    timeline.readings[:, sensor] += 0.3 * timeline.trained.readings[:, sensor].std()


@dataclass
class Adapted:
    """One plant, with what was given to `adapt` and what came of it."""

    timeline: Timeline
    truth: object
    sensor: uq.VirtualSensor

    @classmethod
    def of(cls, trained: Trained, size: float, given, log, rng) -> "Adapted":
        """The difference is about `size` times the field's spread, and follows the first driver."""
        timeline = Timeline(trained, JUDGED.stop, rng)
        places = trained.world.places.scaled
        phases = places @ rng.normal(0, 2, (places.shape[1], _WAVES)) + rng.uniform(0, 7, _WAVES)
        pattern = np.cos(phases).sum(axis=1) / np.sqrt(_WAVES / 2)
        plant = timeline.plant
        spread = trained.world.linear(trained.fields).std(axis=0)
        plant.shift += size * spread * pattern[:, None] * (1 + 0.2 * plant.drivers[:, :1, None])
        timeline.measure()
        log(timeline, rng)
        truth = given(timeline, rng)
        out = new_file(trained.sensor, "adapted")
        sensor = uq.adapt(trained.sensor, timeline.log(LEARNT, 0), truth, out=out)
        return cls(timeline, truth, sensor)

    @cached_property
    def readings(self):
        return self.timeline.log(JUDGED, 0)

    @cached_property
    def fields(self) -> np.ndarray:
        return self.timeline.truth(JUDGED)[:, : self.timeline.world.places.count]

    @cached_property
    def answer(self) -> Answer:
        return answer_of(self.sensor.predict(self.readings))
