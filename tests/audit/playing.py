"""Playing a story on a copy of a trained run."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

import uq_core as uq

from .interfaces import Answer, answer_of, predict
from .knowledge import Knowledge
from .stories import SETTLING, Spell, Story, Supply
from .timeline import Timeline
from .training import Trained, copy_of
from .truths import Parcel, plainly

_ROUTED = 6  # truths of a spell that take its route, since some routes are slow


class Play:
    """A story in progress. The checks look at it after each spell.

    `sensor` gets the story as drawn, and `untouched` gets no truth. `twin` is a copy that is made
    before a spell's last truths, and gets them in the plainest way.
    """

    def __init__(self, trained: Trained, story: Story, rng: np.random.Generator) -> None:
        self.trained, self.world, self.story = trained, trained.world, story
        self.sensor, self.untouched = copy_of(trained.sensor), copy_of(trained.sensor)
        self.timeline = Timeline(trained, story.windows, rng)
        self._effects = [self._strike(fault) for fault in story.plant_faults]
        self.timeline.measure()
        self._effects += [self._strike(fault) for fault in story.sensor_faults]
        self.knowledge = Knowledge(self.timeline)

    def spells(self) -> Iterator[Spell]:
        """Play each spell, and yield it for the checks."""
        faults = self.story.plant_faults + self.story.sensor_faults
        for spell in self.story.spells:
            self.spell, rng = spell, np.random.default_rng(spell.seed)
            in_force = [at for at, fault in enumerate(faults) if spell.number in fault.spells]
            self.knowledge.begin(spell, {at: self._effects[at] for at in in_force})
            self.twin = None
            if not self.world.dated and not (spell.supply and spell.supply.predicted_first):
                self._let_time_pass()
            if spell.supply:
                self._deliver(spell.supply, rng)
            self.truths_before_operation = self.sensor.drift.updates
            if spell.operation:
                spell.operation(self)
            self.readings = self.timeline.log(spell.judged, spell.history)
            self.band = self.sensor.predict(self.readings)
            self.answer = self.judged(answer_of(self.band))
            vars(self).pop("settled", None)
            yield spell

    @cached_property
    def settled(self) -> Answer:
        """The answer to `readings` on asking again. Undated truths age as windows are predicted."""
        if self.knowledge.undated_truths:
            return predict(self.sensor, self.readings)
        return answer_of(self.band)

    @property
    def truth(self) -> np.ndarray:
        """Of the judged windows, at the run's own points and between them."""
        return self.timeline.truth(self.spell.judged)

    def judged(self, answer: Answer) -> Answer:
        """Leave out the windows that were sent only as history."""
        return self._of(answer, self.spell.judged)

    def spare(self) -> uq.VirtualSensor:
        """A copy for a check that would otherwise add to the history."""
        return copy_of(self.sensor)

    def _of(self, answer: Answer, windows: range) -> Answer:
        if answer.times is None:
            return answer
        return answer.at(self.timeline.times[windows.start : windows.stop])

    def _strike(self, fault):
        steps = self.timeline.steps(fault.windows)
        return fault.entry(self.timeline, steps, np.random.default_rng(fault.seed))

    def _let_time_pass(self) -> None:
        """Without dates, a narrowing fades only as windows are predicted."""
        if self.knowledge.outcomes:
            self.sensor.predict(self.timeline.array(self.spell.settling))

    def _deliver(self, supply: Supply, rng: np.random.Generator) -> None:
        timeline, points = self.timeline, self.world.places.count
        observed = supply.form(points, self.knowledge.harmed[:points], SETTLING, rng)
        # An undated window is known by its readings, so a repeat corrects the earlier one's truth.
        readings = np.nan_to_num(timeline.array(self.spell.settling))
        distinct = supply.dated or len(np.unique(readings, axis=0)) == SETTLING
        for start in range(0, SETTLING, supply.batch):
            windows = self.spell.settling[start : start + supply.batch]
            seen = observed[start : start + supply.batch, :, None]
            truth = timeline.truth(windows)[:, :points]
            outcomes = [None] * len(windows)
            if supply.predicted_first:
                # The truth is held against the band of the readings that come with it.
                readings = Parcel(timeline, windows, truth, supply.dated, False).readings()
                first = self._of(predict(self.sensor, readings), windows)
                missed = np.where(seen, first.misses(truth).reshape(truth.shape), np.nan)
                answered = missed[~np.isnan(first.mean).all(axis=1)]
                # A probe stands for itself, and a point of a field for the area around it.
                area = np.ones(points) if supply.probes else self.world.places.area
                outcomes = list(area @ np.nan_to_num(answered) / (area @ ~np.isnan(answered)))
            self.knowledge.outcomes += outcomes if distinct else [None] * len(outcomes)
            values = timeline.fields[windows, :points] if supply.dated else truth
            values = np.where(seen, values, np.nan)
            parcel = Parcel(timeline, windows, values, supply.dated, supply.probes)
            if windows.stop < self.spell.settling.stop:
                plainly(self.sensor, parcel)
        self._send_last(parcel, supply.route if distinct else plainly, rng)
        self.knowledge.observe(observed, supply.dated)

    def _send_last(self, parcel: Parcel, route: Callable, rng: np.random.Generator) -> None:
        """The spell's last truths take its route, since they bear most on the next bands."""
        plainly(self.sensor, parcel.part(0, -_ROUTED))
        self.twin = self.spare()
        plainly(self.twin, parcel.part(-_ROUTED))
        route(self.sensor, parcel.part(-_ROUTED), rng)
