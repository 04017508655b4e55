"""`uq.calibrate` with ensembles, quantiles, dates, groups and rollouts."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.conformal import Basis

METHODS = ["pointwise", "pooled", "functional", "simultaneous"]


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # it is slow


def ensemble(count, points=6, seed=0):
    """Twelve members, which spread a third as much as they should, and the truth."""
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.standard_normal((count, points, 1)))
    draws = sizes * rng.standard_normal((count, points, 13))
    return draws[..., 1:] / 3, draws[..., 0]


def quantiles(count, points=5, seed=0):
    """They are too wide at some points and too narrow at others, and sometimes cross."""
    rng = np.random.default_rng(seed)
    centre = rng.standard_normal((count, points))
    half = np.linspace(0.2, 3, points) + 0.2 * rng.standard_normal((count, points))
    return centre - half, centre + half, centre + rng.standard_normal((count, points))


def rollouts(count, seed=0):
    """Truths of (trajectories, 8 steps, 3 points) that walk away from a prediction of 0."""
    return np.random.default_rng(seed).standard_normal((count, 8, 3)).cumsum(axis=1)


@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_members_give_the_band_of_their_mean_and_spread(axis):
    (members, truth), (new, _) = ensemble(200), ensemble(9, seed=1)
    band = uq.calibrate(np.moveaxis(members, -1, axis), truth, member_axis=axis).band(
        np.moveaxis(new, -1, axis)
    )
    plain = uq.calibrate(members.mean(-1), truth, members.std(-1)).band(new.mean(-1), new.std(-1))
    np.testing.assert_allclose(band.upper, plain.upper)
    assert band.guarantee == plain.guarantee


def test_members_may_be_named_in_any_order_or_be_columns(tmp_path):
    members, truth = ensemble(60)
    named = xr.DataArray(members, dims=("run", "x", "m"), attrs={"units": "K"})
    uq.calibrate(named, xr.DataArray(truth, dims=("run", "x")), member_axis="m").save(
        tmp_path / "c"
    )
    band = uq.load_calibration(tmp_path / "c").band(named.transpose("m", "run", "x"))
    expected = uq.calibrate(members, truth, member_axis=-1).band(members).upper
    np.testing.assert_allclose(band.upper, expected)
    assert band.upper.units == "K"
    table = pd.DataFrame(members[:, 0])
    np.testing.assert_allclose(
        uq.calibrate(table, pd.Series(truth[:, 0]), member_axis=1).band(table).upper, expected[:, 0]
    )


def test_a_spread_that_says_nothing_gets_a_floor_and_the_band_says_so():
    (members, _), (new, _) = ensemble(100, 30), ensemble(200, 30, seed=1)
    errors = np.random.default_rng(2).standard_normal((300, 30))
    band = uq.calibrate(members, members.mean(-1) + errors[:100], member_axis=-1).band(new)
    assert band.covers(new.mean(-1) + errors[100:]).mean() == pytest.approx(0.95, abs=0.015)
    assert band.width.mean() < 1.15 * 2 * 1.96
    assert "approximately" in band.guarantee


def test_srft_s_ensemble_is_covered_on_its_last_dates(shared_data):
    data = xr.load_dataset(shared_data / "networks/srft.nc")
    past, last = data.isel(time=slice(44)), data.isel(time=slice(44, None))
    band = uq.calibrate(past.forecast, past.observed, member_axis=-1).band(last.forecast)
    assert 0.92 < band.covers(last.observed).sum() / last.observed.count() < 0.98
    assert band.width.mean() < 18


def test_quantiles_move_by_the_rank_of_romano_s_score(tmp_path):
    lower, upper, truth = quantiles(99)
    uq.calibrate(truth=truth, lower=lower, upper=upper, alpha=0.1).save(tmp_path / "c")
    calibration = uq.load_calibration(tmp_path / "c")
    expected = np.sort(np.maximum(lower - truth, truth - upper), axis=0)[89]
    assert expected.min() < 0 < expected.max()
    np.testing.assert_allclose(calibration.thresholds, expected)
    band = calibration.band(truth, lower=lower, upper=upper)
    np.testing.assert_allclose([band.lower, band.upper], [lower - expected, upper + expected])
    assert band.covers(truth).sum(axis=0).tolist() == [90] * 5
    np.testing.assert_array_equal(band.mean, truth)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "alpha"), [(99, 0.1), (200, 0.05), (57, 0.2)])
def test_quantiles_agree_with_mapie_to_one_rank(count, alpha, request, monkeypatch):
    pytest.importorskip("mapie")
    monkeypatch.syspath_prepend(request.config.rootpath / "tests/benchmarks")
    from quantiles import mapie_threshold

    lower, upper, truth = quantiles(count)
    ours = uq.calibrate(truth=truth, lower=lower, upper=upper, alpha=alpha).thresholds
    for own, *columns in zip(ours, lower.T, upper.T, truth.T, strict=True):
        scores = np.maximum(columns[0] - columns[2], columns[2] - columns[1])
        ranks = [
            (scores <= value + 1e-9).sum() for value in (own, mapie_threshold(*columns, alpha))
        ]
        assert abs(ranks[0] - ranks[1]) <= 1


@pytest.mark.parametrize(
    "method", ["pointwise", *(pytest.param(m, marks=pytest.mark.slow) for m in METHODS[1:])]
)
@pytest.mark.parametrize("kind", ["members", "quantiles"])
def test_each_method_keeps_its_rate_through_gaps(kind, method, tmp_path):
    rng = np.random.default_rng(1)
    *given, truth = ensemble(1600) if kind == "members" else quantiles(1600)
    for values in (*given, truth):
        values[rng.random(values.shape[:2]) < 0.05] = np.nan
    given[0][-1] = np.nan
    names, own = (["mean"], {"member_axis": -1}) if kind == "members" else (["lower", "upper"], {})
    held, new = (
        {name: values[rows] for name, values in zip(names, given, strict=True)}
        for rows in (slice(800), slice(800, None))
    )
    calibration = uq.calibrate(truth=truth[:800], method=method, alpha=0.2, **held, **own)
    band = calibration.band(**new)
    gaps = np.isnan(sum(new.values())).reshape(*band.mean.shape, -1).any(axis=2)
    np.testing.assert_array_equal(np.isnan(band.upper), gaps)
    np.testing.assert_array_equal(band.promised, ~gaps)
    assert not band.has_band[-1] and band.guarantee.startswith("NO GUARANTEE for the values")
    metrics = calibration.report(tmp_path / "r.html", truth=truth[800:], **new)
    # The scores that `simultaneous` draws for gaps widen it where points differ.
    assert 0.745 < metrics["promised"]["rate"] < (1 if method == "simultaneous" else 0.855)


@pytest.mark.parametrize("form", ["times", "text", "index", "zoned", "coordinate", "calendar"])
def test_dates_in_any_order_get_a_margin_and_claim_no_theorem(form):
    rng = np.random.default_rng(0)
    order = rng.permutation(200)
    dates = pd.date_range("2021-01-01", periods=200)[order]
    truth = (rng.standard_normal((200, 40)) * np.linspace(1, 2, 200)[:, None])[order]
    labelled = xr.DataArray(truth, {"valid": ("case", dates)}, ("case", "x"))
    given, times = {
        "times": (truth, order),
        "text": (truth, dates.astype(str)),
        "index": (pd.DataFrame(truth, dates), None),
        "zoned": (pd.DataFrame(truth, dates.tz_localize("Asia/Tokyo")), None),
        "coordinate": (labelled, None),
        "calendar": (
            labelled.assign_coords(
                valid=(
                    "case",
                    xr.date_range("2021-01-01", periods=200, calendar="360_day")[order].values,
                )
            ),
            None,
        ),
    }[form]
    band = uq.calibrate(0 * given, given, times=times).band(0 * given)
    assert band.terms.basis is Basis.BACKTEST and "not a proof" in band.guarantee
    newest = band.terms.backtest["blocks"][-1]["factor"]
    plain = uq.calibrate(0 * truth, truth).band(0 * truth)
    assert newest > 1.15
    np.testing.assert_allclose(band.width, 1.1 * newest * plain.width)


def test_the_margin_of_dated_quantiles_multiplies_their_calibrated_width():
    lower, upper, truth = quantiles(200)
    bands = [
        uq.calibrate(truth=truth, lower=lower, upper=upper, times=times).band(
            lower=lower, upper=upper
        )
        for times in (None, np.arange(200))
    ]
    margin = bands[1].terms.backtest["margin"]
    assert 1 < margin < 1.3
    np.testing.assert_allclose(bands[1].width, margin * bands[0].width)


def test_a_large_group_counts_no_more_than_a_small_one(tmp_path):
    groups = np.r_[np.zeros(1000), 1:39]
    truth = groups + 1
    calibration = uq.calibrate(0 * truth, truth, groups=groups)
    assert calibration.thresholds == 38  # the rank is 38 of 39
    assert "39 calibration groups" in calibration.guarantee
    assert (
        calibration.report(tmp_path / "r.html", 0 * truth, truth, groups=groups)["splits"]["test"]
        == 39
    )
    with pytest.raises(uq.InputError, match="There are 10 calibration"):
        uq.calibrate(0 * truth, truth, groups=groups % 10)


@pytest.mark.parametrize("method", METHODS)
def test_each_step_gets_the_band_that_it_would_get_alone(method, tmp_path):
    truth = rollouts(100)
    truth[60:, 5:] = np.nan  # some trajectories end early
    scale = np.random.default_rng(1).uniform(1, 3, truth.shape)
    zeros = np.zeros(truth.shape)
    turned = [values.swapaxes(1, 2) for values in (zeros, truth, scale)]
    uq.calibrate(*turned, method, 0.1, step_axis=-1).save(tmp_path / "c")
    band = uq.load_calibration(tmp_path / "c").band(*turned[::2])
    for step in (0, 7):
        alone = uq.calibrate(zeros[:, step], truth[:, step], scale[:, step], method, 0.1)
        np.testing.assert_allclose(
            band.upper[..., step], alone.band(zeros[:, step], scale[:, step]).upper
        )
    assert "60 calibration trajectories" in band.guarantee
    assert band.terms.unit == "trajectory"


@pytest.mark.parametrize("method", METHODS)
def test_a_first_state_that_is_exact_or_masked_leaves_the_other_steps_alone(method):
    truth = rollouts(60)
    truth[:, 0] = 0
    later = uq.calibrate(0 * truth[:, 1:], truth[:, 1:], method=method, step_axis=1).thresholds
    for mask in (None, np.arange(8)[:, None] > 0):
        found = uq.calibrate(0 * truth, truth, method=method, step_axis=1, mask=mask).thresholds
        np.testing.assert_allclose(found[1:], later)
        np.testing.assert_allclose(found[0], 0 if mask is None else np.nan, atol=1e-100)


def test_the_report_follows_each_step_and_whole_paths(tmp_path):
    held, new = rollouts(1000), rollouts(600, seed=1)
    each = uq.calibrate(0 * held, held, step_axis=1, alpha=0.1)
    metrics = each.report(tmp_path / "r.html", 0 * new, new)
    np.testing.assert_allclose(metrics["steps"]["coverage"], 0.9, atol=0.03)
    widths = 2 * 1.645 * np.sqrt(np.arange(1, 9))
    np.testing.assert_allclose(metrics["steps"]["mean_width"], widths, rtol=0.06)
    assert metrics["promised"]["met"] and metrics["paths_covered"] < 0.6
    assert "Width against the step" in (tmp_path / "r.html").read_text()
    whole = uq.calibrate(0 * held, held, step_axis=1, alpha=0.1, whole_path=True)
    assert whole.report(tmp_path / "r.html", 0 * new, new)["promised"]["rate"] == pytest.approx(
        0.9, abs=0.04
    )
    # The mean over the steps would hide it.
    new *= np.r_[[0.9] * 7, 1.6][:, None]
    pooled = uq.calibrate(0 * held, held, method="pooled", step_axis=1, alpha=0.1)
    promised = pooled.report(tmp_path / "r.html", 0 * new, new)["promised"]
    assert promised["rate"] > 0.89 and not promised["met"]


MEMBERS, TRUTH = ensemble(30)
ENDED = np.where(np.arange(6) < 4, TRUTH, np.nan)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"member_axis": None}, "give member_axis"),
        ({"member_axis": 3}, "one of the axes"),
        ({"member_axis": "member"}, "one of the axes"),
        ({"mean": MEMBERS[..., :1]}, "at least 2 members"),
        ({"mean": 0 * MEMBERS}, "spread holds 0"),
        ({"scale": 1}, "members, with no scale"),
        ({"member_axis": None, "mean": None, "lower": TRUTH}, "both lower and upper"),
        (
            {"member_axis": None, "mean": None, "lower": TRUTH, "upper": TRUTH[:9]},
            "numbers of samples",
        ),
        ({"truth": None}, "No truth"),
        ({"times": [1, 2]}, "one value for each"),
        ({"times": ["1/2/2020"] * 30}, "dates such as"),
        ({"groups": "run"}, "coordinates are"),
        ({"whole_path": True}, "needs a step_axis"),
        ({"step_axis": 0}, "other than that of the samples"),
        ({"step_axis": 1, "channel_axis": 1}, "the same axis"),
        ({"step_axis": 1, "truth": ENDED}, "At step 5: There are 0"),
    ],
)
def test_bad_input_is_a_clear_error(changes, message):
    with pytest.raises(uq.InputError, match=message):
        uq.calibrate(**{"mean": MEMBERS, "truth": TRUTH, "member_axis": -1} | changes)


def test_a_band_needs_the_kind_of_prediction_that_was_calibrated():
    with pytest.raises(uq.InputError, match="spread of 12"):
        uq.calibrate(MEMBERS, TRUTH, member_axis=-1).band(MEMBERS[..., :5])
    with pytest.raises(uq.InputError, match="with lower and upper"):
        uq.calibrate(truth=TRUTH, lower=-TRUTH, upper=TRUTH).band(TRUTH)


def test_a_value_with_fewer_members_than_any_in_calibration_gets_no_band():
    new = MEMBERS[:2].copy()
    new[0, 0, :3] = np.nan
    band = uq.calibrate(MEMBERS, TRUTH, member_axis=-1).band(new)
    assert np.argwhere(np.isnan(band.upper)).tolist() == [[0, 0]]
    gappy = np.concatenate([new, MEMBERS[2:]])
    assert not np.isnan(uq.calibrate(gappy, TRUTH, member_axis=-1).band(new).upper).any()


@pytest.mark.parametrize("form", ["text", "levels", "numbers"])
def test_samples_in_time_claim_no_theorem_however_they_are_labelled(form):
    dates = pd.date_range("2024-01-01", periods=len(TRUTH))
    index = {
        "text": dates.strftime("%Y-%m-%d"),
        "levels": pd.MultiIndex.from_arrays([dates, np.zeros(len(dates))]),
        "numbers": pd.Index(np.arange(len(dates)), name="time"),
    }[form]
    mean, truth = (pd.DataFrame(own, index) for own in (MEMBERS.mean(-1), TRUTH))
    assert uq.calibrate(mean, truth).terms.basis.value == "backtest"
