"""All that a run folder needs in order to predict."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.guarantee import Assumptions, Basis, Guarantee
from uq_core.conformal.score import Score
from uq_core.data.layout import DAY, Histories, Layout, Step
from uq_core.inputs.cross_check import CrossCheck
from uq_core.inputs.parameters import ParameterFit
from uq_core.predictors.filled import Filled
from uq_core.sensor.calibrating.safeguards import NO_SAFEGUARDS, Safeguards
from uq_core.sensor.records import History, ModelRecord


@dataclass(frozen=True, eq=False)
class Trained:
    """A model and its description, before any promise is chosen."""

    record: ModelRecord
    history: History
    layout: Layout
    predictor: Filled
    score: Score
    training_mean: Array
    cross_check: CrossCheck | None = None
    parameter_fit: ParameterFit | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model, its calibration for windows with every sensor, and how it is operated."""

    trained: Trained
    calibration: Calibration
    delay: int
    risk: float  # the expected loss that the calibrator promises
    alarm_rate: float
    by_share: bool  # that loss is the share of a field that is missed
    safeguards: Safeguards = NO_SAFEGUARDS
    undated: Calibration | None = None  # for readings without dates, if the model uses dates
    theta: float = 0.0  # the logarithm of the widening that the test period called for
    # (points, channels): the multiplier of each value that the test kept missing, and else 0.
    widened: Array | None = None
    contradicted: bool = False  # a test field refuted an inferred bound or a perfect sensor

    @property
    def step_seconds(self) -> float:
        """The usual length of a step, or 0 if it is no span of the calendar."""
        step = self.trained.layout.inputs.step or Step()
        return step.seconds or step.months * 30.4375 * DAY

    @property
    def unseen_from(self) -> np.datetime64 | None:
        """The first date whose truth the model has not learnt from, if it has learnt from dates."""
        adaptation = self.trained.record.adaptation
        if adaptation and adaptation.until:
            return np.datetime64(adaptation.until) + np.timedelta64(1, "s")
        start = self.trained.history.facts["periods"].get("test", [None])[0]
        return np.datetime64(start) if start and self.step_seconds else None

    @cached_property
    def guarantee(self) -> Guarantee:
        """For complete readings, with no truth supplied."""
        return self._guarantee(self.calibration)

    @cached_property
    def undated_guarantee(self) -> Guarantee:
        """The same, for readings without dates."""
        return self._guarantee(self.undated or self.calibration)

    def _guarantee(self, calibration: Calibration) -> Guarantee:
        record = self.trained.record
        kind = self.trained.layout.inputs
        assumed = calibration.score.assumed
        sensors = kind if isinstance(kind, Histories) else None
        constants = 0 if assumed is None else int(assumed.sum())
        assumptions = Assumptions(
            record.source.covers, sensors, constants, record.adaptation, record.pretrained
        )
        plain = calibration.guarantee
        if record.adaptation is not None:
            plain = replace(plain, basis=Basis.PLANT)
        return replace(plain, ordered=record.ordered, rate=1 - self.risk, assumptions=assumptions)
