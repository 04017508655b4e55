"""The jobs of growth.py that make and operate a sensor, on the simulated rod of calls.py."""

import re
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from itertools import count

import httpx
import numpy as np
import onnxruntime
import pandas as pd
import xarray as xr
from calls import LEARNT, WINDOW, rod
from measuring import Job
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import Ridge

import uq_core as uq
from uq_core.protocols import CaseContext
from uq_export import export
from uq_files.case import load
from uq_files.options import FilesOptions

OPTIONS = {"field": "u", "inputs": "log.csv", "window": WINDOW}


def settings(options):
    return [word for key, value in options.items() for word in ("--set", f"{key}={value}")]


def written(folder, log, field):
    folder.mkdir()
    log.to_csv(folder / "log.csv")
    field.to_netcdf(folder / "u.nc")
    return folder


def windows_of(log):
    return sliding_window_view(log.to_numpy(), WINDOW, axis=0).transpose(0, 2, 1)


def flat(log):
    return windows_of(log).reshape(len(log) - WINDOW + 1, -1)


def least_squares(log, field):
    return partial(np.linalg.lstsq, flat(log), field.to_numpy()[WINDOW - 1 :])


def linear_band(log, points):
    """One product, and two limits."""
    inputs = flat(log)
    weights = np.ones((inputs.shape[1], points))

    def band():
        mean = inputs @ weights
        return mean - weights[0], mean + weights[0]

    return band


def training(folder, log, field):
    """The job, which leaves its run in the folder."""
    data = written(folder / "data", log, field)
    run = partial(uq.run, case="files", data=data, options=OPTIONS, overwrite=True)
    words = ("run", "--case", "files", "--data", data, *settings(OPTIONS), "--out", folder / "new")
    call = partial(run, out=folder / "run")
    return Job("`run`", call, "least squares", least_squares(log, field), words)


def trained(folder, steps):
    """Return a sensor, and so many more steps of its log and its field."""
    log, field = rod(LEARNT + steps)
    return training(folder, log[:LEARNT], field[:LEARNT]).call(), log[LEARNT:], field[LEARNT:]


def learning(folder, steps):
    log, field = rod(steps)
    yield (job := training(folder, log, field))
    run, data = folder / "run", folder / "data"
    own = partial(job.call, Ridge(), out=folder / "own")
    fit = partial(Ridge().fit, flat(log), field[WINDOW - 1 :].to_numpy())
    yield Job("`run` of your `Ridge`", own, "its `fit`", fit)
    again = partial(uq.recalibrate, run, folder / "again", alpha=0.1, overwrite=True)
    quantiles = partial(np.quantile, field.to_numpy(), 0.9, axis=0)
    words = ("calibrate", run, "--alpha", "0.1", "--out", folder / "once_more")
    yield Job("`calibrate`", again, "quantiles", quantiles, words)

    def read():
        return pd.read_csv(data / "log.csv"), xr.load_dataset(data / "u.nc")

    loading = partial(load, FilesOptions(**OPTIONS), CaseContext(data))
    words = ("inspect", data, *settings(OPTIONS))
    yield Job("`inspect`", loading, "reading the files", read, words)
    runs = [run, folder / "again"]
    yield Job("`compare`", partial(uq.compare, runs), "reading the files", read, ("compare", *runs))


def operating(folder, windows):
    sensor, log, field = trained(folder, windows + WINDOW - 1)
    truth = field[WINDOW - 1 :]
    new = written(folder / "plant", log, truth)
    given = (sensor.path, new / "log.csv")
    bare = ("a product", linear_band(log, field.shape[1]))
    words = ("predict", *given, "--out", folder / "bands.nc")
    yield Job("`predict`", partial(sensor.predict, log), *bare, words, repeats=5)
    yield Job("the exported file", exported(sensor, log), *bare, repeats=5)
    yield Job("`verify`", partial(sensor.verify, log), *bare, ("verify", *given), repeats=5)
    adapt = partial(uq.adapt, sensor, log, truth[::50], out=folder / "adapted", overwrite=True)
    truth[::50].to_netcdf(few := new / "few.nc")
    words = ("adapt", *given, "--truth", few, "--out", folder / "adapted_again")
    yield Job("`adapt`", adapt, "least squares", least_squares(log, field), words)

    def update():
        sensor.update(log, truth)
        sensor.forget()

    yield Job("`update`", update, *bare, ("update", *given, new / "u.nc"))


def exported(sensor, log):
    session = onnxruntime.InferenceSession(export(sensor, sensor.path.with_suffix(".onnx")).path)
    return partial(session.run, None, {"readings": windows_of(log).astype(np.float32)})


def on_many_points(folder, points):
    log, field = rod(1100, points)
    yield training(folder, log[:1000], field[:1000])
    sensor, log = uq.load(folder / "run"), log[1000:]
    bare = ("a product", linear_band(log, points))
    yield Job("`predict`", partial(sensor.predict, log), *bare, repeats=5)
    writing = partial(export, sensor, folder / "sensor.onnx")
    yield Job("`export`", writing, *bare, ("export", sensor.path, "--out", folder / "new.onnx"))
    yield Job("the exported file", exported(sensor, log), *bare, repeats=5)
    options = {"field": "u", "sensors": 10}
    data = folder / "data" / "u.nc"
    placing = partial(load, FilesOptions(**options), CaseContext(data))
    words = ("place", data, *settings(options), "--out", folder / "positions.csv")
    gram = partial(np.inner, field.to_numpy(), field.to_numpy())
    yield Job("`place`", placing, "the fields' products", gram, words)


@contextmanager
def served(run):
    words = [sys.executable, "-m", "uq_core", "serve", run, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


def serving(folder, windows):
    sensor, log, _ = trained(folder, windows + WINDOW - 1)
    body = {"readings": windows_of(log).tolist()}
    with served(sensor.path) as client:

        def ask():
            reply = client.post("/predict", json=body, headers={"Accept": "application/x-npz"})
            return reply.raise_for_status().content

        beside = partial(sensor.predict, windows_of(log))
        yield Job("`POST /predict`", ask, "`predict`", beside, repeats=20)


def pushing(folder, rows):
    sensor, log, _ = trained(folder, 6 * rows)
    dated = [{"time": f"{time.isoformat()}Z", "values": dict(row)} for time, row in log.iterrows()]
    starts = count(0, rows)
    with served(sensor.path) as client:

        def push():
            body = {"rows": dated[(start := next(starts)) : start + rows]}
            return client.post("/readings", json=body).raise_for_status()

        beside = partial(sensor.predict, log[:rows])
        yield Job("`POST /readings`", push, "`predict`", beside, repeats=5)
