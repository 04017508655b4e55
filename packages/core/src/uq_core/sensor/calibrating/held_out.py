"""Samples that a predictor has not seen, from which its bands are calibrated."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.data.dataset import Samples
from uq_core.data.task import Task
from uq_core.inputs.outages import Outage
from uq_core.predictors.base import Estimate, Learnt, Unseen
from uq_core.predictors.filled import Filled
from uq_core.protocols import Predictor


def as_numbers(times: Array) -> Array:
    """Dates as microseconds, and plain times as they are."""
    return times.astype("datetime64[us]").view(np.int64) if times.dtype.kind == "M" else times


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Samples, each with a model that was not fitted on it.

    A backtest has a model for each block of the record, and `starts` holds the times at which the
    second and later blocks start. In a cross-validation, the samples' groups take turns among the
    models. Otherwise there is one model.
    """

    samples: Samples
    models: tuple[Predictor, ...]
    starts: Array = field(default_factory=lambda: np.empty(0))
    input_scores: Array | None = None  # how unusual the inputs are, where that is known
    dated: bool = True  # the models are told the samples' times

    def take(self, rows: Array) -> "HeldOut":
        return replace(self, samples=self.samples.take(rows))

    @property
    def folds(self) -> int:
        """Of a cross-validation, and else 1."""
        return len(self.models) if self.samples.times is None else 1

    @property
    def fold_order(self) -> Array:
        """The number of the model behind each of the `predictions`."""
        return np.sort(self._model_numbers())

    def blocks(self) -> list[tuple[Predictor, Array]]:
        """Each model with the numbers of its samples, if it has any."""
        block = self._model_numbers()
        pairs = ((model, np.flatnonzero(block == at)) for at, model in enumerate(self.models))
        return [(model, rows) for model, rows in pairs if len(rows)]

    def _model_numbers(self) -> Array:
        samples = self.samples
        if self.folds > 1 and samples.groups is not None:
            return samples.groups % self.folds
        times = np.zeros(len(samples)) if samples.times is None else samples.times
        return np.searchsorted(self.starts, as_numbers(times), side="right")

    def under(self, outage: Outage, predictor: Filled, most: int | None = None) -> "HeldOut":
        """The windows without what the outage takes from them, completed as in service.

        Only windows whose own gaps lie within the outage take part, and at most `most` of them.
        """
        lost = outage.mask(self.samples.layout.inputs.shape)
        gapped, gaps = self._own_gaps
        rows = np.delete(np.arange(len(self.samples)), gapped[gaps[:, ~lost.ravel()].any(axis=1)])
        if len(rows) == 0:
            return replace(self.take(rows), input_scores=np.empty(0))
        samples = self.samples.take(rows[evenly(len(rows), most or len(rows))])
        task = Task.of(samples).with_readings(np.where(lost, np.nan, samples.inputs))
        completed, findings = predictor.completed(task)
        if self.folds > 1 and lost.any():
            completed = task.with_readings(self._filled_by_others(samples, task, predictor))
        usable = np.flatnonzero([finding.usable for finding in findings])
        scores = np.array([finding.score for finding in findings])
        return replace(
            self,
            samples=replace(samples, inputs=completed.readings).take(usable),
            # A wild reading scores infinity. Kept, it would make every later alarm look ordinary.
            input_scores=scores[np.isfinite(scores)],
            dated=not outage.undated,
        )

    @cached_property
    def _own_gaps(self) -> tuple[Array, Array]:
        """The numbers of the windows that have gaps, and their flattened marks."""
        gaps = np.isnan(self.samples.inputs).reshape(len(self.samples), -1)
        gapped = np.flatnonzero(gaps.any(axis=1))
        return gapped, gaps[gapped]

    def _filled_by_others(self, samples: Samples, task: Task, predictor: Filled) -> Array:
        """The run's own check has learnt from these few samples, and would fill them too well."""
        readings = task.readings.copy()
        folds = replace(self, samples=samples)._model_numbers()
        for fold in np.unique(folds):
            others = self.samples.inputs[self._model_numbers() != fold]
            check = predictor.check.refitted(others)
            readings[folds == fold] = check.apply(readings[folds == fold], believe=True)[0]
        return readings

    def batches(self, predictor: Filled) -> Iterator[Unseen]:
        """Yield completed windows in order, as the predictors within get them."""
        for model, rows in self.blocks():
            for batch in self.samples.targets.take(rows).batches():
                samples = self.samples.take(rows[batch])
                task = Task.of(samples if self.dated else replace(samples, times=None))
                yield Unseen(Learnt(model), predictor.described(task), samples.targets)

    def predictions(self, predictor: Filled) -> Iterator[tuple[Array, Estimate]]:
        """Yield the truths and the prediction of each batch of completed windows, in order."""
        for model, task, truths in self.batches(predictor):
            yield truths.read(), predictor.inner.on(model).predict(task)
