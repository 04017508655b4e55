"""The report of a run, for arrays that come with no run."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.report.page import render
from uq_core.evaluation.report.subject import Subject
from uq_core.io.labels import Labels
from uq_core.io.numeric import FieldShape
from uq_core.plugins.registry import discover
from uq_core.protocols import PredictiveDistribution
from uq_core.runtime.drafts import staged
from uq_core.workflows.own_model.saving import SavedCalibration

_UNSCALED = "The model gives no scale, so its band before calibration is drawn for a scale of 1."


def write_report(
    path: Path,
    own: SavedCalibration,
    predicted: PredictiveDistribution,
    truths: Array,
    title: str,
    simulated: bool,
) -> dict[str, Any]:
    """The truths and the prediction are (samples, points, channels)."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as report.html.")
    calibration = own.calibration
    rule = discover().method(calibration.method, calibration.level).rule
    channels = _channels(own.field, own.labels)
    assessment = Assessment(calibration, rule, [channel.name for channel in channels])
    for sample, truth in enumerate(truths):
        assessment.add(truth, predicted[sample], partial(calibration.limits, predicted[sample]))
    description = "Predictions of your own model, calibrated with uq.calibrate."
    metrics = {
        "guarantee": str(calibration.guarantee),
        "source": description,
        "simulated": simulated,
        "calibrator": calibration.method,
        **vars(calibration.level),
        **assessment.metrics(),
        "splits": {"calibration": calibration.samples, "test": len(truths)},
        "points": truths.shape[1],
    }
    if not own.scaled:
        metrics["raw_coverage"] = None

    def examples(samples: Array) -> Iterator[Sequence[Array]]:
        for sample in samples:
            limits = calibration.limits(predicted[sample])
            yield truths[sample].astype(np.float64), predicted.mean[sample], *limits

    subject = Subject(assessment, _geometry(own.field, own.labels), channels, examples)
    source = Source(description, simulated, notes=() if own.scaled else (_UNSCALED,))
    with staged(path) as draft:
        draft.write_text(render(title, subject, metrics, source), encoding="utf-8")
    return metrics


def _channels(field: FieldShape, labels: Labels | None) -> tuple[Quantity, ...]:
    named = labels.units if labels else {"": ""}
    if field.channel_axis is None or (labels and labels.dataset):
        return tuple(Quantity(name or "field", units) for name, units in named.items())
    names = [f"channel {at}" for at in range(field.channels)]
    ticks = labels and labels.coordinates.get(labels.dims[field.channel_axis])
    if ticks and len(np.unique(ticks.values)) == field.channels:
        names = [str(tick) for tick in ticks.values]
    return tuple(Quantity(name, next(iter(named.values()))) for name in names)


def _geometry(field: FieldShape, labels: Labels | None) -> Geometry:
    """A geometry to draw on. Where there are no coordinates, points are at their indices."""
    dims = labels.dims if labels else ()
    sizes = {
        dims[axis] if axis < len(dims) else f"axis {axis + 1}": field.shape[axis]
        for axis in field.point_axes
        if field.shape[axis] > 1
    }
    numeric = {
        name: coordinate
        for name, coordinate in (labels.coordinates if labels else {}).items()
        if coordinate.values.dtype.kind in "iuf" and np.isfinite(coordinate.values).all()
    }
    positions = {n: c for n, c in numeric.items() if c.dims == tuple(sizes) and n not in sizes}
    if len(sizes) == 1 and len(positions) in (2, 3):
        axes = tuple(Quantity(name, coordinate.units) for name, coordinate in positions.items())
        return Mesh(axes, np.stack([c.values for c in positions.values()], axis=1))
    if len(sizes) > 3:
        *leading, up, across = sizes
        merged = {" x ".join(leading): prod(sizes[name] for name in leading)}
        sizes = merged | {up: sizes[up], across: sizes[across]}

    quantities = []
    ticks = []
    for name, size in (sizes or {"output": 1}).items():
        values = numeric[name].values.astype(np.float64) if name in numeric else np.zeros(size)
        if size > 1 and abs(np.sign(np.diff(values)).sum()) == size - 1:
            quantities.append(Quantity(name, numeric[name].units))
            ticks.append(values)
        else:
            quantities.append(Quantity(name, "index"))
            ticks.append(np.arange(size, dtype=np.float64))
    return Grid(tuple(quantities), tuple(ticks))
