"""Fitting the width model, and keeping it only where it does better on samples left out."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.scaling import FieldScaling
from uq_core.data.splits import Fold, folds_in_order
from uq_core.predictors.base import Lessons, TaskPredictor
from uq_core.predictors.width_features import SAMPLE_FEATURES, PointFacts, anomalies_of

_LEAST_SAMPLES = 30
_PROBES = 256
_PAIRS = 40_000  # of a sample and a probe
_SMOOTHING = 0.1  # of the quantile loss's corner, in logarithms of the error
# The gain in the loss that a larger model must bring. The loss is in logarithms of the width.
_LEAST_GAIN = 0.01


def fit_widths(inner: TaskPredictor, lessons: Lessons) -> dict[str, Array] | None:
    """Return the arrays of `Widths`, or None where the model's own scale does as well."""
    if sum(len(batch.task) for batch in lessons.unseen) < _LEAST_SAMPLES:
        return None
    scaling = lessons.scaling
    varying = np.flatnonzero(scaling.varying.any(axis=1))
    probes = varying[scattered(len(varying), _PROBES)]
    sums = np.zeros((6, *scaling.spread.shape))
    kept = []
    for task, predicted, truths in lessons.trials(inner):
        # The band will lie around a mean that is within the bounds.
        bounds = (-np.inf, np.inf) if lessons.bounds is None else lessons.bounds
        errors = truths - np.clip(predicted.mean, *bounds)
        at_probes = (values[:, probes] for values in (errors, predicted.mean, predicted.scale))
        kept.append((*at_probes, anomalies_of(task)))
        seen = ~np.isnan(errors)
        errors[~seen] = 0
        signed = errors * np.abs(errors)
        parts = (seen, np.abs(errors), signed, np.abs(signed), predicted.scale)
        sums[:5] += [part.sum(axis=0) for part in parts]
        sums[5] += len(errors)
    errors, mean, scale, readings = map(np.concatenate, zip(*kept, strict=True))
    facts = _point_facts(sums, scaling)
    near = facts.at(probes)
    probed = PredictiveDistribution(mean, scale)
    of_samples = near.sample_features(probed, readings)

    usable = np.argwhere(~np.isnan(errors) & scaling.varying[probes])
    pairs = tuple(usable[scattered(len(usable), _PAIRS)].T)
    of_points = [np.broadcast_to(f, mean.shape)[pairs] for f in near.point_features(probed)]
    features = np.column_stack([of_samples[pairs[0]], *of_points])
    # With few samples a far quantile is too noisy, and calibration sets the size anyway.
    tail = float(np.clip(8 / len(errors), lessons.alpha / 2, max(0.1, lessons.alpha / 2)))
    logs = np.log(np.maximum([-errors / near.error, errors / near.error], 1e-12))[:, *pairs]
    regression = _Quantiles(tail, penalty=1 / len(errors))
    folds = [fold.take(pairs[0]) for fold in folds_in_order(len(errors))]

    # The model's own scale is the rival: one factor on it, for both sides.
    own = of_points[2]
    best = regression.held_out(features[:, :1], logs - own, folds, symmetric=True)
    best += [own[fold.held].mean() for fold in folds if fold.held.any()]
    size = 0
    for columns in (SAMPLE_FEATURES, features.shape[1]):
        losses = regression.held_out(features[:, :columns], logs, folds)
        gains = best - losses
        if gains.mean() > _LEAST_GAIN + gains.std(ddof=1) / len(gains) ** 0.5:
            best = losses
            size = columns
    if size == 0:
        return None
    coefficients = regression.fit(features[:, :size], logs)
    coefficients[:, 0] -= np.log(NormalDist().inv_cdf(1 - min(tail, 0.4)))  # to a Gaussian's sigma
    limits = np.array([of_samples.min(axis=0), of_samples.max(axis=0)])
    return vars(facts) | {"probes": probes, "limits": limits, "coefficients": coefficients}


def _point_facts(sums: Array, scaling: FieldScaling) -> PointFacts:
    seen, sizes, signed, squares, scales, samples = np.nan_to_num(sums)
    counted = np.maximum((seen * scaling.varying).sum(axis=0), 1)
    typical = (sizes * scaling.varying).sum(axis=0) / counted
    # One typical error is added to each point's own, which may be few or all 0.
    error = np.maximum((sizes + typical) / (seen + 1) * scaling.varying, 1e-300)
    skew = signed / (squares + 1e-300) * seen / (seen + 100)
    spread = np.where(scaling.varying, scaling.spread, np.maximum(scaling.channel_spread, 1e-30))
    usual_scale = np.where(scales > 0, scales / np.maximum(samples, 1), 1.0)
    return PointFacts(
        np.nan_to_num(scaling.centre), spread, usual_scale, error, skew.astype(np.float32)
    )


@dataclass(frozen=True)
class _Quantiles:
    """Quantile regression of the (2, pairs) logarithms of the errors under and over the mean.

    In logarithms a small field's misses count as much as a large one's.
    """

    tail: float
    penalty: float

    def held_out(
        self, features: Array, logs: Array, folds: list[Fold], symmetric: bool = False
    ) -> Array:
        """Each fold's loss, for coefficients fitted on the others."""
        losses = []
        for fold in (fold for fold in folds if fold.held.any()):
            rest = np.flatnonzero(fold.fitted)[::2]
            widths = self.fit(features[rest], logs[:, rest], symmetric) @ features[fold.held].T
            losses.append((widths + np.maximum(logs[:, fold.held] - widths, 0) / self.tail).mean())
        return np.array(losses)

    def fit(self, features: Array, logs: Array, symmetric: bool = False) -> Array:
        """Return (2, features) coefficients, by Newton's method."""
        pairs, count = features.shape
        centre = np.r_[0, features[:, 1:].mean(axis=0)]
        spread = np.r_[1, np.maximum(features[:, 1:].std(axis=0), 0.05)]
        scaled = (features - centre) / spread
        # The sides share their coefficients unless the data shows that they differ.
        shared = np.diag(np.r_[0, np.ones(count - 1)])
        apart = np.eye(count) * (1e6 if symmetric else 2)
        penalty = self.penalty * np.block([[shared + apart, -apart], [-apart, shared + apart]])

        def loss(flat: Array) -> float:
            widths = flat.reshape(2, -1) @ scaled.T
            beyond = _SMOOTHING * np.logaddexp(0, (logs - widths) / _SMOOTHING) / self.tail
            return (widths + beyond).mean(axis=1).sum() + flat @ penalty @ flat / 2

        flat = np.zeros(2 * count)
        flat[::count] = np.quantile(logs, 1 - self.tail)
        now = loss(flat)
        for _ in range(25):
            over = (1 + np.tanh((logs - flat.reshape(2, -1) @ scaled.T) / _SMOOTHING / 2)) / 2
            slope = ((1 - over / self.tail) @ scaled).ravel() / pairs + penalty @ flat
            curvature = penalty + 1e-3 * np.eye(2 * count)
            for side, weights in enumerate(over * (1 - over) / (_SMOOTHING * self.tail)):
                own = slice(side * count, (side + 1) * count)
                curvature[own, own] += (scaled.T * weights) @ scaled / pairs
            step = np.linalg.solve(curvature, slope)
            while (trial := loss(flat - step)) > now and np.abs(step).max() > 1e-3:
                step /= 2
            flat = flat - step
            if now - trial < 1e-4:
                break
            now = trial
        coefficients = flat.reshape(2, -1) / spread
        coefficients[:, 0] -= coefficients @ centre
        return coefficients
