"""`uq.calibrate`, and the calibration that it returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.level import Level
from uq_core.conformal.score import Score
from uq_core.conformal.scoring import score_batches
from uq_core.errors import InputError
from uq_core.io.labels import Labels, as_labelled, is_labelled, is_table
from uq_core.io.numeric import FieldShape
from uq_core.plugins.registry import discover
from uq_core.protocols import PredictiveDistribution
from uq_core.runtime.foreign import numbers
from uq_core.workflows.own_model.saving import SavedCalibration, read_calibration


@dataclass(frozen=True, eq=False)
class ArrayCalibration(SavedCalibration):
    """An immutable calibration for the predictions of one model."""

    @property
    def guarantee(self) -> str:
        return str(self.calibration.guarantee)

    @property
    def thresholds(self) -> Array:
        """Half-widths in multiples of the scale, in the shape of one field."""
        return self.field.restore(self.calibration.thresholds[None])[0]

    def band(self, mean: Any, scale: Any = None) -> Band:
        """Put limits around new predictions. Masked points get NaN limits.

        The band holds xarray objects if `mean` is one, and otherwise NumPy arrays.
        """
        labels = self.labels or _labels(mean)
        predicted = self._predicted(labels, mean, scale)
        flat = (predicted.mean, *self.calibration.limits(predicted))
        fields = [self.field.restore(values) for values in flat]
        if labels and is_labelled(mean):
            fields = [labels.like(mean, values) for values in fields]
        centre, lower, upper = fields
        axes = mean.axes if is_table(mean) else None
        terms = self.calibration.guarantee
        return Band(centre, lower, upper, str(terms), axes=axes, terms=terms)

    def report(
        self,
        path: str | Path,
        mean: Any,
        truth: Any,
        scale: Any = None,
        *,
        title: str = "Your model",
        simulated: bool = False,
    ) -> dict[str, Any]:
        """Write the HTML report and return its metrics.

        The samples must be new to both the model and the calibration.
        """
        from uq_core.workflows.own_model.reporting import write_report

        labels = self.labels or _labels(mean, truth)
        predicted = self._predicted(labels, mean, scale, truth)
        truths = _values("truth", truth, labels, whole=True)
        _require_pair((len(predicted.mean), *self.field.shape), truths.shape)
        return write_report(
            Path(path), self, predicted, self.field.flatten(truths), title, simulated
        )

    def _predicted(
        self, labels: Labels | None, mean: Any, scale: Any, truth: Any = None
    ) -> PredictiveDistribution:
        _require_same_samples(labels, mean, truth, scale)
        means = _values("mean", mean, labels, whole=True)
        if means.ndim == 0 or means.shape[1:] != self.field.shape:
            raise InputError(
                f"mean has shape {means.shape}, but the calibration is for samples of shape "
                f"{self.field.shape} along a first axis. For one sample, pass mean[None]."
            )
        if (scale is not None) != self.scaled:
            made = "with" if self.scaled else "without"
            raise InputError(
                f"The calibration was made {made} a scale, so it must be used {made} one too."
            )
        scales = _checked_scale(self.field, labels, scale, len(means), self.calibration.score)
        return PredictiveDistribution(self.field.flatten(means), scales)


def calibrate(
    mean: Any,
    truth: Any,
    scale: Any = None,
    method: str = "pointwise",
    alpha: float = 0.05,
    delta: float | None = None,
    *,
    confidence: float | None = None,
    floor: Any = None,
    mask: Any = None,
    weights: Any = None,
    channel_axis: int | str | None = None,
    sample_dim: str | None = None,
) -> ArrayCalibration:
    """Calibrate a model on samples that it has not seen. Samples are on the first axis.

    Arrays may come from NumPy, torch, JAX, pandas or xarray. Labels must agree.
    The variables of a Dataset are channels.

    Args:
        mean, truth: predictions and true values, of one shape. NaN marks a gap in the truth.
        scale: the model's own uncertainty, if it has one.
        floor: the least scale, chosen without these samples. Without it, scales must be positive.
        mask: True at the points to use, in the shape of one field.
        weights: the area of each point, for `pooled` and `functional`.
        channel_axis: the axis of `mean`, or the name of its dimension, whose entries are different
            quantities. Each then gets its own widths.
        sample_dim: for xarray objects, the dimension of the samples, if it is not the first.
    """
    chosen = discover().method(method, Level(alpha, delta, confidence))
    labels = _labels(mean, truth, sample_dim=sample_dim)
    _require_same_samples(labels, mean, truth, scale)
    if not labels and sample_dim is not None:
        raise InputError("sample_dim is for xarray objects. Move the samples to the first axis.")
    means = _values("mean", mean, labels, whole=True)
    truths = _values("truth", truth, labels, whole=True)
    _require_pair(means.shape, truths.shape)
    field = FieldShape(means.shape[1:], _field_axis(channel_axis, mean, means.ndim, labels))
    score = _score(field, labels, floor, mask, weights)
    means = field.flatten(means)
    truths = field.flatten(truths)
    scales = _checked_scale(field, labels, scale, len(means), score)
    if scale is not None and not any(np.any(one, where=score.present) for one in scales):
        raise InputError("scale is zero everywhere. Turn dropout on, or pass scale=None.")

    predicted = PredictiveDistribution(means, scales)
    score = score if scale is None else chosen.adjusted(score)
    scored = score_batches(score, [(truths, predicted)], truths.shape)
    if scored.gaps:  # a sample with no observed value shows nothing, and must not count
        seen = (score.counted & ~np.isnan(truths)).any(axis=(1, 2))
        chosen.require(seen.sum(), field.channels)
        scored = score_batches(score, [(truths[seen], predicted[seen])], truths[seen].shape)
    calibration = Calibration.fit(chosen, scored)
    return ArrayCalibration(calibration, field, scale is not None, labels)


def load_calibration(path: str | Path) -> ArrayCalibration:
    """Read what `calibration.save` wrote. Neither the model nor its framework is needed."""
    return ArrayCalibration(*read_calibration(Path(path)))


def _labels(*sources: Any, sample_dim: str | None = None) -> Labels | None:
    labelled = [source for source in map(as_labelled, sources) if is_labelled(source)]
    return Labels.of(*labelled, sample_dim=sample_dim) if labelled else None


def _along(source: Any, labels: Labels | None, whole: bool) -> Any:
    """Beside tables, a Series that is no mean or truth has one value for each column."""
    if labels is None:
        return source
    return as_labelled(source, "row" if whole or not labels.dims else "column")


def _require_same_samples(labels: Labels | None, mean: Any, truth: Any, scale: Any) -> None:
    if labels:
        given = {"mean": as_labelled(mean), "truth": as_labelled(truth)}
        labels.require_same_samples(given | {"scale": _along(scale, labels, whole=False)})


def _values(name: str, source: Any, labels: Labels | None, *, whole: bool = False) -> Array:
    source = _along(source, labels, whole)
    if not is_labelled(source):
        return numbers(name, source)
    if labels is None:
        raise InputError(
            f"{name} is an xarray object, but mean has no named dimensions to match it with. "
            f"Label mean too, or pass {name}.values."
        )
    return labels.array(name, source, whole=whole)


def _require_pair(mean: tuple[int, ...], truth: tuple[int, ...]) -> None:
    if mean != truth or not mean or 0 in mean:
        raise InputError(
            f"mean has shape {mean} and truth {truth}. They must be the same and not empty, with "
            "samples on the first axis."
        )


def _field_axis(
    channel_axis: int | str | None, mean: Any, dimensions: int, labels: Labels | None
) -> int | None:
    if labels and labels.dataset:
        if channel_axis is not None:
            raise InputError("The channels of a Dataset are its variables. Leave channel_axis out.")
        return dimensions - 2
    if channel_axis is None:
        return None
    if not isinstance(channel_axis, str) and is_labelled(mean):
        channel_axis = dict(enumerate(mean.dims * 2, -dimensions)).get(channel_axis, channel_axis)
    if isinstance(channel_axis, str):
        if labels and channel_axis in labels.dims:
            return labels.dims.index(channel_axis)
    elif 0 < abs(channel_axis) < dimensions:
        return int(channel_axis) % dimensions - 1
    raise InputError(
        f"channel_axis is {channel_axis!r}, but must be one of the {dimensions} axes of mean "
        "other than that of the samples."
    )


def _score(field: FieldShape, labels: Labels | None, floor: Any, mask: Any, weights: Any) -> Score:
    def one_field(name: str, source: Any, default: float) -> Array:
        values = _values(name, default if source is None else source, labels)
        return field.spread(name, values)[0].astype(np.float64)

    marks = one_field("mask", mask, 1)
    if not np.isin(marks, (0, 1)).all():
        raise InputError("mask must hold True at the points to use and False elsewhere.")
    present = marks == 1
    areas = np.where(present, one_field("weights", weights, 1), 0.0)
    if not (np.isfinite(areas).all() and (areas >= 0).all() and areas.any()):
        raise InputError(
            "weights must be finite and not negative, and positive at some point where mask is "
            "True."
        )
    least = np.where(present, one_field("floor", floor, 0), 0.0)
    if floor is not None and not np.all((least > 0) & np.isfinite(least), where=present):
        raise InputError("floor must be positive and finite.")
    return Score(least, present, areas)


def _checked_scale(
    field: FieldShape, labels: Labels | None, scale: Any, samples: int, score: Score
) -> Array:
    values = _values("scale", 1.0 if scale is None else scale, labels)
    scales = field.spread("scale", values, samples)
    if np.isinf(np.fmax.reduce(scales, axis=0, initial=1)[score.present]).any():
        raise InputError(
            "scale holds infinity, but must be finite. Give a large number there, or leave those "
            "points out with `mask`."
        )
    least = np.fmin.reduce(scales, axis=0, initial=1)[score.present].min()
    if least < 0 or (least == 0 and not score.floor.any()):
        raise InputError(
            f"scale holds {least:g}, but must be positive. Where it can be zero, pass a small "
            "`floor` chosen from training data, or leave those points out with `mask`."
        )
    return scales
