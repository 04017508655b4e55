"""From a simulator to a plant that is unlike it. docs/plant.md explains each step.

All data is simulated: a heated bar, of which the "plant" loses more heat than the simulator knows.
"""

import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import xarray as xr

import uq_core as uq
import uq_export

X, STEP = np.linspace(0, 1, 41), 60.0  # metres, seconds
NOISE = 0.2  # kelvin
WARM_UP = 10  # steps that are left out, since the plant is never cold


def bar(runs, seed, cooling, steps=30):
    """A bar with two heaters and one end at 20 degC: T(run, time, x) and each heater's power.

    `cooling` is the range of the loss through a patch of wet insulation at x = 0.6 m.
    """
    rng = np.random.default_rng(seed)
    slope = np.diff(np.eye(len(X)), axis=0)
    heaters = np.exp(-((X - np.array([[0.25], [0.75]])) ** 2) / 0.004)
    rise, powers = np.zeros((runs, WARM_UP + steps, len(X))), np.zeros((runs, WARM_UP + steps, 2))
    patches = []
    for run, plan in zip(rise, powers, strict=True):
        patches.append(rng.uniform(*cooling))
        loss = 0.05 + patches[-1] * np.exp(-((X - 0.6) ** 2) / 0.01) + 1e6 * (X == 0)
        step = np.linalg.inv(np.diag(1 + loss) + rng.uniform(9, 11) * slope.T @ slope)
        power, now = rng.uniform(5, 15, 2), np.zeros(len(X))
        for field, planned in zip(run, plan, strict=True):
            planned[:] = power = 10 + 0.8 * (power - 10) + 2 * rng.standard_normal(2)
            field[:] = now = step @ (now + power @ heaters)
    rise, powers = rise[:, WARM_UP:], powers[:, WARM_UP:]
    arrays = {
        "T": (("run", "time", "x"), 20 + rise, {"units": "degC"}),
        "left": (("run", "time"), powers[..., 0]),
        "right": (("run", "time"), powers[..., 1]),
        "loss": ("run", patches),
    }
    return xr.Dataset(arrays, {"time": STEP * np.arange(steps), "x": X})


def train(data, out, **more):
    options = {"field": "T", "positions": "positions.csv", "window": 3} | more
    return uq.run(case="files", data=data, options=options, out=out)


def log_of(plant):
    places = pd.read_csv("positions.csv")
    true = plant["T"].sel(x=places.x.values, method="nearest").values
    noise = NOISE * np.random.default_rng(2).standard_normal(true.shape)
    return pd.DataFrame(true + noise, plant.time.to_index(), [f"T_{name}" for name in places.name])


def judge(title, sensor, plant):
    """A real plant has no true field to compare with. This one does, since it is simulated."""
    log = log_of(plant)
    band = sensor.predict(log)
    truth = plant["T"].values[2:]
    covered = band.covers(truth)[:, 1:].mean()
    verdict = "agrees" if sensor.verify(log).agrees else "disagrees"
    rmse = np.sqrt(np.nanmean((band.mean - truth) ** 2))
    width = np.nanmean(band.width)
    print(f"{title}: log {verdict}, {covered:.0%} covered, RMSE {rmse:.2f} K, {width:.1f} K wide")


# 1. Plan five thermocouples, none of them inside a heater.
bar(300, seed=0, cooling=(0, 0)).to_netcdf("narrow.nc")
wishes = ["field=T", "sensors=5", f"noise={NOISE}", "candidates=x=..0.2; x=0.3..0.7; x=0.8.."]
command = [sys.executable, "-m", "uq_core", "place", "narrow.nc"]
subprocess.run([*command, *(f"--set={wish}" for wish in wishes)], check=True)

# 2. Train, and test the plant from its log.
narrow = train("narrow.nc", "narrow")
like, unlike = (bar(1, 1, cooling, steps=800).isel(run=0) for cooling in ((0, 0), (0.06, 0.06)))
judge("A plant like the simulator", narrow, like)
judge("A plant unlike it", narrow, unlike)
log_of(unlike).to_csv("plant_log.csv")
print(narrow.verify("plant_log.csv"))

# 3. Adapt to the plant's first 400 steps, from its log and then with a probe where it tells most.
past, future = unlike.isel(time=slice(400)), unlike.isel(time=slice(400, None))
judge("Its later steps, as simulated", narrow, future)
adapted = uq.adapt(narrow, log_of(past), out="from_log")
judge("Adapted from the log", adapted, future)
best = [probe["point"] for probe in adapted.metrics["adaptation"]["next_probes"][:2]]
probes = past["T"][:, best].to_dataframe().reset_index()[["time", "x", "T"]]
probes["T"] += NOISE * np.random.default_rng(3).standard_normal(len(probes))
judge("Adapted with two probes", uq.adapt(narrow, log_of(past), probes, out="probed"), future)

# Simulations whose physics spans the plant do better still, and tell the size of its loss.
bar(300, seed=0, cooling=(0, 0.15)).to_netcdf("wide.nc")
wide = train("wide.nc", "wide")
judge("Trained on wider physics", wide, future)
found = uq.adapt(wide, log_of(past), out="estimated").metrics["adaptation"]["parameters"]
print(
    "The loss is {estimate:.3f}, from {lower:.3f} to {upper:.3f}".format(**found["values"]["loss"])
)

# 4. Look three minutes ahead, given the heaters' planned power.
ahead = train("wide.nc", "ahead", lead=3, controls="left,right")
log = log_of(unlike).assign(left=unlike.left.values, right=unlike.right.values)
log.iloc[-3:, :5] = np.nan  # the last rows hold only the plan
covered = ahead.predict(log).covers(unlike["T"].values[5:])[:, 1:].mean()
error, held = ahead.metrics["rmse"], ahead.metrics["persistence"]["rmse"]
print(f"Three steps ahead: {covered:.0%} covered, RMSE {error:.2f} K, persistence {held:.2f} K")

# 5. Hand it over as one file.
uq_export.export("wide", "sensor.onnx")
window = log_of(unlike).to_numpy("float32")[None, -3:]
_, lower, upper, ok = onnxruntime.InferenceSession("sensor.onnx").run(None, {"readings": window})
print(
    f"Exported: ok is {ok[0]}, and the wet patch has {lower[0, 24]:.1f} to {upper[0, 24]:.1f} degC"
)
