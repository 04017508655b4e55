"""Kriging, against dense algebra, closed forms and simulation."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_t

from uq_core.conformal.ranks import conformal_rank
from uq_core.conformal.sites import site_threshold
from uq_core.data.geometry import Quantity
from uq_core.data.network import Places, Reports
from uq_core.models.kriging.conditioning import ExactKriging, NeighbourKriging
from uq_core.models.kriging.frame import EARTH_RADIUS, Frame
from uq_core.models.kriging.kernel import Kernel
from uq_core.models.kriging.likelihood import PRIOR_READINGS, Group, likeliest, misfit
from uq_core.models.kriging.power import Power
from uq_core.models.kriging.process import Conditioned, Lasting, Process


def some_kernel(rng, axes=2, features=3):
    prior = Kernel.prior(axes, features)[0].parameters
    return Kernel(prior + 0.3 * rng.normal(size=len(prior)), axes)


def with_gaps(rng, share, shape=(6, 12)):
    values = rng.normal(size=shape)
    values[:, 2:][rng.random((shape[0], shape[1] - 2)) < share] = np.nan
    return values


@pytest.mark.parametrize("share", [0.2, 0.85])
def test_each_step_is_kriged_from_its_own_sites(share):
    rng = np.random.default_rng(0)
    kernel = some_kernel(rng)
    sites, places = rng.normal(size=(2, 12, 3))
    values = with_gaps(rng, share)
    kriging = ExactKriging(kernel, sites, values, np.zeros(12))
    for step, own in enumerate(values):
        first, *others = known = np.flatnonzero(~np.isnan(own))
        for given, wanted, found in (
            (known, places, [part[step] for part in kriging.at(places)]),
            (others, sites[[first]], [part[step, first] for part in kriging.left_out()]),
        ):
            cross = kernel.between(sites[given], wanted)
            weights = np.linalg.solve(kernel.among(sites[given]), cross)
            variance = kernel.variance(wanted) - (weights * cross).sum(axis=0)
            np.testing.assert_allclose(
                np.ravel(found), np.ravel([own[given] @ weights, variance]), 1e-6
            )


@pytest.mark.parametrize(("axes", "share"), [(1, 0.2), (2, 0.85), (3, 0.2)])
def test_the_likelihood_is_student_s_and_its_gradient_is_right(axes, share):
    rng = np.random.default_rng(axes)
    group = Group(rng.normal(size=(12, axes + 1)), with_gaps(rng, share))
    kernels = [some_kernel(rng, axes, axes + 1) for _ in range(2)]

    def reference(kernel):
        total = 0
        for own in group.values:
            known = ~np.isnan(own)
            law = multivariate_t(shape=kernel.among(group.places[known]), df=PRIOR_READINGS)
            total -= law.logpdf(own[known])
        return total

    ours = np.diff([misfit(kernel, group)[0] for kernel in kernels])
    np.testing.assert_allclose(ours, np.diff([reference(kernel) for kernel in kernels]))
    start = kernels[0].parameters
    numeric = approx_fprime(start, lambda at: misfit(Kernel(at, axes), group)[0], 1e-6)
    np.testing.assert_allclose(misfit(kernels[0], group)[1], numeric, atol=1e-4)


def test_a_fit_finds_a_field_that_is_stretched_along_a_diagonal():
    rng = np.random.default_rng(0)
    sites = rng.normal(size=(80, 2))
    turned = sites @ np.array([[0.5, 2], [0.5, -2]])
    covariance = np.exp(-np.linalg.norm(turned[:, None] - turned, axis=2))
    values = rng.multivariate_normal(np.zeros(80), covariance, 200)
    kernel = likeliest([Group(sites, values)], 2)
    points = np.array([[0, 0], [0.2, 0.2], [0.2, -0.2]])
    own, along, across = kernel.between(points[:1], points)[0]
    assert (own - across) / (own - along) == pytest.approx(np.expm1(-0.8) / np.expm1(-0.2), 0.15)


def test_a_band_that_fits_lone_pixels_also_fits_the_edge_of_a_hole():
    """The image is blurred from pixel to pixel, and rough over its extent."""
    rng = np.random.default_rng(0)
    pixel = 0.006
    rows, columns = np.indices((10, 10)).reshape(2, -1)
    patch = pixel * np.column_stack([rows, columns])

    def drawn(sites, count):
        away = np.linalg.norm(sites[:, None] - sites, axis=2)
        blurred = 0.1 * np.exp(-0.5 * (away / pixel) ** 2) + 1e-3 * np.eye(len(sites))
        return rng.multivariate_normal(0 * away[0], 0.9 * np.exp(-2 * away) + blurred, count)

    spread = rng.normal(size=(100, 2))
    kernel = likeliest([Group(own, drawn(own, 8)) for own in (patch, spread)], 2)
    images = drawn(patch, 1000)

    def scores(known, wanted):
        kriging = ExactKriging(kernel, patch[known], images[:, known], np.zeros(known.sum()))
        mean, variance = kriging.at(patch[wanted])
        return np.abs(images[:, wanted] - mean) / np.sqrt(variance)

    lone = (rows % 3 == 2) & (columns % 3 == 2)
    threshold = np.quantile(scores(~lone, lone), 0.95)
    assert np.mean(scores(rows < 6, rows == 6) <= threshold) > 0.92


def test_neighbours_give_nearly_the_exact_answer_in_any_order():
    rng = np.random.default_rng(0)
    kernel = Kernel.prior(2, 2)[0]
    sites = rng.normal(size=(700, 2))
    places = rng.normal(size=(100, 2))
    values = rng.multivariate_normal(np.zeros(700), kernel.among(sites) - 100, 1)
    exact = ExactKriging(kernel, sites, values, np.zeros(700))
    near = NeighbourKriging(kernel, sites, values, np.zeros(700))
    for ours, theirs in ((near.at(places), exact.at(places)), (near.left_out(), exact.left_out())):
        assert np.sqrt(np.mean((ours.mean - theirs.mean) ** 2 / theirs.variance)) < 0.1
        np.testing.assert_allclose(ours.variance, theirs.variance, rtol=0.1)
    reversed_ = NeighbourKriging(kernel, sites[::-1], values[:, ::-1], np.zeros(700))
    np.testing.assert_allclose(reversed_.at(places).mean, near.at(places).mean, atol=1e-8)


def test_a_new_station_tells_of_the_lasting_part_as_one_joint_process_would():
    rng = np.random.default_rng(0)
    passing, staying = some_kernel(rng, 2, 2), some_kernel(rng, 2, 2)
    old, new, places = np.split(rng.normal(size=(20, 2)), [10, 14])
    means = rng.normal(size=10)
    lasting = Lasting(staying, 1.0, np.arange(10), old, means, np.zeros(10))
    process = Process(passing, 1.0, np.empty(0), np.zeros(11), lasting)
    sites = np.vstack([old, new])
    stations = Places(sites[None], np.empty((1, 14, 0)), np.r_[:10, [-1] * 4])
    readings = rng.normal(size=14)
    ours = Conditioned(process, Reports(readings[None], stations)).at(Places.standing(places))
    # The ten means are observed, and so are the fourteen sums of both parts.
    both = np.vstack([old, sites])
    is_reading = np.arange(24) >= 10
    station = np.r_[:10, :14]
    covariance = staying.between(both, both) + staying.nugget * (station[:, None] == station)
    covariance += np.outer(is_reading, is_reading) * passing.among(both)
    cross = staying.between(both, places) + is_reading[:, None] * passing.between(both, places)
    weights = np.linalg.solve(covariance, cross)
    variance = staying.variance(places) + passing.variance(places) - (weights * cross).sum(axis=0)
    np.testing.assert_allclose(ours.mean[0], np.r_[means, readings] @ weights, atol=2e-3)
    np.testing.assert_allclose(ours.variance[0], variance, rtol=1e-6)


@pytest.mark.parametrize(
    ("first", "second", "degrees"), [((179.5, 0), (-179.5, 0), 1), ((0, 89), (180, 89), 2)]
)
def test_distances_cross_the_date_line_and_the_pole(first, second, degrees):
    columns = np.array([first, second, (10, 20)], dtype=float)[:, ::-1]
    frame = Frame.fit(columns, [Quantity("lat"), Quantity("lon")])
    ours = np.linalg.norm(np.subtract(*frame.positions(columns[:2]))) * frame.spread[0]
    assert ours == pytest.approx(2 * EARTH_RADIUS * np.sin(np.radians(degrees) / 2))


@pytest.mark.parametrize("exponent", [1, 0.5, 0])
def test_a_power_is_undone_and_gives_the_mean_of_its_law(exponent):
    power = Power(exponent, 2.0)
    values = np.linspace(-50, 50, 11)
    np.testing.assert_allclose(power.inverse(power.forward(values)), values, atol=1e-12)
    drawn = power.inverse(np.random.default_rng(0).normal(3, 0.5, 400_000))
    assert power.mean(np.array([3.0]), np.array([0.5]))[0] == pytest.approx(drawn.mean(), 0.005)


@pytest.mark.parametrize(("sites", "alpha"), [(19, 0.05), (149, 0.18), (200, 0.05)])
def test_one_survey_takes_the_conformal_rank(sites, alpha):
    scores = np.random.default_rng(0).random((1, sites))
    assert site_threshold(scores, alpha) == np.sort(scores[0])[conformal_rank(alpha, sites) - 1]


def test_a_new_site_is_covered_on_average_though_sites_differ():
    rng = np.random.default_rng(0)
    missed = []
    for _ in range(600):
        scores = np.abs(rng.normal(size=21) + rng.normal(size=(50, 21)))
        scores[rng.random((50, 21)) < rng.random(21) * 0.8] = np.nan
        own = scores[:, 0][~np.isnan(scores[:, 0])]
        missed.append(np.mean(own > site_threshold(scores[:, 1:], 0.1)))
    assert 0.06 < np.mean(missed) < 0.11
