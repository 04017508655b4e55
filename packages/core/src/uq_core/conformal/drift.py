"""Widening and narrowing bands as truth arrives, for samples that drift."""

from collections import deque
from math import exp

# Keeps exp(theta) finite even if no band could ever cover the truth.
_LARGEST_THETA = 50.0


def learning_rate(delay: int) -> float:
    """The step size when at most `delay` predictions await their truth."""
    return min(0.1, 1 / (delay + 1))


def updated(theta: float, loss: float, risk: float, rate: float) -> float:
    """Bands are issued at `exp(theta)` times their calibrated width."""
    return max(-_LARGEST_THETA, min(_LARGEST_THETA, theta + rate * (loss - risk)))


class Replay:
    """Tracks a recorded period as if each truth arrived `delay` predictions late."""

    def __init__(self, risk: float, delay: int, rate: float | None = None) -> None:
        self.risk = risk
        self.delay = delay
        self.rate = learning_rate(delay) if rate is None else rate
        self.theta = 0.0
        self._pending: deque[float] = deque()

    @property
    def multiplier(self) -> float:
        return exp(self.theta)

    def record(self, loss: float) -> None:
        """Take the loss of the band that was just issued at `multiplier`."""
        self._pending.append(loss)
        if len(self._pending) > self.delay:
            self.theta = updated(self.theta, self._pending.popleft(), self.risk, self.rate)

    def final_theta(self) -> float:
        """The state once the last truths have arrived too."""
        theta = self.theta
        for loss in self._pending:
            theta = updated(theta, loss, self.risk, self.rate)
        return theta
