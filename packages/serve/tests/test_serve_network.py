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
