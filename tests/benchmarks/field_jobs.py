"""The jobs of growth.py on simulated arrays, stations, gaps and designs."""

from functools import partial

import meshio
import numpy as np
import pandas as pd
import xarray as xr
from measuring import Job
from scipy.interpolate import griddata
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from studies import write_blocks
from twin_jobs import settings

import uq_core as uq
from uq_files import fill

DAYS = 100
NETWORK = {"field": "u", "sensors": "all"}


def weather(sites, steps):
    """(steps, sites): forty waves that come and go, and noise."""
    rng = np.random.default_rng(0)
    waves = np.cos(rng.normal(0, 5, (40, 2)) @ sites.T + rng.uniform(0, 7, (40, 1)))
    amplitudes = lfilter([0.2], [1, -0.8], rng.standard_normal((steps, 40)), axis=0)
    return amplitudes @ waves + 0.1 * rng.standard_normal((steps, len(sites)))


def scattered(count, seed=1):
    return np.random.default_rng(seed).random((count, 2))


def record(sites, steps):
    coordinates = {"time": pd.date_range("2020", periods=steps)}
    coordinates["station"] = [f"S{number}" for number in range(len(sites))]
    coordinates |= {"x": ("station", sites[:, 0]), "y": ("station", sites[:, 1])}
    return xr.DataArray(weather(sites, steps), coordinates, ("time", "station"), "u")


def kriging(sites, values, places):
    """With a kernel that is given, and no band."""
    own = np.exp(-cdist(sites, sites)) + 0.01 * np.eye(len(sites))
    return np.exp(-cdist(places, sites)) @ np.linalg.solve(own, values.T)


def arrays(folder, samples):
    rng = np.random.default_rng(0)
    mean, truth, scale = rng.random((3, samples, 5000))
    call = partial(uq.calibrate, mean, truth, scale)

    def bare():
        return np.quantile(np.abs(truth - mean) / scale, 0.95, axis=0)

    yield Job("`uq.calibrate`", call, "quantiles", bare, repeats=3)


def mapping(folder, sites):
    """The job, which leaves its data and its run in the folder."""
    values = record(sites, DAYS)
    values.to_netcdf(data := folder / "stations.nc")
    run = partial(uq.run, case="files", data=data, options=NETWORK, overwrite=True)
    words = ("run", "--case", "files", "--data", data, *settings(NETWORK), "--out", folder / "new")
    bare = partial(kriging, sites, values.to_numpy(), sites)
    return Job("`run` of a network", partial(run, out=folder / "run"), "one solve", bare, words)


def stations(folder, count):
    yield mapping(folder, scattered(count))


def places(folder, count):
    sites, wanted = scattered(100), scattered(count, seed=2)
    sensor, log = mapping(folder, sites).call(), folder / "stations.nc"
    pd.DataFrame(wanted, columns=["x", "y"]).to_csv(table := folder / "places.csv", index=False)
    bare = partial(kriging, sites, weather(sites, DAYS), wanted)
    words = ("predict", sensor.path, log, "--at", table, "--out", folder / "maps.nc")
    yield Job(f"{DAYS} maps", partial(sensor.predict, log, at=table), "one solve", bare, words, 3)


def filling(folder, work, values, bare):
    values.to_netcdf(data := folder / "gaps.nc")
    words = ("fill", data, "--set", "field=u", "--out", folder / "filled.nc")
    return Job(work, partial(fill, values), "linear interpolation", bare, words)


def gappy_record(folder, steps):
    values = record(scattered(30), steps)
    values = values.where(np.random.default_rng(3).random(values.shape) > 0.1)
    yield filling(folder, "`fill` of a record", values, values.to_pandas().interpolate)


def gappy_image(folder, pixels):
    ticks = np.linspace(0, 1, round(pixels**0.5))
    sites = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    clear = np.sin(20 * sites[:, 0]) * np.cos(17 * sites[:, 1]) < 0.6
    values = np.where(clear, weather(sites, 1)[0], np.nan)
    image = xr.DataArray(values.reshape(len(ticks), -1), {"y": ticks, "x": ticks}, name="u")
    bare = partial(griddata, sites[clear], values[clear], sites[~clear])
    yield filling(folder, "`fill` of an image", image, bare)


def designs(folder, count):
    table, _ = write_blocks(study := folder / "study", count, seed=0)
    candidates, _ = write_blocks(folder / "candidates", count, seed=1)

    def read():
        return [meshio.read(study / name) for name in pd.read_csv(table).file]

    bare = ("reading the meshes", read)
    given = {"data": study, "preset": "quick", "out": folder / "run", "overwrite": True}
    yield Job("a `quick` study", partial(uq.run, case="files", **given), *bare)
    sensor = uq.load(folder / "run")
    words = ("predict", sensor.path, candidates, "--out", folder / "screened")
    yield Job("screening", partial(sensor.screen, candidates), *bare, words)
    words = ("suggest", sensor.path, candidates, "--out", folder / "next.csv")
    yield Job("`suggest`", partial(sensor.suggest, candidates), *bare, words)
