"""A sensor as one formula from readings to bands, for a place where it can learn nothing more."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Histories
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.tolerances import repeats_within
from uq_core.io.queries import Query
from uq_core.io.tables.records import without
from uq_core.models.formulas import WidthFormula, formula_of
from uq_core.sensor.estimator import Estimator
from uq_core.sensor.manifest import INPUTS, read_manifest
from uq_core.sensor.selections import Selection
from uq_core.sensor.stored_samples import read_samples
from uq_core.sensor.virtual_sensor import VirtualSensor


class FrozenSensor(VirtualSensor):
    """A sensor with one drift multiplier for good. Its predictions are noted nowhere.

    A widening is kept. A narrowing is not, since it holds only while truth keeps arriving.
    """

    def __init__(self, sensor: VirtualSensor) -> None:
        super().__init__(sensor.path, sensor.run, "cpu")
        self.multiplier = max(1.0, sensor.drift.multiplier)
        self._ledger = cast(Any, SimpleNamespace(issue=self._multipliers, state=self._ledger.state))
        self._formula = formula_of(self.run.trained.record.backend)

    def is_ok(self, readings: Array) -> Array:
        """(windows,): whether `predict` would say `ok`, found without calibrating any outage."""
        _, findings = self._model.estimator.check.apply(self.query(readings).inputs, believe=True)
        return np.array([f.usable and not f.missing and f.score <= 1 for f in findings])

    def formula(self, readings: Array, at: Any = None) -> tuple[Array, list[Array]]:
        """Give what `predict` gives for an array, as arithmetic that also runs on symbols.

        Return whether each window is `ok`, and the mean and the limits, which are NaN if not.
        """
        trained, estimator = self.run.trained, self._model.estimator
        inputs = readings.astype(np.float64)
        ok = _CheckFormula(*_fields(estimator.check)).passes(inputs)
        widths = estimator.widths and WidthFormula(**vars(estimator.widths))
        model = cast(Any, SimpleNamespace(predict=lambda x: self._formula(estimator.model, x)))
        predicted = _EstimatorFormula(*_fields(replace(estimator, model=model, widths=widths)))
        prediction = predicted.predict(inputs)
        calibration = self.run.undated or self.run.calibration
        limits = calibration.score.limits(prediction, calibration.thresholds * self.multiplier)

        dtype, present = np.dtype(trained.record.dtype), calibration.score.present
        chosen = self.selection(at).layout
        probes = (
            None if at is None else Probes.at(self.layout.geometry, chosen.geometry.coordinates)
        )
        shape = chosen.field_shape
        # Adding NaN blanks a field in one pass, and whatever the runtime makes of NaN in a maximum.
        blank = np.where(ok, dtype.type(0), dtype.type("nan"))[:, None, None]
        fields = []
        for field in (prediction.mean, *limits):
            field = field if present.all() else field + np.where(present, 0, np.nan)
            field = field if probes is None else _read(probes, field)
            fields.append((field.astype(dtype) + blank).reshape(-1, *shape))
        return ok, fields

    def promise(self, at: Any = None) -> str:
        """The guarantee for windows that have no dates and are `ok`."""
        calibration = self.run.undated or self.run.calibration
        return self._promise(calibration, self.selection(at), self.multiplier)

    def selection(self, at: Any = None) -> Selection:
        """The whole field, or the points `at`."""
        return self.select(Query(np.empty((0, *self.layout.inputs.shape))), at)

    def usual_readings(self, count: int) -> Array:
        """Up to `count` windows, most of them sound: stored ones, or for a slim run drawn ones."""
        if INPUTS in read_manifest(self.path).files:
            stored = read_samples(self.path, self.layout, "calibration").inputs
            stored = stored[~np.isnan(stored).reshape(len(stored), -1).any(axis=1)]
            if len(stored):
                return stored[evenly(len(stored), count)]
        check, shape = self._model.estimator.check, self.layout.inputs.shape
        root = np.linalg.cholesky(check.relations.covariance) * check.relations.spread[:, None]
        draws = np.random.default_rng(0).standard_normal((count, prod(shape[:-1]), len(root)))
        # Each window has a level, and wavers about it by a little or by a lot.
        scaled = 0.5 * draws[:, :1] + np.geomspace(1e-3, 0.5, count)[:, None, None] * draws
        return (check.ranges.median + scaled @ root.T).reshape(count, *shape)

    def _multipliers(self, windows: Sequence[str]) -> Array:
        return np.full(len(windows), self.multiplier)


class _CheckFormula(InputCheck):
    def passes(self, inputs: Array) -> Array:
        """(samples,): whether a window has no gap and nothing unusual."""
        windows = inputs.reshape(len(inputs), -1, len(self.names))
        gaps = np.isnan(windows)
        if isinstance(self.kind, Histories):
            gaps = np.isnan(without(self.kind.missing, windows))
            gaps = gaps | (windows == 0) if self.kind.zero_is_gap else gaps
        windows = np.where(gaps, self.relations.centre, windows)
        stuck = np.zeros((1, len(self.names)))
        if self.predictable.any():
            stuck = repeats_within(windows) / self.tolerances.repeats * self.predictable
        scores = self._scores(windows, windows, stuck, np.ones(len(self.names), dtype=bool))
        return (scores <= 1) & ~gaps.any(axis=(1, 2))


class _EstimatorFormula(Estimator):
    def predict_plain(self, inputs: Array, times: Array | None) -> PredictiveDistribution:
        if self.transform is not None:
            return self.model.predict(self.transform.readings(inputs))
        predicted = self.model.predict(inputs)
        return replace(predicted, mean=self.score.bounded(predicted.mean))


def _fields(record: Any) -> list[Any]:
    return [getattr(record, name) for name in record.__dataclass_fields__]


def _read(probes: Probes, fields: Array) -> Array:
    """(windows, points, channels) -> (windows, probes, channels)"""
    used = 1 if probes.exact else None  # an exact probe has one neighbour, over and over
    neighbours = probes.neighbours[:, :used]
    values = fields[:, neighbours.ravel()].reshape(len(fields), *neighbours.shape, -1)
    return values[:, :, 0] if probes.exact else (values * probes.weights[..., None]).sum(axis=2)
