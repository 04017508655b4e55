"""Placing sensors, against the pivoted QR of python-sensors.

On three real records, both choose from the training part, and the same least-squares estimate
from each side's sensors is scored on the test part. A simulated field of a million points shows
time and memory.
"""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from measuring import Result, clock, isolated, show
from records import SHARED, available

from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions

SIDE, SAMPLES, SENSORS = 1000, 200, 20


def judged(readings, fields, split, seconds):
    design = np.column_stack([np.ones(len(fields)), readings])
    weights = np.linalg.lstsq(design[split.train], fields[split.train])[0]
    error = np.sqrt(np.mean((design[split.test] @ weights - fields[split.test]) ** 2))
    return Result(seconds, note=f"RMSE {error:.3f}")


def ours(path, field, count):
    """Reading the file is included."""
    started = clock()
    data = load(FilesOptions(field=field, sensors=count), CaseContext(path))
    seconds, targets = clock() - started, data.samples.targets
    scored = targets.read(points=slice(None, None, 1 + targets.points // 5000))[..., 0]
    return judged(data.samples.inputs[:, 0], scored, data.split, seconds)


def python_sensors(path, field, count):
    from pysensors import SSPOR
    from pysensors.basis import SVD

    from uq_core.data.splits import split_in_order

    started = clock()
    values = xr.load_dataset(path)[field].to_numpy()
    values, split = values.reshape(len(values), -1), split_in_order(len(values), (70, 15, 15))
    training = values[split.train] - values[split.train].mean(axis=0)
    model = SSPOR(SVD(count, random_state=0), n_sensors=count).fit(training, quiet=True, seed=0)
    seconds, scored = clock() - started, values[:, :: 1 + values.shape[1] // 5000]
    return judged(values[:, model.get_selected_sensors()], scored, split, seconds)


def write_waves(path):
    """Sixty plane waves with random amplitudes, the shorter the weaker."""
    rng, axis = np.random.default_rng(0), np.linspace(0, 1, SIDE, dtype=np.float32)
    across, up, phase = rng.uniform(-15, 15, (3, 60, 1, 1)).astype(np.float32)
    waves = np.cos(across * axis + up * axis[:, None] + phase) * 10 / (5 + np.hypot(across, up))
    values = np.tensordot(rng.standard_normal((SAMPLES, 60), dtype=np.float32), waves, 1)
    ticks = {"time": np.arange(SAMPLES), "y": axis, "x": axis}
    xr.DataArray(values, ticks, name="u").to_netcdf(path)
    return Result(0)


def race(work, *job):
    show(work, "python-sensors", isolated(python_sensors, *job), isolated(ours, *job))


def main(arguments):
    for name, record in available().items():
        count, path = len(record.sensors), SHARED / "fields" / record.file
        race(f"placing {count} sensors on {name}", path, record.variable, count)
    with tempfile.TemporaryDirectory() as folder:
        isolated(write_waves, path := Path(folder, "waves.nc"))
        race(f"placing {SENSORS} sensors on a million simulated points", path, "u", SENSORS)
