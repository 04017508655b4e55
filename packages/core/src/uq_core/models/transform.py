"""Other scales on which to learn fields that span decades, chosen on validation samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Histories
from uq_core.data.scaling import FieldScaling
from uq_core.models.pod import PodBackend, PodOptions
from uq_core.protocols import FitContext

_LEAST_SPAN = 20  # the ratio of a large value to a small one, from which a transform is tried
_KNEES = (1, 0.1, 0.01)  # as shares of a small field's size
_MOST_FIELDS, _MOST_POINTS, _MOST_VALUES = 2000, 512, 2**24
_SIGMAS = 1.96  # the distance at which a scale is carried back from logarithms


@dataclass(frozen=True, eq=False)
class LogTransform:
    """Maps x to asinh(x / knee): a logarithm well above the knee, and linear through 0."""

    knees: Array  # (channels,)
    sensor_knees: Array  # (sensors,), and 0 for a sensor that is left as it is
    ceiling: Array  # (channels,): keeps a wild prediction from overflowing

    def __str__(self) -> str:
        return "on a logarithmic scale"

    def fields(self, values: Array, inputs: Array) -> Array:
        return np.arcsinh(values / self.knees)

    def readings(self, inputs: Array) -> Array:
        logged = self.sensor_knees > 0
        return np.where(logged, np.arcsinh(inputs / np.where(logged, self.sensor_knees, 1)), inputs)

    def undo(self, predicted: PredictiveDistribution, inputs: Array) -> PredictiveDistribution:
        """Return the prediction in physical units, where its two sides differ."""

        def physical(values: Array) -> Array:
            return self.knees * np.sinh(values.clip(-self.ceiling, self.ceiling))

        centre, below = predicted.mean.clip(0, self.ceiling - 1), predicted.scale
        above = below if predicted.scale_above is None else predicted.scale_above
        mean, lower, upper = map(
            physical, (centre, centre - _SIGMAS * below, centre + _SIGMAS * above)
        )
        return PredictiveDistribution(mean, (mean - lower) / _SIGMAS, (upper - mean) / _SIGMAS)


@dataclass(frozen=True, eq=False)
class LoadTransform:
    """Divides a sample by the size of its readings, for physics that is linear in a load."""

    weights: Array  # (sensors,): 1 over a usual reading, and 0 for a sensor that is left as it is
    least: Array  # (1,): the smallest load that is divided by

    def __str__(self) -> str:
        return "relative to the size of the readings"

    def fields(self, values: Array, inputs: Array) -> Array:
        return values / self.loads(inputs)

    def readings(self, inputs: Array) -> Array:
        return np.where(self.weights > 0, inputs / self.loads(inputs), inputs)

    def undo(self, predicted: PredictiveDistribution, inputs: Array) -> PredictiveDistribution:
        loads, above = self.loads(inputs), predicted.scale_above
        above = None if above is None else above * loads
        return PredictiveDistribution(predicted.mean * loads, predicted.scale * loads, above)

    def loads(self, inputs: Array) -> Array:
        squares = np.square(inputs * self.weights).mean(axis=(1, 2), keepdims=True)
        return np.maximum(np.sqrt(squares), self.least)


Transform: TypeAlias = LogTransform | LoadTransform


def transformed(samples: Samples, transform: Transform) -> Samples:
    """The samples as a backend gets them. Fields are transformed as they are read."""

    def read(rows: Array, points: slice) -> Array:
        return transform.fields(samples.targets.read(rows, points), samples.inputs[rows])

    targets = replace(samples.targets, source=read, rows=np.arange(len(samples)), factors=None)
    return replace(samples, inputs=transform.readings(samples.inputs), targets=targets)


def choose_transform(training: Samples) -> Transform | None:
    """Try ridge regression with each transform and with none, on some samples and points."""
    fields, points = training.targets, evenly(training.targets.points, _MOST_POINTS)
    most = min(_MOST_FIELDS, max(60, _MOST_VALUES // (fields.points * fields.channels)))
    some = training.take(evenly(len(training), most))
    values = np.concatenate([some.targets.read(at)[:, points] for at in some.targets.batches()])
    values = values[:, np.isfinite(values).all(axis=(0, 2))].astype(np.float64)
    candidates = list(_candidates(values, some)) if values.size else []
    if not candidates:
        return None
    some = replace(some, targets=Fields.from_array(values))
    plain, *errors = (_typical_error(some, transform) for transform in (None, *candidates))
    return candidates[int(np.argmin(errors))] if min(errors) < 0.9 * plain else None


def _candidates(values: Array, samples: Samples) -> Iterator[Transform]:
    small, large = np.quantile(np.sqrt((values**2).mean(axis=1)), [0.05, 0.95], axis=0)
    if not (small.all() and (large > _LEAST_SPAN * small).any()):
        return
    sensor_knees = np.zeros(samples.inputs.shape[-1])
    if isinstance(samples.layout.inputs, Histories):
        sizes = np.sqrt(np.square(samples.inputs, dtype=np.float64).mean(axis=1))
        faint, weak, strong = np.quantile(sizes, [0.02, 0.1, 0.98], axis=0)
        spanning = strong > _LEAST_SPAN * weak
        sensor_knees = spanning * np.maximum(faint, 1e-6 * strong)
        if spanning.any():
            by_load = LoadTransform(spanning / np.where(spanning, strong, 1), np.zeros(1))
            least = np.quantile(by_load.loads(samples.inputs), [0.01]) / 10 + 1e-9
            yield replace(by_load, least=least)
    for share in _KNEES if values.min() >= 0 else ():
        ceiling = np.arcsinh(values.max(axis=(0, 1)) / (share * small)) + 6
        yield LogTransform(share * small, sensor_knees, ceiling)


def _typical_error(samples: Samples, transform: Transform | None) -> float:
    """The geometric mean of the validation fields' errors, in which small fields count as well."""
    seen = transformed(samples, transform) if transform else samples
    fit = PodBackend().fit(seen, PodOptions(), FitContext(FieldScaling.fit(seen.targets)))
    assert fit.validation is not None
    held, model = fit.validation
    predicted = model.predict(seen.inputs[held])
    predicted = transform.undo(predicted, samples.inputs[held]) if transform else predicted
    errors = predicted.mean - samples.targets.read(held)
    return float(np.exp(np.log((errors**2).mean(axis=1) + 1e-300).mean() / 2))
