"""A model with all that is fixed before calibration, and the samples that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.outages import Outage
from uq_core.models.transform import Transform
from uq_core.models.widths import WidthModel
from uq_core.protocols import DatedPredictor, Predictor


def as_numbers(times: Array) -> Array:
    """Dates as microseconds, and plain times as they are."""
    return times.astype("datetime64[us]").view(np.int64) if times.dtype.kind == "M" else times


def predict_with(model: Predictor, inputs: Array, times: Array | None) -> PredictiveDistribution:
    """Use the model's calendar terms, if it has any and the readings have dates."""
    if isinstance(model, DatedPredictor) and times is not None:
        return model.predict_dated(inputs, times)
    return model.predict(inputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate(PredictiveDistribution):
    """A prediction whose mean was moved within the bounds, with the mean that the model gave."""

    unbounded: Array

    def __getitem__(self, key: Any) -> "Estimate":
        return Estimate(**vars(super().__getitem__(key)), unbounded=self.unbounded[key])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Samples, each with a model that was not fitted on it.

    A backtest has a model for each block of the record, and `starts` holds the times at which the
    second and later blocks start. Otherwise there is one model.
    """

    samples: Samples
    models: tuple[Predictor, ...]
    starts: Array = field(default_factory=lambda: np.empty(0))
    # In a backtest: how unusual each input was to a check that had not seen its block.
    input_scores: Array | None = None

    def take(self, rows: Array) -> "HeldOut":
        return replace(self, samples=self.samples.take(rows))

    def blocks(self) -> list[tuple[Predictor, Array]]:
        """Each model with the numbers of its samples, if it has any."""
        times = np.zeros(len(self.samples)) if self.samples.times is None else self.samples.times
        block = np.searchsorted(self.starts, as_numbers(times), side="right")
        pairs = ((model, np.flatnonzero(block == at)) for at, model in enumerate(self.models))
        return [(model, rows) for model, rows in pairs if len(rows)]


@dataclass(frozen=True, eq=False)
class Estimator:
    """The way from readings to a prediction: check, transform, model, widths and bounds."""

    model: Predictor
    check: InputCheck
    score: Score
    transform: Transform | None = None
    widths: WidthModel | None = None

    @property
    def uses_dates(self) -> bool:
        return isinstance(self.model, DatedPredictor)

    @property
    def believes_samples(self) -> bool:
        """Virtual sensors read the field itself, so in the data they are never faulty."""
        return isinstance(self.check.kind, Histories) and self.check.kind.virtual

    def predict(self, inputs: Array, times: Array | None = None) -> Estimate:
        """Predict from inputs that the check has completed, in physical units."""
        plain = self.predict_plain(inputs, times)
        predicted: PredictiveDistribution = plain
        if self.widths is not None:
            predicted = self.widths.apply(predicted, self.standardised(inputs))
        if self.transform is not None:
            return self._bounded(self.transform.undo(predicted, inputs))
        return replace(plain, scale=predicted.scale, scale_above=predicted.scale_above)

    def predict_plain(self, inputs: Array, times: Array | None) -> Estimate:
        """The model's own mean and scale, on the transform's scale if there is one."""
        if self.transform is None:
            return self._bounded(self._from_model(inputs, times))
        predicted = self._from_model(self.transform.readings(inputs), times)
        return Estimate(**vars(predicted), unbounded=predicted.mean)

    def _from_model(self, inputs: Array, times: Array | None) -> PredictiveDistribution:
        predicted = predict_with(self.model, inputs, times)
        if np.isinf(np.fmax.reduce(predicted.scale, axis=0)[self.score.present]).any():
            raise InputError(
                "The model gives an infinite scale. Its backend must give finite ones."
            )
        return predicted

    def _bounded(self, predicted: PredictiveDistribution) -> Estimate:
        mean = self.score.bounded(predicted.mean)
        return Estimate(mean, predicted.scale, predicted.scale_above, unbounded=predicted.mean)

    def standardised(self, inputs: Array) -> Array:
        """The (samples, steps, sensors) readings as the width model takes them."""
        if not isinstance(self.check.kind, Histories):
            return np.zeros((len(inputs), 1, 1))
        return self.check.relations.standardised(inputs)

    def under_outage(
        self, held: HeldOut, outage: Outage, most: int | None = None
    ) -> tuple[HeldOut, Array]:
        """Return the windows as the model would get them in the outage, and their input scores.

        Only windows whose own gaps lie within the outage take part, and at most `most` of them.
        """
        inputs = held.samples.inputs
        gaps = np.isnan(inputs).reshape(len(inputs), -1, inputs.shape[-1])
        rows = np.flatnonzero(~(gaps & ~outage.mask(gaps.shape[1:])).any(axis=(1, 2)))
        samples = held.samples.take(rows[evenly(len(rows), most or len(rows))])
        completed, findings = self.check.apply(
            samples.inputs, samples.repeats, outage, self.believes_samples
        )
        usable = np.flatnonzero([finding.usable for finding in findings])
        # A wild reading scores infinity. Kept, it would make every later alarm look ordinary.
        scores = np.array([finding.score for finding in findings])
        kept = replace(held, samples=replace(samples, inputs=completed)).take(usable)
        return kept, scores[np.isfinite(scores)]

    def predictions(self, held: HeldOut, dated: bool = True) -> Iterator[tuple[Array, Estimate]]:
        """Yield the truths and the prediction of each batch of completed windows, in order."""
        for estimator, samples in self.batches(held):
            times = samples.times if dated else None
            yield samples.targets.read(), estimator.predict(samples.inputs, times)

    def batches(self, held: HeldOut) -> Iterator[tuple["Estimator", Samples]]:
        """Yield each batch with an estimator whose model has not seen it."""
        for model, rows in held.blocks():
            for batch in held.samples.targets.take(rows).batches():
                yield replace(self, model=model), held.samples.take(rows[batch])
