"""Thresholds from calibration fields that have gaps."""

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import Level
from uq_core.conformal.method import GapRule, Method, PerPointRule
from uq_core.conformal.pooled import Pooled
from uq_core.conformal.scoring import Scores
from uq_core.runtime.disk_arrays import Scratch, scratch


def thresholds_with_gaps(method: Method, scores: Scores, weights: Array) -> tuple[Array, str]:
    """Return thresholds for scores that are NaN at gaps, and words to add to the promise."""
    words = " (of the values that are observed, if gaps do not depend on the values"
    if not isinstance(method.rule, PerPointRule):
        if not (isinstance(method.rule, GapRule) and method.rule.takes_gaps):
            scores = _completed(scores, weights)
        return method.rule.thresholds(scores, weights, method.level), words + ")"
    thresholds = method.rule.thresholds_with_gaps(scores, method.level)
    if few := np.count_nonzero(np.isnan(thresholds)):
        level = Level(method.level.alpha)
        pooled = Pooled().thresholds(_completed(scores, weights), weights, level)
        thresholds = np.where(np.isnan(thresholds), pooled, thresholds)
        words += (
            f"; {few} points have too few observations of their own, and get the band that keeps "
            "this rate on average over all points"
        )
    return thresholds, words + ")"


def _completed(scores: Scores, weights: Array) -> Scratch:
    """Give each gap a score drawn from the same field, which keeps the field's own quantiles."""
    completed = scratch(scores.shape, np.float64)
    rng = np.random.default_rng(0)
    for at in range(len(scores)):
        field = np.array(scores[at])
        for values, areas in zip(field.T, weights.T, strict=True):
            gaps = np.isnan(values)
            known = values[~gaps & (areas > 0)]
            values[gaps] = rng.choice(known, gaps.sum()) if len(known) else 0
        completed[at : at + 1] = field[None]
    return completed
