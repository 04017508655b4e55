"""Hide readings, fill them, and calibrate the real gaps' bands on the errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.conformal import samples_needed
from uq_core.errors import InputError
from uq_core.runtime import Progress, serial_scipy
from uq_files.filling.boosting import Correction
from uq_files.filling.guess import Filler, Guess
from uq_files.filling.limits import margin, score_limits, within_reach

FOLDS = 3
_MOST_TRIALS = 10
_VALUES_FOR_TRIALS = 3_000_000  # the trials together go through about so many
_NARROWEST = 0.05  # the quantile of the trials' scales under which no gap's may lie
_MOST_KEPT = 500_000


@dataclass(frozen=True, eq=False)
class Plan:
    """How to fill one kind of gap."""

    filler: Filler
    masks: Iterator[Array]  # of readings to hide
    regions: Array  # numbers of stretches of time or space, which broadcast to (steps, points)


@dataclass(frozen=True, eq=False)
class Estimates:
    """For the wanted gaps, in the order of `np.nonzero`."""

    parts: Array  # (3, gaps): the mean, and the lower and upper limit
    promised: Array
    hidden: int  # readings on which the limits were calibrated


@dataclass(frozen=True, eq=False)
class _Units:
    """Values of unit spread, after a square root if they are positive and that makes them even."""

    rooted: bool
    origin: float
    size: float

    @classmethod
    def fit(cls, readings: Array) -> "_Units":
        rooted = readings.min() >= 0 and abs(_skew(np.sqrt(readings))) < _skew(readings) - 0.2
        readings = np.sqrt(readings) if rooted else readings
        return cls(bool(rooted), readings.mean(), readings.std() or 1.0)

    def forward(self, values: Array) -> Array:
        values = np.sign(values) * np.sqrt(np.abs(values)) if self.rooted else values
        return (values - self.origin) / self.size

    def back(self, values: Array) -> Array:
        values = self.origin + self.size * values
        return values * np.abs(values) if self.rooted else values


@serial_scipy()
def estimate(
    plan: Plan, values: Array, wanted: Array, learning: Array, alpha: float, progress: Progress
) -> Estimates:
    """A hidden reading is scored by a filler fitted without it, and trees from other regions.

    Args:
        values: (steps, points), with NaN at the gaps.
        learning: (steps,) booleans. Nothing is learnt from the readings of other steps.
    """
    lessons = np.where(learning[:, None], values, np.nan)
    units = _Units.fit(lessons[~np.isnan(lessons)])
    lessons = units.forward(lessons)
    count = int(np.clip(round(_VALUES_FOR_TRIALS / values.size), 1, _MOST_TRIALS))
    masks = [next(plan.masks) for _ in range(count)]
    _check_enough(int(np.any(masks, axis=0).sum()), alpha)

    with progress.task("Filling", count + 1 + FOLDS) as advance:
        # This comes first, since a filler may keep the settings of its first fit.
        real = plan.filler(units.forward(values), wanted)
        advance(1)
        guesses = []
        cells = []
        for mask in filter(np.any, masks):
            kept = scattered(int(mask.sum()), _MOST_KEPT // count)
            guesses.append(plan.filler(np.where(mask, np.nan, lessons), mask).take(kept))
            cells.append(np.flatnonzero(mask)[kept])
            advance(1)
        tried = Guess.joined(guesses)
        hidden = np.concatenate(cells)
        truth = lessons.ravel()[hidden]

        regions = np.broadcast_to(plan.regions, values.shape).flat[hidden]
        errors = np.empty(len(hidden))
        scales = np.empty(len(hidden))
        mean_and_scale = np.zeros((2, len(real.mean)))
        for fold in range(FOLDS):
            own = regions % FOLDS == fold
            correction = Correction.fit(tried.take(~own), truth[~own])
            mean, scales[own] = correction(tried.take(own))
            errors[own] = truth[own] - mean
            mean_and_scale += correction(real)
            advance(1)

    # A reading that several trials hid counts once.
    order = np.random.default_rng(0).permutation(len(hidden))
    once = order[np.unique(hidden[order], return_index=True)[1]]
    _check_enough(len(once), alpha)
    mean, scale = mean_and_scale / FOLDS
    # The filler's word that a gap is easier than nearly all of the trials is not taken.
    scale = np.maximum(scale, np.quantile(scales, _NARROWEST))
    scores = errors / scales
    scale *= margin(scores[once], regions[once], alpha)
    limits = mean + scale * score_limits(scores[once], tried.spread[once], real.spread, alpha)
    promised = within_reach(tried.reach[once], real.reach, alpha)
    return Estimates(units.back(np.array([mean, *limits])), promised, len(once))


def _check_enough(count: int, alpha: float) -> None:
    needed = samples_needed(alpha / 2)
    if count < needed:
        raise InputError(
            f"Only {count:,} readings could be hidden in the shapes of the gaps, but bands at "
            f"alpha {alpha:g} need {needed:,}. Give more data, or a larger --alpha."
        )


def _skew(values: Array) -> float:
    away = values - values.mean()
    return float(np.mean(away**3) / (np.mean(away**2) ** 1.5 or 1.0))
