"""What the width of a band may depend on: features of the sample, and of the point."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.task import Task

SAMPLE_FEATURES = 10  # the first is the constant 1
ALL_FEATURES = 15  # those of the point follow
# Where the logarithm of the backend's scale stands among them.
OWN_SCALE = 6
OWN_SCALE_AT_POINT = 12


@dataclass(frozen=True, eq=False)
class PointFacts:
    """What is usual at each point. Every array is (points, channels) and finite."""

    centre: Array  # of the training fields
    spread: Array
    usual_scale: Array  # the model's own
    error: Array  # the mean absolute error
    skew: Array  # how much further errors reach above the mean than below it

    def at(self, points: Array) -> "PointFacts":
        return PointFacts(*(getattr(self, field.name)[points] for field in fields(PointFacts)))

    def point_features(self, predicted: PredictiveDistribution) -> Iterator[Array]:
        """Yield five features, each of which broadcasts to (samples, points, channels)."""
        anomaly = ((predicted.mean - self.centre) / self.spread).astype(np.float32)
        anomaly /= 1 + np.abs(anomaly) / 2  # far from the usual, errors stop growing
        yield np.maximum(anomaly, 0)
        yield np.minimum(anomaly, 0)
        yield np.log((predicted.scale / self.usual_scale).astype(np.float32).clip(0.02, 50))
        size = np.abs(predicted.mean) / self._usual_size
        yield np.log(size.astype(np.float32).clip(0.02, 50))
        yield self.skew

    def sample_features(self, predicted: PredictiveDistribution, readings: Array) -> Array:
        """(samples, 10), from a prediction at these points and the standardised readings."""
        mean = predicted.mean

        def log_size(values: Array) -> Array:
            return np.log(np.square(values).reshape(len(mean), -1).mean(axis=1) + 1e-6) / 2

        anomaly = (mean - self.centre) / self.spread
        last = readings[:, -1]
        usual = np.sqrt((self.centre**2 + self.spread**2).mean(axis=0))
        load = log_size(mean / usual)
        departure = log_size(anomaly)
        return np.column_stack(
            [
                np.ones(len(mean)),
                load,
                load**2,
                departure,
                departure**2,
                anomaly.mean(axis=(1, 2)),
                log_size(predicted.scale / self.usual_scale),
                log_size(last),
                log_size(last - last.mean(axis=1, keepdims=True)),
                log_size(readings - readings.mean(axis=1, keepdims=True)),
            ]
        )

    @cached_property
    def _usual_size(self) -> Array:
        return np.hypot(self.centre, self.spread)


def anomalies_of(task: Task) -> Array:
    """(samples, steps, sensors) standardised readings. Input fields have none, and give 0."""
    return task.covariates.get("anomalies", np.zeros((len(task), 1, 1)))
