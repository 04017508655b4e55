"""The test of a plant's log: `uq verify` on all of it, and predictions on what came before them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.layout import Histories
from uq_core.data.series import repeats_within
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.evaluation.intervals import TAIL, surprise
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.cross_check import LEVEL
from uq_core.inputs.repairs import is_over, since_repair
from uq_core.inputs.tolerances import LEAST_REPEATS
from uq_core.sensor.run import Run

LEAST_WINDOWS = 20
LOG_WINDOWS = 500  # the most that a window of a record is judged by, counting itself
_HORIZONS = (50, 150, LOG_WINDOWS)
# A sensor disagrees when its share of readings inside the band is surely under this.
LEAST_SHARE = 0.85
_LEAST_REPAIRED = 10  # windows
_ADVICE = (
    "Do not rely on this run's bands for this plant. First check those sensors' wiring, units and "
    "positions, and state their real errors with noise, offset and lag. If they are sound, the "
    "plant differs from the training data: let `uq adapt` learn the difference, or train on "
    "simulations whose physics spans the plant."
)


@dataclass(frozen=True)
class Verification:
    """Whether a plant's log behaves like the training data. `str()` says it in words.

    `inside` gives, for each sensor that the others can predict, the share of its readings that lay
    within the band for that prediction.
    """

    inside: dict[str, float]
    disagreeing: tuple[str, ...]
    windows: int
    frozen: tuple[str, ...] = ()  # those of the disagreeing sensors that keep repeating a reading
    against: tuple[str, ...] = ()  # what speaks against a network's log as a whole
    level: float = LEVEL
    probes: dict[str, float] = field(default_factory=dict)  # the share of truths inside the band
    # The share of the field in which no sensor or probe would feel a local difference, and the
    # middles of its largest regions.
    untested_share: float = 0.0
    untested: tuple[str, ...] = ()

    @property
    def agrees(self) -> bool:
        """Whether no sensor disagrees, and nor does the log as a whole."""
        return not (self.disagreeing or self.against)

    def __str__(self) -> str:
        if self.frozen:
            return (
                f"The log DISAGREES with the run: the readings of {', '.join(self.frozen)} keep "
                "repeating, as from a frozen logger. Repair that, and test a new log."
            )
        lines = self._listed(
            f"Each sensor was predicted from the others in {self.windows} windows. About "
            f"{self.level:.0%} of its readings should lie within the band:",
            self.inside,
        )
        lines += self._listed("The share of the truths within the run's band:", self.probes)
        if self.agrees:
            where = "sensors and the truths" if self.probes else "sensors"
            lines.append(f"The log agrees with the run. This tests the field at the {where} only.")
        elif self.against:
            lines.append(f"The log DISAGREES with the run: {'; '.join(self.against)}.")
        else:
            where = ", ".join(self.disagreeing)
            lines.append(f"The log DISAGREES with the run at {where}. {_ADVICE}")
        if self.untested:
            lines.append(
                f"A local difference would go unnoticed in {self.untested_share:.0%} of the field, "
                f"around {' and '.join(self.untested)}. A probe there would test it."
            )
        return "\n".join(lines)

    def _listed(self, heading: str, shares: dict[str, float]) -> list[str]:
        lines = [heading] if shares else []
        for name, share in shares.items():
            mark = " (disagrees)" if name in self.disagreeing else ""
            lines.append(f"  {name}: {share:.0%}{mark}")
        return lines


def verify(run: Run, observed: Observations, probed: bool = False) -> Verification:
    """Judge the windows as one log. One that is `probed` need not be able to test its sensors."""
    if frozen := _frozen(run, observed):
        return Verification({}, frozen, len(observed), frozen)
    if probed and (run.trained.cross_check is None or len(observed) < LEAST_WINDOWS):
        return Verification({}, (), len(observed))
    if run.trained.cross_check is None:
        raise InputError(
            "This run cannot be verified. That needs sensors that predict one another, and a run "
            "folder that holds that test. Give probes with --truth, or if an early release made "
            "the run, run again."
        )
    test = _Test(run, [observed])
    windows = int((~np.isnan(test.errors)).sum(axis=0).max())
    if windows < LEAST_WINDOWS:
        gaps = np.isnan(observed.inputs).any(axis=1).sum(axis=0)
        fix = f", with readings of {test.names[gaps.argmax()]}" if gaps.any() else ""
        raise InputError(
            f"The log has {windows} windows with no gap, but the test needs {LEAST_WINDOWS}. "
            f"Give a longer log{fix}."
        )
    shares = zip(test.names, _shares(test.misses(slice(None))).tolist(), strict=True)
    inside = {name: share for name, share in shares if not np.isnan(share)}
    return Verification(inside, test.named(test.rejected(slice(None))), windows)


def against_the_log(run: Run, observed: Observations) -> list[Reason | None]:
    """For each window, what its log says against the promise.

    In a record, that log is the windows up to it. Where they have no order, it is all of them.
    """
    parts = [observed] if observed.before is None else [observed.before, observed]
    count = sum(map(len, parts))
    start = sum(map(len, parts[:-1]))
    if count < LEAST_WINDOWS or run.trained.cross_check is None:
        return [None] * len(observed)
    test = _Test(run, parts)
    if not observed.in_order:
        # A long sound log before them must not outweigh what the windows themselves show.
        rejected = test.rejected(slice(None)) | test.rejected(slice(start, None))
        return [test.reason(rejected)] * len(observed)
    found: list[Reason | None] = [None] * len(observed)
    for end in test.doubtful_ends():
        if end > start:
            found[end - start - 1] = test.reason_at(end)
    return found


def surely_short(
    shares: Array, counts: Array, least: float, tests: int = 1, overlap: int = 1
) -> Array:
    """Whether each share of so many windows is under `least`, beyond chance in any of the tests."""
    # Neighbouring windows overlap and err alike, so they are fewer than their number.
    independent = np.maximum(
        np.minimum(counts, 3), np.minimum(counts / overlap, 4 * np.sqrt(counts))
    )
    return (shares < least) & (independent * surprise(shares, least) > log(tests / TAIL))


def frozen_sensors(run: Run, observed: Observations) -> Array:
    """(windows, sensors): whether each has kept one reading for longer than can be real."""
    check = run.trained.predictor.check
    if (repeats := observed.repeats) is None:
        repeats = repeats_within(observed.inputs)
        for given in (observed, replace(observed, before=None)):
            repeats = np.maximum(repeats, _repeats_in_array(check, given))
    return run.safeguards.frozen(check, repeats) > 1


def _repeats_in_array(check: InputCheck, observed: Observations) -> Array:
    """Windows with no order show a frozen logger only by being mostly one and the same."""
    parts = [observed] if observed.before is None else [observed.before, observed]
    last = np.concatenate([part.inputs[:, -1] for part in parts])
    alike = np.zeros(len(last), dtype=bool)
    if len(last) >= LEAST_WINDOWS:
        usual = np.ma.median(np.ma.masked_invalid(last), axis=0).filled(np.nan)
        alike = ((last == usual) | np.isnan(last) | ~check.measured).all(axis=1)
    never_repeats = check.tolerances.repeats <= LEAST_REPEATS
    return len(last) * np.outer(alike[-len(observed) :] & (alike.mean() > 0.5), never_repeats)


def _frozen(run: Run, observed: Observations) -> tuple[str, ...]:
    """The sensors that are frozen in most of the windows."""
    check = run.trained.predictor.check
    if not isinstance(check.kind, Histories) or len(observed) < LEAST_WINDOWS:
        return ()
    frozen = frozen_sensors(run, observed).mean(axis=0) > 0.5
    return tuple(name for name, stuck in zip(check.names, frozen, strict=True) if stuck)


class _Test:
    """The errors of predicting each sensor from the others, in consecutive windows."""

    def __init__(self, run: Run, parts: Sequence[Observations]) -> None:
        self._check = run.trained.predictor.check
        self._parts = parts
        cross = run.trained.cross_check
        kind = self._check.kind
        self.names = self._check.names
        assert cross is not None
        self.errors = np.concatenate([cross.errors(part.inputs) for part in parts])
        self._steady = cross.steady_errors([each.offset for each in kind.instruments] or [0.0])
        self._steps = len(cross.weights)
        self._scores = np.full(len(self.errors), np.nan)

    def named(self, marks: Array) -> tuple[str, ...]:
        return tuple(self.names[at] for at in np.flatnonzero(marks))

    def misses(self, span: slice) -> Array:
        """(windows, sensors): 1 outside the band, 0 inside it, and NaN where untested.

        One plant has one draw of its instruments' offsets for good, so a steady error that they
        can explain is taken out.
        """
        errors = self.errors[span]
        if self._steady.any():
            usual = np.ma.median(np.ma.masked_invalid(errors), axis=0).filled(0)
            errors = errors - np.clip(usual, -self._steady, self._steady)
        return np.where(np.isnan(errors), np.nan, np.abs(errors) > 1)

    def rejected(self, span: slice) -> Array:
        """(sensors,): whether each one's share of readings inside the band is surely too low."""
        misses = self.misses(span)
        windows = (~np.isnan(misses)).sum(axis=0)
        short = surely_short(_shares(misses), windows, LEAST_SHARE, overlap=self._steps)
        return (windows >= LEAST_WINDOWS) & short

    def rejected_at(self, end: int) -> Array:
        """In a record. A rejection at any horizon stands, unless the shortest shows a repair."""
        spans = [slice(max(0, end - horizon), end) for horizon in _HORIZONS]
        rejected = np.any([self.rejected(span) for span in spans], axis=0)
        if rejected.any():
            recent = self.misses(spans[0])
            unusual = self._unusual(spans[0])
            rejected &= _shares(recent[~unusual] if is_over(unusual) else recent) < LEAST_SHARE
        return rejected

    def reason_at(self, end: int) -> Reason | None:
        """After a repair, the sensors are judged by what came since, once that fills a window.

        That goes for all of them, since one bad sensor spoils the predictions of the others.
        """
        rejected = self.rejected_at(end)
        errors = self.errors[max(0, end - _HORIZONS[1]) : end]
        if not (since := max(map(since_repair, errors.T[rejected]), default=0)):
            return self.reason(rejected)
        fitting = rejected & (_shares(self.misses(slice(end - since, end))) >= LEAST_SHARE)
        due = max(self._check.kind.shape[0], _LEAST_REPAIRED) - since
        if due <= 0:
            return self.reason(rejected & ~fitting)
        reason = self.reason(rejected)
        return reason and replace(reason, facts={"repaired": self.named(fitting), "due": due})

    def reason(self, rejected: Array) -> Reason | None:
        return Reason(Cause.UNLIKE_PLANT, self.named(rejected)) if rejected.any() else None

    def doubtful_ends(self) -> list[int]:
        """The ends of the few stretches that have enough misses to be worth testing."""
        sums = np.cumsum([np.abs(self.errors) > 1, ~np.isnan(self.errors)], axis=1)
        sums[:, _HORIZONS[0] :] -= sums[:, : -_HORIZONS[0]].copy()
        misses, tested = sums
        return (1 + np.flatnonzero((misses > (1 - LEAST_SHARE) * tested).any(axis=1))).tolist()

    def _unusual(self, span: slice) -> Array:
        """Whether each window is unusual by itself. None is checked twice, or without need."""
        rows = np.arange(*span.indices(len(self.errors)))
        start = 0
        for part in self._parts:
            own = rows[(start <= rows) & (rows < start + len(part)) & np.isnan(self._scores[rows])]
            if len(own):
                some = part.take(own - start)
                findings = self._check.apply(some.inputs, some.repeats, believe=True)[1]
                self._scores[own] = [finding.score for finding in findings]
            start += len(part)
        return self._scores[span] > 1


def _shares(misses: Array) -> Array:
    """Of each sensor's tested readings that lie inside; NaN if there are none."""
    with np.errstate(invalid="ignore"):
        return (misses == 0).sum(axis=0) / (~np.isnan(misses)).sum(axis=0)
