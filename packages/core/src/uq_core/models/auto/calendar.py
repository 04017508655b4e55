"""Calendar terms: waves of the day, the week and the year."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import DAY
from uq_core.models.auto.model import AutoModel, Blend
from uq_core.protocols import ModelState, PredictiveDistribution

# For each cycle: its length in seconds, its harmonics, and how often a record must hold it.
# With fewer repeats, the waves would learn the weather of one cycle and repeat it in the next.
CYCLES = {"day": (DAY, 3, 3.0), "week": (7 * DAY, 2, 4.0), "year": (365.2425 * DAY, 2, 2.5)}


@dataclass(frozen=True, eq=False)
class Calendar:
    """Wraps a model, and gives readings that have dates a second blend, with calendar terms."""

    inner: AutoModel
    dated: Blend
    periods: Array  # (waves,), in seconds

    @property
    def parameters(self) -> int:
        return self.inner.parameters + self.dated.parameters

    def predict(self, inputs: Array) -> PredictiveDistribution:
        return self.inner.predict(inputs)

    def predict_dated(self, inputs: Array, times: Array) -> PredictiveDistribution:
        terms = calendar_terms(times, self.periods)
        return replace(self.inner, blend=self.dated).predict(inputs, terms)

    def state(self) -> ModelState:
        own = self.dated.arrays("dated") | {"periods": self.periods}
        return ModelState({}, {**self.inner.state().arrays, **own})

    @classmethod
    def restore(cls, arrays: Mapping[str, Array]) -> "Calendar":
        return cls(AutoModel.restore(arrays), Blend.from_arrays(arrays, "dated"), arrays["periods"])


def cycles_in(times: Array | None) -> tuple[str, ...]:
    """Name the cycles that these times resolve and repeat. Plain numbers have none."""
    if times is None or times.dtype.kind != "M" or len(times) < 2:
        return ()
    seconds = _seconds(times)
    step = np.median(np.diff(seconds))
    return tuple(
        name
        for name, (length, _, repeats) in CYCLES.items()
        if 3.5 * step < length and np.ptp(seconds) >= repeats * length
    )


def periods_of(cycles: tuple[str, ...]) -> Array:
    """Return the periods of the cycles' harmonics, in seconds."""
    chosen = (CYCLES[name] for name in cycles)
    return np.array([length / (k + 1) for length, count, _ in chosen for k in range(count)])


def calendar_terms(times: Array, periods: Array) -> Array:
    """Return (samples, 2 * periods) sines and cosines for datetime64 times."""
    angles = 2 * np.pi * (_seconds(times)[:, None] / periods % 1)
    return np.hstack([np.sin(angles), np.cos(angles)])


def _seconds(times: Array) -> Array:
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
