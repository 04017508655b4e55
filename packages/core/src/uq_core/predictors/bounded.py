"""Keeping the mean within the values that a field can take."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from uq_core.arrays import Array
from uq_core.data.task import Task
from uq_core.predictors.base import Estimate, Lessons, TaskPredictor, Wrapper


@dataclass(frozen=True, eq=False)
class Bounded(Wrapper):
    bounds: Array  # (2, channels)

    @classmethod
    def fit(cls, inner: TaskPredictor, lessons: Lessons) -> Self | None:
        return None if lessons.bounds is None else cls(lessons.bounds, inner=inner)

    def predict(self, task: Task) -> Estimate:
        free = self.inner.predict(task)
        return replace(free, mean=np.clip(free.mean, *self.bounds), unclipped=free.unbounded)
