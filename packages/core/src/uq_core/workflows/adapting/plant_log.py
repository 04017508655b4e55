"""Which windows of a plant's log to learn from, and how to check the plant's readings from now."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.cross_check import CrossCheck
from uq_core.sensor.promise.verification import against_the_log, frozen_sensors
from uq_core.sensor.run import Run

LEAST_WINDOWS = 100  # from which to learn how a plant's sensors agree
_MOST_UNUSUAL = 0.05


@dataclass(frozen=True, eq=False)
class PlantLog:
    """A log, with the checks that suit its plant."""

    observed: Observations
    sound: Array  # the numbers of the windows that have no gap and no fault
    agrees: bool  # with the training data, as far as it can be tested
    check: InputCheck
    cross_check: CrossCheck | None

    @classmethod
    def of(cls, run: Run, observed: Observations) -> "PlantLog":
        """A log that disagrees with the training data sets the checks, if it is long enough."""
        check = run.trained.predictor.check
        cross = run.trained.cross_check
        if observed.inputs.shape[1:] != check.kind.shape:
            raise InputError("A run adapts only to inputs at its own resolution.")
        sound = _without_faults(run, observed)
        own = observed.take(sound)
        unusual = _unusual(check, own)
        rejected = np.array([reason is not None for reason in against_the_log(run, own)])
        if np.mean(unusual | rejected) <= _MOST_UNUSUAL:
            return cls(observed, sound[~unusual], True, check, cross)
        if len(sound) < LEAST_WINDOWS or not isinstance(check.kind, Histories):
            return cls(observed, sound, False, check, cross)
        learnt = InputCheck.fit(check.kind, own.inputs, own.repeats)
        # A plant's faults must not become its habits: wild and repeated readings stay faults.
        tolerances = replace(learnt.tolerances, repeats=check.tolerances.repeats)
        both = np.concatenate([check.ranges.extremes, learnt.ranges.extremes])
        ranges = replace(check.ranges, extremes=np.array([both.min(axis=0), both.max(axis=0)]))
        learnt = replace(learnt, ranges=ranges, tolerances=tolerances, filling=check.filling)
        findings = learnt.apply(own.inputs, own.repeats)[1]
        sound = sound[[not finding.faulty for finding in findings]]
        cross = CrossCheck.fit(observed.inputs[sound], check.measured, observed.in_order)
        return cls(observed, sound, False, learnt, cross)


def _unusual(check: InputCheck, observed: Observations) -> Array:
    findings = check.apply(observed.inputs, observed.repeats, believe=True)[1]
    return np.array([finding.score > 1 for finding in findings])


def _without_faults(run: Run, observed: Observations) -> Array:
    check = run.trained.predictor.check
    windows = observed.inputs.reshape(len(observed), -1, len(check.names))
    faults = {
        "has gaps": np.isnan(windows).any(axis=1),
        "is far outside the training range": check.ranges.outside(windows).any(axis=1),
    }
    if check.measured.any():
        faults["keeps repeating its reading"] = frozen_sensors(run, observed)
    if observed.partial is not None:
        faults["is only partly logged"] = observed.partial.any(axis=1)
    sound = np.flatnonzero(~np.any(list(faults.values()), axis=(0, 2)))
    if len(sound) >= min(LEAST_WINDOWS, len(observed) / 2):
        return sound
    fault, marks = max(faults.items(), key=lambda pair: pair[1].sum(axis=0).max())
    counts = marks.sum(axis=0)
    raise InputError(
        f"{check.names[counts.argmax()]} {fault} in {counts.max():,} of the log's "
        f"{len(observed):,} windows, which leaves {len(sound):,} to learn from. Give a period in "
        "which every sensor works."
    )
