"""What truths say for a place, a period and a quantity, on a simulated pipe."""

import shutil
import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from toy_worlds import POINTS, X, independent, pipe, record, trained_on, without_report

import uq_core as uq
from uq_core.conformal import Cause
from uq_core.conformal.regions import Latest, PlaceErrors

LATER = "2021-01-01"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return trained_on(record(*pipe(1500, seed=0), window=1), tmp_path_factory.mktemp("pipe"))


@pytest.fixture
def sensor(trained, tmp_path):
    return uq.load(shutil.copytree(trained.path, tmp_path / "run"))


def probe(log, field, point):
    return pd.DataFrame({"x": X[point], "value": field[:, point]}, log.index)


def test_a_sound_place_is_seldom_widened_and_a_rough_one_gets_its_quantile():
    errors = np.abs(np.random.default_rng(0).standard_normal((100, 20_000))) / stats.norm.ppf(0.975)
    errors[:, :1000] *= 4
    truths = [PlaceErrors(slice(None), row.astype("f2"), b"") for row in errors]
    needs = Latest(truths, 20_000).missing(1.0, 0.05)
    assert np.mean(needs[1000:] > 0) <= 4 * 0.002
    assert needs[:1000].min() > 0 and np.median(needs[:1000]) == pytest.approx(1.25 * 4, rel=0.2)


@pytest.mark.parametrize("hot", [1, 12])
def test_a_region_that_keeps_missing_is_widened_and_the_rest_is_not(sensor, hot):
    log, field = pipe(260, 1, LATER)
    usual = sensor.predict(log[200:]).width.mean()
    field[:, 1 : 1 + hot] += 15
    update = sensor.update(log[:200], field[:200])
    band = sensor.predict(log[200:])
    assert update.widened > 0 or update.multiplier > 30
    assert band.within_promise.mean() > 0.9 and band.covers(field[200:]).mean(axis=0).min() >= 0.85
    assert band.width[:, 20:].mean() <= 2 * usual


def test_a_new_hot_spot_is_covered_after_a_few_truths(sensor):
    log, field = pipe(130, 1, LATER)
    field[100:, 5] += 15
    sensor.update(log[:103], field[:103])
    assert sensor.predict(log[103:]).covers(field[103:])[:, 5].all()


def test_a_few_truths_that_miss_everywhere_withdraw_the_promise(sensor):
    log, field = pipe(105, 1, LATER)
    field[100:] += 15
    assert sensor.update(log[:103], field[:103]).widened == 0
    assert not sensor.predict(log[103:]).promised.any()


def test_a_probe_vouches_for_its_own_place_and_stands_for_its_surroundings(sensor):
    log, field = pipe(560, 1, LATER)
    field[:, 1:6] += 2
    sensor.update(log[:60], probe(log[:60], field[:60], 3))
    sensor.update(log[60:500], probe(log[60:500], field[60:500], 35))
    band = sensor.predict(log[500:])
    assert band.covers(field[500:])[:, 1:6].mean() >= 0.9
    assert band.width[:, 35].mean() < band.width[:, 3].mean() / 3


def test_a_probes_widening_outlasts_the_errors_that_the_ledger_lets_go(sensor, monkeypatch):
    monkeypatch.setattr("uq_core.sensor.truths.ledger._REMEMBERED_TRUTHS", 100)
    log, field = pipe(400, 1, LATER)
    field[:, 3] += 2
    sensor.update(log[:20], probe(log[:20], field[:20], 3))
    sensor.update(log[20:380], probe(log[20:380], field[20:380], 35))
    assert uq.load(sensor.path).predict(log[380:]).covers(field[380:])[:, 3].all()
    with sqlite3.connect(sensor.path / "drift.sqlite") as database:
        assert database.execute("SELECT COUNT(*) FROM errors").fetchone() == (120,)


def test_a_calm_period_vouches_for_no_other(sensor):
    log, field = pipe(700, 1, LATER, roughness=np.repeat([1, 3, 0.1], [100, 200, 400]))
    field[100:300, 7] += 10
    assert sensor.update(log[100:], field[100:]).multiplier < 0.6
    covered = sensor.predict(log).covers(field)
    assert covered[:100].mean() >= 0.93 and covered[100:300].mean(axis=0).min() >= 0.85
    assert sensor.predict(log.to_numpy()[:5, None]).multiplier >= 1


def test_undated_truths_count_in_the_order_in_which_they_came(sensor):
    calm, rough = pipe(200, 1, LATER, roughness=0.1), pipe(100, 2, LATER, roughness=3)
    sensor.update(calm[0].to_numpy()[:, None], calm[1])
    assert sensor.update(*rough).multiplier == pytest.approx(3, rel=0.25)
    later = pipe(400, 3, LATER, roughness=0.1)
    assert sensor.update(later[0].to_numpy()[:, None], later[1]).multiplier < 1


def test_low_running_coverage_withdraws_the_promise_until_truths_are_covered_again(sensor):
    log, field = pipe(140, 1, LATER, roughness=4)
    sensor.predict(log[:50])
    (doubt,) = sensor.update(log[:50], field[:50]).doubts
    band = sensor.predict(log[50:80])
    assert doubt.cause is Cause.LOW_COVERAGE and sensor.guarantee.startswith("NO GUARANTEE")
    assert set(band.status) == {"suspect"} and not band.decide(0).any()
    assert not sensor.update(log[50:80], field[50:80]).doubts
    band = sensor.predict(log[80:])
    assert band.within_promise.any() and band.covers(field[80:]).mean() >= 0.9


@pytest.mark.parametrize("seen", [1, 0.85])
def test_a_quantity_follows_its_own_truths(sensor, seen):
    log, field = pipe(300, 1, LATER)
    field += 0.25
    gaps = np.random.default_rng(0).random(field.shape) > seen
    sensor.update(log[:200], np.where(gaps, np.nan, field)[:200])
    band = uq.load(sensor.path).predict(log[200:], quantities=["mean", "mean:x=0..0.5"])
    means = np.c_[field.mean(axis=1), field[:, X <= 0.5].mean(axis=1)][200:]
    assert band.within_promise.mean() > 0.9 and band.covers(means).mean(axis=0).min() >= 0.9


def test_probes_that_show_a_change_cannot_vouch_for_a_quantity(sensor):
    log, field = pipe(220, 1, LATER)
    field[:, :10] += 2
    for point in (3, 30):
        sensor.update(log[:200], probe(log[:200], field[:200], point))
    band = sensor.predict(log[200:], quantities=["mean", "mean:x=0.7..1"])
    assert band.promised.mean(axis=0).tolist() == [0, 1] and not band.within_promise.any()
    assert band.decide(0).mean(axis=0).tolist() == [0, 1]
    assert "For the others" in band.guarantee


def test_a_band_of_no_width_that_keeps_missing_is_withdrawn_there_alone(tmp_path):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((700, 1))
    fields = np.maximum(0, 5 + inputs + 0.1 * rng.standard_normal((700, POINTS)))
    fields[:, 20:] = 0
    sensor = trained_on(independent(inputs[:600], fields[:600]), tmp_path)
    assert sensor.predict(inputs[600:, None]).promised.mean() > 0.95  # the assumed points too
    fields[:, 39] = 50
    sensor.update(inputs[600:650, None], fields[600:650])
    band = sensor.predict(inputs[650:, None])
    assert np.flatnonzero(~band.promised.any(axis=0)).tolist() == [39]
    assert "ok" not in band.status and band.decide(100).any(axis=0).sum() == 39


@pytest.mark.parametrize(
    ("alpha", "calibrator"), [(0.01, None), (0.2, None), (0.1, "simultaneous")]
)
def test_a_new_calibration_keeps_what_the_truths_showed(sensor, alpha, calibrator):
    log, field = pipe(600, 1, LATER, roughness=3)
    field[:, 5] += 10
    sensor.predict(log[:300])
    sensor.update(log[:300], field[:300])
    with without_report():
        again = uq.recalibrate(
            sensor.path, sensor.path, alpha=alpha, calibrator=calibrator, overwrite=True
        )
    covered = again.predict(log[300:]).covers(field[300:])
    rate = covered.all(axis=1).mean() if calibrator else covered.mean()
    assert again.drift.updates == 300 and covered[:, 5].mean() >= 1 - alpha - 0.05
    assert rate >= 1 - 2 * alpha


def test_any_flipped_bit_is_refused_or_changes_nothing(sensor):
    log, field = pipe(30, 1, LATER, roughness=3)
    sensor.update(log[:25], field[:25])
    path, expected = sensor.path / "drift.sqlite", sensor.predict(log[25:]).upper
    sound, refused = path.read_bytes(), 0
    for at in np.random.default_rng(0).choice(np.flatnonzero(np.frombuffer(sound, "u1")), 150):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        try:
            np.testing.assert_array_equal(uq.load(sensor.path).predict(log[25:]).upper, expected)
        except uq.InputError:
            refused += 1
    assert refused > 100
