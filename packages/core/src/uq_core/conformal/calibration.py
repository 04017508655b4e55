"""From errors to scores, and from thresholds to limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import Array
from uq_core.conformal.level import Level
from uq_core.conformal.scores import Scores
from uq_core.errors import InputError
from uq_core.protocols import ConformalCalibrator

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Scoring:
    """All that defines the score. It is fixed before any calibration sample is seen."""

    floor: Array  # the least scale; broadcasts to (points, channels)
    present: Array  # (points, channels): False outside the domain
    weights: Array  # (points, channels): areas, and 0 where a point is absent or constant

    @property
    def counted(self) -> Array:
        return self.weights > 0

    @property
    def by_area(self) -> bool:
        return bool(np.ptp(self.weights[self.counted]) > 0)

    def floored(self, scale: Array) -> Array:
        return np.maximum(scale, self.floor, dtype=np.float64)

    def scores(self, truth: Array, mean: Array, scale: Array) -> Array:
        """Return |truth - mean| / scale in float64, and 0 at absent points."""
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = np.subtract(truth, mean, dtype=np.float64)
            np.abs(scores, out=scores)
            scores /= self.floored(scale) if self.floor.any() else scale
        if not self.present.all():
            scores[..., ~self.present] = 0
        if not np.isfinite(scores.max(initial=0)):
            raise InputError(
                "A truth, mean or scale is NaN or infinite at a point that is not masked. "
                "Remove that sample, or mask the point in every sample."
            )
        return scores


@dataclass(frozen=True, eq=False)
class ComputedScores:
    """Scores of arrays that are already in memory. Storing them would take longer than this."""

    scoring: Scoring
    truth: Array
    mean: Array
    scale: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.truth.shape

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, key: Any) -> Array:
        points = key[1] if isinstance(key, tuple) else slice(None)
        own = self.scoring
        floor = np.broadcast_to(own.floor, own.present.shape)
        part = Scoring(floor[points], own.present[points], own.weights[points])
        return part.scores(self.truth[key], self.mean[key], self.scale[key])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Multiples of the scale that keep a promise."""

    method: str
    level: Level
    samples: int
    promise: str
    scoring: Scoring
    thresholds: Array  # (points, channels), NaN where absent

    def __post_init__(self) -> None:
        self.thresholds.flags.writeable = False

    def half_width(self, scale: Array) -> Array:
        half = self.scoring.floored(scale)
        half *= self.thresholds
        return half

    def guarantee(
        self, *, ordered: bool = False, covers: str | None = None, gaps: bool = False
    ) -> str:
        """The promise and its assumptions, in one sentence."""
        alike = "exchangeable with"
        if self.level.confidence is not None:
            alike = "drawn independently from the same source as"
        sentence = (
            f"{self.promise[0].upper()}{self.promise[1:]}, provided that new samples are {alike} "
            f"the {self.samples} calibration samples"
        )
        if gaps:
            sentence += " (or those used for an outage, which must not depend on the readings)"
        if ordered:
            sentence += ", which a record that drifts in time does not assure"
        return sentence + (f"; the band covers {covers}." if covers else ".")


def fit_calibration(
    method: str, rule: ConformalCalibrator, level: Level, scoring: Scoring, scores: Scores
) -> Calibration:
    require_samples(method, rule, level, len(scores), scores.shape[2])
    thresholds = np.where(scoring.present, rule.thresholds(scores, scoring.weights, level), np.nan)
    promise = rule.promise(level, scoring.by_area)
    return Calibration(method, level, len(scores), promise, scoring, thresholds)


def require_samples(
    method: str, rule: ConformalCalibrator, level: Level, count: int, channels: int = 1
) -> None:
    needed = rule.samples_needed(level, channels)
    if count < needed:
        asked = ", ".join(f"{name} {value}" for name, value in vars(level).items() if value)
        raise InputError(
            f"There are {count} calibration samples, but `{method}` at {asked} needs at least "
            f"{needed}. Give more data, a larger calibration share, or a weaker level."
        )


def limits(mean: Array, half: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """Return mean -/+ half, rounded outward so that a truth at the threshold stays inside."""
    margin = np.abs(mean, dtype=np.float64)
    margin += half
    margin *= max(4 * _EPSILON, float(np.finfo(dtype).eps))
    margin += half
    with np.errstate(over="ignore"):
        return (mean - margin).astype(dtype, copy=False), (mean + margin).astype(dtype, copy=False)
