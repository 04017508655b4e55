"""From a NetCDF file and a sensor log to a band.

The data is simulated: a plate with two heaters, and four noisy thermometers. This writes plate/,
new_readings.csv and plate_run/ to the current folder.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

import uq_core as uq

rng = np.random.default_rng(0)
hours = pd.date_range("2024-01-01", periods=1024, freq="h", name="time")
x, y = np.linspace(0, 0.6, 25), np.linspace(0, 0.4, 17)

# The heat equation, solved mode by mode, with the edges held at 20 degrees.
power = 1 + lfilter([0.1], [1, -0.9], rng.standard_normal((len(hours) + 200, 2)), axis=0)
temperature = np.full((len(hours), len(y), len(x)), 20.0)
for p, q in np.ndindex(6, 6):
    kx, ky = (p + 1) * np.pi / 0.6, (q + 1) * np.pi / 0.4
    rate = 0.004 * (kx**2 + ky**2)
    heaters = np.sin(kx * np.array([0.17, 0.45])) * np.sin(ky * np.array([0.12, 0.26]))
    amplitude = lfilter([-np.expm1(-rate) / rate], [1, -np.exp(-rate)], 4 * power @ heaters)[200:]
    temperature += amplitude[:, None, None] * np.outer(np.sin(ky * y), np.sin(kx * x))

axes = {"time": hours, "y": ("y", y, {"units": "m"}), "x": ("x", x, {"units": "m"})}
field = xr.DataArray(temperature, axes, name="temperature", attrs={"units": "degC"})
places = {"A": (3, 4), "B": (13, 6), "C": (4, 19), "D": (14, 21)}
log = pd.DataFrame(
    {f"{name} [degC]": temperature[:, j, i] for name, (j, i) in places.items()}, hours
)
log += 0.05 * rng.standard_normal(log.shape)

Path("plate").mkdir(exist_ok=True)
field[:1000].to_netcdf("plate/simulated_temperature.nc")
log[:1000].round(2).to_csv("plate/log.csv")
log[1000:].round(2).to_csv("new_readings.csv")

# With your own files, start here.
options = {"field": "temperature", "inputs": "log.csv", "window": 6}
sensor = uq.run("pod", "files", data="plate", options=options, out="plate_run", overwrite=True)
band = sensor.predict("new_readings.csv")

truth = field.sel(time=band.times).values[:, 1:-1, 1:-1]
lower, upper = band.lower[:, 1:-1, 1:-1], band.upper[:, 1:-1, 1:-1]
print(band.guarantee)
print(f"{len(truth)} new simulated fields, inside the edges:")
print(f"  mean width {np.mean(upper - lower):.3f} degC")
print(f"  covered    {np.mean((lower <= truth) & (truth <= upper)):.1%}")
