"""Simulated networks. The field is a sum of waves, so it owes nothing to the product's kernel."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ..registry import Registry, pick

FEATURES = Registry()
_WAVES = 150
# Longitudes and latitudes: the date line, the prime meridian, the far north and the tropics.
_CENTRES = [(180, -17), (0, 51), (25, 80), (-75, 5)]


@dataclass
class NetworkWorld:
    """A site is a row of (u, v, its own offset), where u and v are in the unit square."""

    stations: int
    steps: int
    length: float
    noise: float
    seed: int
    centre: tuple[float, float] | None = None
    altitude: bool = False
    forecast: bool = False
    skewed: bool = False
    clustered: bool = False
    gaps: float = 0
    movers: int = 0
    form: str = "long"
    alpha: float = 0.05
    options: dict = field(default_factory=dict)

    @classmethod
    def drawn(cls, rng):
        steps = pick(rng, [1, 12, 60, 150])
        stations = pick(rng, [60, 150] if steps < 20 else [20, 35, 60])
        sizes = pick(rng, [0.15, 0.3, 0.6]), pick(rng, [0.05, 0.3])
        return cls(stations, steps, *sizes, int(rng.integers(2**31)))

    @property
    def columns(self):
        axes = ["lon", "lat"] if self.centre else ["x", "y"]
        return axes + (["altitude"] if self.altitude else [])

    def sites(self, count, rng):
        places = rng.random((count, 2))
        if self.clustered:
            towns = np.random.default_rng(self.seed).random((3, 2))
            near = towns[rng.integers(3, size=count)] + rng.normal(0, 0.05, (count, 2))
            places = np.where(rng.random((count, 1)) < 0.6, near, places)
        return np.column_stack([places, rng.normal(0, self.noise, count)])

    def height(self, sites):
        waves = self._waves(sites, 0.12, 0)
        return 900 + 350 * waves @ np.random.default_rng(self.seed + 1).normal(size=_WAVES)

    def described(self, sites, prefix):
        """A table of places."""
        east, north = 600 * (sites[:, :2].T - 0.5)
        table = {"x": 1e3 * east + 5e5, "y": 1e3 * north + 5e6}
        if self.centre:
            lat = self.centre[1] + north / 111.2
            lon = self.centre[0] + east / 111.2 / np.cos(np.radians(lat))
            table = {"lon": (lon + 180) % 360 - 180, "lat": lat}
        table["altitude"] = self.height(sites)
        names = [f"{prefix}{at}" for at in range(len(sites))]
        return pd.DataFrame(table, pd.Index(names, name="station"))[self.columns]

    def weather(self, steps, rng):
        """The weights of the waves at each step, with a level and an amplitude that wander."""
        state = rng.normal(size=(steps, _WAVES + 2))
        for step in range(1, steps):
            state[step] = 0.7 * state[step - 1] + 0.714 * state[step]
        return state

    def rows(self, sites, prefix, weather, start, rng):
        """A long table of readings."""
        lasting = self._waves(sites, self.length, 2) @ np.random.default_rng(self.seed).normal(
            size=_WAVES
        )
        passing = weather[:, 2:] @ self._waves(sites, self.length, 3).T
        amplitude = np.exp(0.3 * weather[:, :1]) if self.steps > 1 else 1
        noise = rng.normal(0, self.noise, passing.shape)
        level = 2 * weather[:, 1:2] * (self.steps > 1)
        values = level + amplitude * (passing + noise) + 0.7 * lasting + sites[:, 2]
        values -= (self.height(sites) - 900) / 200 * self.altitude
        values = 20 * np.exp(0.3 * values) if self.skewed else 280 + 3 * values
        places = self.described(sites, prefix).reset_index()
        table = places.iloc[np.tile(places.index, len(weather))].reset_index(drop=True)
        table.insert(0, "time", pd.date_range(start, periods=len(weather)).repeat(len(sites)))
        table["field"] = values.ravel()
        if self.forecast:
            table["forecast"] = (
                level + amplitude * passing + rng.normal(0, 0.5, passing.shape)
            ).ravel()
        return table

    def saved(self, rows, folder: Path):
        """Write a record, and return the path and the options that read it."""
        options = {"sensors": "all", "field": "field"} | self.options
        options |= {"covariates": "forecast"} if self.forecast else {}
        rows = rows.rename(columns={"field": "field [K]"})
        places = rows.groupby("station")[self.columns].first()
        path = folder / "record.csv"
        if self.form == "wide":
            places.to_csv(folder / "sites.csv")
            wide = rows.pivot(index="time", columns="station", values="field [K]")
            wide.add_suffix(" [K]").to_csv(path)
            options["coordinates"] = "sites.csv"
        elif self.form == "netcdf":
            path = folder / "record.nc"
            data = rows.drop(columns=self.columns).set_index(["time", "station"]).to_xarray()
            data = data.rename({"field [K]": "field"}).assign_coords(places.to_xarray())
            data["field"].attrs["units"] = "K"
            data.to_netcdf(path, engine="h5netcdf")
        else:
            rows.drop(columns=["time"] if self.steps == 1 else []).to_csv(path, index=False)
        return path, options

    def _waves(self, sites, length, stream):
        """Heavy-tailed frequencies give a rough field. Standard weights give it a unit variance."""
        rng = np.random.default_rng([self.seed, stream])
        frequencies = rng.normal(size=(2, _WAVES)) / np.sqrt(rng.chisquare(2, _WAVES) / 2) / length
        return np.cos(sites[:, :2] @ frequencies + rng.uniform(0, 7, _WAVES)) * (2 / _WAVES) ** 0.5


@FEATURES.add(weight=0.5)
def on_the_sphere(world, rng):
    world.centre = pick(rng, _CENTRES)


@FEATURES.add(weight=0.5)
def altitude(world, rng):
    world.altitude = True


@FEATURES.add(lambda world: world.steps > 1, weight=0.25)
def forecast(world, rng):
    world.forecast = True


@FEATURES.add(weight=0.35)
def skewed(world, rng):
    world.skewed = True


@FEATURES.add(lambda world: world.skewed, weight=0.5)
def lower_bound(world, rng):
    world.options["lower_bound"] = 0


@FEATURES.add(weight=0.3)
def clustered(world, rng):
    world.clustered = True


@FEATURES.add(lambda world: world.steps > 20, weight=0.5)
def gaps(world, rng):
    world.gaps = pick(rng, [0.1, 0.55])


@FEATURES.add(lambda world: world.steps == 60 and world.stations > 20, weight=0.3)
def moving_sensors(world, rng):
    world.movers = pick(rng, [2, world.stations])


@FEATURES.add(lambda world: not world.movers, weight=0.6)
def other_file(world, rng):
    world.form = pick(rng, ["netcdf"] if world.forecast or world.steps == 1 else ["netcdf", "wide"])


@FEATURES.add(weight=0.25)
def weaker_level(world, rng):
    world.alpha = pick(rng, [0.1, 0.2])
