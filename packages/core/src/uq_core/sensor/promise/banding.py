"""From the outcomes of windows to the `Band` that users get."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.conformal.guarantee import weakest
from uq_core.conformal.reasons import in_words
from uq_core.inputs.checking import Finding
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.promise.ruling import Ruling
from uq_core.sensor.run import Run
from uq_core.sensor.selecting.selections import Selection
from uq_core.sensor.truths.evidence import Standing


def band_of(
    run: Run,
    outcomes: Sequence[Outcome],
    standings: Sequence[Standing],
    rulings: Sequence[Ruling],
    selection: Selection,
) -> Band:
    dtype = np.dtype(run.trained.record.dtype)
    shape = selection.layout.field_shape
    fields: Array = np.full((3, len(outcomes), *shape), np.nan, dtype)
    # Rounding to the nearest cannot pass a truth that is held in the same precision.
    with np.errstate(over="ignore"):
        for rows, parts in selection.intervals(outcomes, standings):
            for field, values in zip(fields, parts, strict=True):
                field[rows] = values.reshape(-1, *shape)
    score = run.calibration.score
    findings = [outcome.finding for outcome in outcomes]
    return replace(
        ruled_band(fields, rulings, findings, run.trained.predictor.check.names),
        multipliers=tuple(standing.multiplier for standing in standings),
        has_band=np.array([outcome.predicted is not None for outcome in outcomes]),
        masked=selection.marks(~score.present),
        assumed=None if score.assumed is None else selection.marks(score.assumed),
        p_value=tuple(outcome.p_value for outcome in outcomes),
    )


def ruled_band(
    fields: Array, rulings: Sequence[Ruling], findings: Sequence[Finding], sensors: Sequence[str]
) -> Band:
    """The (3, windows, *field) mean and limits, with all that was ruled and found."""

    def names(numbers: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(sensors[at] for at in sorted(set(numbers)))

    terms = weakest(ruling.guarantee for ruling in rulings)
    return Band(
        fields[0],
        fields[1],
        fields[2],
        str(terms),
        terms=terms,
        calibrated=not any(reason.cause.is_of_place for own in rulings for reason in own.reasons),
        within_promise=np.array([ruling.within_promise for ruling in rulings]),
        partly_promised=_partly_promised(rulings, fields.shape[2:]),
        status=tuple(ruling.status for ruling in rulings),
        faulty_sensors=tuple(names(found.missing + found.faulty) for found in findings),
        missing_sensors=tuple(names(found.missing) for found in findings),
        expected=tuple(found.expected for found in findings),
        causes=tuple(ruling.reasons for ruling in rulings),
        reasons=tuple(in_words(ruling.reasons) for ruling in rulings),
    )


def _partly_promised(rulings: Sequence[Ruling], shape: tuple[int, ...]) -> Array | None:
    if all(isinstance(ruling.promised, bool) for ruling in rulings):
        return None
    promised = np.empty((len(rulings), *shape), dtype=bool)
    for flags, ruling in zip(promised.reshape(len(rulings), -1), rulings, strict=True):
        flags[:] = np.ravel(ruling.promised)
    return promised
