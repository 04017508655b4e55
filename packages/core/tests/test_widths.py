"""Bands that follow the case: loads, skew, bounds, sparse fields and gaps."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from toy_worlds import POINTS, X, independent, trained_on

import uq_core as uq
from uq_core.predictors.width_fitting import independent_draws

pytestmark = pytest.mark.filterwarnings("ignore::uq_core.NoBandWarning")
CALIBRATORS = ["pointwise", "pooled", "functional", "simultaneous"]


def tried(world, out, count=2400, **settings):
    """Return the sensor, its band on new samples, and those samples' fields."""
    sensor = uq.load(
        trained_on(independent(*world(np.random.default_rng(0), count)), out, **settings).path
    )
    inputs, fields = world(np.random.default_rng(1), 2000)
    return sensor, sensor.predict(inputs[:, None]), fields


def proportional(rng, count):
    shapes = 1 + 0.2 * rng.standard_normal((count, 3)) @ [X, np.sin(3 * X), 0.3 * np.cos(9 * X)]
    fields = 10 ** rng.uniform(0, 3, (count, 1)) * shapes
    return fields[:, [5, 30]], fields * (1 + 0.01 * rng.standard_normal(fields.shape))


def exponential(rng, count):
    inputs = rng.uniform(-1, 1, (count, 2))
    return inputs, np.exp(inputs @ [3 + X, X] + 0.05 * rng.standard_normal((count, POINTS)))


def noisier_when_large(rng, count):
    load = rng.uniform(1, 8, (count, 1))
    return load, load * (1 + X + 0.02 * rng.standard_normal((count, POINTS)))


@pytest.mark.parametrize("world", [proportional, exponential, noisier_when_large])
def test_small_and_large_loads_are_covered_alike(world, tmp_path):
    sensor, band, fields = tried(world, tmp_path)
    fifths = np.array_split(np.argsort(fields.max(axis=1)), 5)
    shares = [band.covers(fields)[fifth].mean() for fifth in fifths]
    assert shares == pytest.approx([0.95] * 5, abs=0.03)
    assert np.median(band.width[fifths[0]] / fields[fifths[0]]) < 0.35
    assert sensor.metrics["coverage_by_load"] == pytest.approx([0.95] * 5, abs=0.05)


def test_the_paper_preset_keeps_a_symmetric_band_of_one_width(tmp_path):
    _, band, _ = tried(noisier_when_large, tmp_path, 400, preset="paper")
    np.testing.assert_allclose(band.upper - band.mean, band.mean - band.lower, rtol=1e-6)
    assert np.ptp(band.width, axis=0).max() < 1e-9


def test_skewed_errors_get_unequal_sides_near_the_true_quantiles(tmp_path):
    def skewed(rng, count):
        inputs = rng.standard_normal((count, 1))
        return inputs, 10 * inputs * (1 + X) + rng.exponential(size=(count, POINTS)) - 1

    _, band, _ = tried(skewed, tmp_path)
    sides = np.mean(band.lower - band.mean), np.mean(band.upper - band.mean)
    assert sides == pytest.approx(stats.expon.ppf([0.025, 0.975]) - 1, rel=0.2)


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_a_record_is_worth_the_effective_sample_size_of_its_errors(memory):
    noise = np.random.default_rng(0).standard_normal((4000, 200))
    errors = lfilter([1], [1, -memory], noise, axis=0)
    assert independent_draws(errors) == pytest.approx(4000 * (1 - memory) / (1 + memory), rel=0.1)


def snow(rng, count):
    inputs = rng.standard_normal((count, 1))
    return inputs, np.maximum(0, inputs + X + 0.3 * rng.standard_normal((count, POINTS)))


def test_limits_stop_at_a_bound_on_which_the_data_sits(tmp_path):
    sensor, band, fields = tried(snow, tmp_path, 800)
    assert band.lower[band.within_promise].min() == 0
    assert band.within_promise.mean() >= 0.999
    assert band.covers(fields).mean() >= 0.935
    assert sensor.predict(np.array([[[-2.5]]]), quantities=["minimum"]).lower >= 0


def test_stated_bounds_are_kept_and_checked(tmp_path):
    inputs, fields = snow(np.random.default_rng(0), 400)
    fields = np.tanh(fields)
    sensor = trained_on(independent(inputs, fields, {"upper_bound": 1}), tmp_path / "a")
    assert sensor.predict(inputs[:, None]).upper.max() == 1
    with pytest.raises(uq.InputError, match=r"upper_bound is 0\.5, but the fields reach"):
        trained_on(independent(inputs, fields, {"upper_bound": 0.5}), tmp_path / "b")


def bumps(rng, count):
    centre = rng.normal(0.5, 0.1, (count, 1))
    return centre, np.maximum(0, 1 - 12 * np.abs(X - centre))


def test_a_simultaneous_band_on_a_sparse_field_is_of_the_field_s_own_size(tmp_path):
    _, band, fields = tried(bumps, tmp_path, 300, calibrator="simultaneous")
    assert band.width.mean() < 4
    assert band.covers(fields).all(axis=1).mean() > 0.88
    band = uq.calibrate(0 * fields[:40], fields[:40], method="simultaneous").band(0 * fields)
    assert band.width.mean() < 20


def test_points_that_start_to_vary_count_in_the_reported_coverage(tmp_path):
    inputs, fields = noisier_when_large(np.random.default_rng(0), 400)
    fields[:340, 20:] = 0
    assert trained_on(independent(inputs, fields), tmp_path).metrics["coverage"] < 0.52


@pytest.mark.parametrize("method", CALIBRATORS)
def test_a_channel_of_weight_zero_is_still_calibrated(method):
    truth = np.random.default_rng(0).standard_normal((2, 400, 30, 2))
    calibration = uq.calibrate(0 * truth[0], truth[0], None, method, weights=[1, 0], channel_axis=2)
    assert calibration.band(0 * truth[1]).covers(truth[1])[..., 1].mean() > 0.93


def test_an_infinite_scale_is_refused():
    with pytest.raises(uq.InputError, match="infinity"):
        uq.calibrate(np.zeros((30, 2)), np.ones((30, 2)), [1, np.inf])


def test_the_labels_of_tables_are_never_ignored(tmp_path):
    truth = pd.DataFrame(
        np.random.default_rng(0).normal(size=(50, 2)) * [1, 99], columns=["T", "p"]
    )
    mean = 0.9 * truth
    uq.calibrate(mean, truth, truth.std()).save(tmp_path / "saved")
    calibration, scale = uq.load_calibration(tmp_path / "saved"), truth.std()
    plain = uq.calibrate(mean.to_numpy(), truth.to_numpy(), scale.to_numpy())
    np.testing.assert_array_equal(
        calibration.band(mean, scale).upper, plain.band(mean.to_numpy(), scale.to_numpy()).upper
    )
    for attempt in (
        lambda: uq.calibrate(mean, truth[::-1]),
        lambda: uq.calibrate(mean["T"], truth["T"][::-1]),
        lambda: uq.calibrate(mean, truth[["p", "T"]]),
        lambda: calibration.band(mean[["p", "T"]], scale),
        lambda: calibration.band(mean, scale[::-1]),
        lambda: calibration.band(mean, scale).covers(truth[["p", "T"]]),
    ):
        with pytest.raises(uq.InputError, match="same order"):
            attempt()


def smooth(rng, count):
    modes = rng.standard_normal((count, 3))
    fields = 20 + modes @ [np.ones(POINTS), X, 0.2 * np.sin(7 * X)]
    return modes[:, :2], fields + 0.1 * rng.standard_normal(fields.shape)


@pytest.mark.parametrize("calibrator", CALIBRATORS)
def test_fields_with_gaps_train_and_keep_the_promise_on_observed_values(calibrator, tmp_path):
    def clouded(rng, count):
        inputs, fields = smooth(rng, count)
        chance = np.where(X == 0, 0.98, 0.3)
        return inputs, np.where(rng.random(fields.shape) < chance, np.nan, fields)

    sensor, band, fields = tried(clouded, tmp_path, 1200, calibrator=calibrator, alpha=0.1)
    observed = ~np.isnan(fields)
    shares = (band.covers(fields) & observed).sum(axis=1) / observed.sum(axis=1)
    rate = {"functional": shares >= 0.9, "simultaneous": shares == 1}.get(calibrator, shares).mean()
    assert 0.85 < rate < 0.96
    # The third mode and the noise are all that the inputs cannot tell.
    assert sensor.metrics["rmse"] == pytest.approx(
        np.hypot(0.1, 0.2 * np.sin(7 * X).std()), rel=0.12
    )
    assert ("1 points have too few" in sensor.guarantee) == (calibrator == "pointwise")
