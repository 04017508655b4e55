"""Checking the arrays that `uq.calibrate` is given, and matching their labels."""

from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import one_variable
from uq_core.conformal.score import Score
from uq_core.errors import InputError
from uq_core.io.labels import Labels, as_labelled, is_labelled
from uq_core.io.numeric import FieldShape
from uq_core.runtime.foreign import numbers


def labels_of(*sources: Any, sample_dim: str | None = None) -> Labels | None:
    labelled = [source for source in map(as_labelled, sources) if is_labelled(source)]
    return Labels.of(*labelled, sample_dim=sample_dim) if labelled else None


def _along(source: Any, labels: Labels | None, whole: bool) -> Any:
    """Beside tables, a Series that is no mean or truth has one value for each column."""
    if labels is None:
        return source
    return as_labelled(source, "row" if whole or not labels.dims else "column")


def require_same_samples(labels: Labels | None, scale: Any, **whole: Any) -> None:
    if labels:
        given = {name: as_labelled(source) for name, source in whole.items()}
        labels.require_same_samples(given | {"scale": _along(scale, labels, whole=False)})


def values_of(name: str, source: Any, labels: Labels | None, *, whole: bool = False) -> Array:
    source = _along(source, labels, whole)
    if not is_labelled(source):
        return numbers(name, source)
    if labels is None:
        raise InputError(
            f"{name} is an xarray object, but mean has no named dimensions to match it with. "
            f"Label mean too, or pass {name}.values."
        )
    return labels.array(name, source, whole=whole)


def require_pair(mean: tuple[int, ...], truth: tuple[int, ...], name: str = "truth") -> None:
    if mean != truth or not mean or 0 in mean:
        raise InputError(
            f"The predictions have shape {mean} and {name} {truth}. They must be the same and not "
            "empty, with samples on the first axis. For an ensemble, give member_axis."
        )


def field_shape(
    shape: tuple[int, ...], channel_axis: int | str | None, mean: Any, labels: Labels | None
) -> FieldShape:
    """`shape` is that of all the samples."""
    if not (labels and labels.dataset):
        return FieldShape(
            shape[1:], field_axis("channel_axis", channel_axis, mean, len(shape), labels)
        )
    if channel_axis is not None:
        raise InputError("The channels of a Dataset are its variables. Leave channel_axis out.")
    return FieldShape(shape[1:], len(shape) - 2)


def field_axis(
    name: str, axis: int | str | None, mean: Any, dimensions: int, labels: Labels | None
) -> int | None:
    """Where an axis of all the samples, or a dimension, stands within one field."""
    if axis is None:
        return None
    if not isinstance(axis, str) and is_labelled(mean):
        axis = dimension_at(axis, mean)
    if isinstance(axis, str):
        if labels and axis in labels.dims:
            return labels.dims.index(axis)
    elif 0 < abs(axis) < dimensions:
        return int(axis) % dimensions - 1
    raise InputError(
        f"{name} is {axis!r}, but must be one of the {dimensions} axes of truth other than that of "
        "the samples."
    )


def dimension_at(axis: int, source: Any) -> str | int:
    """The name of an xarray object's axis. A number that is out of range stays as it is."""
    dims = one_variable(source).dims
    return dict(enumerate(dims * 2, -len(dims))).get(axis, axis)


def score_of(
    field: FieldShape, labels: Labels | None, floor: Any, mask: Any, weights: Any
) -> Score:
    def one_field(name: str, source: Any, default: float) -> Array:
        values = values_of(name, default if source is None else source, labels)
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


def require_positive(name: str, scales: Array, score: Score) -> None:
    """Check (samples, points, channels) scales, which may have gaps."""
    if np.isinf(np.fmax.reduce(scales, axis=0, initial=1)[score.present]).any():
        raise InputError(
            f"{name} holds infinity, but must be finite. Give a large number there, or leave those "
            "points out with `mask`."
        )
    least = np.fmin.reduce(scales, axis=0, initial=1)[score.present].min()
    if least < 0 or (least == 0 and not score.floor.any()):
        raise InputError(
            f"{name} holds {least:g}, but must be positive. Where it can be zero, pass a small "
            "`floor` chosen from training data, or leave those points out with `mask`."
        )
