"""Making do with a log that has gaps and dead sensors."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.inputs.checking import InputCheck
from uq_core.predictors.corrected import refilled
from uq_core.sensor.promise.verification import frozen_sensors
from uq_core.sensor.run import Run

LEAST_WINDOWS = 100  # from which to learn how a plant's sensors agree
_MOST_FILLED = 0.25  # of a window's readings


@dataclass(frozen=True, eq=False)
class Gaps:
    """A sensor with too few readings is dead, and the new run does without it for good.

    Other gaps are filled, where they are few and the other sensors predict them.
    """

    observed: Observations  # with NaN for frozen readings, and for all those of a dead sensor
    usable: Array  # the numbers of the windows
    dead: Array  # (sensors,)
    refill: Array | None  # for `refilled`, if any sensor is dead

    @classmethod
    def find(cls, run: Run, observed: Observations) -> "Gaps":
        """A log that leaves too little to learn from is an `InputError`."""
        check = run.trained.predictor.check
        if observed.inputs.shape[1:] != check.kind.shape:
            raise InputError("A run adapts only to inputs at its own resolution.")
        windows = observed.inputs.reshape(len(observed), -1, len(check.names))
        frozen = np.zeros_like(windows[:, 0], dtype=bool)
        if check.measured.any():
            frozen = frozen_sensors(run, observed)
        lacking = np.isnan(windows) | frozen[:, None]
        needed = min(LEAST_WINDOWS, len(observed) / 2)
        scarce = check.measured & ((~lacking[:, -1]).sum(axis=0) < needed)
        # No line through the other sensors can stand in for readings that span decades.
        dead = scarce & (2 * scarce.sum() <= check.measured.sum() and check.filling is None)

        few = lacking[..., ~dead].mean(axis=(1, 2)) <= _MOST_FILLED
        unfilled = lacking.any(axis=1) & ~dead & ~(few[:, None] & check.predictable & ~scarce)
        faults = {
            "has gaps": unfilled & ~frozen,
            "keeps repeating its reading": unfilled & frozen,
            "is far outside the training range": check.ranges.outside(windows).any(axis=1) & ~dead,
        }
        if observed.partial is not None:
            faults["is only partly logged"] = observed.partial.any(axis=1) & ~dead
        usable = _without(faults, needed, check.names)

        inputs = np.where(lacking | dead, np.nan, windows).reshape(observed.inputs.shape)
        repeats = None if observed.repeats is None else observed.repeats * ~frozen
        refill = _refill(check, dead) if dead.any() else None
        return cls(replace(observed, inputs=inputs, repeats=repeats), usable, dead, refill)

    def filled(self, rows: Array, check: InputCheck) -> Observations:
        """Some usable windows, completed by the relations of this check."""
        own = self.observed.take(rows)
        windows = own.inputs.reshape(len(own), -1, len(self.dead)).copy()
        if (gapped := np.isnan(windows).any(axis=(1, 2))).any():
            windows[gapped] = check.fill(windows[gapped])
        return replace(own, inputs=refilled(windows.reshape(own.inputs.shape), self.refill))

    def applied_to(self, samples: Samples) -> Samples:
        """As the new run would read them."""
        return replace(samples, inputs=refilled(samples.inputs, self.refill))

    def silenced(self, windows: Array) -> Array:
        """With the dead sensors constant, so that a test of agreement makes nothing of them."""
        return np.where(self.dead, 0, windows)


def _without(faults: dict[str, Array], needed: float, names: list[str]) -> Array:
    """The numbers of the windows that have none of these (windows, sensors) faults."""
    faulty = np.any(list(faults.values()), axis=(0, 2))
    if (count := np.count_nonzero(~faulty)) >= needed:
        return np.flatnonzero(~faulty)
    fault, marks = max(faults.items(), key=lambda pair: pair[1].sum(axis=0).max())
    counts = marks.sum(axis=0)
    raise InputError(
        f"{names[counts.argmax()]} {fault} in {counts.max():,} of the log's {len(faulty):,} "
        f"windows, which leaves {count:,} to learn from. Give a period in which more sensors work."
    )


def _refill(check: InputCheck, dead: Array) -> Array:
    """Each dead sensor as the others predicted it in training."""
    relations = check.relations
    kept = np.eye(len(dead))
    predicted = relations.expected(kept / relations.spread, ~dead)[0] * relations.spread
    weights = np.where(dead, predicted, kept)
    return np.vstack([relations.centre - relations.centre @ weights, weights])
