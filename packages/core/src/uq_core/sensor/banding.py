"""From the outcomes of windows to the `Band` that users get."""

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.sensor.calibrated import Outcome
from uq_core.sensor.run import Run
from uq_core.sensor.selections import Selection


def band_of(
    run: Run, outcomes: list[Outcome], selection: Selection, multipliers: Array, promise: str
) -> Band:
    dtype, shape = np.dtype(run.trained.record.dtype), selection.layout.field_shape
    fields: Array = np.full((3, len(outcomes), *shape), np.nan, dtype)
    for sample, outcome in enumerate(outcomes):
        if outcome.predicted is not None:
            # Rounding to the nearest cannot pass a truth that is held in the same precision.
            with np.errstate(over="ignore"):
                parts = selection.interval(outcome, multipliers[sample])
                for field, values in zip(fields, parts, strict=True):
                    field[sample] = values.reshape(shape)
    score, sensors = run.calibration.score, run.trained.estimator.check.names

    def names(numbers: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(sensors[at] for at in sorted(set(numbers)))

    findings = [outcome.finding for outcome in outcomes]
    return Band(
        fields[0],
        fields[1],
        fields[2],
        promise,
        calibrated=selection.calibrated,
        multipliers=tuple(multipliers.tolist()),
        has_band=np.array([outcome.predicted is not None for outcome in outcomes]),
        within_promise=np.array([outcome.within_promise for outcome in outcomes]),
        masked=selection.marks(~score.present),
        assumed=None if score.assumed is None else selection.marks(score.assumed),
        status=tuple(outcome.status(run.alarm_rate) for outcome in outcomes),
        faulty_sensors=tuple(names(found.missing + found.faulty) for found in findings),
        missing_sensors=tuple(names(found.missing) for found in findings),
        expected=tuple(found.expected for found in findings),
        p_value=tuple(outcome.p_value for outcome in outcomes),
        reasons=tuple(outcome.reason for outcome in outcomes),
    )
