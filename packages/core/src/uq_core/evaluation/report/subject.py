"""What a report is drawn from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.forecast import steps_later
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Histories, Inputs, Layout
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.words import how_many, steps_in_words
from uq_core.protocols import Curve

MOST_CHANNELS_DRAWN = 4


@dataclass(frozen=True, eq=False)
class Subject:
    """The test fields, and how their bands did."""

    assessment: Assessment
    geometry: Geometry
    channels: tuple[Quantity, ...]
    # For each of some test samples: its truth, mean, lower and upper limit, (points, channels).
    examples: Callable[[Array], Iterable[Sequence[Array]]]
    times: Array | None = None  # of the test samples' last readings
    curves: tuple[Curve, ...] = ()
    inputs: Inputs | None = None

    @property
    def drawn(self) -> list[int]:
        """The numbers of the channels that get pictures."""
        present = np.flatnonzero(self.assessment.score.present.any(axis=0))
        return present[:MOST_CHANNELS_DRAWN].tolist()

    @property
    def constant(self) -> Array:
        """(points, channels): the values that never varied in training."""
        return self.assessment.score.present & ~self.assessment.score.counted

    @property
    def missed_share(self) -> Array:
        """(points, channels): the share of each point's truths that were missed; NaN if none."""
        counts = self.assessment.counts
        return self.assessment.misses / np.where(counts > 0, counts, np.nan)

    @property
    def leads(self) -> tuple[int, ...]:
        """None, unless it is a forecast."""
        return self.inputs.leads if self.inputs else ()

    @property
    def scope(self) -> str:
        """What it predicts from what, and what it was tested on."""
        points = how_many(self.assessment.score.present.any(axis=1).sum(), "point")
        ahead = " and ".join(map(self._span, self.leads))
        verb = f"forecasts, {ahead} ahead," if ahead else "gives"
        fields = how_many(len(self.assessment.series("coverage")), "field")
        period = ""
        first, last = self.times_of(0), self.times_of(-1)
        if first is not None and last is not None:
            period = f", from {when(first[0])} to {when(last[-1])}"
        return (
            f"It {verb} a value and a band around it at {points}{self._sources}. "
            f"It was tested on {fields} that it had not seen{period}."
        )

    def times_of(self, channel: int) -> Array | None:
        """When each of a channel's test fields holds. For a forecast, that is after its issue."""
        lead = self._lead(channel)
        if not lead or self.times is None or self.inputs is None or self.inputs.step is None:
            return self.times
        if self.times.dtype.kind != "M":
            return self.times + lead * self.inputs.step.length
        layout = Layout(self.inputs, self.geometry, self.channels)
        later = steps_later(layout, self.times, np.array([lead]))
        return None if later is None else later[:, 0]

    def title(self, channel: int) -> str:
        """The channel's name, or what it is a forecast of."""
        own = self.channels[channel]
        if not self.leads:
            return own.name
        return f"Forecast of {own.base or own.name}, {self._span(self._lead(channel))} ahead"

    def _lead(self, channel: int) -> int:
        return self.channels[channel].lead or max(self.leads, default=0)

    def _span(self, steps: int) -> str:
        assert self.inputs is not None
        return steps_in_words(self.inputs, steps)

    @property
    def _sources(self) -> str:
        inputs = self.inputs
        if not isinstance(inputs, Histories):
            return ""
        controls = [own for own in inputs.channels if own.name in inputs.controls]
        sensors = len(inputs.channels) - len(controls)
        sites = len(set(inputs.positions)) if len(inputs.positions) == sensors else sensors
        words = f"sensors at {how_many(sites, 'site')}"
        words = words if sites < sensors else how_many(sensors, "sensor")
        if commanded := sum(not own.lead for own in controls):
            words += f" and {how_many(commanded, 'control')}"
        return f", from {words}"


def when(time: np.generic) -> str:
    """A date with any time of day, or a plain number."""
    label = time_label(time).replace("T", " ")
    return label.removesuffix(":00") if isinstance(time, np.datetime64) else f"time {label}"
