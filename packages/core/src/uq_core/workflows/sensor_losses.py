"""What losing each sensor costs in width."""

import numpy as np

from uq_core.conformal.calibration import Calibration
from uq_core.inputs.outages import INTACT, Outage
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.calibrating.thresholds import score_samples

_WINDOWS = 100
_MOST_SENSORS = 32


def sensor_loss_widths(model: CalibratedModel, progress: Progress) -> dict[str, float]:
    """The mean width without each sensor, over that with all, on the same complete windows."""
    check = model.predictor.check
    measured = np.flatnonzero(check.measured).tolist()
    if len(measured) < 2 or len(check.names) > _MOST_SENSORS:
        return {}
    held = model.held_out()
    score = model.calibration.score
    method = model.method
    complete = held.take(np.flatnonzero(~np.isnan(held.samples.inputs).any(axis=(1, 2))))
    needed = method.rule.samples_needed(method.level, held.samples.targets.channels)

    def width(outage: Outage) -> float:
        completed = complete.under(outage, model.predictor, max(_WINDOWS, 2 * needed))
        scored, scale = score_samples(model.predictor, score, completed)
        thresholds = Calibration.fit(method, scored).thresholds
        advance(1)
        return float((score.floored(scale) * thresholds)[score.counted].mean())

    with progress.task("Losing each sensor", len(measured) + 1) as advance:
        if not (with_all := width(INTACT)) > 0:
            return {}
        return {check.names[at]: width(INTACT.without((at,))) / with_all for at in measured}
