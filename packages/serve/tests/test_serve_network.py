"""The live map of a network."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from starlette.testclient import TestClient

import uq_core as uq
from uq_serve.web.app import create_app

pytest.importorskip("uq_files")
DAYS = pd.date_range("2024-01-01", periods=30, name="time")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    rng = np.random.default_rng(0)
    names = pd.Index([f"S{at}" for at in range(25)], name="station")
    sites = pd.DataFrame(rng.random((25, 3)), names, ["x", "y", "altitude"])
    log = pd.DataFrame(rng.normal(size=(30, 3)) @ sites.T.values, DAYS, names)
    log += rng.normal(0, 0.05, log.shape)
    log.to_csv(folder / "log.csv")
    sites.to_csv(folder / "sites.csv")
    options = {"sensors": "all", "coordinates": "sites.csv"}
    return uq.run(case="files", data=folder / "log.csv", options=options, out=folder / "run"), log


def test_the_page_maps_the_pushed_readings_and_where_the_promise_ends(network, tmp_path):
    sensor, log = network
    ticks = {"y": np.linspace(0, 1, 20), "x": np.linspace(0, 3, 60)}
    terrain = xr.DataArray(np.full((20, 60), 0.5), ticks, name="altitude")
    rows = [{"time": f"{day.isoformat()}Z", "values": own.to_dict()} for day, own in log.iterrows()]
    app = create_app(sensor.on_map(terrain), store=tmp_path / "readings.sqlite")
    with TestClient(app, "http://127.0.0.1") as client:
        client.post("/readings", json={"rows": rows}).raise_for_status()
        whole = client.post("/predict", json={}).json()
        np.testing.assert_allclose(whole["upper"], sensor.predict(log, at=terrain).upper[-1:])
        one = client.post("/predict", json={"points": [[0.5, 0.5, 0.2]]}).json()
        expected = sensor.predict(log, at=[[0.5, 0.5, 0.2]]).lower[-1:]
        np.testing.assert_allclose(one["lower"], expected)
        state = client.get("/state").json()
        assert [(own["name"], own["level"]) for own in state["conditions"]] == [
            ("partly covered", "note")
        ]
        assert {own["state"] for own in state["sensors"]} == {"ok"}
        titles = [own["title"] for own in client.get("/maps").json()["pictures"]]
        assert titles == ["The field", "Width of the band", "Where the promise holds"]
        place = client.get("/place", params={"at": "S3"}).json()
        np.testing.assert_allclose(place["coordinates"], sensor.layout.columns[3, 1::-1], atol=0.05)
        truth = {"time": rows[-1]["time"], "points": [[0.5, 0.5, 0.2]], "values": [1.0]}
        reply = client.post("/truth", json=truth)
        assert reply.status_code == 422 and "takes no truths" in reply.text


def test_new_and_moved_stations_count_as_they_do_in_predict(network, serve, tmp_path):
    sensor, log = network
    log = log[-6:]
    sites = pd.DataFrame(
        sensor.layout.columns, sensor.sensors, [q.name for q in sensor.layout.fixed]
    )
    long = log.stack().rename(sensor.layout.channels[0].name).reset_index(level=1)
    long = long.set_axis(["station", long.columns[1]], axis=1).join(sites, on="station")
    rows = [{"time": f"{day.isoformat()}Z", "values": own.to_dict()} for day, own in log.iterrows()]
    for step, (day, row) in enumerate(zip(log.index, rows, strict=True)):
        row["places"] = {"boat": [0.3 + step / 20, 0.5, 0.5], "S1": [0.6, 0.6, 0.4]}
        row["values"] |= {"boat": log.loc[day].mean(), "S1": log.loc[day].median()}
        long = long[(long.index != day) | (long["station"] != "S1")]
        placed = [[name, row["values"][name], *place] for name, place in row["places"].items()]
        long = pd.concat([long, pd.DataFrame(placed, [day] * 2, long.columns)])
    points = [[0.55, 0.5, 0.5], [0.6, 0.62, 0.4]]
    expected = sensor.predict(long.sort_index(), at=points)
    assert not np.allclose(expected.mean[-1], sensor.predict(log, at=points).mean[-1], atol=1e-4)

    store = tmp_path / "readings.sqlite"
    for part in (rows[:4], rows[4:]):
        serve(sensor, store=store).post("/readings", json={"rows": part}).raise_for_status()
    client = serve(sensor, store=store)
    for asked in ({}, {"rows": rows[-1:]}):
        reply = client.post("/predict", json=asked | {"points": points}).json()
        np.testing.assert_allclose(reply["upper"], expected.upper[-1:], rtol=1e-6)
        assert reply["windows"][0]["status"] == expected.status[-1]
    assert client.post("/predict", json={"readings": [log[-1:].to_numpy().tolist()]}).is_success
    assert len(client.get("/state").json()["sensors"]) == 25
    assert len(client.get("/place", params={"at": "S3"}).json()["history"]) == 6
    for places, words in (({}, "needs `places`"), ({"boat": [1]}, "has 1 numbers")):
        wrong = client.post("/readings", json={"rows": [rows[-1] | {"places": places}]})
        assert wrong.status_code == 422 and words in wrong.text
