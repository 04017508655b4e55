"""Thresholds that keep a promise, and the one form in which they are saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uq_core.arrays import Array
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

    def __post_init__(self) -> None:
        self.thresholds.flags.writeable = False

    @classmethod
    def fit(cls, method: Method, score: Score, scores: Scores) -> "Calibration":
        """Apply the rule to the (fields, points, channels) scores of the calibration samples."""
        rule, level = method.rule, method.level
        method.require(len(scores), scores.shape[2])
        thresholds = np.where(score.present, rule.thresholds(scores, score.weights, level), np.nan)
        promise = rule.promise(level, score.by_area)
        return cls(method.name, level, len(scores), promise, score, thresholds)

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return the arrays and the JSON values from which `restore` rebuilds it."""
        level = {name: value and float(value) for name, value in vars(self.level).items()}
        header = {name: getattr(self, name) for name in ("method", "samples", "promise")}
        arrays = {"thresholds": self.thresholds, "input_scores": self.input_scores}
        return arrays, header | {"level": level}

    @classmethod
    def restore(
        cls, arrays: Mapping[str, Array], header: Mapping[str, Any], score: Score
    ) -> "Calibration":
        """Undo `stored`."""
        facts = header["method"], Level(**header["level"]), header["samples"], header["promise"]
        return cls(*facts, score, arrays["thresholds"], arrays.get("input_scores", np.empty(0)))

    def p_value(self, input_score: float) -> float:
        """The share of calibration inputs that were at least as unusual, counting this one."""
        return float(1 + np.sum(self.input_scores >= input_score)) / (len(self.input_scores) + 1)

    @property
    def least_p_value(self) -> float:
        return 1 / (len(self.input_scores) + 1)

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
