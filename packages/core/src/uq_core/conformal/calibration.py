"""Thresholds that keep a promise, and the one form in which they are saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.gaps import thresholds_with_gaps
from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.conformal.score import Score
from uq_core.conformal.score_arrays import Scores


@dataclass(frozen=True, eq=False)
class Calibration:
    """Multiples of the scale that keep a promise."""

    method: str
    level: Level
    samples: int
    promise: str
    score: Score
    thresholds: Array  # (points, channels), NaN where absent
    # How unusual each calibration input was, where a model's inputs are checked.
    input_scores: Array = field(default_factory=lambda: np.empty(0))
    backtest: Mapping[str, Any] | None = None  # its margin is already in the thresholds

    def __post_init__(self) -> None:
        self.thresholds.flags.writeable = False

    @classmethod
    def fit(cls, method: Method, score: Score, scores: Scores, gaps: bool = False) -> "Calibration":
        """Apply the rule to (fields, points, channels) scores, which with `gaps` may hold NaN."""
        rule, level = method.rule, method.level
        method.require(len(scores), scores.shape[2])
        # A channel in which no point counts would otherwise get a band of width 0.
        weights = np.where(score.counted.any(axis=0), score.weights, score.present)
        if gaps:
            thresholds, words = thresholds_with_gaps(method, scores, weights)
        else:
            thresholds, words = rule.thresholds(scores, weights, level), ""
        if score.assumed is not None:  # no multiplier could widen a band of width 0
            thresholds = np.where(score.assumed, np.maximum(thresholds, 1), thresholds)
        thresholds = np.where(score.present, thresholds, np.nan)
        promise = rule.promise(level, score.by_area) + words
        return cls(method.name, level, len(scores), promise, score, thresholds)

    def widened(self, backtest: Mapping[str, Any]) -> "Calibration":
        """Add the margin that a backtest found."""
        return replace(self, thresholds=self.thresholds * backtest["margin"], backtest=backtest)

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return the arrays and the JSON values from which `restore` rebuilds it."""
        level = {name: value and float(value) for name, value in vars(self.level).items()}
        header = {
            name: getattr(self, name) for name in ("method", "samples", "promise", "backtest")
        }
        arrays = {"thresholds": self.thresholds, "input_scores": self.input_scores}
        return arrays, header | {"level": level, "relative_floor": self.score.relative_floor}

    @classmethod
    def restore(
        cls, arrays: Mapping[str, Array], header: Mapping[str, Any], score: Score
    ) -> "Calibration":
        """Undo `stored`."""
        return cls(
            header["method"],
            Level(**header["level"]),
            header["samples"],
            header["promise"],
            replace(score, relative_floor=header.get("relative_floor", 0.0)),
            arrays["thresholds"],
            arrays.get("input_scores", np.empty(0)),
            header.get("backtest"),
        )

    def p_value(self, input_score: float) -> float:
        """The share of calibration inputs that were at least as unusual, counting this one."""
        return float(1 + np.sum(self.input_scores >= input_score)) / (len(self.input_scores) + 1)

    @property
    def least_p_value(self) -> float:
        return 1 / (len(self.input_scores) + 1)

    def guarantee(self, *, ordered: bool = False, gaps: bool = False, ending: str = ".") -> str:
        """The promise and what it rests on, in words. `ending` closes the last sentence."""
        if self.backtest is not None:
            blocks = self.backtest["blocks"]
            rates = sorted(f"{100 * block['coverage']:5.1f}" for block in blocks)
            return (
                f"The aim is that {self.promise}. In a backtest from {blocks[0]['from']} to "
                f"{blocks[-1]['to']}, each of {len(blocks)} periods was predicted by a model that "
                f"had not seen it, and the band kept {rates[0].strip()}% to {rates[-1].strip()}% "
                f"with its margin of {self.backtest['margin'] - 1:.0%}. That is a measurement, not "
                "a proof: it holds while new periods differ no more than those did"
                f"{', and outages do not depend on the readings' * gaps}{ending}"
            )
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
        return sentence + ending
