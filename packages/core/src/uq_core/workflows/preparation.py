"""Loading a case's data, and choosing the samples to train, calibrate and test on."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.method import Method
from uq_core.conformal.score import Score
from uq_core.data.dataset import Dataset, Samples, Source, time_label
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.inputs.checking import Finding, InputCheck
from uq_core.plugins.registry import discover, implementation
from uq_core.protocols import CaseContext
from uq_core.runtime.progress import Progress
from uq_core.workflows.settings import Plan

LEAST_TRAINING = 10
# The least scale, as a share of a channel's spread in training.
FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Prepared:
    """The three parts of the data, and what the training part fixes about inputs and scores."""

    train: Samples  # with gaps and faulty readings filled in
    calibration: Samples  # as they came, since each outage checks them anew
    test: Samples
    source: Source
    check: InputCheck
    scaling: FieldScaling
    score: Score
    counts: dict[str, int]

    def facts(self) -> dict[str, Any]:
        """The sizes and periods of the parts, for metrics.json."""
        parts = {"train": self.train, "calibration": self.calibration, "test": self.test}
        periods = {
            name: [time_label(time) for time in part.times[[0, -1]]]
            for name, part in parts.items()
            if part.times is not None
        }
        sizes = {name: len(part) for name, part in parts.items()}
        return {"splits": sizes, "periods": periods, "samples": self.counts}


def prepare(plan: Plan, progress: Progress) -> Prepared:
    """Load and check the plan's data, so that nothing about it can fail after the training."""
    context = CaseContext(plan.settings.data, progress, plan.method.require)
    dataset = implementation(plan.case.implementation)(plan.case_options, context)
    layout = dataset.samples.layout
    discover().check_fit(plan.backend, plan.case.name, layout.inputs.kind, layout.geometry.kind)
    return divide(dataset, plan.method, progress)


def divide(dataset: Dataset, method: Method, progress: Progress) -> Prepared:
    """Drop samples that prediction would refuse, and those that repeat an earlier part's."""
    samples, split = dataset.samples, dataset.split
    _require_training(len(split.train))
    check = InputCheck.fit(samples.layout.inputs, samples.inputs[split.train])
    completed, findings = check.apply(samples.inputs)
    usable = np.array([finding.usable for finding in findings])
    gapped = np.array([bool(finding.missing) for finding in findings])
    parts = [rows[usable[rows]] for rows in (split.train, split.calibration, split.test)]
    parts, repeats = _without_repeats(samples, parts)
    notes = _notes(samples, findings)
    if repeats:
        notes.append(f"{repeats} samples repeat one of an earlier split and were left out.")
    if samples.groups is not None:
        parts[1:] = [_one_of_each_group(rows, samples.groups) for rows in parts[1:]]
        notes.append(
            "Samples of one group are not independent, so calibration and test use one random "
            "sample of each group."
        )
    _require_training(len(parts[0]), *notes)
    counts = {
        "with_gaps": int(gapped.sum()),
        "with_sensor_set_aside": sum(bool(finding.faulty) for finding in findings),
        "refused": int((~usable).sum()),
        "duplicates": repeats,
    }
    train = replace(samples, inputs=completed).take(parts[0])
    calibration, test = map(samples.take, parts[1:])
    intact = int((~gapped[parts[1]]).sum())
    if intact < len(calibration):
        notes.append(
            f"The {intact} calibration windows with no gap set the band for complete inputs. The "
            "others join them for the outages that they share."
        )
    source = replace(dataset.source, notes=(*dataset.source.notes, *notes))
    for line in (source.description, *source.notes):
        progress.say(line)
    _check_counts(calibration, test, method)
    scaling = FieldScaling.fit(train.targets)
    score = _training_score(scaling, samples.layout)
    for part in (calibration, test):
        part.targets.check_values(score.present)
    return Prepared(train, calibration, test, source, check, scaling, score, counts)


def _training_score(scaling: FieldScaling, layout: Layout) -> Score:
    """Fix the floor, the mask and the weights from training data alone."""
    if not scaling.varying.any():
        raise InputError("All training fields are the same, so there is nothing to learn.")
    size = np.abs(np.nan_to_num(scaling.centre)).max(axis=0)
    spread = scaling.channel_spread
    floor = np.where(spread > 0, FLOOR * spread, 1e-9 * np.where(size > 0, size, 1.0))
    areas = 1.0 if layout.geometry.weights is None else layout.geometry.weights[:, None]
    return Score(floor, ~np.isnan(scaling.centre), scaling.varying * areas)


def _check_counts(calibration: Samples, test: Samples, method: Method) -> None:
    """Refuse parts that are too small to calibrate or to test on."""
    channels = len(calibration.layout.channels)
    method.require(len(calibration), channels)
    if len(test) == 0:
        raise InputError("No usable test sample is left. Give more data or a larger test share.")
    sensors = calibration.layout.inputs.channels
    gaps = np.isnan(calibration.inputs).reshape(len(calibration), -1, len(sensors)).any(axis=1)
    complete = len(calibration) - np.count_nonzero(np.any(gaps, axis=1))
    needed = method.rule.samples_needed(method.level, channels)
    if complete < needed:
        worst = int(np.argmax(np.sum(gaps, axis=0)))
        raise InputError(
            f"Only {complete} of the {len(calibration)} calibration windows have no gap, and "
            f"{needed} are needed. {sensors[worst].name} has the most gaps: leave that sensor out, "
            "or change the split."
        )


def _require_training(count: int, *notes: str) -> None:
    if count < LEAST_TRAINING:
        raise InputError(
            " ".join([*notes, f"There are {count} usable training samples, but at least"])
            + f" {LEAST_TRAINING} are needed. Give more data, or leave out sensors with many gaps."
        )


def _notes(samples: Samples, findings: list[Finding]) -> list[str]:
    sensors = samples.layout.inputs.channels
    notes = []
    for words, lists in (
        ("have gaps", [finding.missing for finding in findings]),
        ("had a sensor set aside as faulty", [finding.faulty for finding in findings]),
    ):
        counts = np.bincount([at for listed in lists for at in listed], minlength=len(sensors))
        worst = [
            f"{sensors[at].name} ({counts[at]})" for at in np.argsort(-counts)[:3] if counts[at]
        ]
        if worst:
            notes.append(
                f"{sum(map(bool, lists))} of {len(samples)} windows {words}, most often at "
                f"{', '.join(worst)}."
            )
    refused = [finding for finding in findings if not finding.usable]
    if refused:
        notes.append(
            f"{len(refused)} of {len(samples)} samples can get no band and were left out. In the "
            f"first, {'; '.join(refused[0].remarks[:2])}."
        )
    return notes


def _one_of_each_group(rows: Array, groups: Array) -> Array:
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])


def _without_repeats(samples: Samples, parts: list[Array]) -> tuple[list[Array], int]:
    def digest(values: Array) -> bytes:
        return hashlib.sha256(values.tobytes()).digest()

    keys = [[digest(samples.inputs[row]) for row in rows] for rows in parts]
    first, second, third = map(set, keys)
    shared = (first & second) | ((first | second) & third)
    earlier: set[bytes] = set()
    kept = []
    for rows, inputs in zip(parts, keys, strict=True):
        # Fields are read only where the inputs already match.
        whole = {
            row: key + digest(samples.targets.read(np.array([row])))
            for row, key in zip(rows, inputs, strict=True)
            if key in shared
        }
        kept.append(np.array([row for row in rows if whole.get(row) not in earlier], dtype=int))
        earlier.update(whole.values())
    return kept, sum(map(len, parts)) - sum(map(len, kept))
