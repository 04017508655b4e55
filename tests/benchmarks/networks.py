"""Real station networks, scored at stations that the run never saw: python networks.py [NAME ...]

Each fold is one `uq.run` on the other stations. `speed` times a year of maps beside PyKrige. The
records are in the folder that UQ_SHARED_DATA names.
"""

import os
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from timeit import repeat

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.distance import cdist

import uq_core as uq

SHARED = Path(os.environ.get("UQ_SHARED_DATA", Path(__file__).parents[3] / "shared" / "data"))
COMMON = 50  # stations of one class


@dataclass(frozen=True)
class Network:
    file: str
    field: str
    folds: int | str = 5  # by position in the file, or the variable that gives them
    scored_from: float = 0.85
    covariates: str = ""
    classes: str = ""  # a label of each station, whose common values become columns of 0 and 1

    def load(self):
        data = xr.load_dataset(SHARED / self.file)
        if "station" not in data.coords:
            data["station"] = [f"s{at}" for at in range(data.sizes["station"])]
        if "elevation" in data and data.elevation.isnull().any():  # as the peers' figures do
            lacking = data.elevation.isnull().values
            east = data.lon * np.cos(np.radians(data.lat.mean()))
            positions = np.column_stack([east, data.lat])
            weights = cdist(positions[lacking], positions[~lacking]).clip(1e-8) ** -2
            data.elevation.values[lacking] = (
                weights @ data.elevation.values[~lacking] / weights.sum(1)
            )
        if self.classes:
            for label, count in Counter(data[self.classes].values).items():
                if count >= COMMON:
                    data[f"{self.classes}_{label}"] = 1.0 * (data[self.classes] == label)
        return data


NETWORKS = {
    "de_rb_2005": Network("networks/de_rb_2005.nc", "pm10", 69, 0),
    "beijing": Network(
        "networks/beijing_aaai22.nc", "pm25", "fold", 0, "temperature,humidity,wind_speed"
    ),
    "srft": Network(
        "networks/srft.nc", "observed", covariates="elevation,network,forecast", classes="network"
    ),
    "trentino": Network("fields/trentino_tmax.nc", "tmax"),
    "pm10": Network("fields/germany_pm10_gaps.nc", "pm10"),
    "metr_la": Network("fields/metr_la_week.nc", "speed"),
}


def trained(data, network, folder):
    data.to_netcdf(folder / "stations.nc")
    options = {"field": network.field, "sensors": "all", "covariates": network.covariates}
    return uq.run(
        case="files",
        data=folder / "stations.nc",
        options=options,
        out=folder / "run",
        overwrite=True,
    )


def scores(truth, mean, lower, upper, promised):
    known = ~np.isnan(truth)
    assert not np.isnan(mean[known]).any()
    truth, mean, lower, upper = (part[known] for part in (truth, mean, lower, upper))
    beyond = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    rmse = np.sqrt(np.mean((mean - truth) ** 2))
    return rmse, np.mean(beyond == 0), np.mean(upper - lower + 40 * beyond), promised[known].mean()


def accuracy(name, folder):
    network = NETWORKS[name]
    data = network.load()
    own = isinstance(network.folds, str)
    folds = data[network.folds].values if own else np.arange(data.sizes["station"]) % network.folds
    late = slice(int(network.scored_from * data.sizes["time"]), None)
    parts = []
    started = perf_counter()
    for fold in np.unique(folds):
        given = data.isel(station=folds != fold)
        hidden = data.isel(station=folds == fold, time=late)
        sensor = trained(given, network, folder)
        band = sensor.predict(given.isel(time=late), at=hidden.drop_vars(network.field))
        parts.append(
            [hidden[network.field].values, band.mean, band.lower, band.upper, band.promised]
        )
    seconds = (perf_counter() - started) / len(parts)
    # A benchmark with its own folds averages their scores, and the others pool their values.
    pooled = [[np.hstack(each) for each in zip(*parts, strict=True)]]
    rmse, covered, score, promised = np.mean([scores(*p) for p in (parts if own else pooled)], 0)
    cells = f"{rmse:.3f} | {covered:.1%} | {score:.2f} | {promised:.1%} | {seconds:.1f} s"
    print(f"{name} | {cells}", flush=True)


def speed(folder):
    """PyKrige is given its variogram, and the faster of its kinds that could serve."""
    from pykrige import OrdinaryKriging

    network = NETWORKS["de_rb_2005"]
    data = network.load()
    rng = np.random.default_rng(0)
    places = pd.DataFrame(
        {
            name: rng.uniform(data[name].min(), data[name].max(), 10_000)
            for name in ("x", "y", "altitude")
        }
    )
    ours = {}
    # A table's decimals, unlike this file's numbers, are not those of single precision.
    for readings in (data.pm10, data.pm10.astype(float).round(3).drop_encoding()):
        sensor = trained(data.assign(pm10=readings), network, folder)
        year = partial(sensor.predict, readings.to_pandas(), at=places)
        ours[year().mean.dtype] = median(repeat(year, timer=process_time, repeat=9, number=1))
    variogram = {"psill": 60, "range": 5e5, "nugget": 15}
    for backend in ("vectorized", "C"):
        started = process_time()
        for day in data.pm10.values:
            known = ~np.isnan(day)
            where = data.x.values[known], data.y.values[known]
            kriging = OrdinaryKriging(*where, day[known], "exponential", variogram)
            kriging.execute("points", places.x.values, places.y.values, backend=backend)
        theirs = process_time() - started
        cells = (f"{kind}: {own:.3f} s, ratio {theirs / own:.1f}" for kind, own in ours.items())
        print(f"PyKrige, {backend}: {theirs:.1f} s of CPU", *cells, sep=" | ")


def main():
    print("network | RMSE | covered | interval score | within the promise | one run")
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or [*NETWORKS, "speed"]:
            speed(Path(folder)) if name == "speed" else accuracy(name, Path(folder))


if __name__ == "__main__":
    main()
