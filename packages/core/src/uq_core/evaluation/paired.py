"""How two settings differ on the same test fields, allowing for their order and for seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.intervals import TAIL

METRICS = ("rmse", "mae", "coverage", "mean_width", "interval_score")
_LEAST_FIELDS = 8
# In time, the variance comes from a few of the slowest cosines, whose periods must be long beside
# the series' memory (Lazarus, Lewis, Stock and Watson 2018).
_COSINES = (2, 8)
_FIELDS_A_COSINE = 6  # independent ones


@dataclass(frozen=True, eq=False)
class FieldFigures:
    """A run's figures for each test field, which its folder stores."""

    values: Array  # (metrics, fields), with the square of the RMSE
    weights: Array  # likewise: the values that each rests on
    marks: Array  # (fields, 2): each truth's mean and spread, by which it is known
    times: Array | None = None  # as numbers

    @classmethod
    def of(cls, assessment: Assessment, truths: Fields, times: Array | None) -> "FieldFigures":
        values = [assessment.series(name) for name in ("mse", *METRICS[1:])]
        weights = [assessment.series(name) for name in ("seen", "seen", *["counted"] * 3)]
        marks = [_mark(truth) for batch in truths.batches() for truth in truths.read(batch)]
        return cls(np.array(values), np.array(weights), np.array(marks), times)

    def take(self, fields: Array) -> "FieldFigures":
        times = None if self.times is None else self.times[fields]
        return FieldFigures(
            self.values[:, fields], self.weights[:, fields], self.marks[fields], times
        )

    def linearised(self) -> Array:
        """(metrics, fields), whose means are the metrics, and vary by chance as those do."""
        shares = self.weights / self.weights.mean(axis=1, keepdims=True)
        means = (shares * self.values).mean(axis=1, keepdims=True)
        series = means + shares * (self.values - means)
        rmse = np.sqrt(means[0])
        series[0] = rmse + (series[0] - means[0]) / (2 * rmse + 1e-300)
        return series


def _mark(truth: Array) -> list[float]:
    known = (truth[~np.isnan(truth)] if np.isnan(truth.max()) else truth).astype(np.float64)
    return [known.mean(), known.std()]


class Difference(NamedTuple):
    """A 95% interval around it."""

    difference: float
    low: float
    high: float
    fields: int


def differences(
    ours: Sequence[FieldFigures], theirs: Sequence[FieldFigures]
) -> dict[str, Difference]:
    """Ours less theirs, each as the mean of its seeds. It is empty if they share too few fields.

    The variances from the test fields and from each side's seeds are added, as in Welch's test.
    """
    from scipy.special import stdtrit

    shared = _on_shared_fields([*ours, *theirs])
    if not shared:
        return {}
    series = np.array([own.linearised() for own in shared])
    found = {}
    for at, name in enumerate(METRICS):
        sides = np.split(series[:, at], [len(ours)])
        paired = sides[0].mean(axis=0) - sides[1].mean(axis=0)
        parts = [_of_mean_in_time(paired) if shared[0].times is not None else _of_mean(paired)]
        parts += [_of_mean(side.mean(axis=1)) for side in sides if len(side) > 1]
        variances, freedoms = np.array(parts).T
        total = variances.sum()
        freedom = 1 / np.sum((variances / total) ** 2 / freedoms) if total else 1
        reach = float(stdtrit(freedom, 1 - TAIL) * np.sqrt(total))
        mean = float(paired.mean())
        found[name] = Difference(mean, mean - reach, mean + reach, len(paired))
    return found


def _of_mean(values: Array) -> tuple[float, int]:
    """The variance of the mean of independent values, and its degrees of freedom."""
    return float(values.var(ddof=1) / len(values)), len(values) - 1


def _of_mean_in_time(values: Array) -> tuple[float, int]:
    from scipy.fft import dct

    centred = values - values.mean()
    memory = max(0, centred[1:] @ centred[:-1] / (centred @ centred + 1e-300))
    independent = len(values) * (1 - memory) / (1 + memory)
    count = int(np.clip(independent / _FIELDS_A_COSINE, *_COSINES))
    slowest = dct(centred, norm="ortho")[1 : count + 1]
    return float(np.mean(slowest**2) / len(values)), count


def _on_shared_fields(runs: list[FieldFigures]) -> list[FieldFigures]:
    """Runs with different windows start their tests at different times, and share the rest."""
    times = [run.times for run in runs if run.times is not None]
    if len(times) == len(runs) and all(len(np.unique(own)) == len(own) for own in times):
        common = reduce(np.intersect1d, times)
        runs = [
            run.take(np.flatnonzero(np.isin(own, common)))
            for run, own in zip(runs, times, strict=True)
        ]
    first = runs[0].marks
    if len(first) < _LEAST_FIELDS or any(run.marks.shape != first.shape for run in runs):
        return []
    # A run that was calibrated again has its truths in compact form.
    tolerance = 1e-3 * (first[:, 1].mean() + first[:, 0].std())
    return runs if all(np.abs(run.marks - first).max() <= tolerance for run in runs) else []
