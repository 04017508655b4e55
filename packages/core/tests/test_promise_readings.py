"""What the readings and their log say against the promise, on simulated worlds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from toy_worlds import GAUGES, POINTS, X, independent, pipe, record, trained_on

import uq_core as uq
from uq_core.conformal import Basis, Cause
from uq_core.data.dataset import Dataset
from uq_core.data.layout import Instrument, Step
from uq_core.inputs.cross_check import CrossCheck

LATER = "2021-01-01"
pytestmark = pytest.mark.filterwarnings("ignore::uq_core.NoBandWarning")


def causes(band, window=-1):
    return {reason.cause for reason in band.causes[window]}


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    return trained_on(record(*pipe(1500, seed=0), window=2), tmp_path_factory.mktemp("pipe"))


def test_sound_service_is_believed_and_its_guarantee_is_a_value(sensor):
    band = sensor.predict(pipe(1500, 1, LATER)[0])
    assert band.within_promise.mean() >= 0.98
    assert np.array_equal(np.array(band.status) == "ok", band.promised.all(axis=1))
    assert (band.terms.basis, band.terms.unit) == (Basis.BACKTEST, "period")
    assert band.promise == str(band.terms)


def test_a_log_is_tested_though_every_window_starts_cold():
    rng = np.random.default_rng(0)

    def windows(count):
        warm = 10 + rng.standard_normal((count, 1, 1)) + 0.05 * rng.standard_normal((count, 1, 4))
        return np.concatenate([0.05 * rng.standard_normal((count, 1, 4)), warm], axis=1)

    cross = CrossCheck.fit(windows(500), np.ones(4, dtype=bool), ordered=False)
    assert np.mean(np.abs(cross.errors(windows(2000))) <= 1) == pytest.approx(0.95, abs=0.02)


def unlike(hours, first=0, last=None):
    """One gauge is off by too little for most windows to show it."""
    log, _ = pipe(hours, 2, LATER)
    log.iloc[first:last, 2] += 0.6
    return log


def test_a_sensor_that_keeps_spiking_is_rejected_until_it_has_stopped(sensor):
    log, _ = pipe(200, 3, LATER)
    log.iloc[:150:4, 2] += 30
    log.iloc[1:150:4, 2] -= 30
    within = sensor.predict(log).within_promise
    assert not sensor.verify(log[:150]).agrees
    assert not within[60:149].any() and within[160:].mean() > 0.9


@pytest.mark.parametrize("dead", [[], ["g6"]])
def test_a_log_that_verify_rejects_is_outside_the_promise(sensor, dead):
    log = unlike(300).drop(columns=dead)
    band = sensor.predict(log)
    assert "g3" in sensor.verify(log).disagreeing
    assert not band.within_promise[60:].any() and Cause.UNLIKE_PLANT in causes(band)
    assert not band.decide(0)[60:].any()
    assert sensor.predict(pipe(300, 2, LATER)[0].drop(columns=dead)).within_promise.mean() > 0.95


def test_a_window_is_judged_by_what_came_before_it_and_recovers_after_a_repair(sensor):
    log = unlike(500, 100, 300)
    whole = sensor.predict(log).within_promise
    assert whole[:99].mean() > 0.95 and not whole[200:299].any() and whole[360:].mean() > 0.95
    for end in (150, 250, 340):
        assert np.array_equal(sensor.predict(log[:end]).within_promise, whole[: end - 1])
        assert sensor.predict(sensor.query(log[:end]).newest()).within_promise == whole[end - 2]


def test_a_long_sound_log_does_not_outweigh_the_windows_that_are_asked_about(sensor):
    sound = sensor.query(pipe(500, 2, LATER)[0])
    windows = sensor.query(unlike(61)).inputs
    for given in (windows, np.repeat(sound.inputs[[0]], 30, axis=0)):
        assert not sensor.verify(given).agrees
        assert not sensor.predict(replace(sensor.query(given), before=sound)).within_promise.any()


def test_an_array_is_one_log_in_any_order(sensor):
    windows = sensor.query(unlike(200)).inputs[np.random.default_rng(0).permutation(199)]
    assert not sensor.verify(windows).agrees
    assert not sensor.predict(windows).within_promise.any()


@pytest.fixture(scope="module")
def unrelated(tmp_path_factory):
    """Three gauges that say nothing of each other. The first reads a point of the field."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.standard_normal((600, 3)), pipe(600, 0)[0].index, list("abc"))
    field = log.to_numpy() @ rng.standard_normal((3, 8)) + 0.1 * rng.standard_normal((600, 8))
    field[:, 0] = log.a
    return trained_on(record(log, field, window=1), tmp_path_factory.mktemp("unrelated"))


@pytest.mark.parametrize(
    ("stuck", "believed"), [("abc", False), ("bc", False), ("a", False), ("c", True)]
)
def test_sensors_that_nothing_predicts_freeze_too_but_a_lone_valve_may_rest(
    unrelated, stuck, believed
):
    times = pd.date_range(LATER, periods=60, freq="h")
    log = pd.DataFrame(np.random.default_rng(1).uniform(-1, 1, (60, 3)), times, list("abc"))
    log[list(stuck)] = 0.25
    assert set(unrelated.predict(log).within_promise[5:]) == {believed}
    if not believed:
        assert unrelated.verify(log).frozen == tuple(stuck)


def test_a_frozen_array_is_noticed_among_other_windows(unrelated):
    windows = np.random.default_rng(1).uniform(-1, 1, (40, 1, 3))
    windows[5:] = windows[5]
    assert unrelated.predict(windows).within_promise.tolist() == [True] * 5 + [False] * 35


def test_a_frozen_logger_that_drops_readings_still_repeats_exactly(sensor):
    rng, times = np.random.default_rng(0), pd.date_range(LATER, periods=60 * 40, freq="min")
    log = pd.DataFrame(np.tile(pipe(1, 1)[0].to_numpy(), (len(times), 1)), times, list(GAUGES))
    assert (sensor.query(log[rng.random(len(log)) > 0.1]).repeats[-1] == 39).all()


def with_own_points(noise):
    """The model has too few modes to copy a reading, so only the band's own test can see it."""
    rng = np.random.default_rng(0)
    fields = rng.standard_normal((900, 1)) * (2 + X) + 0.1 * rng.standard_normal((900, POINTS))
    points = [3, 20]
    kind = {"virtual": True, "positions": tuple((X[at],) for at in points)}
    kind["instruments"] = (Instrument(noise),) * 2 if noise else ()
    return independent(fields[:, points], fields, **kind), fields[:200], points


def test_a_reading_lies_in_its_own_band_or_the_window_says_so(tmp_path):
    dataset, fields, points = with_own_points(0.02)
    sensor = trained_on(dataset, tmp_path, options={"rank": 1})
    readings = fields[:, None, points] + np.c_[np.linspace(0, 1.5, 200), np.zeros(200)][:, None]
    bands = [sensor.predict(window[None]) for window in readings]
    short = np.array([r[0, 0] - b.upper[0, 3] for r, b in zip(readings, bands, strict=True)])
    within = np.array([band.within_promise[0] for band in bands])
    assert short[within].max() <= 3.5 * 0.02
    assert within[:20].mean() > 0.9 and not within[-20:].any()
    assert any(causes(band) == {Cause.OUTSIDE_OWN_BAND} for band in bands)


def test_spikes_in_the_record_are_not_taken_for_an_instruments_error(tmp_path):
    log, field = pipe(1500, 0)
    log[:] = field[:, list(GAUGES.values())]
    log.iloc[50:1000:200, 2] += 200
    sensor = trained_on(record(log, field, window=1), tmp_path)
    band = sensor.predict(log[1300:])
    assert band.width[band.within_promise][:, GAUGES["g3"]].max() < 1e-4


def test_a_perfect_sensor_is_its_points_band_and_stays_out_of_the_errors(tmp_path):
    dataset, fields, points = with_own_points(0)
    sensor = trained_on(dataset, tmp_path, options={"rank": 1})
    band = sensor.predict(fields[:, None, points])
    for part in (band.lower, band.mean, band.upper):
        np.testing.assert_allclose(part[:, points], fields[:, points], rtol=1e-6)
    readings = np.where([True, False], np.nan, fields[:, None, points])
    assert sensor.predict(readings).width[:, 3].min() > 0.2

    sensor.predict(fields[:50, None, points])
    update = sensor.update(fields[:50, None, points], fields[:50] + 0.01)
    assert update.coverage == pytest.approx(band.covers(fields + 0.01)[:50].mean(), abs=0.002)
    assert sensor.predict(fields[50:, None, points]).covers(fields[50:] + 0.01)[:, 3].mean() > 0.9

    noise = np.random.default_rng(0).standard_normal((900, 8))
    halved = trained_on(independent(noise[:, ::2], noise), tmp_path / "halved")
    assert halved.metrics["rmse"] == pytest.approx(1, abs=0.08)


def daily_means(days, seed, start):
    """An hourly log with a daily cycle, and the fields of the daily means."""
    log, field = pipe(days, seed, start)
    log = log.set_axis(pd.date_range(start, periods=days))
    hours = log.reindex(pd.date_range(start, periods=24 * days, freq="h"), method="ffill")
    return log, field, hours.add(3 * np.sin(np.arange(24 * days) * np.pi / 12), axis=0)


@pytest.mark.parametrize(
    ("lost", "within"),
    [
        (np.s_[:0], [True, True, True]),
        (np.s_[30:31], [True, True, True]),  # one hour lies between its neighbours
        (np.s_[27:33], [True, False, True]),
        (np.s_[:6], [False, True, True]),
        (np.s_[71:], [True, True, False]),
    ],
)
def test_a_step_that_is_only_partly_logged_is_outside_the_promise(tmp_path, lost, within):
    dataset = record(*daily_means(300, 0, "2019-01-01")[:2], window=1)
    layout = dataset.samples.layout
    layout = replace(layout, inputs=replace(layout.inputs, step=Step(86_400)))
    dataset = Dataset(replace(dataset.samples, layout=layout), dataset.split, dataset.source)
    sensor, hours = trained_on(dataset, tmp_path), daily_means(3, 1, LATER)[2]
    log = hours.drop(hours.index[lost])
    assert sensor.predict(log).within_promise.tolist() == within
    assert sensor.predict(sensor.query(log).newest()).within_promise.all()


def from_rest(rng, count, rest):
    heat = np.maximum(0, rng.normal(1, 1, (count, 1)))
    fields = rest + 10 * heat * (1 + X)
    fields += 0.05 * (heat > 0) * np.abs(rng.standard_normal(fields.shape))
    return 2 * fields[:, list(GAUGES.values())] + 0.1 * rng.standard_normal((count, 6)), fields


def test_a_bound_from_the_data_gives_way_to_the_readings_and_to_truths(tmp_path):
    rng = np.random.default_rng(0)
    sensor = trained_on(independent(*from_rest(rng, 800, 20)), tmp_path)
    usual, fields = from_rest(rng, 200, 20)
    assert sensor.predict(usual[:, None]).lower.min() == 20
    cold = sensor.predict(np.full((1, 1, 6), 2 * 17.0))
    assert Cause.BEYOND_BOUND in causes(cold)
    assert cold.mean.max() < 18.5
    resting = np.flatnonzero(fields[:, 0] == 20)[:1]
    assert sensor.update(usual[resting, None], fields[resting] * (1 - 1e-9)).applied == 1
    assert sensor.predict(usual[:, None]).lower.min() == 20
    assert sensor.update(usual[resting, None], fields[resting] - 0.05).applied == 1
    assert sensor.predict(usual[:, None]).lower.min() < 20


@pytest.mark.parametrize("noise", [0, 0.4])
def test_a_forecast_doubts_readings_under_the_value_on_which_they_rested(tmp_path, noise):
    heat = 30 * np.random.default_rng(0).random((100, 1)) * np.linspace(0, 1, 12)
    field = 120 + heat.reshape(-1, 1) * (1 + X)
    hours = pd.date_range("2020-01-01", periods=len(field), freq="h")
    log = pd.DataFrame(field[:, list(GAUGES.values())], hours, GAUGES)
    stated = (Instrument(noise),) * len(GAUGES)
    sensor = trained_on(record(log, field, window=1, leads=(1,), instruments=stated), tmp_path)
    starts = np.array([120.0, 117.0])[:, None, None] + np.zeros(len(GAUGES))
    assert sensor.predict(starts).within_promise.tolist() == [True, False]


def test_correcting_a_partial_truth_restores_the_bound_that_it_crossed(tmp_path):
    rng = np.random.default_rng(0)
    sensor = trained_on(independent(*from_rest(rng, 800, 20)), tmp_path)
    usual, fields = from_rest(rng, 200, 20)
    resting = np.flatnonzero(fields[:, 0] == 20)[:1]
    half = np.where(X < 0.5, fields[resting], np.nan)
    for slip in (0.05, 0):
        sensor.update(usual[resting, None], half - slip)
        assert (sensor.predict(usual[:, None]).lower.min() < 20) == bool(slip)


def test_a_band_that_dropped_its_bound_is_credited_with_what_it_covered(tmp_path):
    sensor = trained_on(independent(*from_rest(np.random.default_rng(0), 800, 20)), tmp_path)
    cold = np.full((1, 1, 6), 2 * 19.0)
    band = sensor.predict(cold)
    assert Cause.BEYOND_BOUND in causes(band) and band.mean.max() < 20
    assert sensor.update(cold, band.mean).coverage == 1


def test_a_stated_bound_still_refuses_a_truth(tmp_path):
    inputs, fields = from_rest(np.random.default_rng(0), 400, 20)
    sensor = trained_on(independent(inputs, fields, {"lower_bound": 20}), tmp_path)
    with pytest.raises(uq.InputError, match="stated bound of 20"):
        sensor.update(inputs[:1, None], np.full((1, POINTS), 19.0))


@pytest.mark.parametrize("backend", ["pod", "auto"])
def test_a_dead_sensor_is_filled_in_at_every_size_of_load(tmp_path, backend):
    def releases(count, seed):
        rng = np.random.default_rng(seed)
        centre, rate = rng.uniform(0.4, 0.6, (count, 1)), 10 ** rng.uniform(0, 3, (count, 1))
        fields = rate * np.exp(-8 * (X - centre) ** 2)
        return fields[:, list(GAUGES.values())], fields

    sensor, (inputs, fields) = (
        trained_on(independent(*releases(800, 0)), tmp_path, backend),
        releases(400, 1),
    )
    whole = sensor.predict(inputs[:, None])
    band = sensor.predict(np.where(np.arange(6) == 2, np.nan, inputs)[:, None])
    assert band.covers(fields)[np.argsort(fields.max(axis=1))[:80]].mean() >= 0.85
    assert band.width.mean() <= 3 * whole.width.mean()


def test_a_dead_sensors_own_point_does_not_widen_the_whole_field(tmp_path):
    dataset, fields, points = with_own_points(0.002)
    sensor = trained_on(dataset, tmp_path, calibrator="functional", alpha=0.02, delta=0.1)
    whole = sensor.predict(fields[:, None, points])
    band = sensor.predict(np.where([True, False], np.nan, fields[:, None, points]))
    assert band.covers(fields).all(axis=1).mean() >= 0.82
    assert band.width.mean() <= 2 * whole.width.mean()
