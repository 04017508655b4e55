"""What to make of an issued band: the whole field, chosen points, or derived quantities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import percent
from uq_core.conformal.signed import signed_bounds
from uq_core.data.geometry import Grid, Mesh
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Layout
from uq_core.data.resampling import resample, resampled_grid
from uq_core.errors import InputError
from uq_core.operation.issuing import CACHED_OUTAGES, OUTAGE_WINDOWS, Issuer, Prediction
from uq_core.operation.quantities import Derived
from uq_core.sensors.outages import INTACT, Outage

MOST_QUANTITIES = 100


class View(Protocol):
    @property
    def layout(self) -> Layout: ...

    @property
    def calibrated(self) -> bool: ...

    def interval(self, prediction: Prediction, multiplier: float) -> tuple[Array, Array, Array]:
        """Return the mean, the centre of the interval and its half-width."""
        ...


@dataclass(frozen=True)
class WholeField:
    layout: Layout
    calibrated: bool = True

    def interval(self, prediction: Prediction, multiplier: float) -> tuple[Array, Array, Array]:
        return prediction.mean, prediction.mean, prediction.half * multiplier


class OtherResolution:
    calibrated = False

    def __init__(self, layout: Layout, grid: Grid, shape: tuple[int, ...]) -> None:
        self.layout = replace(layout, geometry=resampled_grid(grid, shape))
        self._own_shape = layout.field_shape

    def interval(self, prediction: Prediction, multiplier: float) -> tuple[Array, Array, Array]:
        both = np.stack([prediction.mean, prediction.half * multiplier])
        mean, half = resample(both.reshape(2, *self._own_shape), self.layout.field_shape)
        return mean, mean, half


class AtPoints:
    def __init__(self, layout: Layout, coordinates: object) -> None:
        self._probes = Probes.at(layout.geometry, coordinates)
        self.layout = replace(layout, geometry=Mesh(layout.geometry.axes, self._probes.coordinates))
        self.calibrated = self._probes.exact

    def interval(self, prediction: Prediction, multiplier: float) -> tuple[Array, Array, Array]:
        mean = self._probes.read(prediction.mean)
        return mean, mean, self._probes.read(prediction.half) * multiplier


class Quantities:
    """Each quantity is calibrated directly, on the stored calibration windows."""

    calibrated = True

    def __init__(self, layout: Layout, texts: Sequence[str], issuer: Issuer, alpha: float) -> None:
        if not 0 < len(texts) <= MOST_QUANTITIES:
            raise InputError(f"There are {len(texts)} quantities; give 1 to {MOST_QUANTITIES}.")
        self._derived = [Derived.parse(text, layout, issuer.scoring.present) for text in texts]
        self._issuer, self._alpha = issuer, alpha
        self._bounds = lru_cache(CACHED_OUTAGES)(self._calibrate)
        self.layout = Layout(layout.inputs, Grid((), ()), tuple(d.quantity for d in self._derived))
        self.samples = self._bounds(INTACT)[2]
        self.promise = (
            "each quantity, if chosen before seeing this prediction, lies within its interval with "
            f"probability at least {percent(1 - alpha)}"
        )

    def interval(self, prediction: Prediction, multiplier: float) -> tuple[Array, Array, Array]:
        value, scale = self._values(prediction.mean), self._scales(prediction.scale)
        bounds = [self._bounds(outage) for outage in prediction.outages]
        low = np.min([bound[0] for bound in bounds], axis=0)
        high = np.max([bound[1] for bound in bounds], axis=0)
        # The tracker watches the field's band, so it may widen these intervals but not narrow them.
        return (
            value,
            value + scale * (low + high) / 2,
            scale * (high - low) / 2 * max(1, multiplier),
        )

    def _values(self, fields: Array) -> Array:
        return np.stack([derived.of(fields) for derived in self._derived], axis=-1)

    def _scales(self, scale: Array) -> Array:
        floored = self._issuer.scoring.floored(scale)
        return np.stack([derived.average(floored) for derived in self._derived], axis=-1)

    def _calibrate(self, outage: Outage) -> tuple[Array, Array, int]:
        most = None if outage == INTACT else max(OUTAGE_WINDOWS, int(4 / self._alpha))
        samples, _ = self._issuer.rehearse(outage, most)
        errors = np.empty((len(samples), len(self._derived)))
        for batch, truths, predicted in self._issuer.predictions(samples):
            errors[batch] = self._values(truths) - self._values(predicted.mean)
            errors[batch] /= self._scales(predicted.scale)
        return *signed_bounds(errors, self._alpha), len(samples)
