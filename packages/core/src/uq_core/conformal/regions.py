"""Which places the truths keep missing, and how wide a band each of them needs.

The drift tracker holds the average over the field. A small region can fail without moving that, so
each place is also tested on its own latest truths.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import ceil, comb

import numpy as np

from uq_core.arrays import Array

DEPTH = 100  # truths that count at each place
VOUCHING = 30  # truths after which a place needs no other evidence
HEADROOM = 1.25  # for errors that are still growing, and for a quantile of few values
_HORIZONS = (3, 10, VOUCHING, DEPTH)  # short ones are quick, and long ones see a mild excess
# A place that is widened by chance costs a little width for a while, and nothing else.
_CHANCE = 0.002
_RECENT = 3  # windows within which two truths count as of the same time
_NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False)
class PlaceErrors:
    """One window's truth: at each observed place, the least multiplier that covers it."""

    places: Array | slice
    ratios: Array  # in half precision, and not negative
    pattern: bytes  # the same for truths at the same places


class Latest:
    """The latest truths at each place, newest first."""

    def __init__(self, truths: Iterable[PlaceErrors], places: int) -> None:
        """`truths` are newest first."""
        self.counts = np.zeros(places, dtype=np.int16)
        self.ages = np.full(places, _NEVER, dtype=np.int32)  # in windows, of the newest truth
        self.used: list[int] = []  # the ages of the truths that count somewhere
        self._ratios = np.zeros((DEPTH, places), dtype=np.float16)
        full: set[bytes] = set()
        for age, truth in enumerate(truths):
            if truth.pattern not in full and not self._take(truth, age):
                full.add(truth.pattern)

    @property
    def fresh(self) -> Array:
        """(places,): whether one of the last few truths was observed there."""
        return self.ages < _RECENT

    def missing(
        self, multiplier: float, alpha: float, chance: float = _CHANCE, lately: bool = False
    ) -> Array:
        """(places,): the multiplier that a place needs if its truths keep missing, and else 0.

        With `lately`, only its last ten truths count.
        """
        needs = np.zeros(len(self.counts), dtype=np.float32)
        horizons = _HORIZONS[:2] if lately else _HORIZONS
        missed = self._missed(multiplier, horizons[-1])
        misses = np.zeros_like(self.counts)
        start = 0
        for horizon in horizons:
            misses += missed[start:horizon].sum(axis=0, dtype=np.int8)
            start = horizon
            counts = np.minimum(self.counts, horizon)
            failing = np.flatnonzero(misses >= _too_many(alpha, chance)[counts])
            largest = np.sort(self._ratios[:horizon, failing].astype(np.float32), axis=0)[::-1]
            spared = np.maximum((alpha * (counts[failing] + 1)).astype(int) - 1, 0)
            quantiles = largest[spared, np.arange(len(failing))]
            needs[failing] = np.maximum(needs[failing], HEADROOM * quantiles)
        return needs

    def coverage(self, multiplier: float) -> float:
        """The share of the last few truths at fresh places that this multiplier covers."""
        misses = self._missed(multiplier, _RECENT)[:, self.fresh].sum()
        return 1 - float(misses / np.minimum(self.counts[self.fresh], _RECENT).sum())

    def enough(self, alpha: float) -> Array:
        """(places,): a multiplier that a place's own fresh truths show to suffice, or infinity."""
        count = max(VOUCHING, ceil(1 / alpha))
        largest = self._ratios[:count].view(np.int16).max(axis=0).view(np.float16)
        vouched = (self.counts >= count) & self.fresh
        return np.where(vouched, HEADROOM * largest.astype(np.float32), np.inf)

    def _missed(self, multiplier: float, truths: int) -> Array:
        # Such floats sort like their bit patterns, which compare ten times as fast.
        return self._ratios[:truths].view(np.int16) > _rounded_down(multiplier).view(np.int16)

    def _take(self, truth: PlaceErrors, age: int) -> bool:
        """Return whether any of its places had room."""
        counts = self.counts[truth.places]
        if len(counts) == 0 or (least := counts.min()) == DEPTH:
            return False
        if least == counts.max():
            self._ratios[least, truth.places] = truth.ratios
        else:
            places = np.arange(len(self.counts))[truth.places]
            room = counts < DEPTH
            self._ratios[counts[room], places[room]] = truth.ratios[room]
        if least == 0:
            self.ages[truth.places] = np.minimum(self.ages[truth.places], age)
        self.counts[truth.places] = np.minimum(counts + 1, DEPTH)
        self.used.append(age)
        return True


def spread(needs: Array, ages: Array, coordinates: Array) -> Array:
    """Give a point with no truth as recent as a failing one's the need of the nearest that has.

    A probe then stands for its surroundings, and another probe vouches only for its own.
    """
    failing = needs > 0
    if not failing.any():
        return needs
    known = ages <= int(ages[failing].max()) + _RECENT
    if known.all():
        return needs
    from scipy.spatial import KDTree

    nearest = KDTree(coordinates[known]).query(coordinates[~known])[1]
    needs = needs.copy()
    needs[~known] = needs[known][nearest]
    return needs


def _rounded_down(multiplier: float) -> Array:
    rounded = np.array(min(multiplier, float(np.finfo(np.float16).max)), dtype=np.float16)
    return rounded if float(rounded) <= multiplier else np.nextafter(rounded, np.float16(0))


@cache
def _too_many(alpha: float, chance: float) -> Array:
    """For each number of truths, the fewest misses that a sound band has at most by `chance`."""
    least = np.arange(1, DEPTH + 2)
    for count in range(DEPTH + 1):
        masses = [comb(count, k) * alpha**k * (1 - alpha) ** (count - k) for k in range(count + 1)]
        least[count] -= np.count_nonzero(np.cumsum(masses[::-1]) <= chance)
    return np.maximum(least, _HORIZONS[0])  # one or two bad truths may be slips
