"""The report of a run, for arrays that come with no run."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.report.page import render
from uq_core.evaluation.report.rollout_page import render_rollouts
from uq_core.evaluation.report.subject import Subject
from uq_core.evaluation.rollouts import Rollouts
from uq_core.plugins.registry import discover
from uq_core.protocols import PredictiveDistribution
from uq_core.runtime.drafts import staged
from uq_core.workflows.own_model.form import SOURCE
from uq_core.workflows.own_model.places import channels_of, geometry_of
from uq_core.workflows.own_model.predictions import Flat, Kind
from uq_core.workflows.own_model.saving import SavedCalibration
from uq_core.workflows.own_model.units import Units


def write_report(
    path: Path,
    own: SavedCalibration,
    flat: Flat,
    limits: Sequence[Array],
    truths: Array,
    units: Units,
    title: str,
    simulated: bool,
) -> dict[str, Any]:
    """The limits and the truths are (samples, points, channels)."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as report.html.")
    calibration = own.calibration
    rows = units.chosen(truths, calibration.score)
    if len(rows) == 0:
        raise InputError("No test sample has both a prediction and a truth. Give some that do.")
    channels = channels_of(own.field, own.labels)
    method = discover().method(calibration.method, calibration.level)
    ordered = units.times is not None or calibration.backtest is not None
    assessment = Assessment(
        calibration, method.rule, [c.name for c in channels], 0 if ordered else None
    )
    mean = np.where(np.isnan(flat.mean), flat.predicted.mean, flat.mean)
    for row in rows:
        predicted = PredictiveDistribution(mean[row], flat.predicted.scale[row])
        assessment.add(truths[row], predicted, partial(_untracked, limits, row))
    metrics = {
        "guarantee": str(own.terms),
        "source": SOURCE,
        "simulated": simulated,
        "calibrator": calibration.method,
        **vars(calibration.level),
        **{name: value for name, value in assessment.metrics().items() if name != "tracked"},
        **({"backtest": calibration.backtest} if calibration.backtest else {}),
        "splits": {"calibration": calibration.samples, "test": len(rows)},
        "points": truths.shape[1],
    }
    if own.kind in (Kind.MEAN, Kind.QUANTILES):  # neither is a Gaussian band before calibration
        metrics["raw_coverage"] = None

    def examples(samples: Array) -> Iterator[Sequence[Array]]:
        for row in rows[samples]:
            yield truths[row].astype(np.float64), flat.mean[row], *(limit[row] for limit in limits)

    source = Source(SOURCE, simulated, notes=_notes(flat, units))
    if own.steps is None:
        subject = Subject(assessment, geometry_of(own.field, own.labels), channels, examples)
        page = render(title, subject, metrics, source)
    else:
        points = own.steps.points(own.field)
        fields = [values[rows][:, points] for values in (truths, mean, *limits)]
        ticks = own.steps.ticks(own.field, own.labels)
        rollouts = Rollouts(
            method, calibration.score.weights[points], ticks, own.steps.whole_path, *fields
        )
        metrics |= rollouts.metrics(calibration, ordered)
        page = render_rollouts(title, rollouts, channels, metrics, source)
    with staged(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return metrics


def _untracked(limits: Sequence[Array], row: int, multiplier: float) -> list[Array]:
    """Arrays have no drift tracker, so their band is the same at any multiplier."""
    return [limit[row] for limit in limits]


def _notes(flat: Flat, units: Units) -> tuple[str, ...]:
    notes = []
    if flat.gaps is not None:
        notes.append(f"{flat.gaps.mean():.1%} of the values have no prediction, and do not count.")
    if units.groups is not None:
        notes.append("The test uses one random sample of each group.")
    return tuple(notes)
