"""Is the pressure under a limit? Ask at each point, and of the peak, on simulated Darcy flow."""

import numpy as np

import uq_core as uq
from uq_darcy.solver import pressure, random_permeability

sensor = uq.run("pod", "darcy", preset="quick", out="runs/darcy-example", overwrite=True)
medium = random_permeability(np.random.default_rng(1), nodes=16)

under, undecided, over = np.bincount(
    sensor.predict(medium[None]).decide(0.4).ravel() + 1, minlength=3
)
print(f"Against 0.4: {under} points under, {over} over, {undecided} undecided")

peak = sensor.predict(medium[None], quantities=["peak"])
solved = pressure(medium).max()
print(f"Peak: {peak.lower[0]:.3f} to {peak.upper[0]:.3f}; the solver gives {solved:.3f}")
print(peak.guarantee)
