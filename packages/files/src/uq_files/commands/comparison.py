"""Error and band width against the number of sensors, on samples that chose nothing."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Dataset, Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Mesh
from uq_core.data.layout import Histories
from uq_core.protocols import FitContext
from uq_core.workflows import Plan
from uq_files.placing.planner import TrainingFields

# A larger field is judged on a random draw of about so many of its values.
_MOST_JUDGED = 2000


@dataclass(frozen=True, eq=False)
class Accuracy:
    """How one layout does on the test samples. The arrays are (channels,), weighted by area."""

    sensors: int
    rmse: Array
    width: Array
    coverage: Array
    rmse_after_loss: Array  # with the worst choice of one sensor filled in from the others


class Comparison:
    """Fits the plan's backend to subsets of a data set's sensors, each with a pointwise band."""

    def __init__(self, dataset: Dataset, plan: Plan, channels_read: int) -> None:
        samples, self.split, self.plan = dataset.samples, dataset.split, plan
        rng, geometry = np.random.default_rng(0), samples.layout.geometry
        most = max(1, _MOST_JUDGED // samples.targets.channels)
        points = np.sort(rng.permutation(geometry.points)[:most])
        batches = samples.targets.batches()
        self.truths = np.concatenate([samples.targets.read(at)[:, points] for at in batches])
        known = TrainingFields.of(Fields.from_array(self.truths[self.split.train]))
        self.scaling, self.each = known.scaling, channels_read
        areas = 1 if geometry.weights is None else geometry.weights[points, None]
        self.weights = self.scaling.varying * areas

        sensors = samples.layout.inputs
        assert isinstance(sensors, Histories)
        self.inputs = _as_measured(samples.inputs, sensors, self.split.train)
        layout = replace(samples.layout, geometry=Mesh(geometry.axes, geometry.coordinates[points]))
        self.training = replace(samples.take(self.split.train), layout=layout, targets=known.fields)

    def outcome(self, sensors: Array) -> Accuracy:
        """Judge the layout of these sensors, by their numbers in the data set."""
        columns = (sensors[:, None] * self.each + np.arange(self.each)).ravel()
        inputs, split, plan = self.inputs[..., columns], self.split, self.plan
        backend, context = resolve_name(plan.backend.implementation)(), FitContext(self.scaling)
        model = backend.fit(self._samples(inputs, columns), plan.backend_options, context).model
        truths = self.truths[split.test]
        errors = np.abs(model.predict(inputs[split.test]).mean - truths)
        scores = np.abs(
            model.predict(inputs[split.calibration]).mean - self.truths[split.calibration]
        )
        pointwise: Any = plan.method.rule
        reach = pointwise.thresholds_with_gaps(scores, plan.method.level)  # NaN: too few values
        after_loss = [
            model.predict(_filled_in(inputs[split.test], inputs[split.train], lost)).mean - truths
            for lost in np.arange(len(columns)).reshape(len(sensors), self.each)
        ]
        return Accuracy(
            len(sensors),
            np.sqrt(self._mean(errors**2)),
            self._mean(2 * reach[None]),
            self._mean(np.heaviside(reach - errors, 1)),
            np.sqrt(np.max([self._mean(own**2) for own in after_loss], axis=0)),
        )

    def _samples(self, inputs: Array, columns: Array) -> Samples:
        layout = self.training.layout
        kind = Histories(tuple(layout.inputs.channels[at] for at in columns), inputs.shape[1])
        layout = replace(layout, inputs=kind)
        return replace(self.training, layout=layout, inputs=inputs[self.split.train])

    def _mean(self, values: Array) -> Array:
        """Average (test samples, points, channels) by area, leaving out NaN."""
        weights = self.weights * np.isfinite(values)
        total = (np.where(weights > 0, values, 0) * weights).sum(axis=(0, 1))
        return total / np.where(weights.any(axis=(0, 1)), weights.sum(axis=(0, 1)), np.nan)


def _as_measured(inputs: Array, sensors: Histories, training: Array) -> Array:
    """Add the instruments' errors to (samples, steps, sensors), and put the mean in any gaps."""
    usual = np.ma.masked_invalid(inputs[training]).mean(axis=(0, 1)).filled(0)
    return sensors.with_errors(np.where(np.isnan(inputs), usual, inputs))


def _filled_in(inputs: Array, training: Array, lost: Array) -> Array:
    """Replace the lost columns by their least-squares estimate from the others."""
    centre, spread = training[:, -1].mean(axis=0), training[:, -1].std(axis=0)
    spread, others = np.where(spread > 0, spread, 1), np.delete(np.arange(len(centre)), lost)
    known = (training[:, -1] - centre) / spread
    weights = np.linalg.lstsq(known[:, others], known[:, lost])[0]
    filled = (inputs - centre) / spread
    filled[..., lost] = filled[..., others] @ weights
    return filled * spread + centre
