"""The service's own clock, by which a feed is live or silent."""

import time

import numpy as np


def now() -> np.datetime64:
    """In UTC. A monotonic clock would start afresh with the process."""
    return np.datetime64(time.time_ns() // 1000, "us")


def microseconds() -> int:
    """Now, since 1970."""
    return int(now().astype(np.int64))


def seconds_since(moment: np.datetime64) -> float:
    """Never under 0, even if the clock was set back."""
    return max(0.0, float((now() - moment) / np.timedelta64(1, "s")))


def in_words(seconds: float) -> str:
    """A duration, such as "3 days"."""
    units = {"days": 86_400, "h": 3600, "min": 60}
    unit = next((unit for unit, size in units.items() if seconds >= 2 * size), "s")
    return f"{seconds / units.get(unit, 1):.0f} {unit}"
