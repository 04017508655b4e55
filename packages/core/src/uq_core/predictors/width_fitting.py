"""Fitting the width model, and choosing its size by how it does on samples left out."""

from statistics import NormalDist

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.scaling import FieldScaling
from uq_core.data.splits import FOLDS, folds_in_order
from uq_core.predictors.base import Lessons, TaskPredictor
from uq_core.predictors.width_features import (
    ALL_FEATURES,
    OWN_SCALE,
    OWN_SCALE_AT_POINT,
    SAMPLE_FEATURES,
    PointFacts,
    anomalies_of,
)
from uq_core.predictors.width_regression import Quantiles

_LEAST_SAMPLES = 30
_PROBES = 256
_PAIRS = 40_000  # of a sample and a probe
_WIDEST_TAIL = 0.2
_STRETCHES = 10
# Penalties, which shrink as the independent draws grow in number.
_PRIOR = 100  # on leaving the backend's own scale
_APART = 2  # on unlike sides
_APART_IN_TIME = 3000  # a drift looks like errors that lean to one side
# The gain in the loss that a larger model must bring. The loss is in logarithms of the width.
_LEAST_GAIN = 0.01
_ROOM_TO_GROW = 5  # in logarithms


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
    relative = errors / near.error
    # Only a scale that the blocks share is a start worth holding to.
    in_time = lessons.training.times is not None and not _differs_only_by_block(scale)
    draws = independent_draws(relative) if in_time else len(errors)
    # With few draws a far quantile is too noisy, and calibration sets the size anyway.
    tail = max(min(8 / draws, _WIDEST_TAIL), lessons.alpha / 2)
    logs = np.log(np.maximum([-relative, relative], 1e-12))[:, *pairs]
    regression = Quantiles(tail, _PRIOR / draws, (_APART_IN_TIME if in_time else _APART) / draws)
    folds = [fold.take(pairs[0]) for fold in folds_in_order(len(errors))]

    # Each model starts from the backend's own scale, as one of its features has it.
    own_scale = {
        1: OWN_SCALE_AT_POINT,
        SAMPLE_FEATURES: OWN_SCALE,
        ALL_FEATURES: OWN_SCALE_AT_POINT,
    }

    def losses_of(size: int) -> Array:
        return regression.held_out(features[:, :size], logs, features[:, own_scale[size]], folds)

    # A record's few blocks prove little either way, so there the burden is on the own scale.
    size, *rivals = (SAMPLE_FEATURES, 1, ALL_FEATURES) if in_time else own_scale
    best = losses_of(size)
    for rival in rivals:
        losses = losses_of(rival)
        gains = best - losses
        if gains.mean() > _LEAST_GAIN + gains.std(ddof=1) / len(gains) ** 0.5:
            best = losses
            size = rival
    if size == 1:
        return None
    coefficients = regression.fit(features[:, :size], logs - features[:, own_scale[size]])
    coefficients[:, own_scale[size]] += 1
    coefficients[:, 0] -= np.log(NormalDist().inv_cdf(1 - min(tail, 0.4)))  # to a Gaussian's sigma
    limits = np.array([of_samples.min(axis=0), of_samples.max(axis=0)])
    # A scale beyond any seen so far is the backend's own warning, which must reach the band.
    limits[1, OWN_SCALE] += _ROOM_TO_GROW * (coefficients[:, OWN_SCALE] > 0).all()
    return vars(facts) | {"probes": probes, "limits": limits, "coefficients": coefficients}


def _differs_only_by_block(scale: Array) -> bool:
    """Whether each block's model gives its own constant (samples, points, channels) scale."""
    changes = int(np.count_nonzero((scale[1:] != scale[:-1]).any(axis=(1, 2))))
    return 0 < changes < FOLDS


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


def independent_draws(errors: Array) -> float:
    """How many independent samples the (samples, ...) errors of a record are worth.

    The mean of a tenth of the record varies as much as that of so many draws would.
    """
    errors = np.nan_to_num(errors)
    means = np.array([part.mean(axis=0) for part in np.array_split(errors, _STRETCHES)])
    worth = _STRETCHES * np.square(errors).mean() / (np.square(means).mean() + 1e-300)
    return float(np.clip(worth, _STRETCHES, len(errors)))
