"""The margin that a record in time needs, from how much its consecutive blocks differ.

This is an empirical rule, not a theorem. See "Records in time" in docs/methods.md.
"""

from collections.abc import Sequence
from math import exp, sqrt
from typing import Any

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.method import Method
from uq_core.conformal.scoring import Scores

# Student's t at 95%, by the number of blocks. A table, since importing SciPy slows a prediction.
_T = {2: 6.314, 3: 2.920, 4: 2.353, 5: 2.132}
_USUAL_MOST = 1.3
_OVER_NEWEST = 1.1
_LOG_FACTORS = (-8.0, 24.0)
_MOST_VALUES = 2**23
_LEAST_FIELDS = 40
_MOST_FIELDS = 250


def margin(factors: Sequence[float]) -> float:
    """From the blocks' factors in time order, one that the next block is unlikely to exceed."""
    logs = np.log(np.maximum(factors, exp(_LOG_FACTORS[0])))
    count = len(factors)
    if count < 2:
        return 1.0
    predicted = exp(logs.mean() + _T[count] * logs.std(ddof=1) * sqrt(1 + 1 / count))
    # Where blocks differ much, the thresholds are already near the worst one's, and the calm blocks
    # only inflate the spread. A large margin therefore needs the newest block to call for it.
    return max(1.0, min(predicted, max(_USUAL_MOST, _OVER_NEWEST * float(factors[-1]))))


class Period:
    """How a band would do on some fields, at any factor on its width."""

    def __init__(self, method: Method, ratios: Array, weights: Array) -> None:
        """`ratios` is (fields, points, channels): the least factor that covers each value."""
        self._method = method
        weights = np.broadcast_to(weights, ratios.shape)
        if np.isnan(ratios).any():
            weights = np.where(np.isnan(ratios), 0, weights)
        if method.loss_is_share:  # all fields can then be taken as one
            ratios, weights = (part.reshape(1, -1, part.shape[-1]) for part in (ratios, weights))
            some = np.random.default_rng(0).integers(ratios.shape[1], size=2**19)
            if len(some) < ratios.shape[1]:
                ratios = ratios[:, some]
                weights = weights[:, some]
        self._fields = [pair for pair in zip(ratios, weights, strict=True) if pair[1].any()]

    def __bool__(self) -> bool:
        return bool(self._fields)

    @staticmethod
    def sample(method: Method, fields: int, values: int) -> Array:
        """Which of so many fields, of so many values each, are enough to stand for them."""
        most = fields if method.loss_is_share else _MOST_FIELDS
        return evenly(fields, max(_LEAST_FIELDS, min(most, _MOST_VALUES // values)))

    def coverage(self, factor: float) -> float:
        """The rate of the promised kind."""
        losses = [self._method.loss(ratios > factor, weights) for ratios, weights in self._fields]
        return 1 - float(np.mean(losses))

    def factor(self) -> float:
        """The factor at which the promise is just kept, by bisection."""
        low, high = _LOG_FACTORS
        while high - low > 1e-3:
            middle = (low + high) / 2
            kept = self.coverage(exp(middle)) >= 1 - self._method.risk - 1e-12
            low, high = (low, middle) if kept else (middle, high)
        return exp(high)


def backtest(
    method: Method,
    scores: Scores,
    thresholds: Array,
    weights: Array,
    blocks: Sequence[tuple[Array, str, str]],
) -> dict[str, Any]:
    """Return the `margin`, and each block's span, own `factor`, and `coverage` with the margin.

    Each block is its rows of the scores, and labels of its first and last time.
    """
    found: list[tuple[Period, dict[str, Any]]] = []
    for rows, first, last in blocks:
        some = scores[rows[Period.sample(method, len(rows), weights.size)]]
        if period := Period(method, ratios_to(some, thresholds), weights):
            found.append((period, {"from": first, "to": last, "factor": period.factor()}))
    widening = margin([facts["factor"] for _, facts in found])
    listed = [facts | {"coverage": period.coverage(widening)} for period, facts in found]
    return {"margin": widening, "blocks": listed}


def ratios_to(scores: Array, thresholds: Array) -> Array:
    """The least factor on the thresholds that covers each score. Gaps stay NaN."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios = np.divide(scores, thresholds, out=np.empty(scores.shape, np.float32))
    ratios[scores == 0] = 0
    return ratios
