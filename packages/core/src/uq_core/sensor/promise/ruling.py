"""The one place that decides whether the promise applies, for a window and for each of its values.

Predictions, decisions, files, the service and the export all show this result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.guarantee import Basis, Guarantee
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.series import repeats_within
from uq_core.data.task import Observations
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.promise.verification import against_the_log, frozen_sensors
from uq_core.sensor.run import Run
from uq_core.sensor.selecting.selections import Selection
from uq_core.sensor.selecting.stretches import stretches
from uq_core.sensor.truths.evidence import Standing

# These say that something is wrong now. The other causes say that too little is known.
_ALARMS = {
    *(Cause.SILENT, Cause.FROZEN, Cause.STUCK, Cause.OUTSIDE_OWN_BAND, Cause.BEYOND_BOUND),
    *(Cause.UNLIKE_PLANT, Cause.LOW_COVERAGE, Cause.KEEPS_MISSING),
}


@dataclass(frozen=True, eq=False)
class Ruling:
    """For one window."""

    guarantee: Guarantee  # for the values that are within the promise
    reasons: tuple[Reason, ...]
    status: str  # "ok", "degraded" or "suspect"
    promised: Array | bool  # for each output, as (points, channels), or for all of them

    @classmethod
    def of(cls, guarantee: Guarantee, reasons: Sequence[Reason], alarm: bool) -> "Ruling":
        """What these reasons leave of the guarantee. An `alarm` says that something is wrong."""
        status = "suspect" if alarm else "degraded" if reasons else "ok"
        return cls(guarantee, tuple(reasons), status, _promised(reasons))

    @property
    def within_promise(self) -> bool:
        return self.promised is True


def rule(
    run: Run,
    outcomes: Sequence[Outcome],
    from_log: Sequence[tuple[Reason, ...]],
    standings: Sequence[Standing],
    selection: Selection,
) -> list[Ruling]:
    """Weigh each window's readings, the log before it, the truths so far and the places."""
    known = zip(
        outcomes, from_log, _of_predictions(run, outcomes, standings), standings, strict=True
    )
    return [_ruling(run, *of_window, selection) for of_window in known]


def _ruling(
    run: Run,
    outcome: Outcome,
    from_log: tuple[Reason, ...],
    of_prediction: list[Reason],
    standing: Standing,
    selection: Selection,
) -> Ruling:
    reasons = [*_of_readings(outcome)]
    named = {reason.cause for reason in reasons}
    # The check of the readings has its own test of repeats, and its own rule for an alarm.
    repeats = {Cause.FROZEN, Cause.STUCK} if named & {Cause.FROZEN, Cause.STUCK} else set()
    further = [reason for reason in from_log if reason.cause not in repeats]
    further += of_prediction
    further += lasting_reasons(run, standing, selection)
    alarm = outcome.is_alarming(run.alarm_rate) or any(r.cause in _ALARMS for r in further)
    reasons += further
    gaps = bool(outcome.finding.missing)
    guarantee = guarantee_of(run, standing, selection, outcome.undated, gaps)
    return Ruling.of(guarantee, reasons, alarm)


def is_ok(
    run: Run, inputs: Array, outcome: Outcome, standing: Standing, selection: Selection
) -> Array:
    """(windows,): whether `rule` would find no reason, for windows that each stand alone.

    This is a formula, and its `outcome` holds all the windows.
    """
    check = run.trained.predictor.check
    assert outcome.predicted is not None
    ok = check.passes(inputs) & np.array(not lasting_reasons(run, standing, selection))
    ok &= run.safeguards.beyond_bound(outcome.score, outcome.predicted) <= 1
    if check.measured.any():
        ok &= run.safeguards.frozen(check, repeats_within(inputs)).max(axis=1) <= 1
    if outcome.own_readings is not None:
        ok &= ~outcome.outside_own_band(standing.multipliers).any(axis=1)
    return ok


def lasting_reasons(run: Run, standing: Standing, selection: Selection) -> list[Reason]:
    """What the truths and the places say against the promise, whatever the readings are."""
    reasons = []
    if standing.low_coverage is not None:
        facts = {"coverage": standing.low_coverage, "target": 100 * (1 - run.risk)}
        reasons.append(Reason(Cause.LOW_COVERAGE, facts=facts))
    hopeless = standing.evidence.hopeless
    if hopeless is not None and (outputs := selection.resting_on(hopeless)).any():
        reasons.append(Reason(Cause.KEEPS_MISSING, (), {"count": outputs.sum()}, outputs))
    return [*reasons, *selection.doubts(standing.evidence)]


def guarantee_of(
    run: Run, standing: Standing, selection: Selection, undated: bool = False, gaps: bool = False
) -> Guarantee:
    """What holds for the values that are within the promise."""
    guarantee = run.undated_guarantee if undated else run.guarantee
    if standing.multiplier < 1:
        guarantee = replace(guarantee, basis=Basis.TRACKING, narrowing=standing.multiplier)
    return selection.qualified(replace(guarantee, outages=True) if gaps else guarantee)


def log_reasons(run: Run, observed: Observations) -> list[tuple[Reason, ...]]:
    """For each window, what the way in which its readings came says against the promise."""
    check = run.trained.predictor.check
    found = [list[Reason]() for _ in range(len(observed))]

    def add(cause: Cause, marks: Array) -> None:
        for at in np.flatnonzero(marks.any(axis=1)):
            found[at].append(Reason(cause, tuple(np.array(check.names)[marks[at]].tolist())))

    if observed.silent:
        found[-1].append(Reason(Cause.SILENT))
    if check.measured.any():
        frozen = frozen_sensors(run, observed)
        most = 2 * frozen.sum(axis=1, keepdims=True) > check.measured.sum()
        add(Cause.FROZEN, frozen & most)
        add(Cause.STUCK, frozen & ~most)
    if observed.partial is not None:
        add(Cause.PARTLY_LOGGED, np.asarray(observed.partial.any(axis=1)))
    for reasons, reason in zip(found, against_the_log(run, observed), strict=True):
        reasons += [reason] if reason else []
    return list(map(tuple, found))


def _of_readings(outcome: Outcome) -> Iterator[Reason]:
    finding = outcome.finding
    if outcome.refusal is not None:
        yield outcome.refusal
    # An unusual reading may be true even if it was set aside, and the band cannot know.
    if finding.score > 1 and not any(reason.withdraws for reason in finding.reasons):
        yield Reason(Cause.UNUSUAL_INPUT)
    yield from finding.reasons


def _of_predictions(
    run: Run, outcomes: Sequence[Outcome], standings: Sequence[Standing]
) -> list[list[Reason]]:
    found = [[Reason(Cause.BEYOND_BOUND)] if each.beyond_bound else [] for each in outcomes]
    if (own := run.safeguards.own) is None:
        return found
    names = run.trained.predictor.check.names
    for rows, outcome, standing in stretches(outcomes, standings):
        outside = outcome.outside_own_band(standing.multipliers)
        for at in np.flatnonzero(outside.any(axis=1)):
            sensors = tuple(names[sensor] for sensor in own.sensors[outside[at]])
            found[rows.start + at].append(Reason(Cause.OUTSIDE_OWN_BAND, sensors))
    return found


def _promised(reasons: Sequence[Reason]) -> Array | bool:
    outside = [reason.outputs for reason in reasons if reason.withdraws]
    if not outside:
        return True
    if any(outputs is None for outputs in outside):
        return False
    promised = ~np.any(np.array(outside), axis=0)
    return promised if promised.any() else False
