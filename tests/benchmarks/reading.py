"""How the CPU time to load a data set grows with its files, rows and gaps. The data is random.

python tests/benchmarks/reading.py [NAME ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import h5py
import meshio
import numpy as np
import pandas as pd
import xarray as xr

from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions

RNG = np.random.default_rng(0)


def series(steps, points=12):
    times = pd.date_range("2000", periods=steps, freq="h", name="time")
    return xr.DataArray(RNG.random((steps, points)), {"time": times}, ("time", "x"), "u")


def netcdf_files(folder, size):
    field = series(24 * 20 * size)
    for day in range(20 * size):
        field[24 * day : 24 * day + 24].to_netcdf(folder / f"{day}.nc", engine="h5netcdf")
    return {"sensors": 2}


def hdf5_groups(folder, size):
    with h5py.File(folder / "d.h5", "w") as file:
        for run in range(100 * size):
            file[f"{run}/u"], file[f"{run}/t"] = RNG.random((8, 12)), np.arange(8.0)
    return {"sensors": 2}


def mesh_files(folder, size):
    points, cells = RNG.random((30, 3)), [("triangle", np.arange(30).reshape(-1, 3))]
    for run in range(50 * size):
        meshio.Mesh(points, cells, {"u": RNG.random(30)}).write(folder / f"{run}.vtu")
    return {"sensors": 2, "samples": "file"}


def csv_files(folder, size):
    table = pd.DataFrame(RNG.random((30, 2)), columns=["x", "y"])
    for run in range(30 * size):
        table.assign(u=RNG.random(30)).to_csv(folder / f"{run}.csv", index=False)
    return {"sensors": 2, "samples": "file"}


def wide_rows(folder, size):
    table = series(10_000 * size).to_pandas().add_prefix("S").round(3)
    table.to_csv(folder / "d.csv", date_format="%d/%m/%Y %H:%M")
    return {"sensors": 2}


def long_rows(folder, size):
    field = series(3000 * size)
    field.to_netcdf(folder / "u.nc")
    log = field.to_pandas().add_prefix("S").rename_axis(columns="sensor").stack()
    log.rename("value").to_csv(folder / "log.csv")
    return {}


def gaps(folder, size):
    field = series(20_000, 100)
    field.where(RNG.random(field.shape) > 0.03 * size).to_netcdf(folder / "u.nc")
    return {"sensors": 2}


def seconds(write, size):
    with tempfile.TemporaryDirectory() as folder:
        options = FilesOptions(**write(Path(folder), size))
        start = time.process_time()
        load(options, CaseContext(Path(folder)))
        return time.process_time() - start


if __name__ == "__main__":
    forms = (netcdf_files, hdf5_groups, mesh_files, csv_files, wide_rows, long_rows, gaps)
    for form in (form for form in forms if form.__name__ in sys.argv or len(sys.argv) == 1):
        _, small, large = (seconds(form, size) for size in (1, 1, 10))  # the first loads libraries
        print(
            f"{form.__name__:13} {small:6.2f} s, and {large / small:4.1f} times that for ten times"
        )
