"""A trained network in service, and what may befall its log."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import uq_core as uq

from ..interfaces import Answer
from ..registry import Registry, pick
from .worlds import NetworkWorld

EVENTS = Registry()
PLACES = 300
_STEPS = 40


@dataclass
class Served:
    """`truth` has a row for each time and each of some fresh sites."""

    world: NetworkWorld
    sensor: uq.NetworkSensor
    folder: Path
    log: pd.DataFrame
    truth: pd.DataFrame
    spare: pd.DataFrame  # the rows of stations that the run never saw
    rng: np.random.Generator  # of the data, which a replay draws anew
    sound: bool = True  # so that nearly all should be within the promise
    void: slice | None = None  # steps that must be wholly outside it

    @classmethod
    def of(cls, world, folder, rng):
        sites = world.sites(world.stations, rng)
        weather = world.weather(world.steps + _STEPS, rng)
        past = weather[: world.steps]
        record = _reported(world, sites, past, "2020-01-01", rng)
        path, options = world.saved(record, folder)
        run = folder / "run"
        uq.run(case="files", data=path, options=options, alpha=world.alpha, out=run)
        # A survey is mapped from its own readings.
        now = past if world.steps == 1 else weather[world.steps :]
        start = "2020-01-01" if world.steps == 1 else "2021-01-01"
        log = record if world.steps == 1 else _reported(world, sites, now, start, rng)
        truth = world.rows(world.sites(PLACES, rng), "p", now, start, rng)
        spare = world.rows(world.sites(world.stations // 2, rng), "n", now, start, rng)
        return cls(world, uq.load(run), folder, log, truth, spare, rng)

    @property
    def places(self):
        rows = self.truth.drop(columns="field")
        return rows if self.world.forecast else rows.drop(columns="time").drop_duplicates("station")

    def answer(self, log=None, at=None) -> Answer:
        band = self.sensor.predict(
            self.log if log is None else log, at=self.places if at is None else at
        )
        parts = band.mean, band.lower, band.upper, band.within_promise, band.status
        return Answer(*parts, np.array(band.promised), band.times)


def _reported(world, sites, weather, start, rng):
    rows = world.rows(sites, "s", weather, start, rng)
    for step in range(len(weather) if world.movers else 0):
        when = pd.Timestamp(start) + pd.Timedelta(days=step)
        moved = world.rows(world.sites(world.movers, rng), "s", weather[[step]], when, rng)
        rows.loc[step * len(sites) + np.arange(world.movers)] = moved.to_numpy()
    return rows[rng.random(len(rows)) >= world.gaps].reset_index(drop=True)


def _from_step(served, step):
    return served.log.time >= served.log.time.min() + pd.Timedelta(days=step)


@EVENTS.add(weight=3)
def nothing(served, rng):
    pass


@EVENTS.add(weight=2)
def few_report(served, rng):
    kept = pick(rng, [0.15, 0.4])
    stations = served.log.station.unique()
    some = rng.choice(stations, max(4, int(kept * len(stations))), replace=False)
    served.log = served.log[served.log.station.isin(some)]
    served.sound = False


@EVENTS.add(weight=2)
def new_stations(served, rng):
    served.log = pd.concat([served.log, served.spare][rng.integers(2) :], ignore_index=True)
    served.sound = False


@EVENTS.add()
def wrong_station(served, rng):
    rows = served.log.station == pick(rng, served.log.station.unique())
    served.log.loc[rows, "field"] += pick(rng, [3, 10, 1000]) * served.log.field.std()
    served.sound = False


@EVENTS.add(lambda world: world.steps > 20)
def stuck_station(served, rng):
    rows = served.log.station == pick(rng, served.log.station.unique())
    served.log.loc[rows, "field"] = served.log.field[rows].iloc[0]
    served.sound = False


@EVENTS.add(lambda world: world.steps > 20 and not world.gaps)
def frozen_logger(served, rng):
    rows = _from_step(served, 2)
    served.log.loc[rows, "field"] = served.log[rows].groupby("station").field.transform("first")
    served.sound = False
    served.void = slice(3, None)


@EVENTS.add(lambda world: not world.skewed)
def other_units(served, rng):
    served.log["field"] -= 273.15
    served.sound = False
    served.void = slice(None)
