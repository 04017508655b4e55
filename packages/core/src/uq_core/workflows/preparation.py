"""Loading a case's data, and fixing all that comes before a model: parts, checks and the score."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.method import Method
from uq_core.conformal.score import Score
from uq_core.data.bounds import find_bounds, inferred_bounds
from uq_core.data.dataset import Dataset, Samples, Source, time_label
from uq_core.data.designs import Study
from uq_core.data.gaps import filled
from uq_core.data.layout import Histories, Layout
from uq_core.data.low_rank import compact
from uq_core.data.network import Network
from uq_core.data.scaling import FieldScaling
from uq_core.data.series import repeats_within
from uq_core.data.splits import Fold, folds_in_turn
from uq_core.errors import InputError
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.cross_check import CrossCheck
from uq_core.inputs.filling import RelativeFilling
from uq_core.inputs.parameters import ParameterFit
from uq_core.plugins.registry import discover, implementation
from uq_core.predictors.transform_choice import choose_transform
from uq_core.predictors.transforms import LogTransform, Transform
from uq_core.protocols import CaseContext
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.held_out import as_numbers
from uq_core.workflows.copies import without_copies
from uq_core.workflows.designs.planning import check_study, learns_shapes
from uq_core.workflows.network.certification import check_plan
from uq_core.workflows.sample_selection import notes_on, one_of_each_group
from uq_core.workflows.settings import Plan

LEAST_TRAINING = 10
# The least scale, as a share of a point's spread in training, or its channel's if it has none.
FLOOR = 1e-4
_SMALL_FIELDS = 1e-4  # the floor is this much lower for a field that spans decades
# A backtest scores all its windows, unless they hold more values than this.
_SCORED_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Prepared:
    """The three parts of the data, and what the training part fixes about inputs and scores.

    In a backtest, `train` is all that precedes the test period, `calibration` is drawn from it,
    and `block_starts` holds the times at which its second and later blocks start.
    """

    train: Samples  # with gaps and faulty readings filled in
    calibration: Samples  # as they came, since each outage checks them anew
    test: Samples
    source: Source
    check: InputCheck
    scaling: FieldScaling
    score: Score
    counts: dict[str, int]
    transform: Transform | None = None
    cross_check: CrossCheck | None = None
    parameter_fit: ParameterFit | None = None
    block_starts: Array = field(default_factory=lambda: np.empty(0))
    input_scores: Array | None = None  # by checks that had not seen each block or fold
    crossed: bool = False  # all of `train` calibrates too, each group by a model without it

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


def prepare(plan: Plan, progress: Progress) -> Prepared | Network | Study:
    """Load and check the plan's data, so that nothing about it can fail after the training."""
    context = CaseContext.of(
        plan.settings.data,
        progress=progress,
        require_calibration=plan.method.require,
        may_cross=plan.may_cross,
        learns_shapes=learns_shapes(plan),
    )
    dataset = implementation(plan.case.implementation)(plan.case_options, context)
    if isinstance(dataset, Network):
        check_plan(plan, dataset)
        data: Prepared | Network | Study = dataset
    elif isinstance(dataset, Study):
        check_study(plan, dataset)
        data = dataset
    else:
        layout = dataset.samples.layout
        discover().check_fit(plan.backend, plan.case.name, layout.inputs.kind, layout.geometry.kind)
        data = divide(dataset, plan.method, plan.settings.preset == "paper", plan.learns)
    for line in (data.source.description, *data.source.notes):
        progress.say(line)
    return data


def divide(dataset: Dataset, method: Method, plain: bool = False, learns: bool = True) -> Prepared:
    """Drop samples that prediction would refuse, and those that copy an earlier part's.

    `plain` keeps to the published recipe: one split, no transform and no inferred bounds. A model
    gets a transform only if it `learns` in this run.
    """
    samples = dataset.samples
    split = dataset.split
    kind = dataset.samples.layout.inputs
    backtested = samples.times is not None and not plain
    parts, copies = without_copies(samples, [split.train, split.calibration, split.test])
    if split.crossed and samples.groups is None:
        samples = replace(samples, groups=np.arange(len(samples)))
    if backtested or split.crossed:
        parts[:2] = [np.concatenate(parts[:2])] * 2
    _require_training(len(parts[0]))
    if isinstance(kind, Histories) and kind.instruments:
        # A real instrument repeats itself where the field does, which the drawn noise would hide.
        repeats = repeats_within(samples.inputs) if samples.repeats is None else samples.repeats
        samples = replace(samples, inputs=kind.with_errors(samples.inputs), repeats=repeats)
    check = _fit_check(samples.take(parts[0]))
    completed, findings = check.apply(samples.inputs, samples.repeats, kind.virtual)
    usable = np.array([finding.usable for finding in findings])
    parts = [rows[usable[rows]] for rows in parts]
    notes = notes_on(samples, findings)
    if copies:
        notes.append(f"{copies} samples repeat one of an earlier split and were left out.")
    if (groups := dataset.samples.groups) is not None:
        parts[1:] = [one_of_each_group(rows, groups) for rows in parts[1:]]
        notes.append(
            "Samples of one group are not independent, so calibration and test use one random "
            "sample of each group."
        )
    _require_training(len(parts[0]), *notes)
    if backtested:
        size = samples.targets.points * samples.targets.channels
        most = max(len(split.calibration), _SCORED_VALUES // size)
        parts[1] = parts[1][evenly(len(parts[1]), most)]
    counts = {
        "with_gaps": sum(bool(finding.missing) for finding in findings),
        "with_sensor_set_aside": sum(bool(finding.faulty) for finding in findings),
        "refused": int((~usable).sum()),
        "duplicates": copies,
    }

    train = replace(samples, inputs=completed).take(parts[0])
    calibration, test = map(samples.take, parts[1:])
    transform = None if plain else choose_transform(train)
    if transform is not None and isinstance(kind, Histories):
        given = samples.inputs[parts[0]]
        check = replace(check, filling=RelativeFilling.of(given))
        train = replace(train, inputs=check.apply(given, train.repeats, kind.virtual)[0])
    if transform is None:  # the compact form's error would swamp the smallest fields
        train = replace(train, targets=compact(train.targets))
        scored = train.targets.take(np.flatnonzero(np.isin(parts[0], parts[1])))
        targets = scored if backtested or split.crossed else compact(calibration.targets)
        calibration = replace(calibration, targets=targets)
    scaling = FieldScaling.fit(train.targets)
    score = _training_score(scaling, samples.layout, transform is not None)
    positive = isinstance(transform, LogTransform)
    bounds = find_bounds([train, calibration], scaling.varying, not plain, positive)
    calibration, test = (
        part.take(np.flatnonzero(part.targets.observed(score.counted)))
        for part in (calibration, test)
    )
    notes += _check_counts(calibration, test, method)
    if scaling.gaps:
        notes.append(
            f"{scaling.gaps:.1%} of the training fields' values are gaps. They are estimated for "
            "training only: bands and metrics rest on observed values."
        )
        train = _gaps_filled(train, scaling, check)
    transform = transform if learns else None
    if transform is not None:
        notes.append(f"The field spans decades, so it is learnt {transform.words}.")

    source = replace(dataset.source, notes=(*dataset.source.notes, *notes))
    score = replace(score, bounds=bounds, inferred=inferred_bounds(bounds, samples.layout))
    data = Prepared(train, calibration, test, source, check, scaling, score, counts, transform)
    raw = samples.take(parts[0])
    if isinstance(kind, Histories):
        cross = CrossCheck.fit(raw.inputs, check.measured, raw.times is not None)
        data = replace(data, cross_check=cross, parameter_fit=ParameterFit.fit(raw, cross))
    if split.crossed:
        scores = _input_scores(raw, folds_in_turn(raw.groups), check)
        return replace(data, input_scores=scores, crossed=True)
    return _with_blocks(data, raw) if backtested else data


def _fit_check(samples: Samples) -> InputCheck:
    return InputCheck.fit(samples.layout.inputs, samples.inputs, samples.repeats)


def _with_blocks(data: Prepared, record: Samples) -> Prepared:
    """Cut the record into blocks."""
    assert record.times is not None
    folds = record.folds()
    starts = as_numbers(record.times)[[fold.held.argmax() for fold in folds[1:]]]
    return replace(data, block_starts=starts, input_scores=_input_scores(record, folds, data.check))


def _input_scores(record: Samples, folds: list[Fold], whole: InputCheck) -> Array:
    """Score each fold's inputs by a check that is fitted on the others."""
    complete = ~np.isnan(record.inputs).reshape(len(record), -1).any(axis=1)
    scores = []
    for fold in folds:
        if len(rows := np.flatnonzero(complete & fold.held)) == 0:
            continue
        own = record.take(rows[evenly(len(rows), 2000)])
        rest = record.take(np.flatnonzero(fold.fitted))
        try:
            check = _fit_check(rest) if len(rest) else whole
        except InputError:  # a sensor has readings in this block only
            check = whole
        scores += [found.score for found in check.apply(own.inputs, own.repeats, believe=True)[1]]
    return np.array(scores)[np.isfinite(scores)]


def _gaps_filled(train: Samples, scaling: FieldScaling, check: InputCheck) -> Samples:
    readings = np.empty((len(train), 0))
    if isinstance(check.kind, Histories):
        readings = check.relations.standardised(train.inputs[:, -1])
    return replace(train, targets=filled(train.targets, scaling, readings))


def _training_score(scaling: FieldScaling, layout: Layout, spanning: bool) -> Score:
    """Fix the floor, the mask and the weights from training data alone."""
    if not scaling.varying.any():
        raise InputError("All training fields are the same, so there is nothing to learn.")
    size = np.abs(np.nan_to_num(scaling.centre)).max(axis=0)
    spread = scaling.channel_spread
    floor = np.where(spread > 0, FLOOR * spread, 1e-9 * np.where(size > 0, size, 1.0))
    own = FLOOR * scaling.spread * (_SMALL_FIELDS if spanning else 1)
    floor = np.where(scaling.varying, own, floor)
    areas = 1.0 if layout.geometry.weights is None else layout.geometry.weights[:, None]
    present = ~np.isnan(scaling.centre)
    constant = present & ~scaling.varying
    return Score(floor, present, scaling.varying * areas, constant if constant.any() else None)


def _check_counts(calibration: Samples, test: Samples, method: Method) -> list[str]:
    """Refuse parts that are too small to calibrate or to test on. Return any notes."""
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
    note = (
        f"The {complete} calibration windows with no gap set the band for complete inputs. The "
        "others join them for the outages that they share."
    )
    return [note] if complete < len(calibration) else []


def _require_training(count: int, *notes: str) -> None:
    if count < LEAST_TRAINING:
        raise InputError(
            " ".join([*notes, f"There are {count} usable training samples, but at least"])
            + f" {LEAST_TRAINING} are needed. Give more data, or leave out sensors with many gaps."
        )
