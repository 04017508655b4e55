"""The truths of a plant as one table: a row for each window, and a column for each value."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Layout
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io.reader import Truth
from uq_core.io.truths import truths_for

MOST_PROBES = 5000
_MOST_VALUES = 2**24
_LEAST_WINDOWS = 24  # however large they are
_MOST_WINDOWS = 2000


@dataclass(frozen=True, eq=False)
class Measurements:
    """Of the newest windows that have a truth."""

    windows: Array  # their ascending numbers in the log
    probes: Probes  # for whole fields, one at each point
    values: Array  # (windows, probes, channels), NaN where not observed
    whole: bool  # they came as fields

    @classmethod
    def read(cls, truth: Any, observed: Observations, layout: Layout) -> "Measurements":
        """Match a truth in any form that `update` takes. With None, there are no rows."""
        pairs = [] if truth is None else truths_for(truth, observed, layout)[0]
        if truth is not None and not pairs:
            raise InputError("The times do not overlap: no truth belongs to a window of the log.")
        whole = any(own.probes is None for _, own in pairs)
        probes, columns = _columns([own for _, own in pairs], layout, whole)
        shape = (len(probes.coordinates), len(layout.channels))
        most = np.clip(_MOST_VALUES // max(1, prod(shape)), _LEAST_WINDOWS, _MOST_WINDOWS)
        given = defaultdict(list)
        for (window, own), at in zip(pairs, columns, strict=True):
            given[window].append((own, at))
        newest = ((window, _mean(given[window], shape)) for window in sorted(given, reverse=True))
        kept = list(islice((pair for pair in newest if not np.isnan(pair[1]).all()), most))[::-1]
        if truth is not None and not kept:
            raise InputError("The truth holds no value for any window of the log.")
        windows = np.array([window for window, _ in kept], dtype=int)
        return cls(
            windows, probes, np.reshape([row for _, row in kept], (len(kept), *shape)), whole
        )

    @property
    def places(self) -> Array:
        """(probes, channels): the nearest value of the flattened field."""
        heaviest = self.probes.weights.argmax(axis=1)
        points = self.probes.neighbours[np.arange(len(heaviest)), heaviest]
        channels = self.values.shape[2]
        return points[:, None] * channels + np.arange(channels)


def _mean(truths: list[tuple[Truth, Array]], shape: tuple[int, int]) -> Array:
    """Of one window's truths, each with its columns. A probe may be read often in one step."""
    columns = np.concatenate([at for _, at in truths])
    values = np.concatenate([own.read() for own, _ in truths]).T
    known = ~np.isnan(values)
    totals = [np.bincount(columns, own, shape[0]) for own in np.where(known, values, 0)]
    counts = np.array([np.bincount(columns, own, shape[0]) for own in known])
    return (totals / np.where(counts > 0, counts, np.nan)).T


def _columns(truths: list[Truth], layout: Layout, whole: bool) -> tuple[Probes, list[Array]]:
    """All the places, and for each truth the numbers of its own."""
    geometry = layout.geometry
    if whole or not truths:
        points = np.arange(geometry.points if whole else 0)
        at_points = Probes(geometry.coordinates[points], points[:, None], np.ones((len(points), 1)))
        return at_points, [points] * len(truths)
    if geometry.morphed:
        raise InputError(
            "The run's mesh is morphed, so a probe's coordinates do not say which node it reads. "
            "Give a field in the order of the nodes, with NaN where not observed."
        )
    given = [own.probes.coordinates for own in truths if own.probes]
    coordinates, numbers = np.unique(np.concatenate(given), axis=0, return_inverse=True)
    if len(coordinates) > max(MOST_PROBES, geometry.points):
        raise InputError(
            f"The probes are at {len(coordinates):,} places, but at most {MOST_PROBES:,} can be "
            "used. Round their coordinates, or give them as fields on the run's points."
        )
    ends = np.cumsum([len(own) for own in given])
    return Probes.at(geometry, coordinates), np.split(numbers.ravel(), ends[:-1])
