"""What the user asks to see of a band: the whole field, chosen points, or derived quantities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Grid, Mesh
from uq_core.data.interpolation import Probes, resample
from uq_core.data.layout import Layout
from uq_core.io.points import coordinates_in
from uq_core.sensor.calibrated import Outcome


class Selection(Protocol):
    """A choice of outputs, which `VirtualSensor.select` makes."""

    @property
    def layout(self) -> Layout:
        """The geometry and the channels of the outputs."""
        ...

    @property
    def calibrated(self) -> bool:
        """False where the outputs are interpolated between the calibrated points."""
        ...

    def interval(self, outcome: Outcome, multiplier: float) -> Sequence[Array]:
        """Return the mean, the lower limit and the upper limit for a window that has a band."""
        ...

    def marks(self, points: Array) -> Array | None:
        """Which outputs rest on the marked (points, channels), as one field; None if none do."""
        ...


def shaped(marks: Array, layout: Layout) -> Array | None:
    return (marks > 0).reshape(layout.field_shape) if marks.any() else None


@dataclass(frozen=True)
class WholeField:
    """Every point of the run's own geometry."""

    layout: Layout
    calibrated: bool = True

    def interval(self, outcome: Outcome, multiplier: float) -> Sequence[Array]:
        """Return the mean and the limits, each (points, channels)."""
        assert outcome.predicted is not None
        return outcome.predicted.mean, *outcome.limits(multiplier)

    def marks(self, points: Array) -> Array | None:
        """Return the marked (points, channels) in the shape of a field, or None."""
        return shaped(points, self.layout)


class OtherResolution:
    calibrated = False

    def __init__(self, layout: Layout, grid: Grid, shape: tuple[int, ...]) -> None:
        ticks = (resample(old[None], (n,))[0] for old, n in zip(grid.ticks, shape, strict=True))
        self.layout = replace(layout, geometry=Grid(grid.axes, tuple(ticks)))
        self._whole = WholeField(layout)

    def interval(self, outcome: Outcome, multiplier: float) -> Sequence[Array]:
        fields = np.stack(self._whole.interval(outcome, multiplier))
        fields = fields.reshape(3, *self._whole.layout.field_shape)
        return list(resample(fields, self.layout.field_shape))

    def marks(self, points: Array) -> Array | None:
        field = points.reshape(1, *self._whole.layout.field_shape)
        return shaped(resample(field, self.layout.field_shape), self.layout)


class AtPoints:
    def __init__(self, layout: Layout, coordinates: object) -> None:
        coordinates = coordinates_in(coordinates, layout.geometry.axes)
        self._probes, self._whole = Probes.at(layout.geometry, coordinates), WholeField(layout)
        self.layout = replace(layout, geometry=Mesh(layout.geometry.axes, self._probes.coordinates))
        self.calibrated = self._probes.exact

    def interval(self, outcome: Outcome, multiplier: float) -> Sequence[Array]:
        return [self._probes.read(field) for field in self._whole.interval(outcome, multiplier)]

    def marks(self, points: Array) -> Array | None:
        return shaped(self._probes.read(points), self.layout)
