"""Test fields go in one at a time, in order; metrics come out."""

from collections import defaultdict
from collections.abc import Sequence
from math import exp, log10
from statistics import NormalDist
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.drift import Replay
from uq_core.conformal.functional import field_passes
from uq_core.errors import InputError
from uq_core.evaluation.averages import PLAIN, Averages
from uq_core.evaluation.intervals import consistent_range, coverage_interval
from uq_core.protocols import ConformalCalibrator, PredictiveDistribution

_PAIRS_A_FIELD = 64


class Assessment:
    """With a `delay`, the fields are ordered in time and are also replayed through the tracker."""

    def __init__(
        self,
        calibration: Calibration,
        rule: ConformalCalibrator,
        channels: Sequence[str],
        delay: int | None = None,
    ) -> None:
        self.calibration = calibration
        self.rule = rule
        self.score = calibration.score
        self.level = calibration.level
        self.replay = None if delay is None else Replay(rule.risk(self.level), delay)
        self.averages = Averages(self.score, channels)
        self.misses = np.zeros(self.score.weights.shape)  # at each point, with fixed bands
        self._series: dict[str, list[Any]] = defaultdict(list)
        self._absent = None if self.score.present.all() else ~self.score.present
        self._equal_weights = self.score.counted.astype(np.float64)
        self._spots = np.flatnonzero(self.score.counted)
        self._rng = np.random.default_rng(0)

    def add(self, truth: Array, predicted: PredictiveDistribution, thresholds: Array) -> None:
        """Take one (points, channels) field, with the thresholds of the band that it got."""
        truth = self._filled(truth.astype(np.float64))
        error = self._filled(np.abs(truth - predicted.mean))
        missed, width = self._add_band("", truth, predicted, thresholds)
        if not np.isfinite(error.max() + width.max()):
            raise InputError(
                f"Test sample {len(self._series['mae'])} has a truth or a prediction that is "
                "NaN or infinite inside the domain. Remove or correct that sample."
            )
        self._add_errors(np.abs(truth), error)
        self.misses += missed
        gaussian = NormalDist().inv_cdf(1 - self.level.alpha / 2)
        spots = self._rng.choice(self._spots, _PAIRS_A_FIELD)
        self._record(
            passed=field_passes(missed, self._equal_weights, self.level.alpha),
            raw_coverage=self.averages.counted(error <= gaussian * self._filled(predicted.scale)),
            pairs=(width.flat[spots] / 2, error.flat[spots]),
        )
        if self.replay is not None:
            self._record(multiplier=self.replay.multiplier)
            self._add_band("tracked_", truth, predicted, thresholds * self.replay.multiplier)
            self.replay.record(self._series["tracked_loss"][-1])

    def series(self, name: str) -> Array:
        """One value for each test field, as a plain mean over points."""
        values = np.array(self._series[name], dtype=np.float64)
        return values[:, PLAIN] if values.ndim == 2 else values

    def pairs(self) -> tuple[Array, Array]:
        """Half-widths and absolute errors at a random sample of points of each field."""
        half, error = np.concatenate(self._series["pairs"], axis=1)
        return half, error

    def critical_outliers(self) -> Array:
        """Fields that are both overconfident and inaccurate."""
        errors = self.series("relative_error")
        failing = 1 - self.series("coverage") > min(2 * self.level.alpha, 0.5)
        return failing & (errors >= np.quantile(errors, 0.9))

    def metrics(self) -> dict[str, Any]:
        metrics = self._measures(PLAIN)
        for weighting, path in enumerate(self.averages.paths[1:], start=1):
            parent = metrics.setdefault(path[0], {}) if len(path) == 2 else metrics
            parent[path[-1]] = self._measures(weighting)

        ordered = self.replay is not None
        coverage, peak = self.series("coverage"), self.series("peak").max()
        metrics |= {
            "psnr": 20 * log10(peak / metrics["rmse"]) if peak and metrics["rmse"] else None,
            "coverage_interval": coverage_interval(coverage, ordered),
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
                "multiplier": exp(self.replay.final_theta()),
                "delay": self.replay.delay,
            }
        return metrics

    def _filled(self, values: Array) -> Array:
        return values if self._absent is None else np.where(self._absent, 0.0, values)

    def _record(self, prefix: str = "", **values: Any) -> None:
        for name, value in values.items():
            self._series[prefix + name].append(value)

    def _add_errors(self, size: Array, error: Array) -> None:
        peak = size.max()
        self._record(
            mae=self.averages.present(error),
            mse=self.averages.present(error * error),
            energy=self.averages.present(size * size),
            relative_error=self.averages.counted(error / (size + (1e-8 * peak or 1e-8))),
            peak=peak,
        )

    def _add_band(
        self, prefix: str, truth: Array, predicted: PredictiveDistribution, thresholds: Array
    ) -> tuple[Array, Array]:
        """Record how one band did, and return where it missed and how wide it was."""
        lower, upper = map(self._filled, self.score.limits(predicted, thresholds))
        beyond = np.maximum(np.maximum(lower - truth, truth - upper), 0)
        missed, widths = beyond > 0, upper - lower
        width = self.averages.counted(widths)
        self._record(
            prefix,
            # The weights sum to 1 only to rounding, and a field that is all missed must give 0.
            coverage=np.clip(np.round(1 - self.averages.counted(missed), 10), 0, 1),
            mean_width=width,
            interval_score=width + 2 / self.level.alpha * self.averages.counted(beyond),
            loss=self.rule.loss(missed, self.score.weights, self.level),
        )
        return missed, widths

    def _mean(self, name: str, weighting: int) -> float:
        return float(np.array(self._series[name])[:, weighting].mean())

    def _band_measures(self, prefix: str, weighting: int) -> dict[str, Any]:
        names = ("coverage", "mean_width", "interval_score")
        return {name: self._mean(prefix + name, weighting) for name in names}

    def _measures(self, weighting: int) -> dict[str, Any]:
        squares, energy = (np.array(self._series[name])[:, weighting] for name in ("mse", "energy"))
        return {
            "relative_l2": mean_relative_l2(squares, energy),
            "mae": self._mean("mae", weighting),
            "rmse": float(np.sqrt(squares.mean())),
            "relative_error": self._mean("relative_error", weighting),
        } | self._band_measures("", weighting)

    def _promised(self) -> dict[str, Any]:
        """The rate that this calibrator promises, beside what the test split shows."""
        kept = 1 - self.series("loss")
        ordered, risk = self.replay is not None, self.rule.risk(self.level)
        expected = consistent_range(
            risk, self.calibration.samples, len(kept), self.level.confidence
        )
        # The range assumes independent fields, so it cannot excuse a shortfall in a time series.
        least = 1 - risk if ordered else expected[0]
        return {
            "target": 1 - risk,
            "rate": float(kept.mean()),
            "interval": coverage_interval(kept, ordered),
            "expected_range": None if ordered else expected,
            "met": bool(kept.mean() >= least - 1e-12),
        }


def mean_relative_l2(squared_errors: Array, energies: Array) -> float | None:
    """The mean over fields of |error| / |truth|. Fields that are zero everywhere have none."""
    defined = energies > 0
    return (
        float(np.sqrt(squared_errors[defined] / energies[defined]).mean())
        if defined.any()
        else None
    )


def _correlation(first: Array, second: Array) -> float | None:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(np.corrcoef(first / first.max(), second / second.max())[0, 1])


class RelativeError:
    """The mean relative L2 error of predictions that have no band."""

    def __init__(self, present: Array) -> None:
        self._present = present
        self._sums: list[tuple[Any, Any]] = []

    def add(self, truths: Array, predictions: Array) -> None:
        for truth, field in zip(truths, np.broadcast_to(predictions, truths.shape), strict=True):
            truth = np.where(self._present, truth.astype(np.float64), 0)
            error = np.where(self._present, truth - field, 0)
            self._sums.append((np.vdot(error, error), np.vdot(truth, truth)))

    def value(self) -> float | None:
        return mean_relative_l2(*np.array(self._sums).T)
