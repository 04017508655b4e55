"""CV+, against the formulas of Barber et al. and against simulation."""

import numpy as np
import pytest

from uq_core.conformal.crossing import Margin, proved_rate
from uq_core.conformal.designs.bands import DesignBands
from uq_core.conformal.designs.trial import Trial, extremes
from uq_core.conformal.level import Level
from uq_core.conformal.ranks import conformal_rank
from uq_core.conformal.score import PredictiveDistribution
from uq_core.plugins.registry import discover


def limits_of(margin, means, scales):
    return margin.limits(list(map(PredictiveDistribution, means, scales)))


@pytest.mark.parametrize(("count", "alpha"), [(19, 0.05), (60, 0.1), (149, 0.18)])
def test_one_value_a_sample_gives_the_papers_interval(count, alpha):
    rng = np.random.default_rng(count)
    scores = rng.exponential(size=count)
    folds = np.arange(count) % 5
    mean, scale = rng.normal(size=5), rng.uniform(1, 2, 5)
    margin = Margin.crossed(scores[:, None, None], folds, 5, alpha)
    limits = np.ravel(limits_of(margin, mean[:, None, None], scale[:, None, None]))
    rank = conformal_rank(alpha, count)
    lower = np.sort(mean[folds] - scores * scale[folds])[count - rank]
    upper = np.sort(mean[folds] + scores * scale[folds])[rank - 1]
    np.testing.assert_allclose(limits, [lower, upper])


@pytest.mark.parametrize("seed", range(5))
def test_thinning_many_scores_only_widens_and_by_little(seed):
    rng = np.random.default_rng(seed)
    scores = np.abs(rng.normal(size=(40, 300, 1)))
    folds = np.arange(40) % 5
    mean = rng.normal(0, 0.5, (5, 1, 1))
    upper = limits_of(Margin.crossed(scores, folds, 5, 0.1), mean, np.ones_like(mean))[1].item()
    beyond = np.mean(mean[folds] + scores > upper)
    allowed = (0.1 * 41 - 1) / 40
    assert 0.9 * allowed < beyond <= allowed


def test_the_proved_rate_is_that_of_the_theorem():
    assert proved_rate(0.1, 60, 5) == pytest.approx(0.8 - 1.6 / 13)
    assert proved_rate(0.1, 60, 60) == pytest.approx(0.8)  # jackknife+


def test_peaks_are_covered_over_many_studies_of_sixty():
    rng = np.random.default_rng(0)
    held = []
    for _ in range(400):
        inputs = rng.normal(size=(160, 12))
        peaks = inputs.sum(axis=1) + rng.standard_t(3, 160)
        folds = np.arange(60) % 5
        fits = (np.linalg.lstsq(inputs[:60][folds != k], peaks[:60][folds != k]) for k in range(5))
        means = np.array([inputs @ fit[0] for fit in fits])
        scores = np.abs(peaks[:60] - means[folds, np.arange(60)])
        margin = Margin.crossed(scores[:, None, None], folds, 5, 0.1)
        lower, upper = limits_of(margin, means[:, 60:, None], np.ones((5, 100, 1)))
        held.append(np.mean((lower[:, 0] <= peaks[60:]) & (peaks[60:] <= upper[:, 0])))
    assert 0.89 < np.mean(held) < 0.93


def test_a_band_holds_at_hot_spots_whose_errors_the_scale_does_not_see():
    rng = np.random.default_rng(0)

    def design():
        mean = rng.exponential(size=(rng.integers(500, 3000), 1))
        errors = rng.normal(size=mean.shape) * np.where(extremes(mean)[0], 10, 1)
        return mean + errors, mean, np.ones_like(mean)

    trials = [
        Trial.of(0, *own, *np.ones((2, len(own[0])))) for own in (design() for _ in range(100))
    ]
    bands = DesignBands.fit(trials, discover().method("pooled", Level(0.1)), crossed=False)
    shares = []
    for truth, mean, scale in (design() for _ in range(200)):
        lower, upper = bands.limits(mean[None], scale[None], extremes(mean))
        inside = (lower <= truth) & (truth <= upper)
        shares.append([inside.mean(), inside[extremes(mean)[0]].mean()])
    np.testing.assert_allclose(np.mean(shares, axis=0), [0.915, 0.91], atol=0.02)
