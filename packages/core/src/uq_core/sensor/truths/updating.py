"""`uq update`: from late truths to entries of the ledger."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.reasons import Reason
from uq_core.conformal.score import Score
from uq_core.data.task import Observations, Task
from uq_core.errors import InputError
from uq_core.io.reader import Truth
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.truths.ledger import Arrival, Ledger
from uq_core.sensor.truths.window_errors import UNCOUNTED, WindowErrors

_FILL_VALUES = (999, 999.9, 999.99, 9999, 9999.9, 99_999, 999_999, 32_767, 32_768, 65_535)
# How a temperature reads on another scale, for each mix-up.
_OTHER_SCALES = {
    "kelvin, not in degrees Celsius": lambda value: value + 273.15,
    "degrees Celsius, not in kelvin": lambda value: value - 273.15,
    "degrees Fahrenheit, not in degrees Celsius": lambda value: 1.8 * value + 32,
    "degrees Celsius, not in degrees Fahrenheit": lambda value: (value - 32) / 1.8,
}


@dataclass(frozen=True)
class Update:
    """What `VirtualSensor.update` did. It counts windows, however many probes each has."""

    applied: int  # new, added to, or corrected
    repeated: int  # already known
    skipped: int  # with no window, no band or no value, or from before the test period
    coverage: float | None  # of the promised kind, over the bands that the applied windows had
    multiplier: float
    widened: int = 0  # values whose own truths call for more than that
    doubts: tuple[Reason, ...] = ()  # what the truths now say against the promise


def apply_truths(
    truths: list[tuple[int, Truth]],
    skipped: int,
    observed: Observations,
    model: CalibratedModel,
    ledger: Ledger,
) -> Update:
    """Check every truth before any is entered, so that a refusal changes nothing."""
    keys = observed.keys()
    entries = dict[str, Arrival]()
    for batch in row_blocks(len(truths), model.calibration.score.weights.size):
        outcomes = model.predict(Task(observed).take(np.array([at for at, _ in truths[batch]])))
        for (window, truth), outcome in zip(truths[batch], outcomes, strict=True):
            if arrival := _arrival(truth, outcome, observed.inputs[window]):
                entries[keys[window]] = arrival.over(entries.get(keys[window], Arrival()))
            else:
                skipped += 1
    losses = ledger.add(list(entries.items()), model.method)
    coverage = 1 - float(np.mean(losses)) if losses else None
    repeated = len(entries) - len(losses)
    standing = ledger.summary().standing
    widened = int(np.count_nonzero(standing.multipliers > np.float64(standing.multiplier)))
    return Update(len(losses), repeated, skipped, coverage, standing.multiplier, widened)


def _arrival(truth: Truth, outcome: Outcome, window: Array) -> Arrival | None:
    if outcome.predicted is None or outcome.thresholds is None:
        return None
    values = truth.read()
    score = outcome.calibration.score
    check_possible(values, score)
    fields = [outcome.predicted.mean, *score.reach(outcome.predicted, outcome.thresholds)]
    fields.append(np.where(score.counted, 0, score.floor))
    read = truth.probes.read if truth.probes else np.asarray
    mean, below, above, steady = map(read, fields)
    errors = np.abs(values - mean)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = errors / np.where(values < mean, below, above)
    ratios = np.where(errors < steady, UNCOUNTED, np.where(errors == 0, 0, ratios))
    if outcome.has_perfect_sensors:
        lower, upper = map(read, outcome.perfect_readings())
        ratios[(lower <= values) & (values <= upper)] = 0
    seen = ratios >= 0
    if not seen.any():
        return None
    check_plausible(values[seen], mean[seen], (below + above)[seen] / 2)

    def packed(ratios: Array) -> WindowErrors:
        if truth.probes is None:
            return WindowErrors.of_field(ratios, values < mean, window)
        instants = np.zeros(len(values), dtype=int) if truth.instants is None else truth.instants
        return WindowErrors.of_probes(truth.probes.coordinates, instants, ratios)

    given = packed(ratios)
    if not outcome.contradicted_by(values, read).any():
        return Arrival(given, given)
    trusting = np.where(outcome.ruled_out(values, read), np.inf, ratios)
    return Arrival(given, packed(trusting), contradicts=True)


def check_possible(values: Array, score: Score) -> None:
    """Refuse (..., channels) truths that no field can have."""
    if np.isinf(values).any():
        raise InputError("The truth holds infinity. Use NaN for a point that was not observed.")
    if (crossing := score.certain.beyond(values)).any():
        possible = score.certain.bounded(values)
        raise InputError(
            f"A truth holds {values[crossing][0]:g}, beyond the field's stated bound of "
            f"{possible[crossing][0]:g}, which no band crosses. Use NaN for points not observed, "
            "and clip noise to the bound. If the value is real, train again with it."
        )


def check_plausible(truth: Array, mean: Array, half: Array) -> None:
    """Refuse what is far likelier to be a slip in the file than a fact about the plant."""
    errors = np.abs(truth - mean)
    if (errors <= 5 * half).all():
        return
    size = np.abs(truth)
    filler = (size > 1e19) | np.isclose(size[:, None], _FILL_VALUES, rtol=1e-6).any(axis=1)
    filler &= (errors > 10 * half) & (errors > np.abs(mean).max() / 2)
    if filler.any():
        raise InputError(
            f"A truth holds {truth[filler][0]:g} where the prediction is {mean[filler][0]:.3g}, "
            "which looks like a mark for no value. Use NaN for points not observed."
        )
    error, reach = np.median(errors), np.median(half)
    if error <= 5 * reach:
        return
    ours, theirs = np.median(np.abs(mean)), np.median(size)
    found = f"A truth is about {theirs:.4g} where the prediction is about {ours:.4g}"
    if error > 100 * reach and not ours / 5 <= theirs <= 5 * ours:
        raise InputError(
            f"{found}, over a hundred half-widths away. Check its units, and use NaN for points "
            "not observed."
        )
    for mixed_up, converted in _OTHER_SCALES.items():
        left = np.median(np.abs(truth - converted(mean)))
        if left < min(error / 10, 5 * reach + 5):
            raise InputError(f"{found}, as if it were in {mixed_up}. Check its units.")
