"""Test fields go in one at a time, in order; metrics come out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import exp, log10
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.drift import Replay, Tracker
from uq_core.conformal.ranks import exact
from uq_core.data.fields import Fields
from uq_core.errors import InputError
from uq_core.evaluation.averages import PLAIN, Average, weighting_paths
from uq_core.evaluation.intervals import coverage_interval
from uq_core.evaluation.promise import failing_values, judged
from uq_core.evaluation.worst_misses import WorstMisses
from uq_core.protocols import ConformalCalibrator, PerPointRule, PredictiveDistribution

_PAIRS_A_FIELD = 64

Limits: TypeAlias = Callable[[float], Sequence[Array]]
"""A field's lower and upper limits, for any multiplier of their calibrated width."""


class Assessment:
    """With a `delay`, the fields are ordered in time and are also replayed through the tracker."""

    def __init__(
        self,
        calibration: Calibration,
        rule: ConformalCalibrator,
        channels: Sequence[str],
        delay: int | None = None,
        unread: Array | None = None,
    ) -> None:
        """`unread` marks the (points, channels) whose errors count, if sensors read the others."""
        self.calibration = calibration
        self.rule = rule
        self.score = calibration.score
        self.level = calibration.level
        self.replay = None if delay is None else Replay(Tracker(rule.risk(self.level), delay))
        # At each point, how often it counted and how often the fixed band missed it.
        self.counts, self.misses = np.zeros((2, *self.score.weights.shape), np.int32)
        self.worst = WorstMisses(self.counts.shape)
        self._series: dict[str, list[Any]] = defaultdict(list)
        self._paths = weighting_paths(self.score, channels)
        self._unread = self.score.present if unread is None else unread
        self._usual = self._averages(self.score.present, self.score.weights)
        self._largest = np.zeros(len(channels))
        self._gaussian = NormalDist().inv_cdf(1 - self.level.alpha / 2)
        self._share = exact(self.level.alpha)
        self._rng = np.random.default_rng(0)

    def add(self, truth: Array, predicted: PredictiveDistribution, limits: Limits) -> None:
        """Take one (points, channels) field, with the band that it got.

        The truth may be NaN where it was not observed.
        """
        weights = self.score.weights_for(truth, predicted.mean)
        seen = self.score.present & ~np.isnan(truth)
        usual = weights is self.score.weights
        over_seen, over_counted = self._usual if usual else self._averages(seen, weights)
        counted = over_counted.chosen
        complete = seen.all()

        def known(values: Array) -> Array:
            return values if complete else np.where(seen, values, 0.0)

        def band(multiplier: float) -> _Band:
            return _Band(truth, *map(known, limits(multiplier)))

        truth = known(truth.astype(np.float64, copy=False))
        fixed = band(1)
        error = known(np.abs(truth - predicted.mean))
        largest = (error if self._unread.all() else error * self._unread).max(axis=0)
        size = np.abs(truth)
        peak = size.max()
        if not np.isfinite(largest.max() + fixed.width.max()) or not counted.any():
            raise InputError(
                f"Test sample {len(self._series['mae'])} has no value, or a truth or a prediction "
                "that is NaN or infinite inside the domain. Remove or correct that sample."
            )
        self._add_band("", fixed, weights, over_counted)
        counted_misses = fixed.places[counted.take(fixed.places)]
        self.misses.ravel()[counted_misses] += 1
        self.counts += counted
        parts = truth, predicted.mean, fixed.lower, fixed.upper
        self.worst.add(len(self._series["mae"]), fixed.places, fixed.beyond, parts)
        self._largest = np.maximum(self._largest, largest)
        raw = error <= self._gaussian * predicted.scale
        spots = self._rng.choice(over_counted.places, _PAIRS_A_FIELD)
        by_channel = np.bincount(counted_misses % len(largest), minlength=len(largest)).tolist()
        self._record(
            seen=over_seen.totals,
            counted=over_counted.totals,
            mae=over_seen(error),
            mse=over_seen(error * error),
            energy=over_seen(size * size),
            relative_error=over_counted(error / (size + (1e-8 * peak or 1e-8))),
            peak=peak,
            passed=all(map(self._is_few, by_channel, over_counted.counts)),
            raw_coverage=np.count_nonzero(raw & counted) / len(over_counted.places),
            pairs=(fixed.width.take(spots) / 2, error.take(spots)),
        )
        if self.replay is not None:
            issued = self.replay.multiplier
            self._record(multiplier=issued)
            self._add_band("tracked_", band(issued), weights, over_counted)

            def loss_at(multiplier: float) -> float:
                if multiplier == issued:
                    return self._series["tracked_loss"][-1]
                return self.rule.loss(band(multiplier).missed, weights, self.level)

            self.replay.record(loss_at, whole=bool(complete or seen[self.score.counted].all()))

    def series(self, name: str) -> Array:
        """One value for each test field, as a plain mean over points."""
        values = np.array(self._series[name], dtype=np.float64)
        return values[:, PLAIN] if values.ndim == 2 else values

    def coverage_of(self, channel: int) -> Array:
        """One channel's share inside the band in each test field, and NaN where none counted."""
        channels = list(self._paths.values())
        if self.counts.shape[1] > 1 and channel not in channels:
            return np.full(len(self._series["coverage"]), np.nan)
        weighting = channels.index(channel) if channel in channels else PLAIN
        coverage, counted = (np.array(self._series[name]) for name in ("coverage", "counted"))
        return np.where(counted > 0, coverage, np.nan)[:, weighting]

    def pairs(self) -> tuple[Array, Array]:
        """Half-widths and absolute errors at a random sample of points of each field."""
        half, error = np.concatenate(self._series["pairs"], axis=1)
        return half, error

    def critical_outliers(self) -> Array:
        """Fields that are both overconfident and inaccurate."""
        errors = self.series("relative_error")
        failing = 1 - self.series("coverage") > min(2 * self.level.alpha, 0.5)
        return failing & (errors >= np.quantile(errors, 0.9))

    def failing(self) -> Array:
        """(points, channels): where the band missed more often than chance allows."""
        return failing_values(self.misses, self.counts, self.calibration, self.replay is not None)

    def metrics(self) -> dict[str, Any]:
        metrics = self._measures(PLAIN)
        for weighting, (path, channel) in list(enumerate(self._paths.items()))[1:]:
            own = self._measures(weighting)
            if channel is None:
                metrics[path[0]] = own
            else:
                own["max_error"] = float(self._largest[channel])
                metrics.setdefault(path[0], {})[path[1]] = own
        coverage = self.series("coverage")
        peak = self.series("peak").max()
        metrics |= {
            "psnr": 20 * log10(peak / metrics["rmse"]) if peak and metrics["rmse"] else None,
            "coverage_interval": coverage_interval(coverage, self.replay is not None),
            "coverage_by_load": by_load(self.series("energy"), coverage),
            "max_error": float(self._largest.max()),
            "min_coverage": float(coverage.min()),
            "raw_coverage": float(self.series("raw_coverage").mean()),
            "failure_rate": 1 - metrics["coverage"],
            "field_pass_rate": float(self.series("passed").mean()),
            "critical_outliers": int(self.critical_outliers().sum()),
            "scale_error_correlation": _correlation(*self.pairs()),
            "promised": self._promised(),
        }
        if self.replay is not None:
            metrics["tracked"] = self._band_measures("tracked_", PLAIN) | {
                "promised_rate": 1 - float(self.series("tracked_loss").mean()),
                "multiplier": exp(self.replay.state.theta),
                "delay": self.replay.tracker.delay,
            }
        return metrics

    def _averages(self, seen: Array, weights: Array) -> tuple[Average, Average]:
        """Over the observed points that no sensor reads, and over all that count as covered."""
        over_seen = Average(self._paths, seen & self._unread, weights)
        return over_seen, Average(self._paths, weights > 0, weights)

    def _record(self, prefix: str = "", **values: Any) -> None:
        for name, value in values.items():
            self._series[prefix + name].append(value)

    def _is_few(self, misses: int, points: int) -> bool:
        return misses <= self._share * points

    def _add_band(self, prefix: str, band: "_Band", weights: Array, average: Average) -> None:
        width = average(band.width)
        missed = average.of_few(band.places, np.ones(len(band.places)))
        self._record(
            prefix,
            # The weights sum to 1 only to rounding, and a field that is all missed must give 0.
            coverage=np.clip(np.round(1 - missed, 10), 0, 1),
            mean_width=width,
            interval_score=width + 2 / self.level.alpha * average.of_few(band.places, band.beyond),
            loss=self.rule.loss(band.missed, weights, self.level),
        )

    def _mean(self, name: str, weighting: int, over: str = "counted") -> float:
        """The mean over all values, in which a field with gaps weighs less."""
        values, totals = (np.array(self._series[key])[:, weighting] for key in (name, over))
        return float(values @ totals / (totals.sum() or 1))

    def _band_measures(self, prefix: str, weighting: int) -> dict[str, Any]:
        names = ("coverage", "mean_width", "interval_score")
        return {name: self._mean(prefix + name, weighting) for name in names}

    def _measures(self, weighting: int) -> dict[str, Any]:
        squares, energy = (np.array(self._series[name])[:, weighting] for name in ("mse", "energy"))
        return {
            "relative_l2": mean_relative_l2(squares, energy),
            "mae": self._mean("mae", weighting, "seen"),
            "rmse": self._mean("mse", weighting, "seen") ** 0.5,
            "relative_error": self._mean("relative_error", weighting),
        } | self._band_measures("", weighting)

    def _promised(self) -> dict[str, Any]:
        """The rate that this calibrator promises, beside what the test split shows."""
        kept = 1 - self.series("loss")
        risk = self.rule.risk(self.level)
        # Only such a rule promises a rate at each point.
        failing = int(self.failing().sum()) if isinstance(self.rule, PerPointRule) else 0
        return judged(kept, risk, self.calibration, self.replay is not None, failing)


class _Band:
    """One field's limits against its truth. Misses are few, so only they are measured."""

    def __init__(self, truth: Array, lower: Array, upper: Array) -> None:
        self.lower = lower
        self.upper = upper
        self.width = upper - lower
        self.missed = (truth < lower) | (truth > upper)
        self.places = np.flatnonzero(self.missed)
        true, least, most = (values.take(self.places) for values in (truth, lower, upper))
        self.beyond = np.maximum(least - true, true - most)


def by_load(loads: Array, shares: Array) -> list[float] | None:
    """The mean share in each fifth of the samples, from the smallest loads to the largest."""
    fifths = np.array_split(np.argsort(loads, kind="stable"), 5)
    return [float(shares[fifth].mean()) for fifth in fifths] if len(loads) >= 5 else None


def mean_relative_l2(squared_errors: Array, energies: Array) -> float | None:
    """The mean over fields of |error| / |truth|. Fields that are zero everywhere have none."""
    ratios = squared_errors[energies > 0] / energies[energies > 0]
    return float(np.sqrt(ratios).mean()) if len(ratios) else None


def _correlation(first: Array, second: Array) -> float | None:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(np.corrcoef(first / first.max(), second / second.max())[0, 1])


def relative_error(truths: Fields, predict: Callable[[slice], Array], at: Array) -> float | None:
    """The mean relative L2 error of a model that has no band, at the marked (points, channels)."""
    sums = []
    for batch in truths.batches():
        fields = truths.read(batch)
        for truth, mean in zip(fields, np.broadcast_to(predict(batch), fields.shape), strict=True):
            seen = at & ~np.isnan(truth)
            chosen = slice(None) if seen.all() else seen
            true = truth[chosen].astype(np.float64)
            sums.append([np.vdot(part, part) for part in (true - mean[chosen], true)])
    return mean_relative_l2(*np.transpose(sums))
