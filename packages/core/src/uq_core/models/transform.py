"""A logarithmic scale for fields and readings that span decades, chosen on validation samples."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Histories
from uq_core.data.scaling import FieldScaling
from uq_core.models.pod import PodBackend, PodOptions
from uq_core.protocols import FitContext

_LEAST_SPAN = 20  # the ratio of a large value to a small one, from which a logarithm is tried
_KNEES = (1, 0.1, 0.01)  # as shares of a small field's size
_MOST_FIELDS, _MOST_POINTS, _MOST_VALUES = 2000, 512, 2**24
_SIGMAS = 1.96  # the distance at which a scale is carried back to physical units


@dataclass(frozen=True, eq=False)
class LogTransform:
    """Maps x to asinh(x / knee): a logarithm well above the knee, and linear through 0."""

    knees: Array  # (channels,)
    sensor_knees: Array  # (sensors,), and 0 for a sensor that is left as it is
    ceiling: Array  # (channels,): keeps a wild prediction from overflowing

    def fields(self, values: Array) -> Array:
        return np.arcsinh(values / self.knees)

    def readings(self, inputs: Array) -> Array:
        logged = self.sensor_knees > 0
        return np.where(logged, np.arcsinh(inputs / np.where(logged, self.sensor_knees, 1)), inputs)

    def samples(self, samples: Samples) -> Samples:
        targets = samples.targets.mapped(self.fields)
        return replace(samples, inputs=self.readings(samples.inputs), targets=targets)

    def undo(self, predicted: PredictiveDistribution) -> PredictiveDistribution:
        """Return the prediction in physical units, where its two sides differ."""

        def physical(values: Array) -> Array:
            return self.knees * np.sinh(values.clip(-self.ceiling, self.ceiling))

        centre = predicted.mean.clip(0, self.ceiling - 1)
        above = predicted.scale if predicted.scale_above is None else predicted.scale_above
        mean = physical(centre)
        lower, upper = (
            physical(centre - _SIGMAS * predicted.scale),
            physical(centre + _SIGMAS * above),
        )
        return PredictiveDistribution(mean, (mean - lower) / _SIGMAS, (upper - mean) / _SIGMAS)


def choose_transform(training: Samples) -> LogTransform | None:
    """Try ridge regression with and without a logarithm, on some of the samples and points."""
    fields = training.targets
    most = min(_MOST_FIELDS, max(60, _MOST_VALUES // (fields.points * fields.channels)))
    some = training.take(evenly(len(training), most))
    values = np.concatenate(
        [
            some.targets.read(batch)[:, evenly(fields.points, _MOST_POINTS)]
            for batch in some.targets.batches()
        ]
    )
    values = values[:, np.isfinite(values).all(axis=(0, 2))].astype(np.float64)
    if values.size == 0 or values.min() < 0:
        return None
    small, large = np.quantile(np.sqrt((values**2).mean(axis=1)), [0.05, 0.95], axis=0)
    if not (small.all() and (large > _LEAST_SPAN * small).any()):
        return None

    sensor_knees = np.zeros(some.inputs.shape[-1])
    if isinstance(some.layout.inputs, Histories):
        low, high = np.quantile(some.inputs, [0.02, 0.98], axis=(0, 1))
        faint, weak = np.quantile(np.abs(some.inputs), [0.02, 0.25], axis=(0, 1))
        spanning = (high > _LEAST_SPAN * weak) & (low > -high / _LEAST_SPAN)
        sensor_knees = spanning * np.maximum(faint, 1e-6 * high)
    some = replace(some, targets=Fields.from_array(values))
    candidates = [
        LogTransform(
            share * small, sensor_knees, np.arcsinh(values.max((0, 1)) / share / small) + 6
        )
        for share in _KNEES
    ]
    plain, *errors = (_typical_error(some, transform) for transform in (None, *candidates))
    return candidates[int(np.argmin(errors))] if min(errors) < 0.8 * plain else None


def _typical_error(samples: Samples, transform: LogTransform | None) -> float:
    """The geometric mean of the validation fields' errors, in which small fields count as well."""
    seen = transform.samples(samples) if transform else samples
    fit = PodBackend().fit(seen, PodOptions(), FitContext(FieldScaling.fit(seen.targets)))
    assert fit.validation is not None
    held, model = fit.validation
    predicted = model.predict(seen.inputs[held])
    errors = (transform.undo(predicted) if transform else predicted).mean - samples.targets.read(
        held
    )
    return float(np.exp(np.log((errors**2).mean(axis=1) + 1e-300).mean() / 2))
