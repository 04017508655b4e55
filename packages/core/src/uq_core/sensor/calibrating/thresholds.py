"""Calibrating a predictor on the samples that it has not seen, for any outage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.backtest import backtest
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.conformal.score import Score
from uq_core.conformal.scoring import Scored, score_batches
from uq_core.data.dataset import time_label
from uq_core.inputs.outages import INTACT, Outage
from uq_core.predictors.base import Estimate
from uq_core.predictors.filled import Filled
from uq_core.runtime.disk_arrays import Scratch
from uq_core.sensor.calibrating.held_out import HeldOut

# An outage is calibrated while its first prediction waits, so it uses only so many windows, and
# fewer still of a large field. So does a loss of several sensors, since those are seldom alike.
OUTAGE_WINDOWS = 300
_LEAST_OUTAGE_WINDOWS = 120
_OUTAGE_VALUES = 2**23


def calibrate(
    predictor: Filled, score: Score, held: HeldOut, method: Method, outage: Outage = INTACT
) -> Calibration:
    """Calibrate on all the windows. A record of several blocks also gets its backtest's margin."""
    completed = held.under(outage, predictor)
    scored, _ = score_samples(predictor, method.adjusted(score), completed)
    # A backtest's input scores were taken by checks that had not seen their block.
    known = completed.input_scores if held.input_scores is None else held.input_scores
    calibration = Calibration.fit(method, scored, known)
    if held.folds > 1:
        return calibration.crossed(method, scored, completed.fold_order, held.folds)
    if len(held.models) == 1 or (times := completed.samples.times) is None:
        return calibration
    blocks = [
        (rows, time_label(times[rows[0]]), time_label(times[rows[-1]]))
        for _, rows in completed.blocks()
    ]
    found = backtest(method, scored.values, calibration.thresholds, score.weights, blocks)
    return calibration.widened(found)


def calibrate_outage(
    predictor: Filled,
    held: HeldOut,
    method: Method,
    outage: Outage,
    intact: Calibration,
    unread: Sequence[int] = (),
) -> Calibration:
    """Calibrate on some of the windows, which are too few for a margin: that of `intact` serves.

    `unread` holds the places in a flattened field that the lost sensors used to read.
    """
    size = intact.score.weights.size
    needed = method.rule.samples_needed(method.level, held.samples.targets.channels)
    affordable = min(OUTAGE_WINDOWS, _OUTAGE_VALUES // size) if len(outage.sensors) < 2 else 0
    completed = held.under(outage, predictor, max(2 * needed, _LEAST_OUTAGE_WINDOWS, affordable))
    scored, scale = score_samples(predictor, intact.score, completed)
    if held.folds > 1:
        calibration = Calibration.fit(method, scored, intact.input_scores)
        return calibration.crossed(method, scored, completed.fold_order, held.folds)
    factors = _as_other_points(intact.score, scale, unread)
    scores = cast(Scratch, scored.values)
    for batch in row_blocks(len(scores), size) if len(unread) else ():
        scores[batch] = scores[batch] / factors
    calibration = Calibration.fit(method, scored, completed.input_scores)
    calibration = replace(calibration, thresholds=calibration.thresholds * factors)
    if intact.backtest is None:
        return calibration
    calibration = replace(calibration, input_scores=intact.input_scores).widened(intact.backtest)
    return _no_narrower(calibration, intact, scale)


def _no_narrower(calibration: Calibration, intact: Calibration, scale: Array) -> Calibration:
    """A record's margin was found for all its windows, so a few of them must not undercut it."""
    score = intact.score
    own, usual = (
        np.sum(score.floored(scale) * each.thresholds, where=score.counted)
        for each in (calibration, intact)
    )
    if not 0 < own < usual:
        return calibration
    return replace(calibration, thresholds=calibration.thresholds * float(usual / own))


def _as_other_points(score: Score, scale: Array, places: Sequence[int]) -> Array:
    """(points, channels) factors that raise the scale at these places to the field's usual one.

    The model is all but certain where a sensor reads. Once that is lost, its errors there would
    otherwise set the width of the whole field, under a rule with one threshold.
    """
    scale = score.floored(scale)
    factors = np.ones(score.present.shape)
    for point, channel in zip(*np.divmod(places, scale.shape[1]), strict=True):
        usual = np.median(scale[score.counted[:, channel], channel])
        factors[point, channel] = max(1, usual / scale[point, channel])
    return factors


def score_samples(predictor: Filled, score: Score, completed: HeldOut) -> tuple[Scored, Array]:
    """Return the scores of completed windows, and their mean scale."""
    targets = completed.samples.targets
    scale = np.zeros(targets.shape[1:])

    def batches() -> Iterator[tuple[Array, Estimate]]:
        for truths, predicted in completed.predictions(predictor):
            scale[:] += predicted.scale.sum(axis=0) / len(targets)
            yield truths, predicted

    slack = None if targets.factors is None else targets.factors.error
    return score_batches(score, batches(), targets.shape, slack), scale
