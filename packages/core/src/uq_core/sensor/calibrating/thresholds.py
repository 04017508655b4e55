"""Calibrating an estimator on the samples that it has not seen, for any outage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.backtest import backtest
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.score import Score
from uq_core.data.dataset import time_label
from uq_core.inputs.outages import INTACT, Outage
from uq_core.runtime.disk_arrays import Scratch, scratch
from uq_core.sensor.calibrating.held_out import Estimator, HeldOut

# An outage is calibrated while its first prediction waits, so it uses only so many windows, and
# fewer still of a large field.
OUTAGE_WINDOWS = 300
_LEAST_OUTAGE_WINDOWS, _OUTAGE_VALUES = 120, 2**23


def calibrate(
    estimator: Estimator, held: HeldOut, method: Method, outage: Outage = INTACT
) -> Calibration:
    """Calibrate on all the windows. A record of several blocks also gets its backtest's margin."""
    completed, input_scores = estimator.under_outage(held, outage)
    input_scores = input_scores if held.input_scores is None else held.input_scores
    score = method.adjusted(estimator.score)
    scores, gaps, _ = score_samples(estimator, score, completed, not outage.undated)
    calibration = replace(Calibration.fit(method, score, scores, gaps), input_scores=input_scores)
    if len(held.models) == 1 or (times := completed.samples.times) is None:
        return calibration
    blocks = [
        (rows, time_label(times[rows[0]]), time_label(times[rows[-1]]))
        for _, rows in completed.blocks()
    ]
    found = backtest(method, scores, calibration.thresholds, score.weights, blocks)
    return calibration.widened(found)


def calibrate_outage(
    estimator: Estimator,
    held: HeldOut,
    method: Method,
    outage: Outage,
    intact: Calibration,
    unread: Sequence[int] = (),
) -> Calibration:
    """Calibrate on some of the windows, which are too few for a margin: that of `intact` serves.

    `unread` holds the places in a flattened field that the lost sensors used to read.
    """
    size = estimator.score.weights.size
    needed = method.rule.samples_needed(method.level, held.samples.targets.channels)
    most = max(2 * needed, _LEAST_OUTAGE_WINDOWS, min(OUTAGE_WINDOWS, _OUTAGE_VALUES // size))
    completed, input_scores = estimator.under_outage(held, outage, most)
    scores, gaps, scale = score_samples(estimator, intact.score, completed, not outage.undated)
    factors = _as_other_points(intact.score, scale, unread)
    for batch in row_blocks(len(scores), size) if len(unread) else ():
        scores[batch] = scores[batch] / factors
    calibration = Calibration.fit(method, intact.score, scores, gaps)
    calibration = replace(calibration, thresholds=calibration.thresholds * factors)
    if intact.backtest is None:
        return replace(calibration, input_scores=input_scores)
    # Only the scores of the whole record were taken by checks that had not seen their block.
    return replace(calibration, input_scores=intact.input_scores).widened(intact.backtest)


def _as_other_points(score: Score, scale: Array, places: Sequence[int]) -> Array:
    """(points, channels) factors that raise the scale at these places to the field's usual one.

    The model is all but certain where a sensor reads. Once that is lost, its errors there would
    otherwise set the width of the whole field, under a rule with one threshold.
    """
    scale, factors = score.floored(scale), np.ones(score.present.shape)
    for point, channel in zip(*np.divmod(places, scale.shape[1]), strict=True):
        usual = np.median(scale[score.counted[:, channel], channel])
        factors[point, channel] = max(1, usual / scale[point, channel])
    return factors


def score_samples(
    estimator: Estimator, score: Score, completed: HeldOut, dated: bool = True
) -> tuple[Scratch, bool, Array]:
    """Return the scores of completed windows, whether they have gaps, and the mean scale."""
    targets = completed.samples.targets
    slack: Array | None = None if targets.factors is None else targets.factors.error
    scores, start, gaps = scratch(targets.shape, np.float64), 0, False
    total = np.zeros(targets.shape[1:])
    for truths, predicted in estimator.predictions(completed, dated):
        total += predicted.scale.sum(axis=0)
        for at, truth in enumerate(truths):  # one field at a time stays in the processor's cache
            field = score.of(truth, predicted[at], slack)
            scores[start : start + 1], start = field[None], start + 1
            gaps = gaps or bool(np.isnan(field.max()))
    return scores, gaps, total / max(1, start)
