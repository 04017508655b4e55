"""A sensor as one formula from readings to bands, for a place where it can learn nothing more."""

from dataclasses import dataclass, replace
from math import exp, prod
from typing import Any

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.reasons import Reason
from uq_core.data.task import Observations, Task
from uq_core.inputs.checking import Finding
from uq_core.models.committee import members_of
from uq_core.models.formulas import Formula, formula_of
from uq_core.predictors.base import Estimate, TaskPredictor
from uq_core.predictors.crossed import with_room
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.promise.ruling import guarantee_of, is_ok, lasting_reasons, log_reasons
from uq_core.sensor.selecting.selections import Selection
from uq_core.sensor.storage.manifest import INPUTS, read_manifest
from uq_core.sensor.storage.stored_samples import read_samples
from uq_core.sensor.truths.evidence import Standing
from uq_core.sensor.virtual_sensor import VirtualSensor


@dataclass(frozen=True, eq=False)
class _Formulated(TaskPredictor):
    formula: Formula
    model: Any

    def members(self) -> list["_Formulated"]:
        return [replace(self, model=member) for member in members_of(self.model)]

    def predict(self, task: Task) -> Estimate:
        return Estimate(**vars(self.formula(self.model, task.readings)))


class FrozenSensor(VirtualSensor):
    """A sensor that keeps what the truths say now, and takes each window by itself.

    A widening is kept. A narrowing is not, since it holds only while truth keeps arriving. Its
    predictions are noted nowhere.
    """

    def __init__(self, sensor: VirtualSensor) -> None:
        super().__init__(sensor.path, sensor.run, "cpu")
        standing = self.standing
        self.multiplier = max(exp(self.run.theta), standing.multiplier)
        self._standing = replace(standing, multiplier=self.multiplier)
        trained = self.run.trained
        centre = _Formulated(formula_of(trained.record.backend), trained.predictor.model)
        self._predictor = trained.predictor.on(centre)

    def is_ok(self, readings: Array, at: Any = None) -> Array:
        """(windows,): whether `predict` would say `ok`, found without calibrating any outage."""
        _, findings = self.checked(replace(self.query(readings), believed=True))
        ok = np.array([f.usable and not f.missing and f.score <= 1 for f in findings])
        if ok.any():
            bands = self.bands(self.query(readings[ok]), self.selection(at))
            ok[ok] = np.concatenate([band.within_promise for band in bands])
        return ok

    def formula(self, readings: Array, at: Any = None) -> tuple[Array, list[Array]]:
        """Run the code of `predict` on symbols for complete, undated windows.

        Return whether each window is `ok`, and the mean and the limits, which are NaN if not.
        """
        selection = self.selection(at)
        task = Task(Observations(readings.astype(np.float64)), selection.wanted)
        calibration = self.run.undated or self.run.calibration
        predicted = self._predictor.predict_complete(task)
        outcome = Outcome(
            Finding(),
            calibration,
            undated=True,
            predicted=with_room(predicted, [calibration], calibration.thresholds),
            thresholds=calibration.thresholds,
            safeguards=self.run.safeguards,
            own_readings=self.run.safeguards.own_readings(task.readings[:, -1]),
        )
        ok = is_ok(self.run, task.readings, outcome, self._standing, selection)
        # Adding NaN blanks a value whatever the runtime makes of NaN in a maximum.
        nan = np.dtype(self.run.trained.record.dtype).type("nan")
        blank = np.where(ok, 0, nan)[:, None, None]
        if (absent := selection.resting_on(~calibration.score.present)).any():
            blank = blank + np.where(absent, nan, 0)
        fields = selection.interval(outcome, self._standing)
        shape = selection.layout.field_shape
        return ok, [(field.astype(nan.dtype) + blank).reshape(-1, *shape) for field in fields]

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
        relations = self._predictor.check.relations
        shape = self.layout.inputs.shape
        root = np.linalg.cholesky(relations.covariance) * relations.spread[:, None]
        draws = np.random.default_rng(0).standard_normal((count, prod(shape[:-1]), len(root)))
        # Each window has a level, and wavers about it by a little or by a lot.
        scaled = 0.5 * draws[:, :1] + np.geomspace(1e-3, 0.5, count)[:, None, None] * draws
        return (self.median_readings + scaled @ root.T).reshape(count, *shape)

    def _standings(self, observed: Observations) -> list[Standing]:
        return [self._standing] * len(observed)

    def _log_reasons(self, observed: Observations) -> list[tuple[Reason, ...]]:
        alone = (observed.take(slice(at, at + 1)) for at in range(len(observed)))
        return [log_reasons(self.run, window)[0] for window in alone]
