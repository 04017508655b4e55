"""The truth and the band at chosen points, packed for the report's own script."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.subject import Subject, when
from uq_core.evaluation.worst_misses import WorstMisses

_POINTS = 100
_MOST_STATIONS = 1000  # that are all kept
_WORST_POINTS = 5
_MOST_CANDIDATES = 20_000
_MOST_PACKED = 75_000  # points times channels times fields, which keeps the page small
_MOST_PREDICTED = 2**23  # values that are predicted again, which keeps it quick
_LEAST_FIELDS = 20


@dataclass(frozen=True, eq=False)
class Trace:
    """One channel in the test."""

    number: int
    title: str
    name: str
    units: str
    times: Array | None  # at which each test field holds


@dataclass(frozen=True, eq=False)
class Picks:
    """The points and the test fields that a reader can pick from."""

    maps: Map
    points: Array
    samples: range

    @classmethod
    def of(cls, maps: Map, missed: Array, sizes: Array, fields: int, most: int) -> "Picks":
        """`missed` and `sizes` are (points, channels): the share missed, and the worst miss.

        The size is NaN where the field has no value.
        """
        points = _spread_points(maps, missed, sizes)
        most = min(most, _MOST_PACKED // (len(points) * missed.shape[1]))
        return cls(maps, points, range(0, fields, ceil(fields / max(most, _LEAST_FIELDS))))

    def packed(
        self, channels: Sequence[Trace], values: Array, missed: Array, worst: WorstMisses
    ) -> dict[str, Any]:
        """Return what picker.js reads.

        Args:
            values: (samples, 4, points, channels) truths, means and limits, at the picks.
            missed: the share at every point and channel, which is NaN where no truth counted.
        """
        return {
            "places": self.maps.names(self.points, digits=5),
            "axes": ", ".join(axis.name for axis in self.maps.axes),
            "numbered": self.maps.scattered and not self.maps.geometry.names,
            "spots": self.maps.spots(self.points).round(4).tolist(),
            "hidden": np.flatnonzero(~self.maps.shown[self.points]).tolist(),  # off the slice
            "frame": self.maps.frame,
            "first": int(np.argmax(worst.sizes[self.points, channels[0].number])),
            "samples": list(self.samples),
            "stride": self.samples.step,
            "channels": [self._channel(own, values, missed, worst) for own in channels],
        }

    def _channel(
        self, trace: Trace, values: Array, missed: Array, worst: WorstMisses
    ) -> dict[str, Any]:
        """`values` is base64 of float32 (points, samples + 1, 4), whose last is the worst miss.

        The truth and the limits are measured from the mean, so that rounding hides no miss.
        """
        at = trace.number
        samples = worst.samples[self.points, at]
        parts = np.vstack([values[..., at], worst.parts[None, :, self.points, at]])
        parts[:, [0, 2, 3]] -= parts[:, [1]]
        return {
            "title": trace.title,
            "name": trace.name,
            "units": trace.units,
            "covered": np.nan_to_num(1 - missed[self.points, at], nan=-1).round(4).tolist(),
            "worst": samples.tolist(),
            "moments": _moments(trace.times, np.union1d(self.samples, samples[samples >= 0])),
            "values": base64.b64encode(parts.transpose(2, 0, 1).astype("<f4").tobytes()).decode(),
        }


def traces(subject: Subject, maps: Map) -> dict[str, Any]:
    """What picker.js reads, for a run whose test fields must be predicted again."""
    assessment = subject.assessment
    drawn = subject.drawn
    missed = subject.missed_share
    fields = len(assessment.series("coverage"))
    affordable = _MOST_PREDICTED // missed.size
    sizes = np.where(assessment.score.present, assessment.worst.sizes, np.nan)
    picks = Picks.of(maps, missed[:, drawn], sizes[:, drawn], fields, affordable)
    examples = subject.examples(np.array(picks.samples))
    values = np.array([[part[picks.points] for part in one] for one in examples], np.float64)
    values[:, :, ~assessment.score.present[picks.points]] = np.nan
    channels = [
        Trace(at, subject.title(at), own.name, own.units, subject.times_of(at))
        for at, own in enumerate(subject.channels)
        if at in drawn
    ]
    return picks.packed(channels, values, missed, assessment.worst)


def _moments(times: Array | None, samples: Array) -> dict[int, tuple[float, str]] | None:
    """For each of the samples, the usual steps since the first of all, and its time in words."""
    if times is None:
        return None
    elapsed = (times - times[0]).astype(np.float64)
    steps = np.diff(np.unique(elapsed))
    elapsed /= np.median(steps) if len(steps) else 1
    return {at: (round(elapsed[at], 2), when(times[at])) for at in samples.astype(int).tolist()}


def _spread_points(maps: Map, missed: Array, sizes: Array) -> Array:
    """Start from the points that were missed most and worst, and add the farthest from those."""
    present: Array = ~np.all(np.isnan(sizes), axis=1)
    candidates = np.flatnonzero(present & maps.shown if (present & maps.shown).any() else present)
    if len(candidates) <= (_MOST_STATIONS if maps.scattered else 1.5 * _POINTS):
        return candidates
    worst = np.argsort(-sizes, axis=0)[:_WORST_POINTS]
    worst = np.union1d(worst, np.argmax(np.nan_to_num(missed), axis=0))
    worst = worst[present[worst]]
    drawn = np.random.default_rng(0).permutation(candidates)[:_MOST_CANDIDATES]
    candidates = np.append(worst, drawn)
    spots = maps.spots(candidates) * [1, maps.aspect]
    chosen: list[int] = []
    distances = np.full(len(spots), np.inf)
    while len(chosen) < _POINTS:
        chosen.append(len(chosen) if len(chosen) < len(worst) else int(np.argmax(distances)))
        distances = np.minimum(distances, ((spots - spots[chosen[-1]]) ** 2).sum(axis=1))
    return np.unique(candidates[chosen])
