"""Stations in a simulated field of temperatures that is known everywhere."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import uq_core as uq
from uq_core.cli.app import app

DAYS = pd.date_range("2024-01-01", periods=80, name="time")
_RNG = np.random.default_rng(0)
WAVES = _RNG.normal(0, 2.5, (2, 40)), _RNG.uniform(0, 7, 40), _RNG.normal(size=(len(DAYS), 40))


def sites(count, seed, prefix="S"):
    rng = np.random.default_rng(seed)
    table = {"lon": rng.uniform(10, 11, count), "lat": rng.uniform(46, 47, count)}
    names = pd.Index([f"{prefix}{at}" for at in range(count)], name="station")
    return pd.DataFrame(table | {"altitude [m]": rng.uniform(200, 2000, count)}, names)


def temperatures(places, seed):
    """Waves that change daily, a lapse rate, each site's own offset, and noise."""
    rng = np.random.default_rng(seed)
    frequencies, phases, weights = WAVES
    waves = weights @ np.cos(places[["lon", "lat"]].to_numpy() @ frequencies + phases).T / 2
    lasting = 20 - 0.0065 * places["altitude [m]"].to_numpy() + rng.normal(0, 0.3, len(places))
    return pd.DataFrame(waves + lasting + rng.normal(0, 0.3, waves.shape), DAYS, places.index)


def long(log, places):
    rows = log.stack(future_stack=True).rename("T [degC]").reset_index()
    return rows.join(places, on="station")


STATIONS = sites(40, 1)
LOG = temperatures(STATIONS, 1)
PLACES = sites(400, 2, "P")
TRUTH = temperatures(PLACES, 2).to_numpy()


def trained(folder, table=None, name="record.csv", **options):
    if table is not None:
        table.to_csv(folder / name, index=table.index.name is not None)
    settings = {"sensors": "all"} | options
    return uq.run(case="files", data=folder / name, options=settings, out=folder / "run")


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def causes(band, window=-1):
    return {reason.cause for reason in band.causes[window]}


def rmse(band, truth=TRUTH):
    return np.sqrt(np.mean((band.mean - truth) ** 2))
