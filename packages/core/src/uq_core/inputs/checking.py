"""Deciding, for each window, which sensors to believe.

The check is part of the model: training fixes it, and calibration windows pass through it too.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.layout import Histories, InputFields
from uq_core.errors import InputError
from uq_core.inputs.outages import INTACT, Outage, outage_of, sensors_needed
from uq_core.inputs.ranges import InputRanges
from uq_core.inputs.relations import Relations
from uq_core.inputs.tolerances import Tolerances

OUTSIDE = "the whole input is outside what was calibrated"
_MOST_BLAMED = 3
_LEAST_EXPLAINED = 0.5


@dataclass(frozen=True)
class Finding:
    outage: Outage = INTACT
    missing: tuple[int, ...] = ()  # sensors with a gap
    faulty: tuple[int, ...] = ()  # sensors that were set aside
    score: float = 0.0  # above 1 where the input is unusual
    usable: bool = True
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class InputCheck:
    kind: Histories | InputFields
    ranges: InputRanges
    relations: Relations
    tolerances: Tolerances

    @classmethod
    def fit(cls, kind: Histories | InputFields, inputs: Array) -> "InputCheck":
        windows = inputs.reshape(len(inputs), -1, len(kind.channels))
        for sensor, silent in zip(
            kind.channels, np.all(np.isnan(windows), axis=(0, 1)), strict=True
        ):
            if silent:
                raise InputError(
                    f"{sensor.name} has no reading in the training part. Leave it out."
                )
        ranges = InputRanges.fit(windows)
        spaced = windows[:: 1 + windows.size // 2**22].astype(np.float64)
        tame = np.where(ranges.outside(spaced), np.nan, spaced)
        relations = Relations.fit(tame)
        return cls(kind, ranges, relations, Tolerances.fit(tame, relations))

    def apply(self, inputs: Array, outage: Outage | None = None) -> tuple[Array, list[Finding]]:
        """Return the inputs with missing and faulty readings filled in, and what was found.

        With `outage`, every window suffers that one, which must hold its own gaps.
        """
        windows = inputs.reshape(len(inputs), -1, len(self.kind.channels))
        completed = np.array(windows, dtype=np.result_type(windows, np.float32))
        findings = [self._gaps(np.isnan(window), outage) for window in windows]
        alike = defaultdict(list)
        for sample, finding in enumerate(findings):
            if finding.usable:
                alike[finding.outage].append(sample)
        for shared, samples in alike.items():
            missing = shared.mask(windows.shape[1:])
            for block in row_blocks(len(samples), missing.size, values=2**20):
                rows = samples[block]
                completed[rows] = self.relations.fill(np.where(missing, np.nan, windows[rows]))
                scores = self._scores(windows[rows], completed[rows], ~np.all(missing, axis=0))
                for sample, score in zip(rows, scores.tolist(), strict=True):
                    finding = replace(findings[sample], score=score)
                    if score > 1:
                        finding = self._diagnose(windows[sample], completed[sample], finding)
                    if finding.usable and finding.faulty:
                        lost = shared.without(finding.faulty).mask(missing.shape)
                        completed[sample] = self.relations.fill(
                            np.where(lost, np.nan, windows[[sample]])
                        )
                    findings[sample] = finding
        return completed.reshape(inputs.shape), findings

    def _names(self, sensors: Array) -> str:
        return ", ".join(self.kind.channels[at].name for at in np.flatnonzero(sensors))

    def _gaps(self, gaps: Array, imposed: Outage | None) -> Finding:
        if imposed is not None or not gaps.any():
            return Finding(imposed or INTACT)
        gapped = np.any(gaps, axis=0)
        missing, remark = tuple(np.flatnonzero(gapped).tolist()), f"missing: {self._names(gapped)}"
        outage = outage_of(gaps) if isinstance(self.kind, Histories) else None
        if outage is None:
            return Finding(missing=missing, usable=False, remarks=("too little is left", remark))
        return Finding(outage, missing, remarks=(remark,))

    def _wild(self, windows: Array) -> Array:
        wild = self.ranges.outside(windows)
        if isinstance(self.kind, InputFields) and self.kind.logarithmic:
            wild |= windows <= 0
        return wild

    def _sensor_scores(self, windows: Array, scaled: Array, believed: Array) -> Array:
        if isinstance(self.kind, InputFields):
            return np.zeros((len(windows), len(believed)))
        disagreement = self.tolerances.disagreement(scaled, believed, self.relations)
        return np.maximum(disagreement, self.tolerances.stuck(windows))

    def _scores(self, windows: Array, completed: Array, present: Array) -> Array:
        scaled = self.relations.standardised(completed)
        worst = self._sensor_scores(windows, scaled, present)[:, present].max(axis=1)
        scores = np.maximum(worst, self.tolerances.distance(scaled, present))
        return np.where(self._wild(windows).any(axis=(1, 2)), np.inf, scores)

    def _diagnose(self, window: Array, completed: Array, finding: Finding) -> Finding:
        present = ~np.all(finding.outage.mask(window.shape), axis=0)
        scaled = self.relations.standardised(completed[None])
        wild = self._wild(window)
        far = np.any(wild, axis=0)
        readings = [
            self.ranges.describe(at, self.kind.channels[at], window[wild[:, at], at][0])
            for at in np.flatnonzero(far).tolist()
        ]
        believed = present & ~far
        refused = replace(finding, usable=False, remarks=(OUTSIDE, *readings, *finding.remarks))
        if (far & present).any():
            if (
                believed.sum() < max(present.sum() / 2, sensors_needed(len(present)))
                or self._sensor_scores(window[None], scaled, believed)[0, far & present].min() <= 1
            ):
                return refused  # most readings are far out, or the others agree with them
            if not self._can_contradict(believed)[far & present].all():
                faulty = tuple(np.flatnonzero(far).tolist())
                return replace(refused, faulty=faulty, remarks=(*readings, *finding.remarks))

        blamed = self._blame(window, scaled, believed)
        remarks = []
        if blamed is None or self.tolerances.distance(scaled, believed & ~blamed)[0] > 1:
            blamed, remarks = np.zeros_like(far), [OUTSIDE]
        faulty = tuple(np.flatnonzero(blamed | far).tolist())
        expected = self.relations.expected(scaled[0], believed & ~blamed)[0]
        expected = expected * self.relations.spread + self.relations.centre
        remarks += [self._name_fault(window, expected, at, faulty) for at in faulty]
        return replace(finding, faulty=faulty, remarks=(*remarks, *readings, *finding.remarks))

    def _can_contradict(self, believed: Array) -> Array:
        """For each sensor. If the others know little of it, an odd reading may well be true."""
        return self.relations.explained(believed) >= _LEAST_EXPLAINED

    def _blame(self, window: Array, scaled: Array, present: Array) -> Array | None:
        """Return a minority without which the rest agree, or None if there is no such."""
        blamed = np.zeros_like(present)
        while True:
            scores = self._sensor_scores(window[None], scaled, present & ~blamed)[0]
            suspects = np.where(present & ~blamed, scores, 0)
            if suspects.max() <= 1:
                # Two faults at once can frame a third sensor, which the rest now clear.
                blamed &= scores > 1
                stuck = self.tolerances.stuck(window[None])[0] > 1
                return (
                    blamed
                    if (stuck | self._can_contradict(present & ~blamed))[blamed].all()
                    else None
                )
            blamed[np.argmax(suspects)] = True
            left = present.sum() - blamed.sum()
            if blamed.sum() > _MOST_BLAMED or left < max(
                blamed.sum() + 1, sensors_needed(len(present))
            ):
                return None

    def _name_fault(self, window: Array, expected: Array, at: int, faulty: tuple[int, ...]) -> str:
        name, seen = self.kind.channels[at].name, np.isfinite(window[:, at])
        readings = window[seen, at]
        errors = np.abs(readings - expected[seen, at])
        if self.tolerances.stuck(window[None])[0, at] > 1:
            return f"{name} is stuck"
        if len(readings) < len(window) / 2 or errors.max() > 3 * np.median(errors):
            return f"{name} is spiking"
        for other in faulty:
            if np.abs(readings - expected[seen, other]).mean() < errors.mean() / 3:
                return f"{name} seems swapped with {self.kind.channels[other].name}"
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = readings / expected[seen, at]
        ratio = np.median(ratios)
        if ratio > 0 and not 0.6 < ratio < 1.6 and np.ptp(ratios) < 0.2 * ratio:
            return f"{name} seems to be in other units, at {ratio:.3g} times the expected reading"
        return f"{name} disagrees with the other sensors"
