"""The replies, the page and the metrics show one ruling, on a simulated pipe with a heater."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from toy_worlds import X, pipe, record, trained_on

import uq_core as uq
from uq_core.data.forecast import with_controls
from uq_core.data.geometry import Quantity
from uq_core.data.series import windowed

LATER = "2021-01-01"


def stamp(time):
    return f"{time.isoformat()}Z"


def push(client, log):
    rows = [{"time": stamp(time), "values": row.dropna().to_dict()} for time, row in log.iterrows()]
    return client.post("/readings", json={"rows": rows}).raise_for_status().json()["windows"][0]


def shown(client, scraped):
    """What each interface says of the newest window, which must all be the same."""
    state = client.get("/state").json()
    return {
        client.post("/predict", json={}).json()["windows"][0]["within_promise"],
        state["latest"]["windows"][0]["within_promise"],
        state["guarantee"] is not None,
        client.get("/place").json()["history"][-1]["within_promise"],
        bool(scraped(client)["uq_latest_within_promise",]),
    }, [condition["name"] for condition in state["conditions"]]


@pytest.fixture(scope="module")
def trained_pipe(tmp_path_factory):
    return trained_on(record(*pipe(1000, seed=0), window=2), tmp_path_factory.mktemp("pipe"))


@pytest.fixture
def gauged(trained_pipe, tmp_path):
    return uq.load(shutil.copytree(trained_pipe.path, tmp_path / "run"))


def test_pushes_are_judged_by_their_log_as_a_table_is(serve, gauged, scraped):
    log, client = pipe(240, 2, LATER)[0], serve(gauged)
    log.iloc[:, 2] += 0.6
    expected = gauged.predict(log).within_promise
    assert expected[:10].any() and not expected[-1]
    for end in range(10, 241, 10):
        assert push(client, log[end - 10 : end])["within_promise"] == expected[end - 2]
    assert shown(client, scraped) == ({False}, ["unlike the training data"])


def test_a_request_for_a_frozen_feeds_own_rows_is_not_ok(serve, gauged):
    log, client = pipe(30, 1, LATER)[0], serve(gauged)
    log.iloc[10:] = log.iloc[10].to_numpy()
    assert push(client, log)["status"] == "suspect"
    rows = [{"time": stamp(time), "values": row.to_dict()} for time, row in log[-2:].iterrows()]
    assert client.post("/predict", json={"rows": rows}).json()["windows"][0]["status"] == "suspect"


def test_a_request_for_the_newest_rows_sets_the_same_stuck_sensor_aside(serve, gauged):
    log, client = pipe(30, 1, LATER)[0], serve(gauged)
    log.iloc[10:, 2] = log.iloc[10, 2]
    push(client, log)
    rows = [{"time": stamp(time), "values": row.to_dict()} for time, row in log[-2:].iterrows()]
    held, asked = (client.post("/predict", json=body).json() for body in ({}, {"rows": rows}))
    assert asked["windows"][0]["faulty_sensors"] == ["g3"]
    assert asked["mean"] == held["mean"]


def test_controls_stand_in_for_no_sensor(forecast):
    log = with_plans(heated(8, 1, LATER)[0])
    log.iloc[3, :5] = np.nan
    with pytest.warns(uq.NoBandWarning):
        assert forecast.predict(log).has_band.tolist() == [True] * 3 + [False] + [True] * 2


def test_truths_from_another_process_reach_every_interface(serve, gauged, scraped):
    (log, field), client = pipe(42, 1, LATER), serve(gauged)
    push(client, log)
    assert shown(client, scraped) == ({True}, [])
    gauged.predict(log)
    uq.load(gauged.path).update(log[:40], field[1:40] + 2)
    assert scraped(client)["uq_condition", "low coverage"] == 1
    assert shown(client, scraped) == ({False}, ["low coverage"])


def heated(hours, seed, start):
    """The field follows the power of the hours before."""
    log, field = pipe(hours, seed, start)
    power = np.random.default_rng(seed).uniform(0, 10, hours)
    return log.assign(power=power), 0.01 * field + power[:, None] * (1 + X)


@pytest.fixture(scope="module")
def trained_forecast(tmp_path_factory):
    log, field = heated(900, 0, "2020-01-01")
    dataset = record(log, field, window=1)
    layout = dataset.samples.layout
    kind = with_controls(replace(layout.inputs, leads=(1, 2)), [Quantity("power", "degC")])
    fields = dataset.samples.targets
    cut = windowed(
        replace(layout, inputs=kind),
        log.index.to_numpy(),
        log.to_numpy(),
        fields,
        np.arange(900),
        (70, 15, 15),
    )
    return trained_on(
        replace(dataset, samples=cut[0], split=cut[1]), tmp_path_factory.mktemp("ahead")
    )


@pytest.fixture
def forecast(trained_forecast, tmp_path):
    return uq.load(shutil.copytree(trained_forecast.path, tmp_path / "run"))


def with_plans(log):
    return log.assign(**{f"power+{k}": log.power.shift(-k) for k in (1, 2)})[:-2]


@pytest.mark.parametrize("whole", [True, False])
def test_a_truth_is_dated_by_when_it_holds(serve, forecast, whole):
    (log, field), client = heated(22, 1, LATER), serve(forecast)
    push(client, with_plans(log))
    values = (
        {"field": field[10].tolist()} if whole else {"points": [[1]], "values": [field[10, -1]]}
    )
    reply = client.post("/truth", json={"time": stamp(log.index[10])} | values).json()
    assert reply["drift"]["updates"] == 2 and reply["coverage"] > 0.8
    assert forecast.forget(log.index[10], log.index[10]) == 2
    late = client.post("/truth", json={"time": stamp(pd.Timestamp("2022"))} | values)
    assert late.status_code == 409 and "valid" in late.text


def test_a_feed_of_controls_alone_is_silent(serve, forecast, scraped):
    log, client = with_plans(heated(32, 1, LATER)[0]), serve(forecast)
    assert push(client, log[:20])["status"] == "ok"
    for hour in range(20, 30):
        window = push(client, log[hour : hour + 1].filter(like="power"))
    assert window["status"] == "suspect" and shown(client, scraped) == ({False}, ["silent"])
