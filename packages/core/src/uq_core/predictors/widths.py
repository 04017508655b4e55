"""Widths that follow the case: a small model of how far the truth lies under and over the mean.

The logarithm of each side's scale is linear in a few features of the sample and of the point.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from uq_core.arrays import Array, in_blocks, row_blocks
from uq_core.data.task import Task
from uq_core.predictors.base import Estimate, Lessons, TaskPredictor, Wrapper
from uq_core.predictors.width_features import SAMPLE_FEATURES, PointFacts, anomalies_of
from uq_core.predictors.width_fitting import fit_widths

_CACHED_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Widths(PointFacts, Wrapper):
    """Replaces the model's own scale by one for each side."""

    probes: Array  # the points from which the features of a sample are computed
    limits: Array  # (2, 10): the range of those features in the fit, which they are held to
    coefficients: Array  # (2, 10 or 15): for the lower and the upper side

    @classmethod
    def fit(cls, inner: TaskPredictor, lessons: Lessons) -> Self | None:
        arrays = fit_widths(inner, lessons)
        return None if arrays is None else cls(**arrays, inner=inner)

    def predict(self, task: Task) -> Estimate:
        own = self.inner.predict(task)
        features = self._at_probes.sample_features(own[:, self.probes], anomalies_of(task))
        of_samples, of_points = np.split(self.coefficients, [SAMPLE_FEATURES], axis=1)
        logs = (features.clip(*self.limits) @ of_samples.T).astype(np.float32)

        def sides(rows: slice) -> list[Array]:
            totals = [logs[rows, side, None, None] for side in range(2)]
            values = self.point_features(own[rows]) if of_points.size else ()
            for weights, feature in zip(of_points.T.astype(np.float32), values, strict=True):
                totals = [totals[side] + weights[side] * feature for side in range(2)]
            return [np.exp(total) * self.error for total in totals]

        rows = row_blocks(len(task), self.error.size * bool(of_points.size), _CACHED_VALUES)
        below, above = in_blocks(sides, rows, len(task))
        return replace(own, scale=below, scale_above=above)

    @cached_property
    def _at_probes(self) -> PointFacts:
        return self.at(self.probes)
