"""Deciding, for each window, which sensors to believe. This is where a sensor is set aside.

The check is part of the model: training fixes it, and calibration windows pass through it too.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from uq_core.arrays import Array, equal_rows, row_blocks
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.layout import InputFields, Inputs
from uq_core.data.missing import without_marks
from uq_core.data.relations import Relations
from uq_core.data.series import repeats_within
from uq_core.errors import InputError
from uq_core.inputs.faults import name_fault
from uq_core.inputs.filling import RelativeFilling
from uq_core.inputs.outages import INTACT, Outage, outage_of, sensors_needed
from uq_core.inputs.ranges import InputRanges
from uq_core.inputs.tolerances import Tolerances

_MOST_BLAMED = 3
# In squared standard errors. One fault is likelier than a common event, and two are less likely.
_COST_OF_A_FAULT = 15
_COST_OF_AN_EVENT = 20
_LEAST_EXPLAINED = 0.5


@dataclass(frozen=True)
class Finding:
    outage: Outage = INTACT
    missing: tuple[int, ...] = ()  # sensors with a gap
    faulty: tuple[int, ...] = ()  # sensors that were set aside
    score: float = 0.0  # above 1 where the input is unusual
    usable: bool = True
    reasons: tuple[Reason, ...] = ()
    # For each sensor that was set aside, its last reading and what the others expect.
    expected: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class InputCheck:
    kind: Inputs
    ranges: InputRanges
    relations: Relations
    tolerances: Tolerances
    filling: RelativeFilling | None = None  # for readings that span decades

    @classmethod
    def fit(cls, kind: Inputs, inputs: Array, repeats: Array | None = None) -> "InputCheck":
        windows = inputs.reshape(len(inputs), -1, len(kind.channels))
        for at in np.flatnonzero(np.isnan(windows).all(axis=(0, 1))):
            name = kind.channels[at].name
            raise InputError(f"{name} has no reading in the training part. Leave it out.")
        noise = np.array([own.noise for own in kind.instruments] or [0.0])
        ranges = InputRanges.fit(windows, kind.virtual, noise)
        spaced = windows[:: 1 + windows.size // 2**22].astype(np.float64)
        tame = np.where(ranges.outside(spaced), np.nan, spaced)
        relations = Relations.fit(tame)
        repeats = repeats_within(tame) if repeats is None else repeats
        return cls(kind, ranges, relations, Tolerances.fit(tame, repeats, relations))

    def refitted(self, inputs: Array) -> "InputCheck":
        """One of the same kind, from other windows."""
        filling = self.filling and RelativeFilling.of(inputs)
        return replace(InputCheck.fit(self.kind, inputs), filling=filling)

    @cached_property
    def names(self) -> list[str]:
        return [sensor.name for sensor in self.kind.channels]

    @cached_property
    def measured(self) -> Array:
        """For each input, False if it is commanded or part of an input field."""
        if isinstance(self.kind, InputFields):
            return np.zeros(len(self.names), dtype=bool)
        return np.array([name not in self.kind.controls for name in self.names])

    @cached_property
    def predictable(self) -> Array:
        """For each sensor, whether the others predicted it in training."""
        return self._can_contradict(np.ones(len(self.names), dtype=bool))

    def apply(
        self, inputs: Array, repeats: Array | None = None, believe: bool = False
    ) -> tuple[Array, list[Finding]]:
        """Return the inputs with missing and faulty readings filled in, and what was found.

        Args:
            repeats: (samples, sensors), where the windows were cut from one record.
            believe: score the readings, but set none aside.
        """
        windows = inputs.reshape(len(inputs), -1, len(self.names))
        completed = np.array(windows, dtype=np.result_type(windows, np.float32))
        findings, alike = self._by_outage(np.isnan(windows))
        stuck = self._stuck(windows, repeats)
        for shared, samples in alike.items():
            missing = shared.mask(windows.shape[1:])
            present = ~np.all(missing, axis=0)
            for block in row_blocks(len(samples), missing.size, values=2**20):
                rows = samples[block]
                own = windows[rows]
                gapped = np.where(missing, np.nan, own)
                completed[rows] = self.relations.fill(gapped)
                scores = self._scores(own, completed[rows], stuck[rows], present)
                if self.filling is not None and missing.any():
                    completed[rows] = self.fill(gapped)
                for at, score in zip(rows, scores.tolist(), strict=True):
                    found = findings[at]
                    finding = Finding(shared, found.missing, score=score, reasons=found.reasons)
                    if score > 1 and not believe:
                        finding = self._diagnose(windows[at], completed[at], stuck[at], finding)
                    if finding.usable and finding.faulty:
                        lost = shared.without(finding.faulty).mask(missing.shape)
                        completed[at] = self.fill(np.where(lost, np.nan, windows[[at]]))
                    findings[at] = finding
        return completed.reshape(inputs.shape), findings

    def passes(self, inputs: Array) -> Array:
        """(samples,): whether a window has no gap and nothing unusual. This is a formula."""
        windows = without_marks(self.kind, inputs.reshape(len(inputs), -1, len(self.names)))
        gaps = np.isnan(windows)
        windows = np.where(gaps, self.relations.centre, windows)
        everyone = np.ones(len(self.names), dtype=bool)
        scores = self._scores(windows, windows, self._stuck(windows), everyone)
        return (scores <= 1) & ~gaps.any(axis=(1, 2))

    def fill(self, windows: Array) -> Array:
        """Replace each NaN of (samples, steps, sensors) readings by what the rest imply."""
        return self.relations.fill(windows if self.filling is None else self.filling.fill(windows))

    def _by_outage(self, gaps: Array) -> tuple[list[Finding], dict[Outage, list[int]]]:
        """What each window's gaps mean, and the usable windows of each outage."""
        findings: dict[int, Finding] = {}
        alike = defaultdict[Outage, list[int]](list)
        for pattern, rows in equal_rows(gaps):
            finding = self._gaps(pattern)
            findings |= dict.fromkeys(rows.tolist(), finding)
            if finding.usable:
                alike[finding.outage] += rows.tolist()
        return [findings[at] for at in range(len(gaps))], alike

    def _gaps(self, gaps: Array) -> Finding:
        if not gaps.any():
            return Finding()
        missing = tuple(np.flatnonzero(np.any(gaps, axis=0)).tolist())
        reason = Reason(Cause.MISSING, tuple(self.names[at] for at in missing))
        outage = outage_of(gaps, self.measured)
        if outage is None:
            reasons = (Reason(Cause.TOO_LITTLE_LEFT), reason)
            return Finding(missing=missing, usable=False, reasons=reasons)
        return Finding(outage, missing, reasons=(reason,))

    def _stuck(self, windows: Array, repeats: Array | None = None) -> Array:
        """A sensor that the others know nothing of may well be constant, as a closed valve is."""
        if not self.predictable.any():
            return np.zeros((len(windows), len(self.names)))
        repeats = repeats_within(windows) if repeats is None else repeats
        return repeats / self.tolerances.repeats * self.predictable

    def _wild(self, windows: Array) -> Array:
        wild = self.ranges.outside(windows)
        if self.kind.logarithmic:
            wild |= windows <= 0
        return wild

    def _beyond(self, windows: Array) -> Array:
        """Where a record's sensors can be judged by one another, their range is not used."""
        if isinstance(self.kind, InputFields):
            return np.zeros((len(windows), len(self.names)))
        beyond = self.ranges.beyond(windows) * (~self.predictable | (self.kind.step is None))
        if not self.kind.leads or self.ranges.resting is None:
            return beyond
        # A forecast has no band for the present, in which such a reading would show.
        return np.maximum(beyond, self.ranges.beyond_rest(windows) * self.measured)

    def _sensor_scores(self, scaled: Array, stuck: Array, believed: Array) -> Array:
        if not self.measured.any():
            return np.zeros((len(scaled), len(believed)))
        disagreement = self.tolerances.disagreement(scaled, believed, self.relations)
        return np.maximum(disagreement * self.measured, stuck)

    def _scores(self, windows: Array, completed: Array, stuck: Array, present: Array) -> Array:
        scaled = self.relations.standardised(completed)
        each = np.maximum(self._sensor_scores(scaled, stuck, present), self._beyond(windows))
        scores = np.maximum(each[:, present].max(axis=1), self.tolerances.distance(scaled, present))
        return np.where(self._wild(windows).any(axis=(1, 2)), np.inf, scores)

    def _diagnose(self, window: Array, completed: Array, stuck: Array, finding: Finding) -> Finding:
        """Set aside the sensors that the rest contradict, or else find the whole input unusual."""
        present = ~np.all(finding.outage.mask(window.shape), axis=0)
        scaled = self.relations.standardised(completed[None])
        wild = self._wild(window)
        far = np.any(wild, axis=0)
        readings = [
            self.ranges.describe(at, self.kind.channels[at], window[wild[:, at], at][0])
            for at in np.flatnonzero(far).tolist()
        ]
        blamed = self._blame(scaled, stuck, present, far)
        if blamed is None:
            frozen = 2 * (stuck[present] > 1).sum() >= present.sum()
            beyond = np.flatnonzero((self._beyond(window[None])[0] > 1) & ~far)
            readings += [Reason(Cause.BEYOND_RANGE, (self.names[at],)) for at in beyond]
            whole = Reason(Cause.FROZEN if frozen else Cause.UNUSUAL_INPUT)
            reasons = (whole, *readings, *finding.reasons)
            return replace(finding, usable=not (far & present).any(), reasons=reasons)

        faulty = tuple(np.flatnonzero(blamed | far).tolist())
        expected = self.relations.expected(scaled[0], present & ~blamed)[0]
        expected = expected * self.relations.spread + self.relations.centre
        faults = [
            Reason(Cause.STUCK, (self.names[at],))
            if stuck[at] > 1
            else name_fault(window, expected, at, faulty, self.names)
            for at in faulty
        ]
        last = {self.names[at]: (float(window[-1, at]), float(expected[-1, at])) for at in faulty}
        reasons = (*faults, *readings, *finding.reasons)
        return replace(finding, faulty=faulty, reasons=reasons, expected=last)

    def _can_contradict(self, believed: Array) -> Array:
        """For each sensor. If the others know little of it, an odd reading may well be true."""
        return (self.relations.explained(believed) >= _LEAST_EXPLAINED) & self.measured

    def _blame(self, scaled: Array, stuck: Array, present: Array, far: Array) -> Array | None:
        """Return a few sensors without which the rest agree, or None if there are none such.

        `far` marks those with a reading far out of range, which must be among them.
        """
        # Two faults at once can frame a third sensor, so the likeliest suspects each get a turn.
        trials = (self._minority(scaled, stuck, present, far, first) for first in range(3))
        if (blamed := next((found for found in trials if found is not None), None)) is None:
            return None
        rest = present & ~blamed
        odd = blamed & (stuck <= 1)
        if (
            (far & present & ~blamed).any()
            or not (blamed | far).any()
            or not self._can_contradict(rest)[odd].all()
            or self.tolerances.distance(scaled, rest)[0] > 1
            or (odd.any() and self._moved_together(scaled[0], present, rest))
        ):
            return None
        return blamed

    def _minority(
        self, scaled: Array, stuck: Array, present: Array, far: Array, first: int
    ) -> Array | None:
        """Leave out the worst sensor until the rest agree, starting with the `first` worst."""
        blamed = far & present
        least = sensors_needed(len(present))
        if (present & ~far).sum() < max(present.sum() / 2, least):
            return None
        while True:
            scores = self._sensor_scores(scaled, stuck[None], present & ~blamed)[0]
            suspects = np.where(present & ~blamed, scores, 0)
            if suspects.max() <= 1:
                return blamed & (scores > 1)  # the rest may now clear one that was left out
            if first >= (suspects > 0).sum():
                return None
            blamed[np.argsort(-suspects)[first]] = True
            first = 0
            added = (blamed & ~far).sum()
            if added > _MOST_BLAMED or (present & ~blamed).sum() < max(added + 1, least):
                return None

    def _moved_together(self, scaled: Array, present: Array, rest: Array) -> bool:
        """Whether one gain, or one offset, of all sensors explains the window as well as faults."""
        relations = self.relations
        directions = [scaled + relations.centre / relations.spread, 1 / relations.spread]
        together = min(relations.misfit(scaled, present, free) for free in directions)
        faults = relations.misfit(scaled, rest) + _COST_OF_A_FAULT * (present & ~rest).sum()
        return together + _COST_OF_AN_EVENT < faults
