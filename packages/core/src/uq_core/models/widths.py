"""Widths that follow the case: a small model of how far the truth lies under and over the mean.

The logarithm of each side's scale is linear in a few features of the sample and of the point. It
is fitted by `width_fitting.py` to errors on samples that the field's model has not seen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.score import PredictiveDistribution

SAMPLE_FEATURES = 10  # the first is the constant 1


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

    def point_features(self, mean: Array, scale: Array) -> Iterator[Array]:
        """Yield five features, each of which broadcasts to (samples, points, channels)."""
        anomaly = ((mean - self.centre) / self.spread).astype(np.float32)
        anomaly /= 1 + np.abs(anomaly) / 2  # far from the usual, errors stop growing
        yield np.maximum(anomaly, 0)
        yield np.minimum(anomaly, 0)
        yield np.log((scale / self.usual_scale).astype(np.float32).clip(0.02, 50))
        size = np.abs(mean) / np.hypot(self.centre, self.spread)
        yield np.log(size.astype(np.float32).clip(0.02, 50))
        yield self.skew

    def sample_features(self, mean: Array, scale: Array, readings: Array) -> Array:
        """(samples, 10), from a prediction at these points and the standardised readings."""

        def log_size(values: Array) -> Array:
            return np.log(np.square(values).reshape(len(mean), -1).mean(axis=1) + 1e-6) / 2

        anomaly, last = (mean - self.centre) / self.spread, readings[:, -1]
        usual = np.sqrt((self.centre**2 + self.spread**2).mean(axis=0))
        load, departure = log_size(mean / usual), log_size(anomaly)
        return np.column_stack(
            [
                np.ones(len(mean)),
                load,
                load**2,
                departure,
                departure**2,
                anomaly.mean(axis=(1, 2)),
                log_size(scale / self.usual_scale),
                log_size(last),
                log_size(last - last.mean(axis=1, keepdims=True)),
                log_size(readings - readings.mean(axis=1, keepdims=True)),
            ]
        )


@dataclass(frozen=True, eq=False)
class WidthModel(PointFacts):
    probes: Array  # the points from which the features of a sample are computed
    limits: Array  # (2, 10): the range of those features in the fit, which they are held to
    coefficients: Array  # (2, 10 or 15): for the lower and the upper side

    def apply(self, predicted: PredictiveDistribution, readings: Array) -> PredictiveDistribution:
        """Replace the model's own scale by one for each side."""
        mean, scale, probes = predicted.mean, predicted.scale, self.probes
        features = self.at(probes).sample_features(mean[:, probes], scale[:, probes], readings)
        of_samples, of_points = np.split(self.coefficients, [SAMPLE_FEATURES], axis=1)
        logs = (of_samples @ features.clip(*self.limits).T)[..., None, None]
        if of_points.size == 0:
            below, above = np.exp(logs) * self.error
            return replace(predicted, scale=below, scale_above=above)
        sides = np.empty((2, *mean.shape))
        for batch in row_blocks(len(mean), self.error.size, values=2**16):
            total = logs[:, batch].astype(np.float32)
            values = self.point_features(mean[batch], scale[batch])
            for weights, feature in zip(of_points.T.astype(np.float32), values, strict=True):
                total = total + weights[:, None, None, None] * feature
            np.multiply(np.exp(total), self.error, out=sides[:, batch])
        return replace(predicted, scale=sides[0], scale_above=sides[1])
