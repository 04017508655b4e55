"""A small simulated log in wide and long form, and the ways to train on it."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from toy_worlds import without_report

import uq_core as uq
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions

HOURS = pd.date_range("2021-04-01", periods=200, freq="h")
RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(RNG.normal(20, 3, (200, 3)).round(3), HOURS.rename("time"), list("abc"))
LONG = WIDE.rename_axis(columns="tag").stack().rename("value").reset_index()
FIELD = WIDE.to_numpy() @ RNG.normal(size=(3, 6)) + RNG.normal(0, 0.05, (200, 6))
BAD = RNG.random(len(LONG)) < 0.03
GAPPY = np.where(BAD.reshape(200, 3), np.nan, WIDE)


def dataset(path, **options):
    return load(FilesOptions(**options), CaseContext(path))


def saved(folder, table, name="log.csv"):
    table.to_csv(folder / name, index=False)
    return folder / name


def beside_field(folder, log):
    field = xr.DataArray(FIELD, {"time": HOURS}, ("time", "x"), name="u")
    field.to_netcdf(folder / "u.nc")
    saved(folder, log)
    return folder


def readings(folder, log, **options):
    return dataset(beside_field(folder, log), **options).samples.inputs[:, 0]


def run(folder, log, **options):
    data = beside_field(folder, log)
    with without_report():
        return uq.run("pod", "files", data=data, options=options, out=folder / "run")


def advice(action, start):
    """The first option that a refusal prints, of those that start so."""
    with pytest.raises(InputError) as refusal:
        action()
    words = re.search(rf"--set ('?{start}\S*?)[.,]?( |$)", str(refusal.value))[1]
    return dict([shlex.split(words)[0].split("=", 1)])


def marked(good, bad, name="quality"):
    return LONG.assign(value=LONG.value.mask(BAD, 0), **{name: np.where(BAD, bad, good)})
