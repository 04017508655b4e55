"""From a simulator to a plant that is unlike it. docs/plant.md explains each step.

All data is simulated: a heated bar, of which the "plant" loses more heat than the simulator knows.
"""

import numpy as np
import pandas as pd
import xarray as xr

import uq_core as uq

X, STEP = np.linspace(0, 1, 41), 60.0  # metres, seconds
THERMOCOUPLES, PROBES = [4, 12, 20, 28, 36], [24, 32]
NOISE = 0.2  # kelvin


def bar(runs, seed, cooling, steps=30):
    """Temperatures of a bar with two heaters and one end at 20 degC, as T(run, time, x).

    `cooling` is the range of the loss through a patch of wet insulation at x = 0.6 m.
    """
    rng = np.random.default_rng(seed)
    slope = np.diff(np.eye(len(X)), axis=0)
    heaters = np.exp(-((X - np.array([[0.25], [0.75]])) ** 2) / 0.004)
    rise = np.zeros((runs, steps, len(X)))
    for run in rise:
        loss = 0.05 + rng.uniform(*cooling) * np.exp(-((X - 0.6) ** 2) / 0.01) + 1e6 * (X == 0)
        step = np.linalg.inv(np.diag(1 + loss) + rng.uniform(9, 11) * slope.T @ slope)
        power, now = rng.uniform(5, 15, 2), np.zeros(len(X))
        for field in run:
            power = 10 + 0.8 * (power - 10) + 2 * rng.standard_normal(2)
            field[:] = now = step @ (now + power @ heaters)
    axes = {"time": STEP * np.arange(steps), "x": X}
    return xr.DataArray(20 + rise, axes, ("run", "time", "x"), "T", {"units": "degC"})


def train(simulations, name):
    simulations.to_netcdf(f"simulated_{name}.nc")
    positions = "; ".join(f"x={X[at]}" for at in THERMOCOUPLES)
    options = {"field": "T", "positions": positions, "window": 3, "noise": NOISE}
    return uq.run(case="files", data=f"simulated_{name}.nc", options=options, out=name)


def log_of(plant, sensor):
    noise = NOISE * np.random.default_rng(0).standard_normal((len(plant), len(THERMOCOUPLES)))
    return pd.DataFrame(
        plant.values[:, THERMOCOUPLES] + noise, plant.time.to_index(), sensor.sensors
    )


def judge(title, sensor, plant):
    """A real plant has no true field to compare with. This one does, since it is simulated."""
    log = log_of(plant, sensor)
    band = sensor.predict(log)
    covered = band.covers(plant.values[2:])[:, 1:].mean()
    verdict = "agrees" if sensor.verify(log).agrees else "disagrees"
    print(f"{title}: log {verdict}, {covered:.0%} covered, {np.nanmean(band.width):.1f} K wide")


narrow = train(bar(300, seed=0, cooling=(0, 0)), "narrow")
like, unlike = (bar(1, 1, cooling, steps=800)[0] for cooling in ((0, 0), (0.06, 0.06)))
judge("A plant like the simulator", narrow, like)
judge("A plant unlike it", narrow, unlike)
log_of(unlike, narrow).to_csv("plant_log.csv")
print(narrow.verify("plant_log.csv"))

# The first way: simulate physics that spans the plant.
wide = train(bar(300, seed=0, cooling=(0, 0.15)), "wide")
judge("Trained on wider physics", wide, unlike)

# The second way: keep the first run, and feed it two probes between the sensors that disagree.
past, future = unlike[:400], unlike[400:]
probes = past[2:, PROBES].to_dataframe("value").reset_index()
probes["sample"] = (probes.pop("time") / STEP).astype(int) - 2
narrow.update(log_of(past, narrow), probes)
judge("With truth from two probes", narrow, future)
