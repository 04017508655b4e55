"""Carrying the truths of a run over to a new calibration of its model."""

from pathlib import Path

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.inputs.outages import INTACT
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.run import Run
from uq_core.sensor.storage.manifest import DRIFT
from uq_core.sensor.truths.ledger import Ledger

_WINDOWS = 20


def take_over(truths: bytes, folder: Path, before: Run, after: Run, model: CalibratedModel) -> None:
    """Write an earlier ledger into the folder, with its errors measured against the new band."""
    predictor = model.predictor
    held = model.held_out().under(INTACT, predictor, _WINDOWS)
    predictions = [predicted for _, predicted in held.predictions(predictor)]

    def width(calibration: Calibration) -> Array:
        reaches = (calibration.score.reach(each, calibration.thresholds) for each in predictions)
        return np.sum([(below + above).sum(axis=0) for below, above in reaches], axis=0)

    old, new = width(before.calibration), width(after.calibration)
    factors = np.divide(old, new, out=np.ones_like(old), where=(old > 0) & (new > 0))
    (folder / DRIFT).write_bytes(truths)
    Ledger(folder / DRIFT, after).rescale(factors, before.risk, model.method)
