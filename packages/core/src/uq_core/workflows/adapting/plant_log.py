"""Which windows of a plant's log to learn from, and how to check the plant's readings from now."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories
from uq_core.data.task import Observations
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.cross_check import CrossCheck
from uq_core.sensor.promise.verification import LEAST_SHARE, against_the_log
from uq_core.sensor.run import Run
from uq_core.workflows.adapting.gaps import LEAST_WINDOWS, Gaps

_MOST_UNUSUAL = 0.05


@dataclass(frozen=True, eq=False)
class PlantLog:
    """A log, with the checks that suit its plant."""

    gaps: Gaps
    sound: Array  # the numbers of the windows that have no fault, and no gap that stays
    agrees: bool  # with the training data, as far as it can be tested
    check: InputCheck
    cross_check: CrossCheck | None

    @classmethod
    def of(cls, run: Run, observed: Observations) -> "PlantLog":
        """A log that disagrees with the training data sets the checks, if it is long enough."""
        check = run.trained.predictor.check
        cross = run.trained.cross_check
        gaps = Gaps.find(run, observed)
        sound = gaps.usable
        own = gaps.observed.take(sound)
        filled = gaps.filled(sound, check).inputs
        judged = replace(own, inputs=np.where(gaps.dead, np.nan, filled))
        unusual = _unusual(check, judged)
        rejected = np.array([reason is not None for reason in against_the_log(run, judged)])
        agrees = bool(np.mean(unusual | rejected) <= _MOST_UNUSUAL)
        if agrees:
            sound = sound[~unusual]
        if len(sound) < LEAST_WINDOWS or not isinstance(check.kind, Histories):
            return cls(gaps, sound, agrees, check, cross)
        if not agrees:
            check = _learnt(check, np.where(gaps.dead, filled, own.inputs), own.repeats)
            findings = check.apply(own.inputs, own.repeats)[1]
            sound = sound[[not finding.faulty for finding in findings]]
        if not agrees or _barely_passes(cross, judged.inputs):
            windows = _as_if_read(gaps, sound, check)
            cross = CrossCheck.fit(windows, check.measured, observed.in_order)
        return cls(gaps, sound, agrees, check, cross)


def _barely_passes(cross: CrossCheck | None, windows: Array) -> bool:
    """A log that escapes rejection only for want of evidence would be rejected as it goes on."""
    if cross is None:
        return False
    return bool((np.abs(cross.errors(windows)) > 1).mean(axis=0).max() > 1 - LEAST_SHARE)


def _unusual(check: InputCheck, observed: Observations) -> Array:
    findings = check.apply(observed.inputs, observed.repeats, believe=True)[1]
    return np.array([finding.score > 1 for finding in findings])


def _learnt(old: InputCheck, inputs: Array, repeats: Array | None) -> InputCheck:
    """A plant's faults must not become its habits: wild and repeated readings stay faults."""
    learnt = InputCheck.fit(old.kind, inputs, repeats)
    tolerances = replace(learnt.tolerances, repeats=old.tolerances.repeats)
    both = np.concatenate([old.ranges.extremes, learnt.ranges.extremes])
    ranges = replace(old.ranges, extremes=np.array([both.min(axis=0), both.max(axis=0)]))
    return replace(learnt, ranges=ranges, tolerances=tolerances, filling=old.filling)


def _as_if_read(gaps: Gaps, rows: Array, check: InputCheck) -> Array:
    """Filled readings get the scatter of real ones, or the sensors would seem to agree too well."""
    inputs = gaps.filled(rows, check).inputs
    relations = check.relations
    scatter = relations.spread * np.sqrt((1 - relations.explained(~gaps.dead)).clip(min=0))
    noise = scatter * np.random.default_rng(0).standard_normal(inputs.shape)
    return gaps.silenced(inputs + noise * np.isnan(gaps.observed.inputs[rows]))
