"""The contract of a conformal rule, and a rule together with the level that it is to keep."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from uq_core.arrays import Array
from uq_core.conformal.level import Level
from uq_core.conformal.score import Score
from uq_core.conformal.scoring import Scores
from uq_core.errors import InputError


class ConformalCalibrator(Protocol):
    """A conformal rule. `CalibratorSpec.implementation` names a class that takes no arguments.

    `weights` is (points, channels): the area of each point, and 0 where it does not count.
    """

    def samples_needed(self, level: Level, channels: int) -> int:
        """The fewest calibration fields with which the promise can be kept."""
        ...

    def thresholds(self, scores: Scores, weights: Array, level: Level) -> Array:
        """Turn (fields, points, channels) scores into (points, channels) multiples of the scale."""
        ...

    def loss(self, missed: Array, weights: Array, level: Level) -> float:
        """The loss in [0, 1] of one field, whose missed (points, channels) are marked."""
        ...

    def risk(self, level: Level) -> float:
        """The bound that the rule promises on the expected loss."""
        ...

    def promise(self, level: Level, by_area: bool) -> str:
        """The promise as a clause, such as 'each point is covered with probability 95%'."""
        ...


@runtime_checkable
class ShareRule(Protocol):
    """A rule that may say that its loss is the share of a field that is missed."""

    loss_is_share: bool


@runtime_checkable
class PerPointRule(Protocol):
    """A rule that promises its rate at each point, and so calibrates each by itself."""

    def thresholds_with_gaps(self, scores: Scores, level: Level) -> Array:
        """As `thresholds`, for scores that are NaN at gaps. NaN where a point has too few."""
        ...


@runtime_checkable
class GapRule(Protocol):
    """A rule whose `thresholds` may take NaN at gaps. Others get drawn scores in their place."""

    takes_gaps: bool


@runtime_checkable
class FlooredRule(Protocol):
    """A rule that raises each scale to a share of its field's root mean square scale."""

    relative_floor: float


@dataclass(frozen=True)
class Method:
    """How to calibrate: a named rule, and the level that it is to keep."""

    name: str
    level: Level
    rule: ConformalCalibrator

    @property
    def risk(self) -> float:
        """The expected loss that the rule promises at this level."""
        return self.rule.risk(self.level)

    @property
    def loss_is_share(self) -> bool:
        """Whether the loss is the share of a field that is missed."""
        return isinstance(self.rule, ShareRule) and self.rule.loss_is_share

    def adjusted(self, score: Score) -> Score:
        """Return the score with the relative floor that this rule asks for, if any."""
        share = self.rule.relative_floor if isinstance(self.rule, FlooredRule) else 0.0
        return replace(score, relative_floor=share)

    def loss(self, missed: Array, weights: Array) -> float:
        """The loss of one field, whose missed (points, channels) are marked."""
        return self.rule.loss(missed, weights, self.level)

    def require(self, count: int, channels: int = 1) -> None:
        """Raise `InputError` if so many calibration samples are too few."""
        needed = self.rule.samples_needed(self.level, channels)
        if count < needed:
            asked = ", ".join(f"{name} {v}" for name, v in vars(self.level).items() if v)
            raise InputError(
                f"There are {count} calibration samples, but `{self.name}` at {asked} needs at "
                f"least {needed}. Give more data, a larger calibration share, or a weaker level."
            )
