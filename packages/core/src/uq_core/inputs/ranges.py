"""The readings that a model has any business answering for."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity

# In widths of the central 95% of the training readings.
_BEYOND_BULK = 2.0
_BEYOND_EXTREMES = 0.5


@dataclass(frozen=True, eq=False)
class InputRanges:
    """For each sensor or channel, its training median and the limits of what is accepted."""

    low: Array
    median: Array
    high: Array

    @classmethod
    def fit(cls, inputs: Array) -> "InputRanges":
        columns = inputs.reshape(-1, inputs.shape[-1]).T
        return cls(*np.array([_limits(column[np.isfinite(column)]) for column in columns]).T)

    def outside(self, inputs: Array) -> Array:
        return (inputs < self.low) | (inputs > self.high)

    def describe(self, channel: int, sensor: Quantity, reading: float) -> str:
        median = self.median[channel]
        ratio = f"{reading / median:.3g} times its training median, " if median else ""
        value = f"{reading:.6g} {sensor.units}".strip()
        return (
            f"{sensor.name} reads {value}, {ratio}far outside the training range "
            f"(accepted: {self.low[channel]:.6g} to {self.high[channel]:.6g})"
        )


def _limits(values: Array) -> tuple[float, float, float]:
    values = np.sort(values).astype(np.float64)
    low, median, high = np.quantile(values, [0.025, 0.5, 0.975])
    if low == high:
        low, high = values[0], values[-1]
    width = max(high - low, 1e-6 * abs(median))
    lowest = -_tail_end(-values[values < low][::-1], -low, width)
    highest = _tail_end(values[values > high], high, width)
    return (
        min(low - _BEYOND_BULK * width, lowest - _BEYOND_EXTREMES * width),
        median,
        max(high + _BEYOND_BULK * width, highest + _BEYOND_EXTREMES * width),
    )


def _tail_end(tail: Array, start: float, width: float) -> float:
    """Follow ascending values outward until a jump wider than all so far: that is a spike."""
    reached = np.concatenate([[start], tail])
    jumps = np.diff(reached) > width + reached[:-1] - start
    return float(reached[np.argmax(jumps) if jumps.any() else -1])
