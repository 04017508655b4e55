from functools import partial

import numpy as np
import pytest
from scipy import stats

from uq_core.conformal.calibration import Calibration
from uq_core.conformal.level import Level
from uq_core.conformal.pointwise import Pointwise
from uq_core.conformal.score import Score
from uq_core.errors import InputError
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.intervals import consistent_range, coverage_interval
from uq_core.evaluation.requirements import Requirement
from uq_core.evaluation.verdict import HEADLINES, remarks
from uq_core.protocols import PredictiveDistribution


def assess(truth, mean, weights, delay=None):
    weights = np.array(weights, dtype=float)[:, None]
    truth, mean = (np.array(values, dtype=float)[..., None] for values in (truth, mean))
    scoring = Score(np.array([1e-9]), ~np.isnan(truth[0]), weights)
    calibration = Calibration("pointwise", Level(0.25), 99, "", scoring, np.ones_like(weights))
    assessment = Assessment(calibration, Pointwise(), ["u"], delay)
    for field, centre in zip(truth, mean, strict=True):
        predicted = PredictiveDistribution(centre, np.ones_like(centre))
        assessment.add(field, predicted, partial(calibration.limits, predicted))
    return assessment.metrics()


def test_misses_that_gather_in_one_field_are_pointed_out_and_scattered_ones_are_not():
    scattered = 2 * np.eye(20)
    gathered = np.zeros((20, 20))
    gathered[0] = 2
    tested = [
        assess(5 + errors, np.full((20, 20), 5), [1] * 20) for errors in (scattered, gathered)
    ]
    assert [metrics["coverage"] for metrics in tested] == pytest.approx([0.95, 0.95])
    assert remarks(tested[0], "") == []
    assert "worst test field had only 0.00% of its values inside" in remarks(tested[1], "")[0]
    assert remarks(tested[1] | {"calibrator": "simultaneous"}, "") == []


def test_metrics_equal_those_worked_by_hand():
    # Errors are (0, 3) and (1, 0). The third point is constant and the fourth is masked.
    truth = [[3, 4, 0, np.nan], [6, 8, 0, np.nan]]
    metrics = assess(truth, [[3, 1, 0, np.nan], [7, 8, 0, np.nan]], weights=[1, 3, 0, 0])
    expected = {
        "mae": 4 / 6,
        "rmse": np.sqrt(10 / 6),
        "relative_l2": (3 / 5 + 1 / 10) / 2,
        "relative_error": (3 / 4 + 1 / 6) / 4,
        "psnr": 20 * np.log10(8 / np.sqrt(10 / 6)),
        "coverage": 3 / 4,
        "failure_rate": 1 / 4,
        "min_coverage": 1 / 2,
        "field_pass_rate": 1 / 2,
        "mean_width": 2,
        "interval_score": 2 + (2 / 0.25) * 2 / 4,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["weighted"]["coverage"] == pytest.approx(5 / 8)


def test_a_time_series_that_misses_says_so_and_tracking_recovers():
    truth = 3 * np.random.default_rng(0).standard_normal((2000, 4))
    metrics = assess(truth, 0 * truth, weights=[1] * 4, delay=2)
    assert metrics["coverage"] == pytest.approx(2 * stats.norm.cdf(1 / 3) - 1, abs=0.02)
    assert "MISSED" in HEADLINES[metrics["promised"]["verdict"]]
    assert metrics["tracked"]["coverage"] == pytest.approx(0.75, abs=0.01)
    assert metrics["tracked"]["multiplier"] == pytest.approx(3 * stats.norm.ppf(0.875), rel=0.25)


@pytest.mark.parametrize("passes", [0, 37, 50])
def test_passes_and_failures_get_the_clopper_pearson_interval(passes):
    expected = stats.binomtest(passes, 50).proportion_ci()
    assert coverage_interval(np.arange(50) < passes) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("ordered", [False, True])
def test_the_interval_holds_when_fields_fail_whole_and_in_spells(ordered):
    rng = np.random.default_rng(0)
    spells = np.repeat(rng.random((200, 20)), 10, axis=1) if ordered else rng.random((200, 200))
    intervals = np.array([coverage_interval(0.99 * (row < 0.9), ordered) for row in spells])
    assert ((intervals[:, 0] <= 0.891) & (intervals[:, 1] >= 0.891)).mean() >= 0.95


def test_the_consistent_range_is_beta_binomial():
    expected = stats.betabinom(100, 451, 50).ppf([0.0005, 0.9995]) / 100
    assert consistent_range(0.1, 500, 100) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "met"),
    [("coverage>=0.9", True), ("coverage > 90%", False), ("tracked.coverage>0", False)],
)
def test_requirements_compare_and_an_absent_metric_fails(text, met):
    assert Requirement.parse(text).check({"coverage": 0.9})["met"] is met


@pytest.mark.parametrize("text", ["coverage", "covrage>0.9", "coverage>95", "rmse=1"])
def test_a_malformed_requirement_is_refused(text):
    with pytest.raises(InputError):
        Requirement.parse(text)
