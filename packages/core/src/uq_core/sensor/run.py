"""All that a run folder needs in order to predict."""

from dataclasses import dataclass

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.data.forecast import leads_of
from uq_core.data.layout import Histories, Layout
from uq_core.inputs.cross_check import CrossCheck
from uq_core.sensor.estimator import Estimator
from uq_core.sensor.manifest import History, ModelRecord

_MOST_SENSORS_LISTED = 12


@dataclass(frozen=True, eq=False)
class Trained:
    """A model and its description, before any promise is chosen."""

    record: ModelRecord
    history: History
    layout: Layout
    estimator: Estimator
    training_mean: Array
    cross_check: CrossCheck | None = None

    @property
    def assumptions(self) -> str:
        """How every guarantee ends: what the band covers, and with which instruments."""
        covers, kind = self.record.source.covers, self.layout.inputs
        words = f"; the band covers {covers}." if covers else "."
        if isinstance(kind, Histories) and (kind.instruments or kind.virtual):
            words += f" It allows for {_instrument_errors(kind)}."
        if leads := leads_of(self.layout):
            words += f" It is a forecast, {' and '.join(map(str, leads))} steps after each window"
            words += (
                f"{', if the controls follow their plan' * bool(getattr(kind, 'controls', ()))}."
            )
        if (assumed := self.estimator.score.assumed) is not None:
            words += f" It assumes that {assumed.sum():,} values stay as constant as in training."
        return words


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model, its calibration for windows with every sensor, and how it is operated."""

    trained: Trained
    calibration: Calibration
    theta: float  # the logarithm of the widening that the test period called for
    delay: int
    risk: float  # the expected loss that the calibrator promises
    alarm_rate: float
    undated: Calibration | None = None  # for readings without dates, if the model uses dates

    @property
    def guarantee(self) -> str:
        trained = self.trained
        return self.calibration.guarantee(
            ordered=trained.record.ordered, ending=trained.assumptions
        )


def _instrument_errors(kind: Histories) -> str:
    clock = "s" if kind.step and kind.step.dated else "time units"
    sensors, stated = [s for s in kind.channels if s.name not in kind.controls], []
    for error in ("noise", "offset", "lag"):
        sizes = [getattr(instrument, error) for instrument in kind.instruments]
        units = [clock if error == "lag" else sensor.units for sensor in sensors]
        sizes = [size for size, s in zip(sizes, kind.channels, strict=False) if s in sensors]
        texts = [f"{size:g} {unit}".strip() for size, unit in zip(sizes, units, strict=False)]
        if not any(sizes):
            continue
        if len(set(texts)) == 1:
            stated.append(f"{error} of {texts[0]}")
        elif len(texts) > _MOST_SENSORS_LISTED:
            least, most = (texts[sizes.index(pick(sizes))] for pick in (min, max))
            stated.append(f"{error} of {least} to {most}")
        else:
            each = (f"{text} at {s.name}" for text, s in zip(texts, sensors, strict=True))
            stated.append(f"{error} of {', '.join(each)}")
    return f"sensor {'; '.join(stated)}" if stated else "no sensor error"
