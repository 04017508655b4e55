"""What a test that fell short changes in the band that is saved."""

from collections.abc import Iterator
from dataclasses import replace
from math import exp, log

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.backtest import Period, ratios_to
from uq_core.conformal.ranks import conformal_rank
from uq_core.conformal.regions import HEADROOM
from uq_core.data.dataset import Samples
from uq_core.evaluation.assessment import Assessment
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.workflows.evaluation import Results

# A test period that keeps its promise overall has fallen short if its tracker ends above this.
_LATE_MISS = 1.25
_MOST_VALUES = 2**24


def after_test(results: Results) -> Results:
    """Take the test fields as the run's first truths. The measured figures stay as they are.

    A record's band widens by what its test period needed, and so does any value that kept missing.
    """
    theta = _overall(results.model, results.test, results.assessment)
    widened = _by_place(results.model, results.test, results.assessment.failing())
    run = replace(results.run, theta=theta, widened=widened, contradicted=results.contradicted)
    values = 0 if widened is None else int(np.count_nonzero(widened))
    metrics = results.metrics | {"saved_multiplier": exp(theta), "widened_values": values}
    return replace(results, run=run, metrics=metrics)


def _overall(model: CalibratedModel, test: Samples, assessment: Assessment) -> float:
    """The logarithm of the factor with which a record's test period would have kept the promise."""
    if assessment.replay is None:
        return 0.0
    last = assessment.replay.state.theta
    short = assessment.series("loss").mean() > model.method.risk
    if not short and last < log(_LATE_MISS):
        return 0.0
    some = test.take(Period.sample(model.method, len(test), model.calibration.score.weights.size))
    ratios, weights = map(np.array, zip(*_ratios_and_weights(model, some), strict=True))
    return max(0.0, last, log(Period(model.method, ratios, weights).factor()))


def _by_place(model: CalibratedModel, test: Samples, failing: Array) -> Array | None:
    """(points, channels): the multiplier that each failing value needed, and 0 at the others."""
    if not failing.any():
        return None
    some = test.take(evenly(len(test), max(40, _MOST_VALUES // failing.size)))
    ratios = [field[failing] for field, _ in _ratios_and_weights(model, some)]
    ordered = np.sort(np.nan_to_num(ratios, nan=0, posinf=np.inf), axis=0)
    counts = (~np.isnan(ratios)).sum(axis=0)
    ranks = [conformal_rank(model.method.level.alpha, count) for count in counts.tolist()]
    places = len(ordered) - 1 - np.maximum(counts - ranks, 0)
    needs = np.zeros(failing.shape, dtype=np.float32)
    needs[failing] = HEADROOM * ordered[places, np.arange(len(places))]
    return needs


def _ratios_and_weights(model: CalibratedModel, test: Samples) -> Iterator[tuple[Array, Array]]:
    score = model.calibration.score
    for truth, outcome in model.outcomes(test):
        assert outcome.predicted is not None and outcome.thresholds is not None
        ratios = ratios_to(score.of(truth, outcome.predicted), outcome.thresholds)
        yield ratios, score.weights_for(truth, outcome.predicted.mean).astype(np.float32)
