"""Runs that know no calendar take dated rows too, and give the bands that `predict` gives."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uq_core as uq
from uq_core.data.layout import Step
from uq_serve import clock
from uq_serve.limits import Refusal
from uq_serve.messages.bodies import Row
from uq_serve.readings.cadence import at_step
from uq_serve.readings.snapshots import rows_of

STEP = pd.Timedelta(seconds=120)


def as_rows(log):
    return [
        {"time": f"{t.isoformat()}Z", "values": own.dropna().to_dict()} for t, own in log.iterrows()
    ]


def push(client, log):
    return client.post("/readings", json={"rows": as_rows(log)})


def held(sensor, log, keep=500):
    return rows_of(sensor).pushed([Row(**row) for row in as_rows(log)], "", keep, clock.now())


def with_inputs(sensor, **changes):
    sensor.layout = replace(sensor.layout, inputs=replace(sensor.layout.inputs, **changes))
    return sensor


def assert_same_band(reply, band):
    (window,) = reply["windows"]
    assert (window["status"], window["reason"]) == (band.status[-1], band.reasons[-1])
    assert np.datetime64(window["time"].removesuffix("Z")) == band.times[-1]
    for part in ("mean", "lower", "upper"):
        np.testing.assert_allclose(reply[part], getattr(band, part)[-1:], rtol=1e-6)


def test_a_run_in_simulated_seconds_goes_live_and_outlasts_a_restart(serve, simulated, bar_log):
    sensor, (log, fields) = simulated(), bar_log(30)
    log.iloc[25, 1] = np.nan
    client = serve(sensor)
    for end in (range(20), [21, 20], range(22, 27), range(27, 30)):
        push(client, log.iloc[list(end)]).raise_for_status()
        expected = sensor.predict(log.iloc[: max(end) + 1])
        assert_same_band(client.post("/predict", json={}).json(), expected)
    truth = {"time": as_rows(log)[20]["time"], "field": fields[20].tolist()}
    assert client.post("/truth", json=truth).json()["outcome"] == "applied"
    assert sensor.update(log.iloc[18:21], fields[20]).repeated == 1
    client.stop()

    client = serve(uq.load(sensor.path))
    state = client.get("/state").json()
    assert state["pushed"] and state["conditions"] == [] and state["drift"]["updates"] == 1
    assert_same_band(client.post("/predict", json={}).json(), sensor.predict(log))
    assert len(client.get("/place?at=0.5").json()["history"]) == 30


def test_the_page_shows_requests_until_rows_come_and_never_after(serve, simulated, bar_log):
    sensor, (log, _) = simulated(), bar_log(6)
    asked = {"readings": [log.to_numpy()[:3].tolist()]}
    client = serve(sensor)
    client.post("/predict", json=asked).raise_for_status()
    client = serve(sensor)
    assert client.get("/state").json()["latest"]["windows"][0]["time"] is None
    assert push(client, log).json()["held_rows"] == 6
    client.post("/predict", json=asked).raise_for_status()
    assert client.get("/state").json()["latest"]["windows"][0]["time"] == as_rows(log)[-1]["time"]


@pytest.mark.parametrize("log_is", ["jittered", "finer", "slow by 1%", "holed"])
def test_windows_are_those_that_predict_cuts(simulated, bar_log, log_is):
    sensor = simulated()
    log, _ = bar_log(200, {"finer": "30s", "slow by 1%": "121200ms"}.get(log_is, "120s"))
    if log_is == "jittered":
        log.index -= pd.to_timedelta(np.random.default_rng(0).integers(0, 12, 200), "s")
    if log_is == "holed":
        log = log.drop(log.index[[50, 51, 198]])
    expected = sensor.query(log)
    found = held(sensor, log).log().take(slice(-len(expected), None))
    np.testing.assert_array_equal(found.inputs, expected.inputs)
    np.testing.assert_array_equal(found.times, expected.times)


def test_rows_at_another_rate_are_refused_or_leave_gaps(simulated, bar_log):
    sensor, (log, _) = simulated(), bar_log(12, "100s")
    with pytest.raises(uq.InputError, match="100 s apart, but a step is 120 s"):
        held(sensor, log)
    rows = rows_of(sensor)
    for row in as_rows(log):
        rows = rows.pushed([Row(**row)], "", 500, clock.now())
    assert np.isnan(rows.log().inputs[-1]).any()


def test_windows_that_have_lost_rows_are_refused_not_emptied(simulated, bar_log):
    log, _ = bar_log(20)
    rows = held(simulated(), log, keep=5)
    assert not np.isnan(rows.log().inputs).any()
    np.testing.assert_array_equal(rows.at(log.index.values[15]).inputs, [log[13:16]])
    for time in (log.index[11], log.index[15] + STEP / 2):
        with pytest.raises(Refusal, match="No pushed window"):
            rows.at(time.to_datetime64())


def test_a_forecast_in_an_unstated_unit_is_dated_and_takes_its_truth(serve, simulated, bar_log):
    sensor, (log, fields) = simulated("", lead="1,3"), bar_log(10)
    client = serve(sensor)
    (window,) = push(client, log).json()["windows"]
    assert window["valid_times"] == [f"{(log.index[-1] + k * STEP).isoformat()}Z" for k in (1, 3)]
    assert_same_band(client.post("/predict", json={}).json(), sensor.predict(log))
    late = {"time": f"{(log.index[8] + STEP / 10).isoformat()}Z", "field": fields[8].tolist()}
    assert client.post("/truth", json=late).json()["drift"]["updates"] == 2
    exact = late | {"time": as_rows(log)[8]["time"]}
    assert client.post("/truth", json=exact).json()["outcome"] == "repeated"


@pytest.mark.parametrize(("apart", "rows"), [("30s", 2), ("2h", 2), ("10min", 8)])
def test_rows_that_belie_seconds_name_the_flag_that_settles_it(simulated, bar_log, apart, rows):
    sensor, (log, _) = simulated("", lead="1,3"), bar_log(8, apart)
    with pytest.raises((uq.InputError, Refusal), match=r"no unit.*--step"):
        held(sensor, log[:rows])
    timed = at_step(sensor, apart)
    band = timed.predict(held(timed, log).log().at(-1))
    assert band.valid_times[0, 1] == log.index[-1] + 3 * pd.Timedelta(apart)
    np.testing.assert_allclose(band.upper, sensor.predict(log.to_numpy()[None, -3:]).upper)


def test_a_run_of_samples_goes_live_at_a_stated_step(serve, plate):
    usual = np.linspace(1.4, 1.6, 3)[:, None] * [1, 2, 3, 4]
    log = pd.DataFrame(usual, pd.date_range("2024-01-01", periods=3, freq="10s"), plate.sensors)
    refused = push(serve(plate), log)
    assert refused.status_code == 409 and "--step" in refused.text
    client = serve(plate, step="10s")
    push(client, log).raise_for_status()
    found = client.post("/predict", json={}).json()["upper"]
    np.testing.assert_allclose(np.array(found, float), plate.predict(usual[None]).upper)

    without = serve(plate)  # it neither shows those rows as requests, nor overwrites them
    assert without.get("/state").json()["latest"] is None
    without.post("/predict", json={"readings": [usual.tolist()]}).raise_for_status()
    assert without.get("/state").json()["latest"] is not None
    assert push(serve(plate, step="10s"), log[-1:]).json()["held_rows"] == 3


@pytest.mark.parametrize(("units", "seconds"), [("min", 7200), ("ms", 0.12), ("weeks", 72_576_000)])
def test_a_stated_unit_gives_the_step(simulated, units, seconds):
    timed = at_step(with_inputs(simulated(), time_units=units), None).layout.inputs
    assert (timed.step, timed.time_units) == (Step(length=pytest.approx(seconds)), "s")


def test_a_step_that_cannot_be_right_is_refused(simulated, trained):
    whole = with_inputs(simulated(), step=None, times=(0, 120, 240))
    for sensor, step, words in [
        (simulated(), "1min", "trained on steps of 120 s"),
        (trained, "1h", "trained on steps of 86400 s"),
        (simulated(), "120", "with its unit"),
        (simulated(), "0s", "from 1 ms"),
        (whole, "2min", "whole histories.*window"),
    ]:
        with pytest.raises(uq.InputError, match=words):
            at_step(sensor, step)


def test_only_a_controls_plan_may_lie_ahead(simulated, bar_log):
    sensor, (log, _) = with_inputs(simulated(), controls=("D",), leads=(10,)), bar_log(13)
    log.index += 10 * STEP
    with pytest.raises(Refusal, match="in the future"):
        held(sensor, log)
    log.iloc[3:, :3] = np.nan
    assert len(held(sensor, log).times) == 13
