"""Completing the readings, so that the predictors within see no gap and no faulty sensor."""

from dataclasses import dataclass
from typing import Any, Self

from uq_core.data.layout import Histories, Layout
from uq_core.data.relations import Relations
from uq_core.data.task import Task
from uq_core.inputs.checking import Finding, InputCheck
from uq_core.inputs.filling import RelativeFilling
from uq_core.inputs.ranges import InputRanges
from uq_core.inputs.tolerances import Tolerances
from uq_core.predictors.base import Estimate, Learnt, TaskPredictor, Wrapper
from uq_core.protocols import DatedPredictor, ModelState, Predictor
from uq_core.runtime.files import prefixed, restored

_PARTS: dict[str, Any] = {
    "ranges": InputRanges,
    "relations": Relations,
    "tolerances": Tolerances,
    "filling": RelativeFilling,
}


@dataclass(frozen=True, eq=False)
class Filled(Wrapper):
    """The outermost wrapper of every run. It adds the covariate `anomalies` for sensors."""

    check: InputCheck

    @property
    def model(self) -> Predictor:
        """The backend's."""
        centre = self.layers()[0]
        assert isinstance(centre, Learnt)
        return centre.model

    @property
    def uses_dates(self) -> bool:
        return isinstance(self.model, DatedPredictor)

    def predict(self, task: Task) -> Estimate:
        return self.predict_complete(self.completed(task)[0])

    def completed(self, task: Task) -> tuple[Task, list[Finding]]:
        """Fill in missing and faulty readings, and say what was found in each window."""
        observed = task.observed
        readings, findings = self.check.apply(observed.inputs, observed.repeats, observed.believed)
        return task.with_readings(readings), findings

    def predict_complete(self, task: Task) -> Estimate:
        """Predict from readings that need no filling."""
        return self.inner.predict(self.described(task))

    def described(self, task: Task) -> Task:
        """A complete task as the predictors within get it."""
        if not isinstance(self.check.kind, Histories):
            return task
        anomalies = self.check.relations.standardised(task.readings)
        return task.with_readings(task.readings, anomalies=anomalies)

    def state(self) -> ModelState:
        parts = (prefixed(name, getattr(self.check, name)) for name in _PARTS)
        return ModelState({}, {name: array for part in parts for name, array in part.items()})

    @classmethod
    def restore(cls, state: ModelState, inner: TaskPredictor, layout: Layout) -> Self:
        parts = {name: restored(kind, name, state.arrays) for name, kind in _PARTS.items()}
        return cls(InputCheck(layout.inputs, **parts), inner=inner)
