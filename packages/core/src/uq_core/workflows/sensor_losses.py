"""What losing each sensor costs in width."""

import numpy as np

from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.data.layout import Histories
from uq_core.inputs.outages import INTACT, Outage
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.held_out import Estimator, HeldOut
from uq_core.sensor.calibrating.thresholds import score_samples

_WINDOWS = 100
_MOST_SENSORS = 32


def sensor_loss_widths(
    estimator: Estimator, held: HeldOut, method: Method, progress: Progress
) -> dict[str, float]:
    """The mean width without each sensor, over that with all, on the same complete windows."""
    samples, score = held.samples, method.adjusted(estimator.score)
    kind, measured = samples.layout.inputs, np.flatnonzero(estimator.check.measured).tolist()
    if not isinstance(kind, Histories) or not 1 < len(kind.channels) <= _MOST_SENSORS:
        return {}
    complete = held.take(np.flatnonzero(~np.isnan(samples.inputs).any(axis=(1, 2))))
    most = max(_WINDOWS, 2 * method.rule.samples_needed(method.level, samples.targets.channels))

    def width(outage: Outage) -> float:
        completed, _ = estimator.under_outage(complete, outage, most)
        scores, gaps, scale = score_samples(estimator, score, completed)
        thresholds = Calibration.fit(method, score, scores, gaps).thresholds
        advance(1)
        return float((score.floored(scale) * thresholds)[score.counted].mean())

    with progress.task("Losing each sensor", len(measured) + 1) as advance:
        if not (with_all := width(INTACT)) > 0:
            return {}
        return {kind.channels[at].name: width(INTACT.without((at,))) / with_all for at in measured}
