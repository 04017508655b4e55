"""`uq update`: holding late truth against the bands that were issued."""

import hashlib
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.errors import InputError
from uq_core.io.queries import Query
from uq_core.io.truths import Truth
from uq_core.sensor.calibrated import CalibratedModel, Outcome
from uq_core.sensor.tracker import Arrival, Tracker


@dataclass(frozen=True)
class Update:
    applied: int
    repeated: int  # already counted, so ignored
    skipped: int  # with no window, no band or no value, or from before the test period
    coverage: float | None  # of the promised kind, over the applied truths
    multiplier: float


def apply_truths(
    truths: dict[int, Truth], unmatched: int, query: Query, model: CalibratedModel, tracker: Tracker
) -> Update:
    windows, keys = np.array(sorted(truths), dtype=int), query.keys()
    risk, together = model.method.risk, tracker.awaiting([keys[at] for at in windows])
    losses: list[float] = []
    offered = 0
    for batch in row_blocks(len(windows), model.estimator.score.weights.size):
        arrivals = []
        for window, outcome in zip(
            windows[batch], model.predict(query.inputs[windows[batch]]), strict=True
        ):
            if outcome.predicted is not None:
                arrival = _arrival(keys[window], query, truths[window], outcome, model)
                arrivals += [arrival] if arrival else []
        losses += tracker.apply(arrivals, risk, together)
        offered += len(arrivals)
    coverage = 1 - float(np.mean(losses)) if losses else None
    skipped = unmatched + len(windows) - offered
    return Update(len(losses), offered - len(losses), skipped, coverage, tracker.state().multiplier)


def _arrival(
    window: str, query: Query, truth: Truth, outcome: Outcome, model: CalibratedModel
) -> Arrival | None:
    assert outcome.predicted is not None
    values, method = truth.read(), model.method
    if np.isinf(values).any():
        raise InputError("The truth holds infinity. Use NaN for a point that was not observed.")
    mean, weights = outcome.predicted.mean, model.estimator.score.weights
    half = outcome.limits()[1] - mean
    if truth.probes is not None:
        mean, half = truth.probes.read(mean), truth.probes.read(half)
        weights = np.sign(truth.probes.read(weights))
    errors: Array = np.abs(values - mean)
    seen = np.where(np.isnan(errors), 0, weights)
    if not seen.any():
        return None

    _check_size(values[seen > 0], mean[seen > 0], half[seen > 0])

    def loss(multiplier: float) -> float:
        return method.rule.loss(errors > half * multiplier * (1 + 1e-15), seen, method.level)

    # A dated window has one truth at each place. Without dates, equal inputs may be different
    # occasions, so the values tell them apart.
    marks = [seen > 0] if truth.probes is None else [seen > 0, truth.probes.coordinates]
    if query.times is None:
        marks.append(np.nan_to_num(values).astype(np.float32))
    key = hashlib.sha256(b"".join(mark.tobytes() for mark in marks)).hexdigest()[:32]
    partial = truth.probes is not None or 2 * np.count_nonzero(seen) < np.count_nonzero(weights)
    return Arrival(window, key, loss, probes=bool(partial))


def _check_size(truth: Array, mean: Array, half: Array) -> None:
    """An update cannot be taken back, so a truth in other units must not get in."""
    ours, theirs, error = (np.median(np.abs(values)) for values in (mean, truth, truth - mean))
    if error > 100 * np.median(half) and not ours / 5 <= theirs <= 5 * ours:
        raise InputError(
            f"A truth is about {theirs:.3g} where the prediction is about {ours:.3g}, over a "
            "hundred half-widths away. Check its units, and use NaN for points not observed."
        )
