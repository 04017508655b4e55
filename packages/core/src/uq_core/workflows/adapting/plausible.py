"""Fields that the plant may well have had in the windows of its log, on which to calibrate.

Everything that a run calibrates on its stored samples, such as outages and derived quantities,
then allows for what is unknown of the plant.
"""

from dataclasses import replace

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.task import Observations
from uq_core.predictors.corrected import Corrected, growth
from uq_core.workflows.adapting.gaps import LEAST_WINDOWS
from uq_core.workflows.adapting.learning import Learning
from uq_core.workflows.adapting.usual_errors import UsualErrors, deviation_of


def plausible_plant(
    learning: Learning, method: Method, old: Calibration, count: int
) -> tuple[Corrected, Samples, Array]:
    """The correction, so many plausible samples, and the (count, values) unknown part of each.

    `old` is the band that the new one is to contain the like of.
    """
    rng = np.random.default_rng(0)
    log = learning.log
    trained = log.run.trained
    windows = _windows(log.observed, log.usual, count)
    predicted = log.predicted(windows)
    features, loads = log.states.form.features(windows.inputs, predicted.mean)
    scores = log.usual.drawn(count, method, old, rng) * learning.margins.reshape(
        old.thresholds.shape
    )
    below, above = old.score.reach(predicted, np.ones(old.thresholds.shape))
    usual = scores * np.where(scores < 0, below, above)

    parts = learning.unknown(features, rng)
    alpha = method.level.alpha
    roots = learning.roots
    sizes = np.sqrt(growth(features, roots)).T
    unknown = (parts * sizes[..., None]).sum(axis=0)
    corrected = Corrected(
        **vars(log.states.form),
        modes=learning.modes.astype(trained.record.dtype),
        deviations=deviation_of(scores, alpha),
        roots=roots,
        unknown=np.square([deviation_of(part, alpha) for part in parts]),
        refill=log.gaps.refill,
        inner=trained.predictor.inner,
    )
    differences = loads * (features @ learning.modes + unknown)
    fields = predicted.mean + usual + differences.reshape(usual.shape)
    targets = Fields.from_array(fields.astype(trained.record.dtype))
    return corrected, Samples(trained.layout, windows.inputs, targets, windows.times), unknown


def _windows(log: Observations, usual: UsualErrors, count: int) -> Observations:
    """The log's, over again if need be. A short log is joined by the run's stored windows."""
    windows = Observations(log.inputs, log.times)
    if len(log) < LEAST_WINDOWS:
        some = evenly(len(usual.inputs), LEAST_WINDOWS - len(log))
        windows = Observations(np.concatenate([usual.inputs[some], log.inputs]))
        if log.times is not None and usual.times is not None and usual.times.dtype.kind == "M":
            windows = replace(windows, times=np.concatenate([usual.times[some], log.times]))
    return windows.take(np.linspace(0, len(windows), count, endpoint=False).astype(int))
