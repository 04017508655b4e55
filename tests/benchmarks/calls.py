"""The calls of a running twin, on a simulated rod with 60 sensors, each beside its easiest form."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import xarray as xr
from measuring import Result, clock, command, in_turns, python, show, timed
from scipy.signal import lfilter

import uq_core as uq
from uq_export import export

MODES, SENSORS, WINDOW, LEARNT = 20, 60, 6, 3000


def rod(steps, points=400):
    """Return an hourly log, and the field."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, points)
    orders = np.arange(1, MODES + 1)[:, None]
    amplitudes = lfilter([0.44], [1, -0.9], rng.standard_normal((steps, MODES)), axis=0)
    field = 10 + amplitudes @ (np.sin(np.pi * orders * x) / orders)
    field += 0.03 * rng.standard_normal(field.shape)
    times = pd.date_range("2020", periods=steps, freq="h", name="time")
    read = field[:, np.linspace(3, points - 4, SENSORS).astype(int)]
    read += 0.02 * rng.standard_normal(read.shape)
    log = pd.DataFrame(read, times, [f"s{at}" for at in range(SENSORS)])
    return log, xr.DataArray(field, {"time": times, "x": x}, name="u")


def with_gaps(run, log, field):
    """Each has a newly loaded run, which has calibrated no outage yet."""

    def predicted(readings):
        sensor = uq.load(run)
        started = clock()
        band = sensor.predict(readings)
        seconds = clock() - started
        covered = band.covers(field[WINDOW - 1 :]).mean()
        return Result(
            seconds, note=f"{covered:.1%} covered, {len(set(band.missing_sensors))} patterns"
        )

    predicted(log)  # which imports what is needed
    gapped = log.mask(np.random.default_rng(1).random(log.shape) < 0.01)
    work = f"{len(log) - WINDOW + 1} windows, with 1% of the readings missing"
    show(work, "no gaps", predicted(log), predicted(gapped))


def from_array(run, window):
    return partial(uq.load(run).predict, window.to_numpy()[None])


def from_table(run, window):
    return partial(uq.load(run).predict, window)


def from_file(run, window):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export(run, run.with_suffix(".onnx")).path, options)
    return partial(session.run, None, {"readings": window.to_numpy(np.float32)[None]})


def from_the_command_line(run, log):
    log.to_csv(table := run.with_suffix(".csv"))
    reading = python("-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", table)
    predicting = command("predict", run, table, "--out", run.with_name(f"{len(log)}.npz"))
    show(f"`uq predict` of {len(log)} rows", "starting pandas to read them", reading, predicting)


def updating(run, log, field, known):
    """The time that one more truth takes, once so many are known."""
    sensor = uq.load(run)
    sensor.forget()
    sensor.update(log[: known + WINDOW - 1], field[WINDOW - 1 : known + WINDOW - 1])
    starts = iter(range(known, len(log)))

    def one_more():
        rows = slice(start := next(starts), start + WINDOW)
        sensor.update(log[rows], field[rows][-1:])

    return timed(one_more, 20)


def main(arguments):
    log, field = rod(LEARNT + 5100)
    data = {"field": field[:LEARNT].to_dataset(), "log": log[:LEARNT]}
    log = log[LEARNT:]
    field = field[LEARNT:].to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        options = {"field": "u", "inputs": "log", "window": WINDOW}
        run = uq.run(case="files", data=data, options=options, out=Path(folder, "run")).path
        for steps in (105, 1000):
            with_gaps(run, log[:steps], field[:steps])
        array, table, file = in_turns((from_array, from_table, from_file), 200, run, log[:WINDOW])
        show("one window from a DataFrame", "an array", array, table)
        show("one window in the exported file", "`predict` of an array", array, file)
        for steps in (500, 5000):
            from_the_command_line(run, log[:steps])
        few, many = (updating(run, log, field, known) for known in (500, 5000))
        show("one truth after 5,000", "one after 500", few, many)
