"""How a band did at each step of test trajectories. The unit of evidence is the trajectory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.method import Method
from uq_core.evaluation.intervals import CONSISTENT_TAIL, consistent_range
from uq_core.evaluation.promise import judged


@dataclass(frozen=True, eq=False)
class Rollouts:
    """The truth, the mean and the limits are (trajectories, steps, points, channels)."""

    method: Method
    weights: Array  # (steps, points, channels)
    ticks: Array  # (steps,)
    whole_path: bool
    truth: Array
    mean: Array
    lower: Array
    upper: Array

    @cached_property
    def counted(self) -> Array:
        return (self.weights > 0) & ~np.isnan(self.truth)

    @cached_property
    def missed(self) -> Array:
        return self.counted & ((self.truth < self.lower) | (self.truth > self.upper))

    @cached_property
    def kept(self) -> Array:
        """(trajectories, steps): the share of the promised kind, and NaN with no truth."""
        kept = np.full(self.truth.shape[:2], np.nan)
        for path, step in np.argwhere(self.counted.any(axis=(2, 3))):
            weights = self.weights[step] * self.counted[path, step]
            kept[path, step] = 1 - self.method.loss(self.missed[path, step], weights)
        return kept

    def by_step(self, values: Array) -> Array:
        """(steps, channels): the mean over all that counts, and NaN where nothing does."""
        counts = self.counted.sum(axis=(0, 2))
        return values.sum(axis=(0, 2), where=self.counted) / np.where(counts > 0, counts, np.nan)

    def metrics(self, calibration: Calibration, ordered: bool) -> dict[str, Any]:
        """The entries `steps`, `paths_covered` and `promised`. One step that fails is a miss."""
        risk = self.method.risk
        each = [own[~np.isnan(own)] for own in self.kept.T]
        tested = [judged(own, risk, calibration, ordered, 0) if len(own) else {} for own in each]
        counts = self.counted.sum(axis=(0, 2, 3))

        def listed(values: Array) -> list[float | None]:
            totals = values.sum(axis=(0, 2, 3), where=self.counted)
            return [
                float(total / n) if n else None for total, n in zip(totals, counts, strict=True)
            ]

        steps = {
            "step": self.ticks.tolist(),
            "rate": [own.get("rate") for own in tested],
            "interval": [own.get("interval") for own in tested],
            "coverage": listed(~self.missed),
            "mean_width": listed(self.upper - self.lower),
            "mae": listed(np.abs(self.truth - self.mean)),
        }
        paths = np.where(self.missed.any(axis=(1, 2, 3)), 0.0, 1.0)
        failing = [at for at, own in enumerate(each) if self._fails(own, calibration, ordered)]
        values = int(np.count_nonzero(self.weights[failing]))
        kept = paths if self.whole_path else np.nanmean(self.kept, axis=1)
        promised = judged(kept, risk, calibration, ordered, values)
        return {"steps": steps, "paths_covered": float(paths.mean()), "promised": promised}

    def _fails(self, kept: Array, calibration: Calibration, ordered: bool) -> bool:
        """Whether chance could explain so low a rate at none of the steps."""
        if len(kept) == 0:
            return False
        count = int(np.ceil(np.sqrt(len(kept)))) if ordered else len(kept)
        tail = CONSISTENT_TAIL / len(self.ticks)
        least = consistent_range(self.method.risk, calibration.samples, count, tail=tail)[0]
        return bool(kept.mean() < least - 1e-12)
