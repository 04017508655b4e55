"""What the samples that a run has stored say of its model's usual errors."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from uq_core.arrays import Array, scattered
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.scoring import Scored
from uq_core.data.dataset import Samples
from uq_core.inputs.outages import INTACT
from uq_core.predictors.corrected import loads_of
from uq_core.predictors.transforms import Transform
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.sensor.run import Run

_SURVEYED_VALUES = 512


@dataclass(frozen=True, eq=False)
class UsualErrors:
    """On samples that the model had not seen. Fields are flattened, and 0 where not known.

    Where the field spans decades, they are `relative`: divided by each sample's load.
    """

    inputs: Array  # (samples, *window), complete
    times: Array | None
    means: Array  # (samples, values), as predicted
    errors: Array  # (samples, values)
    scores: Array  # (samples, points, channels): the errors over their scales, and NaN at gaps
    places: Array  # enough of the values to stand for the field
    last: Array  # the readings of a flattened window by which sensors are compared
    relative: bool
    loads: Array  # (samples, 1)

    @classmethod
    def measure(cls, run: Run, held: HeldOut, test: Samples, most: int) -> "UsualErrors":
        """Predict at most so many of the calibration and test samples again."""
        predictor = run.trained.predictor
        score = run.calibration.score
        parts = [held.under(INTACT, predictor, most)]
        if (room := most - len(parts[0].samples)) > 0:
            parts.append(HeldOut(test, (predictor.model,)).under(INTACT, predictor, room))
        found = []
        for part in parts:
            for truths, predicted in part.predictions(predictor):
                errors = truths - predicted.mean
                found.append(
                    (predicted.mean, errors, np.sign(errors) * score.of(truths, predicted))
                )
        means, errors, scores = map(np.concatenate, zip(*found, strict=True))
        means, errors = (np.nan_to_num(own).reshape(len(own), -1) for own in (means, errors))
        inputs = np.concatenate([part.samples.inputs for part in parts])
        times = [part.samples.times for part in parts if part.samples.times is not None]
        varying = np.flatnonzero(score.counted)
        places = varying[scattered(len(varying), _SURVEYED_VALUES)]
        own = run.safeguards.own
        places = places if own is None else np.union1d(places, own.places)
        cross = run.trained.cross_check
        steps = int(own is not None) if cross is None else len(cross.weights)
        last = np.arange(inputs[0].size - steps * inputs.shape[-1], inputs[0].size)
        relative = any(isinstance(layer, Transform) for layer in predictor.layers())
        loads = loads_of(means[:, places], relative)
        dates = np.concatenate(times) if times else None
        means, errors = means / loads, errors / loads
        return cls(inputs, dates, means, errors, scores, places, last, relative, loads)

    def state_inputs(self, windows: Array, means: Array, loads: Array) -> Array:
        """What a state is told from: the `means` at the places, and the last readings."""
        return np.hstack([means, windows.reshape(len(windows), -1)[:, self.last] / loads])

    @property
    def size(self) -> int:
        """Of a field."""
        return self.means.shape[1]

    @cached_property
    def spread(self) -> Array:
        """(values,): how much the fields themselves vary."""
        fields = self.means + self.errors
        return np.where(np.ptp(fields, axis=0) > 1e-12 * np.abs(fields[0]), fields.std(axis=0), 0)

    @cached_property
    def channel_spreads(self) -> Array:
        """(values,): that of each one's channel, so that none outweighs another by its units."""
        spread = self.spread.reshape(self.scores.shape[1:])
        return np.broadcast_to(np.sqrt(np.square(spread).mean(axis=0)), spread.shape).ravel()

    @cached_property
    def variance(self) -> Array:
        """(values,): of the errors."""
        return np.square(self.errors).mean(axis=0)

    def drawn(self, count: int, method: Method, old: Calibration, rng: Generator) -> Array:
        """So many scores, each as often as the others, at the size that gives the old thresholds.

        The band of a plant that is like the training data then stays as it was, margins and all.
        """
        scores = self.scores[rng.permutation(np.resize(np.arange(len(self.scores)), count))]
        scored = Scored(old.score, np.abs(scores), bool(np.isnan(scores).any()))
        plain = Calibration.fit(method, scored).thresholds
        return scores * np.divide(old.thresholds, plain, np.ones_like(plain), where=plain > 0)


def deviation_of(draws: Array, alpha: float) -> Array:
    """Of the Gaussian whose band holds as many of the draws. Rare ones cannot inflate it."""
    reach = np.quantile(np.abs(np.nan_to_num(draws)), 1 - alpha, axis=0, method="higher")
    return reach / NormalDist().inv_cdf(1 - alpha / 2)
