"""`uq.calibrate`: bands for any model's arrays."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from uq_core.arrays import Array, row_blocks
from uq_core.band import Band
from uq_core.conformal.calibration import Calibration, Scoring, fit_calibration, limits
from uq_core.conformal.level import Level
from uq_core.errors import InputError
from uq_core.plugins.registry import discover


@dataclass(frozen=True)
class FieldShape:
    """Maps between the user's field and (points, channels)."""

    shape: tuple[int, ...]
    channel_axis: int | None = None  # counted within `shape`

    def flatten(self, fields: Array) -> Array:
        if self.channel_axis is None:
            return fields.reshape(len(fields), prod(self.shape), 1)
        channels = self.shape[self.channel_axis]
        moved = np.moveaxis(fields, self.channel_axis + 1, -1)
        return moved.reshape(len(fields), prod(self.shape) // channels, channels)

    def restore(self, flat: Array) -> Array:
        if self.channel_axis is None:
            return flat.reshape(len(flat), *self.shape)
        others = np.delete(self.shape, self.channel_axis)
        return np.moveaxis(flat.reshape(len(flat), *others, -1), -1, self.channel_axis + 1)

    def spread(self, name: str, values: ArrayLike, samples: int = 1) -> Array:
        """Broadcast to so many fields, and flatten."""
        values = _numbers(name, values)
        try:
            return self.flatten(np.broadcast_to(values, (samples, *self.shape)))
        except ValueError:
            raise InputError(
                f"{name} has shape {values.shape}, which does not broadcast to fields of shape "
                f"{self.shape}."
            ) from None


@dataclass(frozen=True, eq=False)
class ArrayCalibration:
    """An immutable calibration for the arrays of one model."""

    calibration: Calibration
    field: FieldShape
    scaled: bool

    @property
    def guarantee(self) -> str:
        return self.calibration.guarantee()

    @property
    def thresholds(self) -> Array:
        """Half-widths in multiples of the scale, in the shape of one field."""
        return self.field.restore(self.calibration.thresholds[None])[0]

    def band(self, mean: ArrayLike, scale: ArrayLike | None = None) -> Band:
        """Put limits around new predictions. Masked points get NaN limits."""
        values = _numbers("mean", mean)
        if values.ndim == 0 or values.shape[1:] != self.field.shape:
            raise InputError(
                f"mean has shape {values.shape}, but the calibration is for samples of shape "
                f"{self.field.shape} along a first axis. For one sample, pass mean[None]."
            )
        if (scale is not None) != self.scaled:
            raise InputError(
                f"The calibration was made {'with' if self.scaled else 'without'} a scale, so "
                f"band() must be called {'with' if self.scaled else 'without'} one too."
            )
        flat = self.field.flatten(values)
        scales = _checked_scale(self.field, scale, len(flat), self.calibration.scoring)
        lower, upper = limits(flat, self.calibration.half_width(scales), np.dtype(np.float64))
        return Band(values, self.field.restore(lower), self.field.restore(upper), self.guarantee)


def calibrate(
    mean: ArrayLike,
    truth: ArrayLike,
    scale: ArrayLike | None = None,
    method: str = "pointwise",
    alpha: float = 0.05,
    delta: float | None = None,
    *,
    confidence: float | None = None,
    floor: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    channel_axis: int | None = None,
) -> ArrayCalibration:
    """Calibrate a model on samples that it has not seen. Samples are on the first axis.

    Args:
        mean, truth: predictions and true values, of one shape.
        scale: the model's own uncertainty, if it has one.
        floor: the least scale, chosen without these samples. Without it, scales must be positive.
        mask: True at the points to use, in the shape of one field.
        weights: the area of each point, for `pooled` and `functional`.
        channel_axis: the axis of `mean` whose entries are different quantities. Each then gets
            its own widths.
    """
    level = Level(alpha, delta, confidence)
    rule = discover().calibrator(method, level)
    means, truths = _numbers("mean", mean), _numbers("truth", truth)
    if means.shape != truths.shape or means.size == 0 or means.ndim == 0:
        raise InputError(
            f"mean has shape {means.shape} and truth {truths.shape}. They must be the same and "
            "not empty, with samples on the first axis."
        )
    field = FieldShape(means.shape[1:], _field_axis(channel_axis, means.ndim))
    scoring = _scoring(field, floor, mask, weights)
    means, truths = field.flatten(means), field.flatten(truths)
    scales = _checked_scale(field, scale, len(means), scoring)
    if scale is not None and not np.any(scales, where=scoring.present):
        raise InputError("scale is zero everywhere. Turn dropout on, or pass scale=None.")

    scores = np.empty(means.shape)
    for batch in row_blocks(len(means), means[0].size, values=2**17):
        scores[batch] = scoring.scores(truths[batch], means[batch], scales[batch])
    calibration = fit_calibration(method, rule, level, scoring, scores)
    return ArrayCalibration(calibration, field, scaled=scale is not None)


def _numbers(name: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values, but must hold real numbers.")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, array)
    return array


def _field_axis(channel_axis: int | None, dimensions: int) -> int | None:
    if channel_axis is None:
        return None
    if not 0 < abs(channel_axis) < dimensions:
        raise InputError(
            f"channel_axis is {channel_axis}, but must be one of the {dimensions} axes of mean "
            "other than the first."
        )
    return channel_axis % dimensions - 1


def _scoring(
    field: FieldShape, floor: ArrayLike | None, mask: ArrayLike | None, weights: ArrayLike | None
) -> Scoring:
    present = field.spread("mask", True if mask is None else mask)[0] != 0
    areas = np.where(present, field.spread("weights", 1 if weights is None else weights)[0], 0.0)
    if not (np.isfinite(areas).all() and (areas >= 0).all() and areas.any()):
        raise InputError(
            "weights must be finite and not negative, and positive at some point where mask is "
            "True."
        )
    least = field.spread("floor", 0 if floor is None else floor)[0].astype(np.float64)
    if floor is not None and not np.all((least > 0) & np.isfinite(least), where=present):
        raise InputError("floor must be positive and finite.")
    return Scoring(least, present, areas.astype(np.float64))


def _checked_scale(
    field: FieldShape, scale: ArrayLike | None, samples: int, scoring: Scoring
) -> Array:
    scales = field.spread("scale", 1.0 if scale is None else scale, samples)
    least = np.fmin.reduce(scales, axis=0, initial=1)[scoring.present].min()
    if least < 0 or (least == 0 and not scoring.floor.any()):
        raise InputError(
            f"scale holds {least:g}, but must be positive. Where it can be zero, pass a small "
            "`floor` chosen from training data, or leave those points out with `mask`."
        )
    return scales
