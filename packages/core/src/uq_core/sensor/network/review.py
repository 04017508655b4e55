"""What a network's readings say for and against its promise."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.network import Places, Reports
from uq_core.data.task import Observations
from uq_core.inputs.checking import Finding
from uq_core.models.kriging.conditioning import MOST_EXACT, by_distance
from uq_core.models.kriging.process import standing_still, step_means
from uq_core.sensor.network.network_run import NetworkRun
from uq_core.sensor.network.screening import screen, shared_repeats

RECENT_STEPS = 30
_LEAST_RECENT = 100  # readings
_MOST_NAMED = 10


def reports_of(observed: Observations) -> Reports:
    """A reading whose covariates are not known cannot be used."""
    assert observed.stations is not None
    reports = Reports(observed.inputs[:, 0], observed.stations)
    return reports.without(~observed.stations.described())


class Review:
    """All that the readings of some steps show, before any place is asked about."""

    def __init__(self, run: NetworkRun, observed: Observations) -> None:
        self.run = run
        self.observed = observed
        self.given = given = reports_of(observed)
        self.names = given.stations.names or ()
        repeats = np.zeros(given.values.shape) if observed.repeats is None else observed.repeats
        self.frozen = shared_repeats(given.values, repeats) > run.usual.repeats[1]
        self.stuck = (repeats > run.usual.repeats[0]) & ~self.frozen[:, None]
        self.impossible = run.layout.beyond_bounds(given.values)
        unbelieved = self.stuck | self.impossible
        self.screened = screen(run.model, given.without(unbelieved), float(run.usual.surprise))
        self.posterior = self.screened.posterior
        self.aside = unbelieved | self.screened.disagreeing
        self.counts = np.count_nonzero(~np.isnan(self.posterior.reports.values), axis=1)

    def misses(self) -> Array:
        """(steps, stations): the readings that a band made without them would have missed."""
        return self.posterior.scores() > self.run.threshold

    def p_values(self) -> Array:
        """(steps,): the share of the record's steps that held as surprising a reading."""
        known = self.run.usual.surprises
        return 1 - np.searchsorted(known, self.screened.largest) / (len(known) + 1)

    def findings(self) -> list[Finding]:
        """For each step. Only the run's own stations can be missing."""
        missing = np.isnan(self.given.values) & (self.given.stations.numbers >= 0)
        expected = self.run.model.scales.power.inverse(self.screened.expected)
        return [
            Finding(
                missing=tuple(np.flatnonzero(missing[step]).tolist()),
                faulty=tuple(np.flatnonzero(self.aside[step]).tolist()),
                usable=bool(self.counts[step]),
                expected={
                    self.names[at]: (float(self.given.values[step, at]), float(expected[step, at]))
                    for at in np.flatnonzero(self.screened.disagreeing[step])
                },
            )
            for step in range(len(missing))
        ]

    def of_steps(self, recent: deque[tuple[int, int]]) -> Iterator[list[Reason]]:
        """Yield what speaks against each step as a whole. `recent` carries on the running count."""
        usual = self.run.usual
        levels = step_means(self.posterior.reports.values)[:, 0]
        unusual = (levels < usual.levels[0]) | (levels > usual.levels[1])
        unusual |= self.posterior.amplitudes[:, 0] > usual.amplitude
        unusual |= self.screened.left > usual.surprise
        varying = self.given.stations.varying
        beyond = ((varying < usual.varying[0]) | (varying > usual.varying[1])).any(axis=2)
        unusual |= (beyond & ~np.isnan(self.given.values)).any(axis=1)
        partial = self.observed.partial
        for step, missed in enumerate(self.misses().sum(axis=1).tolist()):
            count = int(self.counts[step])
            recent.append((missed, count))
            found = {
                Cause.TOO_LITTLE_LEFT: count < usual.fewest,
                Cause.FROZEN: self.frozen[step],
                Cause.UNUSUAL_INPUT: count and unusual[step],
            }
            reasons = [Reason(cause) for cause, holds in found.items() if holds]
            if partial is not None and partial[step].any():
                reasons.append(Reason(Cause.PARTLY_LOGGED, self.named(partial[step, 0])))
            yield [*reasons, *_low_coverage(recent, self.run.alpha)]

    def named(self, marks: Array) -> tuple[str, ...]:
        """The first few of the marked stations."""
        numbers = np.flatnonzero(marks)
        more = [f"{len(numbers) - _MOST_NAMED} more"] if len(numbers) > _MOST_NAMED else []
        return (*(self.names[at] for at in numbers[:_MOST_NAMED]), *more)

    def near(self, marks: Array, places: Places, reaches: float) -> Array:
        """(steps, places): whether a marked station lies within so many reaches."""
        scales = self.run.model.scales
        axes = scales.frame.axes
        positions = scales.frame.positions(places.columns[0])
        marked = replace(self.posterior.reports, values=np.where(marks, 0.0, np.nan))
        found = np.zeros((len(marks), len(places)), dtype=bool)
        distance = reaches * self.run.usual.reach
        for steps, used in standing_still(marked):
            sites = marked.stations.at_steps(steps).columns[0, used, :axes]
            present = marks[steps, used].astype(np.float32)
            for part in row_blocks(len(places), min(len(used), MOST_EXACT)):
                within = by_distance(sites, positions[part], lambda away: away <= distance)
                found[steps, part] = present @ within.astype(np.float32) > 0
        return found


def _low_coverage(recent: deque[tuple[int, int]], alpha: float) -> Iterator[Reason]:
    missed, count = map(sum, zip(*recent, strict=True))
    if count >= _LEAST_RECENT and missed > count * min(max(3 * alpha, alpha + 0.1), alpha + 0.25):
        facts = {"coverage": 1 - missed / count, "target": 100 * (1 - alpha)}
        yield Reason(Cause.LOW_COVERAGE, facts=facts)
