"""What the truths so far say for a window: how wide its band must be at each place."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import exp

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.regions import DEPTH, HEADROOM, VOUCHING, Latest, PlaceErrors, spread
from uq_core.data.geometry import unit_coordinates
from uq_core.data.interpolation import Probes
from uq_core.sensor.run import Run
from uq_core.sensor.truths.listing import Listed
from uq_core.sensor.truths.window_errors import WindowErrors

_CHANGED = 2.0  # a place that needs this much more than the saved band has surely changed
_LARGEST = float(np.finfo(np.float16).max)  # of the errors that the ledger tells apart
_CACHED_STATES = 24


@dataclass(frozen=True, eq=False)
class Entry:
    """One window's truth, as the ledger holds it."""

    seal: int
    window: str
    errors: WindowErrors
    at_places: PlaceErrors


@dataclass(frozen=True, eq=False)
class Evidence:
    """Of some of the truths. Each array is (points, channels), or None if it would say nothing."""

    least: Array | None = None  # multipliers where truths keep missing; infinite if none will do
    most: Array | None = None  # multipliers that a place's own truths show to be enough
    changed: Array | None = None  # where the field has surely moved away from the model
    periods: tuple[tuple[Entry, ...], ...] = ()  # the truths behind it, newest first
    # The coverage of the last few truths, if they miss at most places, and so in no one region.
    widespread: float | None = None

    def __or__(self, other: "Evidence") -> "Evidence":
        """Wide enough for both."""

        def larger(ours: Array | None, theirs: Array | None) -> Array | None:
            return theirs if ours is None else ours if theirs is None else np.maximum(ours, theirs)

        capped = self.most is not None and other.most is not None
        return Evidence(
            larger(self.least, other.least),
            larger(self.most, other.most) if capped else None,
            larger(self.changed, other.changed),
            self.periods + other.periods,
            self.widespread,
        )

    @cached_property
    def hopeless(self) -> Array | None:
        """Where truths keep missing a band that no factor can widen, since it has no width."""
        if self.least is None or not np.isinf(self.least).any():
            return None
        return np.isinf(self.least)

    def multipliers(self, multiplier: float) -> Array | float:
        """The tracker's multiplier, changed at each place by that place's own truths."""
        found = multiplier if self.most is None else np.minimum(self.most, np.float64(multiplier))
        if self.least is None:
            return found
        return np.maximum(found, np.minimum(self.least, _LARGEST), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Standing:
    """All that the truths say for one window."""

    multiplier: float = 1.0  # the drift tracker's
    evidence: Evidence = Evidence()
    low_coverage: float | None = None  # the running coverage, while it refutes the promise
    contradicted: bool = False  # a truth has refuted an inferred bound or a perfect sensor

    @property
    def multipliers(self) -> Array | float:
        """The factor on the calibrated width: one for all, or (points, channels)."""
        return self.evidence.multipliers(self.multiplier)


NO_TRUTHS = Standing()


class Witnesses:
    """Works out the evidence of the ledger's first so many truths, and remembers it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._shape = run.calibration.score.weights.shape
        self._entries: dict[int, Entry] = {}
        self._known: dict[tuple[int, float, bool], Evidence] = {}
        self.locate = lru_cache(maxsize=2**16)(self._locate)

    def release(self, seals: Iterable[int]) -> None:
        """Forget the errors of truths that the ledger no longer holds."""
        for seal in seals:
            self._entries.pop(seal, None)

    def evidence(
        self, database: sqlite3.Connection, truths: list[Listed], past: bool = False
    ) -> Evidence:
        """Of these truths, and at places where they are few, of the run's test period.

        Misses at most places are left to the drift tracker, unless their period is `past`.
        """
        theta = truths[-1].theta if truths else self._run.theta
        counting = list(_newest(truths))
        key = hash(tuple(truth.seal for truth in counting)), theta, past
        if (found := self._known.pop(key, None)) is None:
            entries = [self._entry(database, truth) for truth in counting]
            found = self._weighed(entries, exp(theta), past)
        self._known[key] = found
        if len(self._known) > _CACHED_STATES:
            del self._known[next(iter(self._known))]
        return found

    def _entry(self, database: sqlite3.Connection, truth: Listed) -> Entry:
        if truth.seal not in self._entries:
            errors = errors_of(database, truth.window)
            assert errors is not None
            entry = Entry(truth.seal, truth.window, errors, self._at_places(errors))
            self._entries[truth.seal] = entry
        return self._entries[truth.seal]

    def _at_places(self, errors: WindowErrors) -> PlaceErrors:
        ratios = errors.at_points(self._shape, self.locate).ravel()
        seen = ~np.isnan(ratios)
        places = slice(None) if seen.all() else np.flatnonzero(seen).astype(np.int32)
        pattern = hashlib.sha256(np.packbits(seen).tobytes()).digest()
        return PlaceErrors(places, ratios[places], pattern)

    def _weighed(self, entries: list[Entry], multiplier: float, past: bool) -> Evidence:
        run = self._run
        alpha = run.calibration.level.alpha
        rest = exp(run.theta)
        saved = run.widened
        if not entries:
            return Evidence(saved, changed=self._changed(saved))
        latest = Latest((entry.at_places for entry in entries), run.calibration.score.weights.size)
        needs = latest.missing(multiplier, alpha)
        widespread = None
        failing = latest.missing(multiplier, alpha, lately=True)[latest.fresh] > 0
        if not past and 2 * failing.sum() > len(failing):
            needs[latest.fresh] = 0
            widespread = latest.coverage(multiplier)
        least = self._spread(needs, latest)
        moved = self._spread(latest.missing(rest, alpha, 0.01 / latest.counts.size), latest)
        if saved is not None:
            still = np.where(latest.counts.reshape(self._shape) < VOUCHING, saved, 0)
            least = np.maximum(least, still)
            moved = np.maximum(moved, still)
        used = tuple(entries[age] for age in latest.used)
        changed = self._changed(moved)
        found = Evidence(least if least.any() else None, None, changed, (used,), widespread)
        if run.by_share and multiplier > HEADROOM * rest:
            # One region's misses have widened all of the field, which the rest does not need.
            return replace(found, most=np.maximum(latest.enough(alpha), rest).reshape(self._shape))
        return found

    def _changed(self, needs: Array | None) -> Array | None:
        changed = None if needs is None else needs > _CHANGED
        return changed if changed is not None and changed.any() else None

    def _spread(self, needs: Array, latest: Latest) -> Array:
        needs = needs.reshape(self._shape)
        ages = latest.ages.reshape(self._shape)
        for channel, present in enumerate(self._run.calibration.score.present.T):
            if needs[:, channel].any() and self._coordinates.size:
                own = (present, channel)
                needs[own] = spread(needs[own], ages[own], self._coordinates[present])
        return needs

    @cached_property
    def _coordinates(self) -> Array:
        return unit_coordinates(self._run.trained.layout.geometry)

    def _locate(self, coordinates: str) -> int:
        probes = Probes.at(self._run.trained.layout.geometry, [json.loads(coordinates)])
        return int(probes.neighbours[0, probes.weights[0].argmax()])


def errors_of(database: sqlite3.Connection, window: str) -> WindowErrors | None:
    """The window's errors at each point, if the ledger holds them."""
    query = "SELECT field, probes, under, readings FROM errors WHERE window = ?"
    row = database.execute(query, [window]).fetchone()
    return row and WindowErrors(*row)


def _newest(truths: list[Listed]) -> Iterator[Listed]:
    """Those that can still count at some place, newest first."""
    whole = 0
    for truth in reversed(truths):
        if whole == DEPTH:
            return
        whole += truth.whole
        yield truth
