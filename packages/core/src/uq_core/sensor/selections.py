"""What the user asks to see of a band: the whole field, chosen points, or derived quantities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import percent
from uq_core.conformal.signed import signed_bounds
from uq_core.data.geometry import Grid, Mesh
from uq_core.data.interpolation import Probes, resample
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.inputs.outages import INTACT, Outage
from uq_core.sensor.calibrated import CACHED_OUTAGES, OUTAGE_WINDOWS, CalibratedModel, Outcome
from uq_core.sensor.quantities import Derived

MOST_QUANTITIES = 100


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


def _shaped(marks: Array, layout: Layout) -> Array | None:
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
        return _shaped(points, self.layout)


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
        return _shaped(resample(field, self.layout.field_shape), self.layout)


class AtPoints:
    def __init__(self, layout: Layout, coordinates: object) -> None:
        self._probes, self._whole = Probes.at(layout.geometry, coordinates), WholeField(layout)
        self.layout = replace(layout, geometry=Mesh(layout.geometry.axes, self._probes.coordinates))
        self.calibrated = self._probes.exact

    def interval(self, outcome: Outcome, multiplier: float) -> Sequence[Array]:
        return [self._probes.read(field) for field in self._whole.interval(outcome, multiplier)]

    def marks(self, points: Array) -> Array | None:
        return _shaped(self._probes.read(points), self.layout)


class Quantities:
    """Each quantity is calibrated directly, on the stored calibration windows."""

    calibrated = True

    def __init__(self, layout: Layout, texts: Sequence[str], model: CalibratedModel) -> None:
        if not 0 < len(texts) <= MOST_QUANTITIES:
            raise InputError(f"There are {len(texts)} quantities; give 1 to {MOST_QUANTITIES}.")
        self._model, self._alpha = model, model.calibration.level.alpha
        present = model.estimator.score.present
        self._derived = [Derived.parse(text, layout, present) for text in texts]
        self._bounds = lru_cache(CACHED_OUTAGES)(self._calibrate)
        self.layout = Layout(layout.inputs, Grid((), ()), tuple(d.quantity for d in self._derived))
        self.samples = self._bounds(INTACT)[2]
        self.promise = (
            "each quantity, if chosen before seeing this prediction, lies within its interval with "
            f"probability at least {percent(1 - self._alpha)}"
        )

    def interval(self, outcome: Outcome, multiplier: float) -> Sequence[Array]:
        assert outcome.predicted is not None
        value, scale = self._values(outcome.predicted.mean), self._scales(outcome.predicted.scale)
        bounds = [self._bounds(outage) for outage in outcome.outages]
        low = np.min([bound[0] for bound in bounds], axis=0)
        high = np.max([bound[1] for bound in bounds], axis=0)
        # The tracker watches the field's band, so it may widen these intervals but not narrow them.
        extra = (high - low) / 2 * (max(1, multiplier) - 1)
        return value, value + scale * (low - extra), value + scale * (high + extra)

    def marks(self, points: Array) -> Array | None:
        wholly = [points[derived.points, derived.channel].all() for derived in self._derived]
        return _shaped(np.array(wholly), self.layout)

    def _values(self, fields: Array) -> Array:
        return np.stack([derived.of(fields) for derived in self._derived], axis=-1)

    def _scales(self, scale: Array) -> Array:
        floored = self._model.estimator.score.floored(scale)
        return np.stack([derived.average(floored) for derived in self._derived], axis=-1)

    def _calibrate(self, outage: Outage) -> tuple[Array, Array, int]:
        most = None if outage == INTACT else max(OUTAGE_WINDOWS, int(4 / self._alpha))
        estimator = self._model.estimator
        samples, _ = estimator.under_outage(self._model.samples(), outage, most)
        errors = np.empty((len(samples), len(self._derived)))
        for batch, truths, predicted in estimator.predictions(samples):
            errors[batch] = self._values(truths) - self._values(predicted.mean)
            errors[batch] /= self._scales(predicted.scale)
        return *signed_bounds(errors, self._alpha), len(samples)
