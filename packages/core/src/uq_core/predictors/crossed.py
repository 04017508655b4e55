"""Predicting with the models of all the folds of a cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import attrgetter

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.task import Task
from uq_core.predictors.base import Estimate, Wrapper


@dataclass(frozen=True, eq=False)
class Crossed(Wrapper):
    """Gives the mean of the members, and keeps each one's prediction for the limits of CV+."""

    def predict(self, task: Task) -> Estimate:
        each = [self.inner.on(member).predict(task) for member in self.layers()[0].members()]
        if len(each) == 1:
            return each[0]
        mean, scale, unbounded = (
            reduce(np.add, map(attrgetter(name), each)) / len(each)
            for name in ("mean", "scale", "unbounded")
        )
        return Estimate(mean, scale, None, unbounded, tuple(each))


def with_room(
    predicted: Estimate, calibrations: Sequence[Calibration], thresholds: Array
) -> Estimate:
    """With scales at which these thresholds give a band that holds each calibration's of CV+.

    All that follows can then treat the band as any other. It takes (windows, points, channels).
    """
    if not predicted.members:
        return predicted
    floored = calibrations[0].score.floored
    each = [
        PredictiveDistribution(own.mean, floored(own.scale), floored(own.above))
        for own in predicted.members
    ]
    lowers, uppers = zip(
        *(own.margin.limits(each) for own in calibrations if own.margin), strict=True
    )
    divisor = np.where(thresholds > 0, thresholds, np.inf)
    below = np.maximum(predicted.mean - reduce(np.minimum, lowers), 0) / divisor
    above = np.maximum(reduce(np.maximum, uppers) - predicted.mean, 0) / divisor
    return replace(predicted, scale=below, scale_above=above)
