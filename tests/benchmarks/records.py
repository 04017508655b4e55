"""Three real records: whole fields from a few sensors, against PySHRED and python-sensors.

Every method learns from the first 85% of a record and is scored on the rest. The records are in
the folder that UQ_SHARED_DATA names.
"""

import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import xarray as xr
from measuring import Result, isolated, show

import uq_core as uq

SHARED = Path(os.environ.get("UQ_SHARED_DATA", Path(__file__).parents[3] / "shared" / "data"))
LEARNT = 0.85


@dataclass(frozen=True)
class Record:
    file: str
    variable: str
    window: int
    sensors: tuple[int, ...]  # numbers of points

    def load(self):
        return xr.load_dataset(SHARED / "fields" / self.file)[self.variable]

    def arrays(self):
        """Return the (steps, points) values, the first test step, and the points that are scored.

        A station that serves as a sensor is not scored. On a grid, all points are.
        """
        field = self.load()
        values = field.to_numpy().reshape(len(field), -1).astype(np.float64)
        scored = np.delete(np.arange(values.shape[1]), self.sensors if field.ndim == 2 else [])
        return values, round(LEARNT * len(values)), scored

    def judged(self, predicted, seconds):
        """Score predictions for the last steps, on the windows that lie within the test period."""
        values, start, scored = self.arrays()
        truth = values[start + self.window - 1 :, scored]
        error = np.sqrt(np.mean((predicted[-len(truth) :] - truth) ** 2))
        return Result(seconds, note=f"RMSE {error:.3f}")


RECORDS = {
    "Trentino": Record("trentino_tmax.nc", "tmax", 14, (13, 11, 1)),
    "METR-LA": Record("metr_la_week.nc", "speed", 12, (127, 38, 43, 12, 61, 174, 77, 52, 149, 98)),
    "ERA5": Record("era5_uk_t2m.nc", "t2m", 12, (22, 1180, 1415, 821, 1239)),
}


def ours(record):
    """The whole run, with its backtest, bands and report."""
    field, (values, start, _) = record.load(), record.arrays()
    names = [f"S{at}" for at in record.sensors]
    log = pd.DataFrame(values[:, record.sensors], field.time.to_index(), names)
    field = field.drop_isel(station=list(record.sensors)) if field.ndim == 2 else field
    with tempfile.TemporaryDirectory() as name:
        data, out = Path(name, "data"), Path(name, "run")
        data.mkdir()
        log.to_csv(data / "log.csv")
        field.to_netcdf(data / "field.nc")
        options = {"field": record.variable, "inputs": "log.csv", "window": record.window}
        started = perf_counter()
        sensor = uq.run(case="files", data=data, options=options, out=out)
        seconds = perf_counter() - started
        mean = sensor.predict(log.iloc[start:]).mean
        metrics = json.loads((out / "metrics.json").read_text())
    result = record.judged(np.reshape(mean, (len(mean), -1)), seconds)
    band = f"{metrics['coverage']:.1%} covered, interval score {metrics['interval_score']:.3g}"
    return Result(seconds, note=f"{result.note}, {band}")


def pyshred(record):
    """With its defaults. It stops early on the last tenth of what it learns from."""
    import torch
    from pyshred import SHRED, DataManager, SHREDEngine

    values, _, scored = record.arrays()
    readings = values[:, record.sensors]
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002, its SVD draws from the global generator
    started = perf_counter()
    manager = DataManager(record.window, 0.9 * LEARNT, 0.1 * LEARNT, 1 - LEARNT)
    modes = min(50, len(scored))  # its default, unless the field has fewer points
    manager.add_data(values[:, scored], "field", measurements=readings, compress=modes)
    model = SHRED()
    with redirect_stdout(sys.stderr):
        model.fit(*manager.prepare()[:2], verbose=False)
    engine = SHREDEngine(manager, model)
    predicted = engine.decode(engine.sensor_to_latent(readings))["field"]
    return record.judged(predicted, perf_counter() - started)


def sparse_sensing(values, start, count, modes, sensors=None):
    """Fit python-sensors. Return its estimate as a function of the noise, and its sensors."""
    from pysensors import SSPOR
    from pysensors.basis import SVD

    mean = values[:start].mean(axis=0)
    model = SSPOR(SVD(modes, random_state=0), n_sensors=count)
    model.fit(values[:start] - mean, quiet=True, seed=0)
    if sensors is not None:
        model.ranked_sensors_ = np.r_[sensors, np.delete(np.arange(len(mean)), sensors)]
    chosen, spread = model.get_selected_sensors(), (values[:start] - mean).std()
    return (
        lambda noise: model.predict((values - mean)[:, chosen], noise=noise * spread) + mean,
        chosen,
    )


def tuned_sparse_sensing(values, start, count, sensors=None):
    """The same, with the modes and the noise that do best on the end of the training part."""
    cut, errors = round(LEARNT * start), {}
    for modes in {count, *(modes for modes in (10, 20, 40) if modes > count)}:
        estimate = sparse_sensing(values[:start], cut, count, modes, sensors)[0]
        for noise in (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 1.5, 2.5):
            errors[modes, noise] = np.mean((estimate(noise) - values[:start])[cut:] ** 2)
    modes, noise = min(errors, key=errors.get)
    estimate, chosen = sparse_sensing(values, start, count, modes, sensors)
    return estimate(noise), chosen


def python_sensors(record):
    import pysensors  # noqa: F401, so that its import is not timed

    values, start, scored = record.arrays()
    sensors, started = list(record.sensors), perf_counter()
    predicted = tuned_sparse_sensing(values, start, len(sensors), sensors)[0]
    return record.judged(predicted[:, scored], perf_counter() - started)


def available():
    if not (SHARED / "fields").is_dir():
        print(f"No real records in {SHARED}: set UQ_SHARED_DATA.", file=sys.stderr)
    return RECORDS if (SHARED / "fields").is_dir() else {}


def main(arguments):
    for name, record in available().items():
        own = isolated(ours, record)
        for peer, contender in (("PySHRED", pyshred), ("python-sensors", python_sensors)):
            show(
                f"{name} from {len(record.sensors)} sensors", peer, isolated(contender, record), own
            )
