"""Error and band width against the number of sensors, on samples that chose nothing."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.data.dataset import Dataset
from uq_core.data.fields import Fields
from uq_core.data.geometry import Mesh
from uq_core.data.layout import Histories
from uq_core.data.relations import Relations
from uq_core.protocols import FitContext, Predictor
from uq_core.workflows import Plan
from uq_files.field.stored import at_points
from uq_files.placing.planner import TrainingFields

# A larger field is judged on a random draw of about so many of its values.
_MOST_JUDGED = 2000


@dataclass(frozen=True, eq=False)
class Accuracy:
    """How a set of sensors does on the test samples. Arrays are (channels,), weighted by area."""

    sensors: int
    rmse: Array
    width: Array
    coverage: Array
    rmse_after_loss: Array  # with the worst choice of one sensor filled in from the others


class Comparison:
    """Fits the plan's backend to subsets of a data set's sensors, each with a pointwise band."""

    def __init__(self, dataset: Dataset, plan: Plan, channels_read: int) -> None:
        self.split = dataset.split
        self.plan = plan
        self.each = channels_read
        samples = dataset.samples
        geometry = samples.layout.geometry
        most = max(1, _MOST_JUDGED // samples.targets.channels)
        points = scattered(geometry.points, most)
        self.truths = at_points(samples.targets, points)
        known = TrainingFields.of(Fields.from_array(self.truths[self.split.train]))
        self.scaling = known.scaling
        areas = 1 if geometry.weights is None else geometry.weights[points, None]
        self.weights = self.scaling.varying * areas

        sensors = samples.layout.inputs
        assert isinstance(sensors, Histories)
        self.inputs = _as_measured(samples.inputs, sensors, self.split.train)
        layout = replace(samples.layout, geometry=Mesh(geometry.axes, geometry.coordinates[points]))
        self.training = replace(samples.take(self.split.train), layout=layout, targets=known.fields)

    def accuracy(self, sensors: Array) -> Accuracy:
        """Judge these sensors, by their numbers in the data set."""
        split = self.split
        columns = (sensors[:, None] * self.each + np.arange(self.each)).ravel()
        inputs = self.inputs[..., columns]
        model = self._fitted(inputs[split.train], columns)

        def misses(readings: Array, rows: Array) -> Array:
            return np.abs(model.predict(readings).mean - self.truths[rows])

        errors = misses(inputs[split.test], split.test)
        scores = misses(inputs[split.calibration], split.calibration)
        rule: Any = self.plan.method.rule
        reach = rule.thresholds_with_gaps(scores, self.plan.method.level)  # NaN: too few values
        relations = Relations.fit(inputs[split.train, -1:])
        after_loss = [
            misses(relations.fill(np.where(lost, np.nan, inputs[split.test])), split.test)
            for lost in np.eye(len(sensors), dtype=bool).repeat(self.each, axis=1)
        ]
        return Accuracy(
            len(sensors),
            np.sqrt(self._mean(errors**2)),
            self._mean(2 * reach[None]),
            self._mean(np.heaviside(reach - errors, 1)),
            np.sqrt(np.max([self._mean(own**2) for own in after_loss], axis=0)),
        )

    def _fitted(self, inputs: Array, columns: Array) -> Predictor:
        layout = self.training.layout
        kind = Histories(tuple(layout.inputs.channels[at] for at in columns), inputs.shape[1])
        samples = replace(self.training, layout=replace(layout, inputs=kind), inputs=inputs)
        backend = resolve_name(self.plan.backend.implementation)()
        return backend.fit(samples, self.plan.backend_options, FitContext(self.scaling)).model

    def _mean(self, values: Array) -> Array:
        """Average (test samples, points, channels) by area, leaving out NaN."""
        weights = self.weights * np.isfinite(values)
        total = (np.where(weights > 0, values, 0) * weights).sum(axis=(0, 1))
        return total / np.where(weights.any(axis=(0, 1)), weights.sum(axis=(0, 1)), np.nan)


def _as_measured(inputs: Array, sensors: Histories, training: Array) -> Array:
    """Add the instruments' errors to (samples, steps, sensors), and put the mean in any gaps."""
    usual = np.ma.masked_invalid(inputs[training]).mean(axis=(0, 1)).filled(0)
    return sensors.with_errors(np.where(np.isnan(inputs), usual, inputs))
