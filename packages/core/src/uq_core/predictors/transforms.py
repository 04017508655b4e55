"""Other scales on which a model can learn fields that span decades."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling
from uq_core.data.task import Task
from uq_core.predictors.base import Estimate, Lessons, Unseen, Wrapper

_SIGMAS = 1.96  # the distance at which a scale is carried back from logarithms


@dataclass(frozen=True, eq=False)
class Transform(Wrapper):
    """Chosen before the model is fitted, since the model learns on its scale."""

    words: ClassVar[str]  # they complete "The field is learnt ..."

    def readings(self, inputs: Array) -> Array:
        raise NotImplementedError

    def fields(self, values: Array, inputs: Array) -> Array:
        raise NotImplementedError

    def undo(self, predicted: Estimate, inputs: Array) -> Estimate:
        raise NotImplementedError

    def predict(self, task: Task) -> Estimate:
        return self.undo(self.inner.predict(self._task(task)), task.readings)

    def samples(self, samples: Samples) -> Samples:
        """The samples as a backend gets them."""
        targets = self._truths(samples.targets, samples.inputs)
        return replace(samples, inputs=self.readings(samples.inputs), targets=targets)

    def lessons(self, lessons: Lessons) -> Lessons:
        """The lessons as the wrappers within get them."""
        training = self.samples(lessons.training)
        unseen = [
            Unseen(model, self._task(task), self._truths(truths, task.readings))
            for model, task, truths in lessons.unseen
        ]
        return Lessons(training, FieldScaling.fit(training.targets), None, lessons.alpha, unseen)

    def _task(self, task: Task) -> Task:
        return task.with_readings(self.readings(task.readings))

    def _truths(self, truths: Fields, inputs: Array) -> Fields:
        def read(rows: Array, points: slice) -> Array:
            return self.fields(truths.read(rows, points), inputs[rows])

        return replace(truths, source=read, rows=np.arange(len(truths)), factors=None)


@dataclass(frozen=True, eq=False)
class LogTransform(Transform):
    """Maps x to asinh(x / knee): a logarithm well above the knee, and linear through 0."""

    words: ClassVar[str] = "on a logarithmic scale"
    knees: Array  # (channels,)
    sensor_knees: Array  # (sensors,), and 0 for a sensor that is left as it is
    ceiling: Array  # (channels,): keeps a wild prediction from overflowing

    def readings(self, inputs: Array) -> Array:
        logged = self.sensor_knees > 0
        return np.where(logged, np.arcsinh(inputs / np.where(logged, self.sensor_knees, 1)), inputs)

    def fields(self, values: Array, inputs: Array) -> Array:
        return np.arcsinh(values / self.knees)

    def undo(self, predicted: Estimate, inputs: Array) -> Estimate:
        def physical(values: Array) -> Array:
            return self.knees * np.sinh(values.clip(-self.ceiling, self.ceiling))

        centre = predicted.mean.clip(0, self.ceiling - 1)
        mean = physical(centre)
        lower = physical(centre - _SIGMAS * predicted.scale)
        upper = physical(centre + _SIGMAS * predicted.above)
        return Estimate(mean, (mean - lower) / _SIGMAS, (upper - mean) / _SIGMAS)


@dataclass(frozen=True, eq=False)
class LoadTransform(Transform):
    """Divides a sample by the size of its readings, for physics that is linear in a load."""

    words: ClassVar[str] = "relative to the size of the readings"
    weights: Array  # (sensors,): 1 over a usual reading, and 0 for a sensor that is left as it is
    least: Array  # (1,): the smallest load that is divided by

    def readings(self, inputs: Array) -> Array:
        return np.where(self.weights > 0, inputs / self.loads(inputs), inputs)

    def fields(self, values: Array, inputs: Array) -> Array:
        return values / self.loads(inputs)

    def undo(self, predicted: Estimate, inputs: Array) -> Estimate:
        loads = self.loads(inputs)
        above = None if predicted.scale_above is None else predicted.scale_above * loads
        return Estimate(predicted.mean * loads, predicted.scale * loads, above)

    def loads(self, inputs: Array) -> Array:
        squares = np.square(inputs * self.weights).mean(axis=(1, 2), keepdims=True)
        return np.maximum(np.sqrt(squares), self.least)
