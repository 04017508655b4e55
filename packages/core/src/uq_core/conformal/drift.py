"""The drift tracker: a multiplier of the width that follows the truths, in their time order.

Bands are exp(theta) times their calibrated width. For each window with a truth, theta moves by a
fixed step times (loss - risk), where the loss is that of the band at the theta reached so far.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import exp

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.method import Method

# A narrowed band is kept for so many windows with no truth, and then returns over so many more.
GRACE_WINDOWS = 30
FADE_WINDOWS = 100
# Keeps the multiplier finite even if no band could ever cover the truth.
_LARGEST_THETA = 50.0
_KNOTS = 32


@dataclass(frozen=True)
class Tracking:
    """The tracker's state after some windows."""

    theta: float
    # Theta after the last whole field. A partial truth says nothing of the points that it lacks,
    # so it cannot take theta under this.
    floor: float


@dataclass(frozen=True)
class Tracker:
    """The update rule. `rest` is the theta that the run was saved with."""

    risk: float
    delay: int = 0
    rest: float = 0.0

    @property
    def step(self) -> float:
        """The later that truths come, the more slowly they move the band."""
        return min(0.1, 1 / (self.delay + 1))

    def aged(self, state: Tracking, windows: float) -> Tracking:
        """The state so many windows after the last whole field. Only a narrowing fades."""
        faded = min(1.0, max(0.0, windows - self.delay - GRACE_WINDOWS) / FADE_WINDOWS)
        floor = state.floor + faded * max(0.0, self.rest - state.floor)
        return Tracking(max(state.theta, floor), floor)

    def after(self, state: Tracking, loss: float, whole: bool = True) -> Tracking:
        """The state once a window has had this loss at `state.theta`."""
        theta = state.theta + self.step * (loss - self.risk)
        theta = max(-_LARGEST_THETA, min(_LARGEST_THETA, theta))
        return Tracking(theta, theta) if whole else Tracking(max(theta, state.floor), state.floor)


class Replay:
    """Tracks a recorded period as the service would, if each truth came `delay` windows late."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.state = Tracking(0.0, 0.0)
        self._thetas = deque([0.0], maxlen=tracker.delay + 1)

    @property
    def multiplier(self) -> float:
        """Of the next band, which the pending truths have not yet moved."""
        return exp(self._thetas[0])

    def record(self, loss_at: Callable[[float], float], whole: bool = True) -> None:
        """Take the next window, as its loss for any multiplier."""
        self.state = self.tracker.after(self.state, loss_at(exp(self.state.theta)), whole)
        self._thetas.append(self.state.theta)


def loss_curve(ratios: Array, weights: Array, method: Method) -> Array:
    """Sum up one window as (2, knots): multipliers, and the loss at each, for `np.interp`.

    `ratios` is (points, channels): the least multiplier that covers each point. The curve is exact
    for up to 32 values. Beyond that, its knots are order statistics that crowd at the large end.
    """
    ordered = np.sort(ratios[weights > 0].astype(np.float64).clip(1e-300, 1e300))[::-1]
    if len(ordered) > _KNOTS:
        ordered = ordered[((len(ordered) - 1) * np.linspace(0, 1, _KNOTS) ** 2.5).astype(int)]
    knots = np.unique([np.nextafter(ordered, 0), ordered])
    return np.array([knots, [method.loss(ratios > knot, weights) for knot in knots]])
