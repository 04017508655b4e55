"""The readings that a model has any business answering for."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.geometry import Quantity

# In widths of the central 95% of the training readings.
_BEYOND_BULK = 2.0
_BEYOND_EXTREMES = 0.5
_CLEARLY_BEYOND = 0.1  # as a share of the whole training range
# Readings rest on an extreme if this share of them lies within that share of the range from it.
_RESTING_SHARE = 0.03
_RESTING_REACH = 0.005
_BEYOND_REST = 0.02


@dataclass(frozen=True, eq=False)
class InputRanges:
    """For each sensor or channel, its training median and the limits of what is accepted."""

    low: Array
    median: Array
    high: Array
    extremes: Array  # (2, channels), of the training readings that were not spikes
    resting: Array | None = None  # (2, channels): whether they rest there, as at a cold start

    @classmethod
    def fit(cls, inputs: Array, sound: bool = False, noise: Array | float = 0) -> "InputRanges":
        """Where all readings are known to be `sound`, none of them is taken for a spike.

        `noise` is each channel's stated deviation, which blurs a value on which its readings rest.
        """
        columns = inputs.reshape(-1, inputs.shape[-1]).T
        found = np.array([_limits(column[np.isfinite(column)], sound) for column in columns]).T
        extremes = found[3:]
        least = _RESTING_REACH * np.ptp(extremes, axis=0)
        reach = np.clip(4 * noise, least, 10 * least)
        near = [np.abs(columns.T - extreme) < reach for extreme in extremes]
        return cls(found[0], found[1], found[2], extremes, np.mean(near, axis=1) >= _RESTING_SHARE)

    def beyond(self, windows: Array) -> Array:
        """(samples, channels): over 1 where a reading clearly passes the training extremes."""
        least, most = self.extremes
        excess = np.fmax.reduce(np.maximum(least - windows, windows - most), axis=1, initial=0)
        return excess / np.maximum(_CLEARLY_BEYOND * (most - least), 1e-6 * np.abs(most) + 1e-300)

    def beyond_rest(self, windows: Array) -> Array:
        """Likewise, but only for an extreme on which the readings rest, and so more keenly."""
        assert self.resting is not None
        least, most = self.extremes
        under, over = self.resting / np.maximum(_BEYOND_REST * (most - least), 1e-300)
        excess = np.maximum((least - windows) * under, (windows - most) * over)
        return np.fmax.reduce(excess, axis=1, initial=0)

    def outside(self, inputs: Array) -> Array:
        return (inputs < self.low) | (inputs > self.high)

    def describe(self, channel: int, sensor: Quantity, reading: float) -> Reason:
        facts = {
            "reading": float(reading),
            "units": f" {sensor.units}".rstrip(),
            "ratio": float(reading / median) if (median := self.median[channel]) else np.inf,
            "low": float(self.low[channel]),
            "high": float(self.high[channel]),
        }
        return Reason(Cause.WILD_READING, (sensor.name,), facts)


def _limits(values: Array, sound: bool) -> tuple[float, ...]:
    values = np.sort(values).astype(np.float64)
    low, median, high = np.quantile(values, [0.025, 0.5, 0.975])
    if low == high:
        low, high = values[0], values[-1]
    width = max(high - low, 1e-6 * abs(median))
    lowest = values[0] if sound else -_tail_end(-values[values < low][::-1], -low, width)
    highest = values[-1] if sound else _tail_end(values[values > high], high, width)
    return (
        min(low - _BEYOND_BULK * width, lowest - _BEYOND_EXTREMES * width),
        median,
        max(high + _BEYOND_BULK * width, highest + _BEYOND_EXTREMES * width),
        lowest,
        highest,
    )


def _tail_end(tail: Array, start: float, width: float) -> float:
    """Follow ascending values outward until a jump wider than all so far: that is a spike."""
    reached = np.concatenate([[start], tail])
    jumps = np.diff(reached) > width + reached[:-1] - start
    return float(reached[np.argmax(jumps) if jumps.any() else -1])
