"""A sensor as one formula from readings to bands, for a place where it can learn nothing more."""

from dataclasses import replace
from math import exp, prod
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.reasons import Reason
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Histories
from uq_core.data.series import repeats_within
from uq_core.data.task import Observations
from uq_core.inputs.checking import InputCheck
from uq_core.io.tables.records import without
from uq_core.models.formulas import WidthFormula, formula_of
from uq_core.sensor.calibrating.held_out import Estimate, Estimator
from uq_core.sensor.promise.ruling import guarantee_of, lasting_reasons, log_reasons
from uq_core.sensor.selecting.selections import AtPoints, Selection
from uq_core.sensor.storage.manifest import INPUTS, read_manifest
from uq_core.sensor.storage.stored_samples import read_samples
from uq_core.sensor.truths.evidence import Standing
from uq_core.sensor.virtual_sensor import VirtualSensor


class FrozenSensor(VirtualSensor):
    """A sensor that keeps what the truths say now, and takes each window by itself.

    A widening is kept. A narrowing is not, since it holds only while truth keeps arriving. Its
    predictions are noted nowhere.
    """

    def __init__(self, sensor: VirtualSensor) -> None:
        super().__init__(sensor.path, sensor.run, "cpu")
        self._require_same_run()
        standing = self._ledger.latest()
        self.multiplier = max(exp(self.run.theta), standing.multiplier)
        self._standing = replace(standing, multiplier=self.multiplier)
        self._formula = formula_of(self.run.trained.record.backend)

    def is_ok(self, readings: Array, at: Any = None) -> Array:
        """(windows,): whether `predict` would say `ok`, found without calibrating any outage."""
        _, findings = self._model.estimator.check.apply(self.query(readings).inputs, believe=True)
        ok = np.array([f.usable and not f.missing and f.score <= 1 for f in findings])
        if ok.any():
            bands = self.bands(self.query(readings[ok]), self.selection(at))
            ok[ok] = np.concatenate([band.within_promise for band in bands])
        return ok

    def formula(self, readings: Array, at: Any = None) -> tuple[Array, list[Array]]:
        """Give what `predict` gives for an array, as arithmetic that also runs on symbols.

        Return whether each window is `ok`, and the mean and the limits, which are NaN if not.
        """
        trained, estimator, standing = self.run.trained, self._model.estimator, self._standing
        inputs, selection = readings.astype(np.float64), self.selection(at)
        widths = estimator.widths and WidthFormula(**vars(estimator.widths))
        model = cast(Any, SimpleNamespace(predict=lambda x: self._formula(estimator.model, x)))
        formula = _EstimatorFormula(*_fields(replace(estimator, model=model, widths=widths)))
        predicted, calibration = formula.predict(inputs), self.run.undated or self.run.calibration
        ok = self._passes(inputs, predicted, calibration) & np.array(not self.lasting_reasons(at))
        score = calibration.score.certain if standing.contradicted else calibration.score
        limits = score.limits(predicted, calibration.thresholds * standing.multipliers)

        probes = selection.probes if isinstance(selection, AtPoints) else None
        points = np.arange(len(score.present)) if probes is None else _neighbours(probes).ravel()
        fields = self._at_points([predicted.mean, *limits], points, inputs, score)
        if isinstance(selection, AtPoints):
            read = [_read(selection.probes, field) for field in fields]
            fields = list(selection.widened(read, score, predicted, standing))
        # Adding NaN blanks a field in one pass, and whatever the runtime makes of NaN in a maximum.
        dtype, shape = np.dtype(trained.record.dtype), selection.layout.field_shape
        blank = np.where(ok, dtype.type(0), dtype.type("nan"))[:, None, None]
        return ok, [(field.astype(dtype) + blank).reshape(-1, *shape) for field in fields]

    def promise(self, at: Any = None) -> str:
        """The guarantee for windows that have no dates and are `ok`."""
        return str(guarantee_of(self.run, self._standing, self.selection(at), undated=True))

    def lasting_reasons(self, at: Any = None) -> list[Reason]:
        """Why no window can be `ok`, if that is so."""
        return lasting_reasons(self.run, self._standing, self.selection(at))

    def selection(self, at: Any = None) -> Selection:
        """The whole field, or the points `at`."""
        return self.select(Observations(np.empty((0, *self.layout.inputs.shape))), at)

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

    def _standings(self, observed: Observations) -> list[Standing]:
        return [self._standing] * len(observed)

    def _log_reasons(self, observed: Observations) -> list[tuple[Reason, ...]]:
        return [
            log_reasons(self.run, observed.take(slice(at, at + 1)))[0]
            for at in range(len(observed))
        ]

    def _passes(self, inputs: Array, predicted: Estimate, calibration: Calibration) -> Array:
        """(windows,): whether the readings and their prediction pass all their tests."""
        check, guards, score = self._model.estimator.check, self.run.safeguards, calibration.score
        passes = _CheckFormula(*_fields(check)).passes(inputs)
        if check.measured.any():
            passes = passes & (guards.frozen(check, repeats_within(inputs)).max(axis=1) <= 1)
        passes = passes & (guards.beyond_bound(score, predicted) <= 1)
        if guards.own is not None:
            thresholds = calibration.thresholds * np.maximum(self._standing.multipliers, 1)
            lower, upper = map(guards.at_own, score.limits(predicted, thresholds))
            scores = guards.outside_own_band(inputs[:, -1][:, guards.own.sensors], lower, upper)
            passes = passes & (scores.max(axis=1) <= 1)
        return passes

    def _at_points(
        self, fields: list[Array], points: Array, inputs: Array, score: Score
    ) -> list[Array]:
        """The mean and the limits at these points, made to agree with the readings."""
        guards, present = self.run.safeguards, score.present[points]
        chosen = [field[:, points] for field in fields]
        if (own := guards.own) is not None:
            numbers = np.full(score.present.shape, -1)
            numbers.flat[own.places] = np.arange(len(own.places))
            numbers, readings = numbers[points], inputs[:, -1][:, own.sensors]
            band, trusted = list(map(guards.at_own, fields)), not self._standing.contradicted
            joined = own.joined(readings, band, score.certain.bounds, trusted)
            for at, values in enumerate(joined if (numbers >= 0).any() else ()):
                spread = values[:, numbers.clip(min=0).ravel()].reshape(len(values), *numbers.shape)
                chosen[at] = np.where(numbers >= 0, spread, chosen[at])
        return chosen if present.all() else [f + np.where(present, 0, np.nan) for f in chosen]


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
    def _from_model(self, inputs: Array, times: Array | None) -> PredictiveDistribution:
        return self.model.predict(inputs)


def _fields(record: Any) -> list[Any]:
    return [getattr(record, name) for name in record.__dataclass_fields__]


def _neighbours(probes: Probes) -> Array:
    """An exact probe has one neighbour, over and over."""
    return probes.neighbours[:, : 1 if probes.exact else None]


def _read(probes: Probes, values: Array) -> Array:
    """(windows, all the probes' neighbours, channels) -> (windows, probes, channels)"""
    values = values.reshape(len(values), *_neighbours(probes).shape, -1)
    return values[:, :, 0] if probes.exact else (values * probes.weights[..., None]).sum(axis=2)
