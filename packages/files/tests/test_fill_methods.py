"""The fillers and their bands, against simulated fields whose values are all known."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter, label
from scipy.signal import lfilter

from uq_core.models import Kernel
from uq_files import fill
from uq_files.filling import trials
from uq_files.filling.hiding import shifted_in_space, shifted_in_time
from uq_files.filling.kriging import Kriging
from uq_files.filling.limits import margin, score_limits
from uq_files.filling.smoothing import Smoother


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    monkeypatch.setattr(trials, "_MOST_TRIALS", 3)


def network(steps, stations, seed=0):
    """A common swing with a memory, and a smaller one of each station's own."""
    rng = np.random.default_rng(seed)
    shocks = rng.standard_normal((steps, 1)) + 0.3 * rng.standard_normal((steps, stations))
    values = lfilter([1], [1, -0.9], shocks, axis=0) + rng.normal(0, 3, stations)
    times = pd.date_range("2024-01-01", periods=steps, freq="h")
    return xr.DataArray(values, {"time": times}, ("time", "station"), name="T")


def outages(shape, count, seed=0):
    rng = np.random.default_rng(seed)
    gaps = np.zeros(shape, bool)
    for _ in range(count):
        start = rng.integers(shape[0])
        gaps[start : start + rng.integers(1, 8), rng.integers(shape[1])] = True
    return gaps


def smooth(shape, widths, seed):
    field = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), widths, mode="wrap")
    return field / field.std()


def error_and_coverage(band, truth):
    truth = np.reshape(truth, band.mean.shape)
    return np.abs(band.mean - truth)[band.filled].mean(), band.covers(truth)[band.filled].mean()


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_the_smoother_agrees_with_dense_conditioning(share):
    rng = np.random.default_rng(0)
    steps, points = 60, 4
    taps = 0.2 * rng.standard_normal((3, points, points))
    taps[0] += np.eye(points)
    values = rng.standard_normal((steps, points))
    gaps = rng.random(values.shape) < share
    gaps[[0, 30, 31, 32, -1]] = True
    whitening = sum(np.kron(np.eye(steps, k=-lag), tap) for lag, tap in enumerate(taps))
    whitening[: 2 * points] *= 0.1
    precision = (whitening.T @ whitening)[gaps.ravel()]
    covariance = np.linalg.inv(precision[:, gaps.ravel()])

    smoother = Smoother(taps, np.where(gaps, np.nan, values))

    expected = -covariance @ precision[:, ~gaps.ravel()] @ values[~gaps]
    np.testing.assert_allclose(smoother.mean(), expected, atol=1e-7)
    np.testing.assert_allclose(smoother.deviations(), np.sqrt(np.diag(covariance)), rtol=1e-7)
    draws = np.array([smoother.draw(rng) for _ in range(400)])
    np.testing.assert_allclose(draws.std(axis=0), smoother.deviations(), rtol=0.2)


def test_kriging_from_coarse_to_fine_is_close_to_exact_kriging():
    rng = np.random.default_rng(0)
    places = rng.uniform(-1, 1, (500, 2))
    kernel = Kernel.prior(2, 2)[0]
    covariance = kernel.among(places)
    values = np.linalg.cholesky(covariance) @ rng.standard_normal(500)
    known = np.hypot(*places.T) > 0.5
    exact = covariance[~known][:, known] @ np.linalg.solve(
        covariance[known][:, known], values[known]
    )

    filled = np.where(known, values, np.nan)
    Kriging(kernel, places, known, 16).fill(filled)

    # The two errors add in squares, so a 0.3 of 0.3 is under 5% more than the least error.
    assert np.abs(filled[~known] - exact).mean() < 0.3 * np.abs(values[~known] - exact).mean()


def test_hidden_readings_have_the_shapes_of_the_gaps_in_a_record():
    gaps = np.zeros((3000, 5), bool)
    gaps[100:400, 2] = True
    for hidden in islice(shifted_in_time(gaps, ~gaps, None), 3):
        assert hidden.sum(axis=0).tolist() == [0, 0, 300, 0, 0]
        assert label(hidden)[1] == 1
        assert not (hidden & gaps).any()


def test_one_small_hole_in_an_image_is_copied_to_many_places():
    ticks = np.linspace(-1, 1, 80)
    positions = np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1).reshape(-1, 2)
    gaps = np.zeros((80, 80), bool)
    gaps[40:43, 40:43] = True
    hidden = next(shifted_in_space(gaps.ravel(), ~gaps.reshape(1, -1), positions))
    sizes = np.bincount(label(hidden.reshape(80, 80))[0].ravel())[1:]
    assert len(sizes) > 30
    assert np.median(sizes) == 9


def test_easy_gaps_do_not_take_the_limits_of_hard_ones():
    rng = np.random.default_rng(0)
    spreads = rng.uniform(0, 1, 20_000)
    scores = rng.standard_normal(20_000) * np.where(spreads < 0.6, 1, 5)
    limits = score_limits(scores, spreads, np.linspace(0, 1, 100), 0.05)
    np.testing.assert_allclose(limits[:, [0, -1]], [[-1.96, -9.8], [1.96, 9.8]], rtol=0.07)


def test_only_regions_that_differ_call_for_a_margin():
    rng = np.random.default_rng(0)
    regions = np.repeat(np.arange(30), 500)
    scores = rng.standard_normal(len(regions))
    assert margin(scores, regions, 0.05) < 1.02
    assert margin(scores * rng.lognormal(0, 0.3, 30)[regions], regions, 0.05) > 1.08


def test_a_network_is_filled_from_its_other_stations_and_both_sides_in_time():
    truth = network(2500, 6)
    gaps = outages(truth.shape, 600)
    band = fill(truth.where(~gaps), alpha=0.1)
    error, coverage = error_and_coverage(band, truth.values)
    # The other stations alone leave 0.6, and a straight line in time 0.9.
    assert error < 0.4
    assert 0.87 < coverage < 0.94
    assert band.promised.all()
    assert "90% of the filled values" in band.guarantee


def test_bands_widen_with_the_level_of_a_skewed_field():
    truth = np.exp(0.3 * network(1500, 4))
    band = fill(truth.where(~outages(truth.shape, 250)), lower_bound=0)
    widths = band.width[band.filled]
    high = band.mean[band.filled] > np.median(band.mean[band.filled])
    assert widths[high].mean() > 1.5 * widths[~high].mean()
    assert 0.92 < error_and_coverage(band, truth.values)[1] < 0.99
    assert band.lower.min() >= 0


def test_bands_hold_on_pure_noise_which_a_model_that_saw_the_hidden_values_would_fit():
    rng = np.random.default_rng(0)
    truth = xr.DataArray(rng.standard_normal((90, 40)), dims=("time", "station"))
    band = fill(truth.where(rng.random(truth.shape) > 0.2), alpha=0.1)
    assert 0.86 < error_and_coverage(band, truth.values)[1] < 0.96


def test_bands_hold_where_the_fit_to_all_readings_is_far_surer_than_the_trials_fits():
    truth = smooth((300, 60), (0, 3), seed=0) + 0.02 * smooth((300, 60), 0, seed=1)
    gaps = np.random.default_rng(2).random(truth.shape) < 0.3
    band = fill(xr.DataArray(np.where(gaps, np.nan, truth), dims=("time", "station")))
    assert error_and_coverage(band, truth)[1] > 0.935


def test_bands_hold_where_the_trials_alone_would_choose_another_shrinkage():
    swing, level = (smooth((300, 1), (2, 0), seed) for seed in (10, 20))
    waves = lfilter([1], [1, -0.7], smooth((300, 150), (0, 2), seed=1), axis=0)
    truth = waves * np.exp(0.3 * swing) + 2 * level
    gaps = (np.random.default_rng(1).random((30, 150)) < 0.1).repeat(10, axis=0)
    band = fill(xr.DataArray(np.where(gaps, np.nan, truth), dims=("time", "station")))
    assert error_and_coverage(band, truth)[1] > 0.95


def test_gaps_shorter_than_any_trial_can_make_get_no_narrower_band():
    truth = smooth((500, 5), (4, 1), seed=0) + 0.05 * smooth((500, 5), 0, seed=1)
    values = truth.copy()
    values[::2] = np.nan
    band = fill(xr.DataArray(values, dims=("time", "station")))
    assert error_and_coverage(band, truth)[1] > 0.88


def test_the_holes_of_an_image_are_filled():
    noise = 0.05 * np.random.default_rng(2).standard_normal((40, 40))
    truth = xr.DataArray(smooth((40, 40), 3, seed=0) + noise, dims=("y", "x"))
    band = fill(truth.where(smooth((40, 40), 1, seed=1) < 0.7))
    error, coverage = error_and_coverage(band, truth.values)
    assert band.mean.shape == (1, 40, 40)
    assert error < 0.13
    assert 0.91 < coverage <= 0.995


@pytest.mark.parametrize("placed", [True, False])
def test_a_grid_with_time_is_filled_and_its_land_stays_masked(placed):
    shape = (24, 14, 14)
    values = smooth(shape, (1.5, 2, 2), seed=0) + smooth(shape[1:], 0, seed=1)
    values[:, :3, :3] = np.nan
    gaps = smooth(shape, (0, 1, 1), seed=2) > 1
    gaps[10] = True
    truth = xr.DataArray(values, dims=("time", "y", "x"))
    if not placed:
        names = {"station": [f"S{at}" for at in range(196)]}
        truth = xr.DataArray(values.reshape(24, -1), names, ("time", "station"))
    band = fill(truth.where(~gaps.reshape(truth.shape)))
    error, coverage = error_and_coverage(band, values)
    assert error < 0.12
    assert coverage > 0.9
    assert band.masked.sum() == 9 and not band.promised[:, band.masked].any()
    assert np.isnan(band.mean).sum() == 9 * 24


def test_a_gap_far_beyond_all_readings_is_outside_the_promise():
    ticks = np.concatenate([np.arange(150.0), [900.0]])
    values = np.sin(ticks / 9) + 0.1 * np.random.default_rng(0).standard_normal(151)
    values[5:140:7] = values[-1] = np.nan
    band = fill(xr.DataArray(values, {"x": ticks}, ("x",)), alpha=0.2)
    assert np.flatnonzero(~band.promised).tolist() == [150]
    assert band.guarantee.startswith("NO GUARANTEE for the values that are marked")
    assert band.decide(1e6)[0, -2:].tolist() == [-1, 0]
    assert "further from readings" in band.reasons[0]


def test_steps_that_are_not_learnt_from_change_no_gap_far_from_them():
    truth = network(600, 3)
    gappy = truth.where(~outages(truth.shape, 80))
    learning = np.arange(600) < 400
    changed = gappy.copy()
    changed[400:] = 5 * changed[400:] + 7
    first, second = (fill(data, learn_from=learning) for data in (gappy, changed))
    np.testing.assert_allclose(first.upper[:350], second.upper[:350], atol=1e-4)
    assert not np.allclose(first.upper[400:], second.upper[400:])


def test_gaps_shorter_than_any_trial_can_make_are_not_promised():
    values = np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=0)
    values[1:-1:2] = np.nan
    band = fill(xr.DataArray(values, dims=("time", "station")))
    assert band.filled.sum() == 297 and not band.promised[band.filled].any()
