"""Choosing a transform on validation samples, for a field that spans decades."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Histories
from uq_core.data.scaling import FieldScaling
from uq_core.data.task import Task
from uq_core.models.pod import PodBackend, PodOptions
from uq_core.predictors.base import Learnt
from uq_core.predictors.transforms import LoadTransform, LogTransform, Transform
from uq_core.protocols import FitContext

_LEAST_SPAN = 20  # the ratio of a large value to a small one, from which a transform is tried
_KNEES = (1, 0.1, 0.01)  # as shares of a small field's size
_MOST_FIELDS = 2000
_MOST_POINTS = 512
_MOST_VALUES = 2**24


def choose_transform(training: Samples) -> Transform | None:
    """Try ridge regression with each transform and with none, on some samples and points."""
    points = evenly(training.targets.points, _MOST_POINTS)
    most = min(_MOST_FIELDS, max(60, _MOST_VALUES // prod(training.targets.shape[1:])))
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
    seen = transform.samples(samples) if transform else samples
    fit = PodBackend().fit(seen, PodOptions(), FitContext(FieldScaling.fit(seen.targets)))
    assert fit.validation is not None
    held, model = fit.validation
    predictor = transform.on(Learnt(model)) if transform else Learnt(model)
    errors = predictor.predict(Task.of(samples.take(held))).mean - samples.targets.read(held)
    return float(np.exp(np.log((errors**2).mean(axis=1) + 1e-300).mean() / 2))
