"""What a forecast is set beside: estimating the present field, and holding that."""

from dataclasses import replace
from typing import Any

import numpy as np

from uq_core.data.forecast import at_one_lead
from uq_core.data.gaps import filled
from uq_core.data.scaling import FieldScaling
from uq_core.data.task import Task
from uq_core.predictors.base import Learnt
from uq_core.predictors.filled import Filled
from uq_core.protocols import Backend, FitContext
from uq_core.runtime.progress import Progress
from uq_core.workflows.preparation import LEAST_TRAINING, Prepared


def persistence(
    backend: Backend, options: Any, data: Prepared, context: FitContext
) -> dict[str, Any]:
    """Train the same backend for the present, and return its test errors against the future.

    The result is empty unless the run is a forecast with fields at its times of issue.
    """
    if (present := data.train.present) is None:
        return {}
    layout = at_one_lead(data.train.layout)
    known = present.observed(data.score.present[:, : present.channels]) > 0
    if known.sum() < LEAST_TRAINING:
        return {}
    training = replace(data.train, layout=layout, targets=present).take(np.flatnonzero(known))
    if (scaling := FieldScaling.fit(training.targets)).gaps:
        fields = filled(training.targets, scaling, np.empty((len(training), 0)))
        training = replace(training, targets=fields)
    checkpoint = context.checkpoint.stage("present")
    context = replace(context, scaling=scaling, progress=Progress(), checkpoint=checkpoint)
    model = backend.fit(training, options, context).model
    predictor = Filled(data.check, inner=Learnt(model))
    test = data.test

    squares, counts = np.zeros((2, test.targets.channels))
    for batch in test.targets.batches():
        held = predictor.predict(Task.of(test).take(batch)).mean
        errors = test.targets.read(batch) - np.tile(held, len(squares) // present.channels)
        squares += np.nansum(errors**2, axis=(0, 1))
        counts += np.isfinite(errors).sum(axis=(0, 1))
    found: dict[str, Any] = {"rmse": float(np.sqrt(squares.sum() / counts.sum()))}
    if len(squares) > 1:
        each = zip(test.layout.channels, np.sqrt(squares / counts.clip(min=1)), strict=True)
        found["channels"] = {channel.name: {"rmse": float(rmse)} for channel, rmse in each}
    return {"persistence": found}
