"""Calibrated intervals on numbers that are derived from the field."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.backtest import margin
from uq_core.conformal.crossing import Margin
from uq_core.conformal.guarantee import Basis, Guarantee
from uq_core.conformal.level import percent
from uq_core.conformal.ranks import signed_bounds
from uq_core.conformal.reasons import Cause, Reason
from uq_core.conformal.regions import Latest, PlaceErrors
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.data.task import Observations, Task, Wanted
from uq_core.errors import InputError
from uq_core.inputs.outages import INTACT, Outage
from uq_core.sensor.calibrating.calibrated import CACHED_OUTAGES, CalibratedModel
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.calibrating.thresholds import OUTAGE_WINDOWS
from uq_core.sensor.selecting.quantities import Derived
from uq_core.sensor.selecting.selections import Selection, shaped
from uq_core.sensor.truths.evidence import NO_TRUTHS, Entry, Evidence, Standing
from uq_core.sensor.truths.ledger_replay import UNDATED, time_of

MOST_QUANTITIES = 100
_LEAST_SEEN = 0.75  # of a region's area, for a truth to tell its quantity
_LEAST_TRUTHS = 3


class _Tracked(NamedTuple):
    """What the truths say of each quantity."""

    needs: Array  # the factor on its interval if they keep missing it, and else 0
    tested: Array  # whether enough recent ones tell it


class _Bounds(NamedTuple):
    """What the stored windows say of each quantity, under one outage."""

    limits: Callable[[Sequence[PredictiveDistribution]], Sequence[Array]]  # from each model's
    samples: int
    margin: float = 1.0  # the largest that a backtest added
    rates: Sequence[float] = ()  # each block's coverage


class Quantities(Selection):
    """Each quantity is calibrated directly on the stored windows, and tracked on its own truths."""

    def __init__(self, layout: Layout, texts: Sequence[str], model: CalibratedModel) -> None:
        if not 0 < len(texts) <= MOST_QUANTITIES:
            raise InputError(f"There are {len(texts)} quantities; give 1 to {MOST_QUANTITIES}.")
        self._model = model
        self._alpha = model.calibration.level.alpha
        self._field = layout
        self.wanted = Wanted(quantities=tuple(texts))
        self._score = replace(model.calibration.score, relative_floor=0)
        self._derived = [Derived.parse(text, layout, self._score.present) for text in texts]
        self._bounds = lru_cache(CACHED_OUTAGES)(self._calibrate)
        self._ratios: WeakKeyDictionary[Entry, Array] = WeakKeyDictionary()
        self._tracked: WeakKeyDictionary[Evidence, _Tracked] = WeakKeyDictionary()
        self.layout = Layout(layout.inputs, Grid((), ()), tuple(d.quantity for d in self._derived))
        self._bounds(INTACT)  # too few samples are an error now, and not in mid-prediction

    def qualified(self, guarantee: Guarantee) -> Guarantee:
        claim = (
            "each quantity, if chosen before seeing this prediction, lies within its interval with "
            f"probability at least {percent(1 - self._alpha)}"
        )
        _, samples, widening, rates = self._bounds(INTACT)
        backtest = guarantee.backtest
        basis = Basis.THEOREM if guarantee.folds == 1 else Basis.CROSSED
        basis = Basis.PLANT if guarantee.assumptions.adaptation else basis
        if backtest is not None:
            pairs = zip(backtest["blocks"], rates, strict=False)
            blocks = [block | {"coverage": rate} for block, rate in pairs]
            backtest = {"margin": widening, "blocks": blocks}
            basis = Basis.BACKTEST
        level = replace(guarantee.level, confidence=None)
        own = Guarantee(
            basis, claim, level, samples, backtest, guarantee.ordered, guarantee.outages
        )
        return replace(
            own, rate=1 - self._alpha, assumptions=guarantee.assumptions, folds=guarantee.folds
        )

    def interval(self, outcome: Outcome, standing: Standing = NO_TRUTHS) -> Sequence[Array]:
        value, centre, half = self._calibrated(outcome)
        # The tracker watches the field's band, so it may widen these intervals but not narrow them.
        factors = np.broadcast_to(standing.multipliers, outcome.score.present.shape)
        least = np.maximum([derived.average(factors) for derived in self._derived], 1)
        needs = np.nan_to_num(self._track(standing.evidence).needs, posinf=1)
        half = half * np.maximum(least, needs)
        bounds = (outcome.score.certain if standing.contradicted else outcome.score).bounds
        possible = (-np.inf, np.inf) if bounds is None else bounds[:, self._channels]
        return value, np.clip(centre - half, *possible), np.clip(centre + half, *possible)

    def resting_on(self, points: Array) -> Array:
        return np.array([[points[each.points, each.channel].any() for each in self._derived]])

    def marks(self, points: Array) -> Array | None:
        return shaped(~self.resting_on(~points), self.layout)

    def doubts(self, evidence: Evidence) -> list[Reason]:
        reasons = []
        tracked = self._track(evidence)
        placed = np.array([[derived.placed for derived in self._derived]])
        if self._field.geometry.morphed and placed.any():
            reasons.append(Reason(Cause.MORPHED, outputs=placed))
        untested = np.isinf(tracked.needs)[None]
        if evidence.changed is not None:
            untested = untested | (self.resting_on(evidence.changed) & ~tracked.tested)
        if untested.any():
            names = ", ".join(self.layout.channels[at].name for at in np.flatnonzero(untested))
            reasons.append(Reason(Cause.UNTESTED_QUANTITY, (), {"names": names}, untested))
        return reasons

    @property
    def _channels(self) -> list[int]:
        return [derived.channel for derived in self._derived]

    def _calibrated(self, outcome: Outcome) -> tuple[Array, Array, Array]:
        """The predicted values, and the centres and half-widths of their intervals."""
        assert outcome.predicted is not None
        value = self.values(outcome.predicted.mean)
        each = [
            PredictiveDistribution(self.values(own.mean)[None], self._scales(own)[None])
            for own in outcome.predicted.members or [outcome.predicted]
        ]
        lows, highs = zip(
            *(self._bounds(outage).limits(each) for outage in outcome.outages), strict=True
        )
        low, high = np.min(lows, axis=0)[0], np.max(highs, axis=0)[0]
        return value, (low + high) / 2, (high - low) / 2

    def _track(self, evidence: Evidence) -> "_Tracked":
        if evidence not in self._tracked:
            needs = np.zeros(len(self._derived))
            tested = np.full(len(self._derived), bool(evidence.periods))
            for truths in evidence.periods:
                latest = Latest(map(self._at_places, truths), len(self._derived))
                needs = np.maximum(needs, latest.missing(1.0, self._alpha))
                tested &= (latest.counts >= _LEAST_TRUTHS) & (latest.ages < _LEAST_TRUTHS)
            self._tracked[evidence] = _Tracked(needs, tested)
        return self._tracked[evidence]

    def _at_places(self, truth: Entry) -> PlaceErrors:
        if truth not in self._ratios:
            self._ratios[truth] = self._missed_by(truth)
        seen = ~np.isnan(self._ratios[truth])
        with np.errstate(over="ignore"):
            ratios = self._ratios[truth][seen].astype(np.float16)
        return PlaceErrors(np.flatnonzero(seen), ratios, seen.tobytes())

    def _missed_by(self, truth: Entry) -> Array:
        """The least factor on each interval that covers the truth; NaN where that says too little.

        The true field is rebuilt from its errors, and the prediction stands in at its gaps.
        """
        unknown = np.full(len(self._derived), np.nan)
        if not truth.errors.readings:
            return unknown
        window = truth.errors.window(self._field.inputs.shape)[None]
        times = None if time_of(truth.window) == UNDATED else np.array([truth.window], "M8[us]")
        (outcome,) = self._model.predict(Task(Observations(window, times)))
        if outcome.predicted is None or outcome.thresholds is None:
            return unknown
        errors = truth.errors.signed(outcome.thresholds.shape)
        mean = outcome.predicted.mean
        below, above = outcome.score.reach(outcome.predicted, outcome.thresholds)
        with np.errstate(invalid="ignore", divide="ignore"):
            moved = mean + errors * np.where(errors < 0, below, above)
            field = np.where(np.isnan(errors), mean, moved)
            _, centre, half = self._calibrated(outcome)
            ratios = np.abs(self.values(field) - centre) / np.maximum(half, 1e-300)
        seen = [derived.average(~np.isnan(errors)) for derived in self._derived]
        return np.where(np.array(seen) >= _LEAST_SEEN, ratios, np.nan)

    def values(self, fields: Array) -> Array:
        """(..., points, channels) -> (..., quantities), and NaN where a region has a gap."""
        return np.stack([derived.of(fields) for derived in self._derived], axis=-1)

    def _scales(self, predicted: PredictiveDistribution) -> Array:
        below, above = map(self._score.floored, (predicted.scale, predicted.above))
        return np.stack([(d.average(below) + d.average(above)) / 2 for d in self._derived], axis=-1)

    def _calibrate(self, outage: Outage) -> _Bounds:
        alpha = self._alpha
        most = None if outage in self._model.complete else max(OUTAGE_WINDOWS, int(4 / alpha))
        held = self._model.held_out().under(outage, self._model.predictor, most)
        factors = held.samples.targets.factors
        slack = 0 if factors is None else factors.error.max(axis=0)[self._channels]
        parts = [
            np.stack([self.values(truths) - self.values(predicted.mean), self._scales(predicted)])
            for truths, predicted in held.predictions(self._model.predictor)
        ]
        errors, scales = np.concatenate([np.empty((2, 0, len(self._derived))), *parts], axis=1)
        known = ~np.isnan(errors).any(axis=1)  # a field with a gap there has no such quantity
        outward = [((errors + sign * slack) / scales)[known] for sign in (-1, 1)]
        lows, highs = zip(*(signed_bounds(own, alpha) for own in outward), strict=True)
        if held.folds > 1:
            sizes = np.abs(outward).max(axis=0)[:, None]
            crossed = Margin.crossed(sizes, held.fold_order[known], held.folds, alpha)
            return _Bounds(crossed.limits, len(sizes))
        low, high = np.min(lows, axis=0), np.max(highs, axis=0)
        centre, half = (low + high) / 2, (high - low) / 2
        ratios = np.abs(errors / scales - centre) / np.maximum(half, 1e-300)
        blocks = [ratios[rows[known[rows]]] for _, rows in held.blocks() if known[rows].any()]
        needs = np.array([np.quantile(block, 1 - alpha, axis=0) for block in blocks])
        margins = np.array([margin(column) for column in needs.T])
        rates = [float((block <= margins).mean()) for block in blocks]
        half *= margins

        def limits(each: Sequence[PredictiveDistribution]) -> list[Array]:
            return [each[0].mean + each[0].scale * end for end in (centre - half, centre + half)]

        return _Bounds(limits, int(known.sum()), float(margins.max()), rates)
