"""All that a run folder needs in order to predict."""

from dataclasses import dataclass

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.data.layout import Layout
from uq_core.sensor.calibrated import Estimator
from uq_core.sensor.manifest import History, ModelRecord


@dataclass(frozen=True, eq=False)
class Trained:
    """A model and its description, before any promise is chosen."""

    record: ModelRecord
    history: History
    layout: Layout
    estimator: Estimator
    training_mean: Array


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model, its calibration for windows with every sensor, and how it is operated."""

    trained: Trained
    calibration: Calibration
    theta: float  # the drift tracker's starting state
    delay: int
    risk: float  # the expected loss that the calibrator promises
    alarm_rate: float

    @property
    def guarantee(self) -> str:
        record = self.trained.record
        return self.calibration.guarantee(ordered=record.ordered, covers=record.source.covers)
