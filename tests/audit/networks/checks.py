"""What must hold of a network's answers. Each check takes a `Served`."""

import numpy as np
import pandas as pd
import xarray as xr
from starlette.testclient import TestClient
from typer.testing import CliRunner

import uq_files
from uq_core.cli.app import app
from uq_serve.web.app import create_app

from ..chance import most_misses
from ..checks.base import expect, require, require_same
from ..interfaces import Answer
from ..registry import Registry, pick
from .service import PLACES

CHECKS = Registry()


def _truth(served, answer):
    return (
        served.truth.pivot(index="time", columns="station", values="field")
        .loc[answer.times, served.truth.station[:PLACES]]
        .to_numpy()
    )


@CHECKS.add()
def promised_values_are_covered(served, rng):
    answer = served.answer()
    missed = answer.misses(_truth(served, answer))[answer.promised]
    sites = int(answer.promised.any(axis=0).sum())
    if sites:
        # The steps of one site count as three at most, since much of its error stays with it.
        repeats = 1 if served.world.steps == 1 else 3
        cases = sites * repeats
        allowed = most_misses(cases, served.world.alpha, served.world.stations * repeats, 1) / cases
        expect(missed.mean() <= allowed, f"{missed.mean():.1%} are missed, over {allowed:.1%}")


@CHECKS.add(lambda served: served.sound)
def sound_service_is_believed(served, rng):
    answer = served.answer()
    expect(answer.promised.mean() >= 0.75, f"only {answer.promised.mean():.0%} are promised")
    errors = np.abs(answer.mean - _truth(served, answer))
    needed = 2 * np.quantile(errors, 1 - served.world.alpha)
    expect(np.median(answer.width) <= 2 * needed, "the band is over twice as wide as is needed")


@CHECKS.add(lambda served: served.void)
def a_log_that_is_plainly_wrong_promises_nothing(served, rng):
    require(~served.answer().promised[served.void], "some of its values are promised")


@CHECKS.add(weight=0.5)
def places_unlike_the_stations_are_not_promised(served, rng):
    world = served.world
    places = served.places.copy()
    if world.altitude and rng.random() < 0.5:
        places["altitude"] += 4000
    else:
        places[world.columns[1]] -= 20 if world.centre else 2e6
    band = served.sensor.predict(served.log, at=places)
    require(~band.promised[band.has_band], "some are promised")
    require(band.decide(float(np.nanmax(band.upper)) + 1)[band.has_band] == 0, "some are decided")


@CHECKS.add(weight=0.5)
def order_batches_and_units_change_nothing(served, rng):
    answer = served.answer()
    shuffled = served.log.sample(frac=1, random_state=0)
    shuffled = shuffled.assign(field=shuffled.field - 273.15).rename(
        columns={"field": "field [degC]"}
    )
    require_same(answer, served.answer(shuffled), "in another order and other units")
    some = served.places[served.places.station.isin(served.truth.station[:7])]
    part = served.answer(at=some)
    require(np.allclose(part.lower, answer.lower[:, :7], equal_nan=True), "fewer places differ")
    require(part.promised == answer.promised[:, :7], "fewer places have another promise")
    earlier = served.answer(served.log[served.log.time <= answer.times[len(answer.times) // 2]])
    require_same(answer[: len(earlier.within)], earlier, "without the later steps")


@CHECKS.add(weight=0.4)
def the_command_line_agrees(served, rng):
    paths = [served.folder / name for name in ("log.csv", "places.csv", "map.nc")]
    served.log.to_csv(paths[0], index=False)
    served.places.to_csv(paths[1], index=False)
    words = ["predict", served.sensor.path, paths[0], "--at", paths[1], "--out", paths[2]]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    require(result.exit_code == 0, result.output)
    file = xr.load_dataset(paths[2], engine="h5netcdf")
    parts = (file[name].values for name in ("mean", "lower", "upper", "within_promise"))
    status = np.array(file.status.flag_meanings.split())[file.status.values]
    written = Answer(*parts, status, file.promised.values.astype(bool), file.time.values)
    require_same(served.answer(), written, "uq predict")


def _can_be_pushed(served):
    world = served.world
    own = served.log.station.str.startswith("s").all()
    return own and world.steps > 1 and not (world.forecast or world.movers)


@CHECKS.add(_can_be_pushed, weight=0.5)
def the_service_agrees(served, rng):
    log = served.log[served.log.station.isin(served.sensor.sensors)]
    rows = [
        {"time": f"{time.isoformat()}Z", "values": dict(zip(own.station, own.field, strict=True))}
        for time, own in log.groupby("time")
    ]
    application = create_app(served.sensor.on_map(), store=served.folder / "readings.sqlite")
    with TestClient(application, "http://localhost") as client:
        reply = client.post("/readings", json={"rows": rows, "restart": True})
        require(reply.status_code == 200, reply.text)
        points = served.places[served.world.columns].to_numpy().tolist()
        reply = client.post("/predict", json={"points": points})
        require(reply.status_code == 200, reply.text)
        require(client.get("/maps").status_code == 200, "the page has no maps")
    band = reply.json()
    (window,) = band["windows"]
    parts = (np.array(band[name], dtype=float) for name in ("mean", "lower", "upper"))
    ours = Answer(*parts, [window["within_promise"]], [window["status"]])
    step = pd.DatetimeIndex([pd.Timestamp(window["time"]).tz_localize(None)])
    require_same(served.answer(log).at(step), ours, "the service")


@CHECKS.add(weight=0.35)
def filled_gaps_are_covered_and_readings_stay(served, rng):
    """Each gap is a run of steps at one station, or at all of them, or in a survey, one site."""
    world = served.world
    steps = 1 if world.steps == 1 else pick(rng, [60, 300])
    sites = world.sites(500 if steps == 1 else world.stations, rng)
    rows = world.rows(sites, "s", world.weather(steps, served.rng), "2022-01-01", served.rng)
    truth = rows.field.to_numpy().reshape(steps, -1)
    length = 1 if steps == 1 else pick(rng, [1, 3, 10])
    width = 1 if steps == 300 and rng.random() < 0.3 else len(sites)
    runs = served.rng.random((steps // length, width)) < pick(rng, [0.1, 0.3])
    gaps = np.broadcast_to(runs.repeat(length, axis=0), truth.shape)
    path = served.folder / "gappy.csv"
    rows = rows.assign(field=np.where(gaps, np.nan, truth).ravel())
    rows.drop(columns=["time"] if steps == 1 else []).to_csv(path, index=False)
    band = uq_files.fill(path, world.alpha, field="field")
    for part in (band.mean, band.lower, band.upper):
        require(np.isclose(part, truth, rtol=1e-14)[~gaps], "a reading has changed")
    counted = gaps & band.promised & ~np.isnan(band.mean)
    expect(counted.sum() >= 0.7 * gaps.sum(), "few of the gaps are promised")
    cases = int(runs.sum())
    allowed = most_misses(cases, world.alpha, cases, 1) / max(cases, 1)
    missed = 1 - band.covers(truth)[counted].mean()
    expect(missed <= allowed, f"{missed:.1%} of the filled values are missed, over {allowed:.1%}")
