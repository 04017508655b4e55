"""Rollouts: a sample is a trajectory, and one axis of its field counts the steps."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from uq_core.arrays import Array
from uq_core.io.labels import Labels
from uq_core.io.numeric import FieldShape


@dataclass(frozen=True)
class Steps:
    axis: int  # within one trajectory
    whole_path: bool  # or else each step is calibrated by itself

    def points(self, field: FieldShape) -> Array:
        """(steps, points of one step): their numbers within a trajectory."""
        shape = [field.shape[axis] for axis in field.point_axes]
        numbers = np.arange(prod(shape)).reshape(shape)
        return np.moveaxis(numbers, field.point_axes.index(self.axis), 0).reshape(
            field.shape[self.axis], -1
        )

    def ticks(self, field: FieldShape, labels: Labels | None) -> Array:
        """The steps' own coordinate if that is a number, and else their count from 1."""
        own = labels.coordinates.get(labels.dims[self.axis]) if labels else None
        if own is not None and own.values.dtype.kind in "iuf":
            return own.values
        return np.arange(1, field.shape[self.axis] + 1)

    def one(self, field: FieldShape, labels: Labels | None) -> tuple[FieldShape, Labels | None]:
        """The form of a single step."""
        kept = [axis for axis in range(len(field.shape)) if axis != self.axis]
        channel_axis = None if field.channel_axis is None else kept.index(field.channel_axis)
        if labels is not None:
            dim = labels.dims[self.axis]
            labels = replace(
                labels,
                dims=tuple(own for own in labels.dims if own != dim),
                coordinates={
                    n: own for n, own in labels.coordinates.items() if dim not in own.dims
                },
            )
        return FieldShape(tuple(field.shape[axis] for axis in kept), channel_axis), labels


def parts_of(field: FieldShape, steps: Steps | None) -> list[Array | slice]:
    """The sets of points that are each calibrated as one field."""
    return [slice(None)] if steps is None or steps.whole_path else list(steps.points(field))
