"""Calibrated intervals on numbers that are derived from the field."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.backtest import margin
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.level import percent
from uq_core.conformal.score import PredictiveDistribution
from uq_core.conformal.signed import signed_bounds
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.inputs.outages import INTACT, Outage
from uq_core.sensor.calibrated import CACHED_OUTAGES, CalibratedModel, Outcome
from uq_core.sensor.calibrating import OUTAGE_WINDOWS
from uq_core.sensor.quantities import Derived
from uq_core.sensor.selections import shaped

MOST_QUANTITIES = 100


class Quantities:
    """Each quantity is calibrated directly, on the stored calibration windows."""

    calibrated = True

    def __init__(self, layout: Layout, texts: Sequence[str], model: CalibratedModel) -> None:
        if not 0 < len(texts) <= MOST_QUANTITIES:
            raise InputError(f"There are {len(texts)} quantities; give 1 to {MOST_QUANTITIES}.")
        self._model, self._alpha = model, model.calibration.level.alpha
        present = model.estimator.score.present
        self._derived = [Derived.parse(text, layout, present) for text in texts]
        bounds, channels = model.estimator.score.bounds, [d.channel for d in self._derived]
        self._possible = (-np.inf, np.inf) if bounds is None else bounds[:, channels]
        self._bounds = lru_cache(CACHED_OUTAGES)(self._calibrate)
        self.layout = Layout(layout.inputs, Grid((), ()), tuple(d.quantity for d in self._derived))
        self._bounds(INTACT)  # too few samples are an error now, and not in mid-prediction

    def described(self, field: Calibration) -> Calibration:
        """The field's calibration, altered to say what these intervals rest on."""
        promise = (
            "each quantity, if chosen before seeing this prediction, lies within its interval with "
            f"probability at least {percent(1 - self._alpha)}"
        )
        _, _, samples, widening, rates = self._bounds(INTACT)
        backtest = field.backtest
        if backtest is not None:
            pairs = zip(backtest["blocks"], rates, strict=False)
            blocks = [block | {"coverage": rate} for block, rate in pairs]
            backtest = {"margin": widening, "blocks": blocks}
        level = replace(field.level, confidence=None)
        return replace(field, promise=promise, samples=samples, level=level, backtest=backtest)

    def interval(self, outcome: Outcome, multiplier: float) -> Sequence[Array]:
        assert outcome.predicted is not None
        value, scale = self.values(outcome.predicted.mean), self._scales(outcome.predicted)
        bounds = [self._bounds(outage) for outage in outcome.outages]
        low = np.min([bound[0] for bound in bounds], axis=0)
        high = np.max([bound[1] for bound in bounds], axis=0)
        # The tracker watches the field's band, so it may widen these intervals but not narrow them.
        extra = (high - low) / 2 * (max(1, multiplier) - 1)
        limits = value + scale * (low - extra), value + scale * (high + extra)
        return value, *(np.clip(limit, *self._possible) for limit in limits)

    def marks(self, points: Array) -> Array | None:
        wholly = [points[derived.points, derived.channel].all() for derived in self._derived]
        return shaped(np.array(wholly), self.layout)

    def values(self, fields: Array) -> Array:
        """(..., points, channels) -> (..., quantities), and NaN where a region has a gap."""
        return np.stack([derived.of(fields) for derived in self._derived], axis=-1)

    def _scales(self, predicted: PredictiveDistribution) -> Array:
        below, above = self._model.estimator.score.reach(predicted, np.ones(1))
        return np.stack([(d.average(below) + d.average(above)) / 2 for d in self._derived], axis=-1)

    def _calibrate(self, outage: Outage) -> tuple[Array, Array, int, float, list[float]]:
        """The bounds in scales, the samples, the largest margin, and each block's coverage."""
        most = None if outage in self._model.complete else max(OUTAGE_WINDOWS, int(4 / self._alpha))
        estimator, alpha = self._model.estimator, self._alpha
        held, _ = estimator.under_outage(self._model.held_out(), outage, most)
        factors = held.samples.targets.factors
        slack = (
            0 if factors is None else factors.error.max(axis=0)[[d.channel for d in self._derived]]
        )
        parts = [
            np.stack([self.values(truths) - self.values(predicted.mean), self._scales(predicted)])
            for truths, predicted in estimator.predictions(held, not outage.undated)
        ]
        errors, scales = np.concatenate([np.empty((2, 0, len(self._derived))), *parts], axis=1)
        known = ~np.isnan(errors).any(axis=1)  # a field with a gap there has no such quantity
        low = signed_bounds(((errors - slack) / scales)[known], alpha)[0]
        high = signed_bounds(((errors + slack) / scales)[known], alpha)[1]
        centre, half = (low + high) / 2, (high - low) / 2
        ratios = np.abs(errors / scales - centre) / np.maximum(half, 1e-300)
        blocks = [ratios[rows[known[rows]]] for _, rows in held.blocks() if known[rows].any()]
        needs = np.array([np.quantile(block, 1 - alpha, axis=0) for block in blocks])
        margins = np.array([margin(column) for column in needs.T])
        rates = [float((block <= margins).mean()) for block in blocks]
        half *= margins
        return centre - half, centre + half, int(known.sum()), float(margins.max()), rates
