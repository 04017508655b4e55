"""Thresholds that keep a promise, and the one form in which they are saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.crossing import Margin
from uq_core.conformal.gaps import thresholds_with_gaps
from uq_core.conformal.guarantee import Basis, Guarantee
from uq_core.conformal.level import Level
from uq_core.conformal.method import Method, PerPointRule
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.conformal.scoring import Scored, map_points
from uq_core.runtime.files import prefixed, restored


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
    margin: Margin | None = None  # in a cross-validation, where it sets the limits

    def __post_init__(self) -> None:
        self.thresholds.flags.writeable = False

    @classmethod
    def fit(
        cls, method: Method, scored: Scored, input_scores: Array | None = None
    ) -> "Calibration":
        """Apply the rule to (fields, points, channels) scores."""
        score, scores, gaps = scored
        method.require(len(scores), scores.shape[2])
        # A channel in which no point counts would otherwise get a band of width 0.
        weights = np.where(score.counted.any(axis=0), score.weights, score.present)
        if gaps:
            thresholds, words = thresholds_with_gaps(method, scores, weights)
        else:
            thresholds = method.rule.thresholds(scores, weights, method.level)
            words = ""
        if score.assumed is not None:  # no multiplier could widen a band of width 0
            thresholds = np.where(score.assumed, np.maximum(thresholds, 1), thresholds)
        thresholds = np.where(score.present, thresholds, np.nan)
        promise = method.rule.promise(method.level, score.by_area) + words
        known = np.empty(0) if input_scores is None else input_scores
        return cls(method.name, method.level, len(scores), promise, score, thresholds, known)

    def widened(self, backtest: Mapping[str, Any]) -> "Calibration":
        """Add the margin that a backtest found."""
        return replace(self, thresholds=self.thresholds * backtest["margin"], backtest=backtest)

    def crossed(self, method: Method, scored: Scored, folds: Array, models: int) -> "Calibration":
        """Add the margin of CV+. `folds` has the number of the model behind each of the scores."""
        if scored.gaps or not isinstance(method.rule, PerPointRule):
            return replace(self, margin=Margin.widest(np.nan_to_num(self.thresholds), models))
        alpha = method.level.alpha
        parts = map_points(
            lambda own: Margin.crossed(own[:, None], folds, models, alpha), scored.values, 2**20
        )
        scores = np.concatenate([part.scores for part in parts], axis=2)
        return replace(self, margin=replace(parts[0], scores=scores))

    @property
    def folds(self) -> int:
        """Of a cross-validation, and else 1."""
        return 1 if self.margin is None else len(self.margin.scores)

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return the arrays and the JSON values from which `restore` rebuilds it."""
        level = {name: value and float(value) for name, value in vars(self.level).items()}
        names = ("method", "samples", "promise", "backtest")
        header = {name: getattr(self, name) for name in names}
        arrays = {"thresholds": self.thresholds, "input_scores": self.input_scores}
        arrays |= prefixed("margin", self.margin)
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
            restored(Margin, "margin", arrays),
        )

    def limits(
        self, predicted: PredictiveDistribution, multiplier: float = 1
    ) -> tuple[Array, Array]:
        """The band of this prediction, at so many times its calibrated width."""
        return self.score.limits(predicted, self.thresholds * multiplier)

    def p_value(self, input_score: float) -> float:
        """The share of calibration inputs that were at least as unusual, counting this one."""
        as_unusual = int(np.count_nonzero(self.input_scores >= input_score))
        return (1 + as_unusual) / (len(self.input_scores) + 1)

    @property
    def least_p_value(self) -> float:
        return 1 / (len(self.input_scores) + 1)

    @property
    def guarantee(self) -> Guarantee:
        """The promise, and the samples or the backtest that it rests on."""
        basis = Basis.THEOREM if self.backtest is None else Basis.BACKTEST
        basis = Basis.CROSSED if self.folds > 1 else basis
        terms = self.promise, self.level, self.samples, self.backtest
        return Guarantee(basis, *terms, folds=self.folds)
