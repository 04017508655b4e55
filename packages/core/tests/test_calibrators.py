from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import uq_core as uq
from uq_core.conformal.drift import Replay, Tracker
from uq_core.conformal.functional import Functional
from uq_core.conformal.level import Level
from uq_core.conformal.pointwise import Pointwise
from uq_core.conformal.pooled import Pooled
from uq_core.conformal.published import cmco, uqno, uqno_indices
from uq_core.conformal.ranks import conformal_rank, samples_needed, signed_bounds
from uq_core.conformal.simultaneous import Simultaneous

R = np.array([[1, 2, 3, 4], [2, 4, 6, 8], [1, 1, 1, 9], [5, 5, 5, 5]], dtype=float)
RULES = {
    "pointwise": Pointwise(),
    "pooled": Pooled(),
    "functional": Functional(),
    "simultaneous": Simultaneous(),
}
ERRORS = {
    "independent": lambda rng, shape: rng.standard_normal(shape),
    "correlated": lambda rng, shape: rng.standard_normal((*shape[:2], 1, 1)) * np.ones(shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(1.5, shape),
}


def thresholds(truth, method, alpha, **more):
    return uq.calibrate(np.zeros_like(truth), truth, method=method, alpha=alpha, **more).thresholds


@pytest.mark.parametrize(
    ("alpha", "n", "rank"),
    [
        *[(0.05, 19, 19), (0.1, 9, 9), (0.1, 100, 91), (0.1, 500, 451)],
        *[(0.18, 149, 123), (0.44, 24, 14), (0.45, 99, 55), (0.7, 9, 3)],
    ],
)
def test_ranks_are_exact_where_floats_are_off_by_one(alpha, n, rank):
    assert conformal_rank(alpha, n) == rank


@pytest.mark.parametrize(("confidence", "rank"), [(0.9, 460), (0.95, 462)])
def test_confidence_ranks(confidence, rank):
    assert conformal_rank(0.1, 500, confidence) == rank


@given(st.integers(1, 60), st.sampled_from([None, 0.8, 0.9, 0.99]))
def test_samples_needed_is_the_first_count_that_has_a_rank(percent, confidence):
    alpha = percent / 100
    needed = samples_needed(alpha, confidence)
    assert conformal_rank(alpha, needed, confidence) <= needed
    assert conformal_rank(alpha, needed - 1, confidence) > needed - 1


@pytest.mark.parametrize("method", RULES)
def test_too_few_samples_are_refused_with_the_number_needed(method):
    with pytest.raises(uq.InputError, match=r"18 calibration samples.*at least 19"):
        thresholds(np.ones((18, 2)), method, 0.05)


def test_two_passes_give_the_exact_band_and_not_that_of_equation_6():
    class TwoPasses:
        def draws(self, inputs):
            yield from np.array([1.0, 3.0]).reshape(2, 1, 1, 1, 1)

    predicted = uq.MonteCarlo(TwoPasses()).predict(None)
    scores = np.array([0.5, 1, 2]).reshape(3, 1, 1)
    calibration = uq.calibrate(np.zeros_like(scores), scores, np.ones_like(scores), alpha=0.25)
    band = calibration.band(predicted.mean, predicted.scale)
    assert (predicted.mean.item(), predicted.scale.item()) == (2, 1)
    assert (band.lower.item(), band.upper.item()) == pytest.approx((0, 4))
    assert 2 + cmco(scores, Level(0.25)).thresholds.item() == pytest.approx(5.92)


def test_each_rule_on_a_worked_example():
    assert thresholds(R, "pointwise", 0.4).tolist() == [2, 4, 5, 8]
    assert thresholds(R, "pooled", 0.3).tolist() == [6] * 4
    assert thresholds(R, "functional", 0.25, delta=0.4).tolist() == [5] * 4
    pairs = np.array([[3.0, 12], [4, 4], [12, 3]])
    assert thresholds(pairs, "simultaneous", 0.25) == pytest.approx([31.2, 31.2])


def test_published_uqno_indices():
    assert uqno_indices(0.1, 0.1, 500, 4096) == (228, 51)
    with pytest.raises(uq.InputError, match="64 points"):
        uqno_indices(0.1, 0.1, 500, 64)


def test_drift_multipliers_with_truth_one_band_late():
    class Doubling(Tracker):
        step = 4 * np.log(2)

    # The replay's own multipliers are 1, 2, 1, 1/2 and 1/4, and each is issued one band late.
    replay, multipliers = Replay(Doubling(risk=0.25, delay=1)), []
    for scores in np.array([(0.5, 2), (1.9, 1.9), (0.9, 0.9), (0.4, 0.4), (3, 3)]):
        multipliers.append(replay.multiplier)
        replay.record(lambda multiplier, scores=scores: np.mean(scores > multiplier))
    assert multipliers == pytest.approx([1, 1, 2, 1, 0.5])


def test_signed_errors_shift_the_interval_on_a_peak():
    assert [10 + bound for bound in signed_bounds(np.array([1, 2, 3]), 0.5)] == [11, 13]


def kept_rates(rule, level, errors, weights):
    return np.array(
        [
            1 - rule.loss(trial[-1] > rule.thresholds(trial[:-1], weights, level), weights, level)
            for trial in np.abs(errors)
        ]
    )


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize("n", [10, 20, 200])
@pytest.mark.parametrize("method", RULES)
def test_each_rule_keeps_its_promise_on_an_8_by_8_grid(method, n, kind):
    rng = np.random.default_rng(n)
    errors = ERRORS[kind](rng, (400, n + 1, 64, 1)) * np.linspace(0.1, 3, 64)[:, None]
    kept = kept_rates(RULES[method], Level(0.1), errors, np.ones((64, 1)))
    sampling_error = 3.3 * max(kept.std(), 0.01) / np.sqrt(len(kept))
    assert kept.mean() >= 0.9 - sampling_error
    if method in ("pointwise", "functional"):  # these two are exact
        assert kept.mean() == pytest.approx(conformal_rank(0.1, n) / (n + 1), abs=sampling_error)


@pytest.mark.parametrize("method", RULES)
def test_promises_hold_by_area_with_channels_on_different_scales(method):
    rng = np.random.default_rng(1)
    errors = (
        rng.standard_normal((400, 31, 20, 2)) * [1e-3, 1e4] * rng.lognormal(size=(400, 31, 1, 2))
    )
    weights = np.repeat(rng.uniform(0.1, 2, (20, 1)), 2, axis=1)
    kept = kept_rates(RULES[method], Level(0.1), errors, weights)
    assert kept.mean() >= 0.9 - 3.3 * kept.std() / 20
    small, large = RULES[method].thresholds(np.abs(errors[0]), weights, Level(0.1)).mean(axis=0)
    assert 1e6 < large / small < 1e8


def test_the_published_uqno_rule_undercovers_with_ten_fields():
    rng = np.random.default_rng(0)
    level, weights, passed = Level(0.1, 0.1), np.ones((1024, 1)), []
    for _ in range(400):
        scores = np.abs(rng.standard_normal((11, 1, 1))) * weights
        passed.append((scores[-1] <= uqno(scores[:-1], level).thresholds).mean() >= 0.9)
    assert np.mean(passed) == pytest.approx(8 / 11, abs=0.07)


def test_confidence_bounds_how_often_a_calibration_set_is_unlucky():
    errors = np.random.default_rng(0).standard_normal((100, 4000))
    for confidence, most_unlucky in ((None, 0.6), (0.9, 0.1)):
        coverage = (
            2 * stats.norm.cdf(thresholds(errors, "pointwise", 0.1, confidence=confidence)) - 1
        )
        assert most_unlucky / 2 < (coverage < 0.9).mean() < most_unlucky


SCORES = arrays(float, (9, 6), elements=st.floats(0, 1e3, width=32) | st.sampled_from([0.0, 1.0]))


@given(SCORES, arrays(int, 6, elements=st.sampled_from([1, 2, 4])), st.integers(11, 60))
def test_weighted_rules_equal_unweighted_ones_on_repeated_points(scores, copies, percent):
    alpha, repeated = Fraction(percent, 100), np.repeat(scores, copies, axis=1)
    pooled = np.sort(repeated, axis=None)[ceil((1 - alpha) * 10 * copies.sum()) - 1]
    needs = np.sort(repeated)[:, ceil((1 - alpha) * copies.sum()) - 1]
    functional = np.sort(needs)[ceil((1 - alpha) * 10) - 1]
    for method, expected in (("pooled", pooled), ("functional", functional)):
        assert thresholds(scores, method, float(alpha), weights=copies)[0] == expected
        assert thresholds(repeated, method, float(alpha))[0] == expected


def test_twenty_million_pooled_scores_give_the_exact_order_statistic():
    scores = np.random.default_rng(0).random((200, 100_000, 1))
    rank = ceil(Fraction(9, 10) * 201 * 100_000)
    found = Pooled().thresholds(scores, np.ones((100_000, 1)), Level(0.1))[0, 0]
    assert np.count_nonzero(scores <= found) == rank
    assert np.count_nonzero(scores < found) == rank - 1


@given(st.floats(-1e6, 1e6), st.floats(1e-9, 1e3), st.floats(1e-6, 1e3))
def test_a_truth_exactly_at_the_threshold_stays_inside(mean, error, scale):
    means, truths = np.full((19, 2), mean), np.full((19, 2), [mean + error, mean - error])
    band = uq.calibrate(means, truths, np.full((19, 2), scale)).band(means, np.full((19, 2), scale))
    assert band.covers(truths).all()


def test_one_huge_score_does_not_cancel_the_simultaneous_shape():
    scores = np.array([[1e12], [1.0], [2.0], [2.0]])
    assert thresholds(scores, "simultaneous", 0.2) == pytest.approx(1e12 / 3 * 1e12)


@pytest.mark.parametrize("method", RULES)
def test_a_wall_with_no_error_and_no_scale_gives_no_nan(method):
    truth = np.random.default_rng(0).standard_normal((30, 3)) * [0, 1, 1]
    scale = np.ones_like(truth) * [0, 1, 1]
    band = uq.calibrate(0 * truth, truth, scale, method, floor=1e-6).band(0 * truth, scale)
    assert np.isfinite(band.width).all()
    assert band.covers(truth)[:, 0].all()


@given(arrays(float, (12, 1, 2, 1), elements=st.floats(-5, 5)), st.integers(1, 11))
def test_draws_reduce_alike_in_any_grouping_far_from_zero(draws, cut):
    class Grouped:
        def draws(self, inputs):
            yield from np.split(draws + 101_325, [cut])

    predicted = uq.MonteCarlo(Grouped()).predict(None)
    np.testing.assert_allclose(predicted.mean - 101_325, draws.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(predicted.scale, draws.std(axis=0), atol=1e-9)
