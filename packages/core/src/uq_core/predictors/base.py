"""Predictors of tasks: a backend's model at the centre, and wrappers around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling
from uq_core.data.task import Task
from uq_core.errors import InputError
from uq_core.models.committee import members_of
from uq_core.protocols import DatedPredictor, ModelState, PredictiveDistribution, Predictor


@dataclass(frozen=True, eq=False)
class Estimate(PredictiveDistribution):
    """A prediction that remembers its mean from before any bound moved it."""

    unclipped: Array | None = None
    members: tuple["Estimate", ...] = ()  # each fold's own, in a cross-validation

    @property
    def unbounded(self) -> Array:
        return self.mean if self.unclipped is None else self.unclipped

    def __getitem__(self, key: Any) -> "Estimate":
        return Estimate(
            self.mean[key],
            self.scale[key],
            None if self.scale_above is None else self.scale_above[key],
            None if self.unclipped is None else self.unclipped[key],
            tuple(member[key] for member in self.members),
        )


class TaskPredictor:
    """Gives a mean and a scale for each window of a task."""

    def predict(self, task: Task) -> Estimate:
        raise NotImplementedError

    def on(self, centre: "TaskPredictor") -> "TaskPredictor":
        """The same wrappers, around another model."""
        return centre

    def layers(self) -> list["TaskPredictor"]:
        """The model, and then each wrapper from the inside out."""
        return [self]

    def members(self) -> Sequence["TaskPredictor"]:
        """Of the model at the centre: one for each fold, if it was cross-validated."""
        return [self]


@dataclass(frozen=True, eq=False)
class Learnt(TaskPredictor):
    """A backend's model, which takes fixed sensors as a dense array and answers at fixed points."""

    model: Predictor

    def members(self) -> list["Learnt"]:
        return list(map(Learnt, members_of(self.model)))

    def predict(self, task: Task) -> Estimate:
        if isinstance(self.model, DatedPredictor) and task.observed.times is not None:
            predicted = self.model.predict_dated(task.readings, task.observed.times)
        else:
            predicted = self.model.predict(task.readings)
        if np.fmax.reduce(predicted.scale, axis=None, initial=0) == np.inf:
            raise InputError(
                "The model gives an infinite scale. Its backend must give finite ones."
            )
        return Estimate(predicted.mean, predicted.scale, predicted.scale_above)


class Unseen(NamedTuple):
    """A batch of samples, with a model that was not fitted on them."""

    model: Learnt
    task: Task
    truths: Fields


@dataclass(frozen=True, eq=False)
class Lessons:
    """What a wrapper may learn from. It never holds samples that calibrate an exact rule."""

    training: Samples
    scaling: FieldScaling  # of the training fields
    bounds: Array | None  # (2, channels)
    alpha: float
    unseen: Sequence[Unseen] = ()

    def trials(self, predictor: TaskPredictor) -> Iterator[tuple[Task, Estimate, Array]]:
        """Yield each batch of unseen samples, what the predictor makes of it, and its truths."""
        for model, task, truths in self.unseen:
            yield task, predictor.on(model).predict(task), truths.read()


@dataclass(frozen=True, eq=False)
class Wrapper(TaskPredictor):
    """Adds one ability to the `inner` predictor.

    Its other fields are arrays or JSON values, which a run folder stores. Its `predict` is a
    formula (see `models/formulas.py`), so that an export can follow it.
    """

    inner: TaskPredictor = field(default=TaskPredictor(), kw_only=True)

    @classmethod
    def fit(cls, inner: TaskPredictor, lessons: Lessons) -> Self | None:
        """Wrap `inner`, or return None if this run has no use for it."""
        raise NotImplementedError

    def on(self, centre: TaskPredictor) -> Self:
        return replace(self, inner=self.inner.on(centre))

    def layers(self) -> list[TaskPredictor]:
        return [*self.inner.layers(), self]

    def state(self) -> ModelState:
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "inner"}
        arrays = {name: value for name, value in own.items() if isinstance(value, np.ndarray)}
        return ModelState({name: own[name] for name in own if name not in arrays}, arrays)

    @classmethod
    def restore(cls, state: ModelState, inner: TaskPredictor, layout: Layout) -> Self:
        return cls(**state.config, **state.arrays, inner=inner)
