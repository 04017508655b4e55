"""The rules that place sensors, against exhaustive search and direct formulas."""

from itertools import combinations

import numpy as np
import pytest
import scipy.linalg

from uq_files.placing.pivoting import pivots
from uq_files.placing.variance import Covariances, exchanged, greedy, surviving


def problem(seed, points=9, channels=1, noise=0.05):
    rng = np.random.default_rng(seed)
    causes = rng.standard_normal((200, 4)) * [3, 2, 1, 0.5]
    readings = np.tensordot(causes, rng.standard_normal((4, points, channels)), 1)
    return readings, causes, rng.uniform(0.5, 2, (points, channels)) * noise


def variance_left(readings, field, noise, layout):
    read = readings[:, list(layout)].reshape(len(field), -1)
    joint, count = np.cov(np.hstack([read, field]).T, bias=True), read.shape[1]
    own, cross = joint[:count, :count] + np.diag(noise[list(layout)].ravel()), joint[:count, count:]
    return np.trace(joint[count:, count:] - cross.T @ np.linalg.solve(own, cross))


@pytest.mark.parametrize("channels", [1, 2])
def test_the_variance_with_each_further_sensor_is_that_of_gaussian_conditioning(channels):
    data = problem(0, channels=channels)
    left = Covariances(*data).given([4]).given([1, 7]).with_each()
    expected = [
        np.inf if at in (4, 1, 7) else variance_left(*data, [4, 1, 7, at]) for at in range(9)
    ]
    np.testing.assert_allclose(left, expected, rtol=1e-7)


@pytest.mark.parametrize("noise", [0.05, 1e-8])
@pytest.mark.parametrize("channels", [1, 2])
def test_the_variance_with_a_sensor_moved_is_that_of_gaussian_conditioning(channels, noise):
    data = problem(1, channels=channels, noise=noise)
    moved = Covariances(*data).given([4]).replacing([1, 7])
    for slot, rest in enumerate(([4, 7], [4, 1])):
        expected = [np.inf if at in rest else variance_left(*data, [*rest, at]) for at in range(9)]
        np.testing.assert_allclose(moved(slot), expected, rtol=1e-7, atol=1e-8)


def test_the_error_on_other_samples_allows_for_noise_as_a_simulation_does():
    readings, field, noise = problem(0, noise=2.0)
    prior, at = Covariances(readings[:100], field[:100], noise), [0, 3]
    rng, repeats = np.random.default_rng(1), 400
    read, wanted = np.tile(readings[:, at, 0], (repeats, 1)), np.tile(field, (repeats, 1))
    read = np.c_[np.ones(len(read)), read + np.sqrt(noise[at, 0]) * rng.standard_normal(read.shape)]
    first = np.arange(len(read)) % 200 < 100
    weights = np.linalg.lstsq(read[first], wanted[first])[0]
    simulated = ((read[~first] @ weights - wanted[~first]) ** 2).sum() / repeats
    assert prior.error(at, readings[100:], field[100:]) == pytest.approx(simulated, rel=0.02)


def test_moving_sensors_mostly_turns_a_greedy_layout_into_the_best_of_all():
    ratios = []
    for seed in range(12):
        data = problem(seed)
        prior, best = (
            Covariances(*data),
            min(variance_left(*data, at) for at in combinations(range(9), 3)),
        )
        first = greedy(prior, [], 3)
        ratios.append(
            [variance_left(*data, at) / best for at in (first, exchanged(prior, first, 0))]
        )
    before, after = np.transpose(ratios)
    assert (after <= before).all()
    assert np.isclose(before, 1).sum() < 10 <= np.isclose(after, 1).sum()


def test_a_layout_that_must_survive_a_loss_is_close_to_the_best_of_all():
    ratios = []
    for seed in range(6):
        data = problem(seed, points=8)

        def worst(layout, data=data):
            return max(variance_left(*data, rest) for rest in combinations(layout, 3))

        prior, layouts = Covariances(*data), combinations(range(1, 8), 3)
        plain = exchanged(prior, greedy(prior, [0], 4), 1)
        robust, best = surviving(prior, plain, 1), min(worst((0, *at)) for at in layouts)
        assert robust[0] == 0
        assert len(set(robust)) == 4
        ratios.append([worst(plain) / best, worst(robust) / best])
    plain, robust = np.mean(ratios, axis=0)
    assert robust < 1.1 < plain


def test_pivots_are_those_of_lapack_and_go_on_from_kept_points():
    modes = np.random.default_rng(0).standard_normal((5, 30, 1))
    expected = scipy.linalg.qr(modes[..., 0], pivoting=True)[2][:5].tolist()
    assert pivots(modes, [], 5) == expected
    assert pivots(modes, expected[:2], 5) == expected
    assert len(set(pivots(modes, list(range(6)), 14))) == 14
