"""A small simulated record, and the ways to save it as NetCDF and read it back."""

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions
from uq_files.predicting.readings import read_readings
from uq_readers.labelled.netcdf import open_netcdf
from uq_readers.labelled.truths import on_layout, times_of

RNG = np.random.default_rng(0)
STEPS = 240
HOURS = np.arange(float(STEPS))
SINCE = {"units": "hours since 2024-01-01"}
DATES = pd.date_range("2024", periods=STEPS, freq="h")
TIME = {"time": ("time", HOURS, SINCE)}
FULL = (RNG.normal(size=(STEPS, 2)) @ RNG.normal(size=(2, 6)) + 10).round(2)
GAPPY = np.where((RNG.random(FULL.shape) < 0.1) & (np.arange(6) > 2), np.nan, FULL)


def new_readings(path, sensor="u_0"):
    layout = Layout(Histories((Quantity(sensor),), 1), None, (Quantity("u"),))
    read = read_readings(path)(layout)
    return getattr(read, "frame", read)


def saved(folder, dataset, name="d.nc", engine="h5netcdf"):
    dataset.to_netcdf(folder / name, engine=engine)
    return folder / name


def loaded(path, **options):
    return load(FilesOptions(**(options or {"sensors": 2})), CaseContext(path))


def field_of(data):
    return data.samples.targets.read()[..., 0]


def truths(path, layout):
    dataset, read = on_layout(open_netcdf(path), layout)
    assert (times_of(dataset) == DATES).all()
    return np.array([read(at)[:, 0] for at in range(STEPS)])


def line(values=FULL, **about):
    return xr.Dataset({"u": (("time", "x"), values, about)}, TIME)
