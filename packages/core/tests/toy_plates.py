"""A simulated steel plate with two heaters, and plants that differ from its simulator."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import lu_factor, lu_solve

import uq_core as uq

STEP = 120.0  # seconds
AMBIENT = 20.0
NOISE = 0.3
GRID = {"y": np.linspace(0, 0.1, 11), "x": np.linspace(0, 0.2, 21)}
THERMOCOUPLES = [(0.04, 0), (0.08, 0.1), (0.1, 0), (0.13, 0.1), (0.17, 0), (0.2, 0.07)]  # x, y
PROBES = [(0.04, 0.05), (0.11, 0.05), (0.17, 0.08)]
_CELL = 0.01
_Y, _X = (own.ravel() for own in np.meshgrid(*GRID.values(), indexing="ij"))


def _conduction(grading):
    """Of unit conductivity at the left edge, by finite volumes."""
    nodes = np.arange(len(_X)).reshape(11, 21)
    firsts = np.r_[nodes[:-1].ravel(), nodes[:, :-1].ravel()]
    seconds = np.r_[nodes[1:].ravel(), nodes[:, 1:].ravel()]
    flows = np.eye(len(_X))[firsts] - np.eye(len(_X))[seconds]
    return flows.T * (1 + grading * _X[firsts] / _X.max()) @ flows


def _spot(x, y):
    """A heater of unit power."""
    shares = np.exp(-np.square(np.hypot(_X - x, _Y - y)) / 3e-4)
    return shares / shares.sum()


@dataclass
class Physics:
    """The left edge is held at `wall`, and the right one is cooled. The defaults are simulated."""

    conductivity: float = 1
    capacity: float = 1
    grading: float = 0  # of the conductivity, from left to right
    top_loss: float = 0
    face_loss: float = 0
    wall: float = AMBIENT
    air: float = AMBIENT
    right_heater: float = 1
    third_heater: float = 0  # its steady power


def plate(runs, seed, steps=24, **physics):
    """T(run, time, y, x) from a cold start, with each run's parameters as coordinates."""
    own = Physics(**physics)
    rng = np.random.default_rng(seed)
    conductivities = 40 * own.conductivity * rng.uniform(0.9, 1.1, runs)
    coolings = rng.uniform(150, 250, runs)
    heaters = np.array([_spot(0.07, 0.04), own.right_heater * _spot(0.15, 0.06)])
    capacity = own.capacity * 3.8e6 * _CELL**2 / STEP
    conduction = _conduction(own.grading)
    held = _X == 0
    wall = own.wall - AMBIENT
    rises = np.empty((runs, steps, len(_X)))
    for rise, conductivity, cooling in zip(rises, conductivities, coolings, strict=True):
        losses = cooling * (_X.max() == _X) + own.top_loss * (_Y.max() == _Y) + own.face_loss
        system = conductivity * conduction + np.diag(capacity + _CELL * losses)
        system[held] = np.eye(len(_X))[held]
        factors = lu_factor(system)
        steady = _CELL * losses * (own.air - AMBIENT) + own.third_heater * _spot(0.11, 0.08)
        ratings = rng.uniform(1200, 6000, 2)
        demand = rng.standard_normal(2)
        last = np.zeros(len(_X))
        for step in range(steps):
            demand = 0.85 * demand + 0.53 * rng.standard_normal(2)
            sources = steady + capacity * last + ratings * (0.6 + 0.4 * np.tanh(demand)) @ heaters
            last = lu_solve(factors, np.where(held, wall, sources), check_finite=False)
            rise[step] = np.where(held, wall, last)
    values = (AMBIENT + rises).reshape(runs, steps, 11, 21).astype(np.float32)
    coordinates = {"time": STEP * np.arange(steps), **GRID}
    coordinates["conductivity"] = ("run", conductivities, {"units": "W/m/K"})
    coordinates["cooling"] = ("run", coolings)
    return xr.DataArray(values, coordinates, ("run", "time", "y", "x"), "T", {"units": "degC"})


def trained(folder, backend="pod", runs=300, seed=0, simulations=None, **options):
    """A run on the simulator, with six thermocouples."""
    (plate(runs, seed) if simulations is None else simulations).to_netcdf(folder / "plate.nc")
    positions = "; ".join(f"x={x},y={y}" for x, y in THERMOCOUPLES)
    options = {"field": "T", "positions": positions, "window": 4, "noise": NOISE} | options
    return uq.run(backend, "files", data=folder / "plate.nc", options=options, out=folder / "run")


def _read(fields, places, seed, noise):
    true = np.column_stack([fields.sel(x=x, y=y, method="nearest") for x, y in places])
    return true + noise * np.random.default_rng([seed, len(places)]).standard_normal(true.shape)


def log_of(fields, seed, noise=NOISE):
    """What the thermocouples read of one run's fields."""
    names = [f"T_{number}" for number in range(1, len(THERMOCOUPLES) + 1)]
    return pd.DataFrame(_read(fields, THERMOCOUPLES, seed, noise), fields.time.to_index(), names)


def probes(fields, seed, places=PROBES):
    """The table of a few more thermocouples."""
    values = _read(fields, places, seed, NOISE).T
    tables = [
        pd.DataFrame({"time": fields.time, "x": x, "y": y, "T": own})
        for (x, y), own in zip(places, values, strict=True)
    ]
    return pd.concat(tables, ignore_index=True)


def images(fields, seed, count=12):
    """Some of the fields, at random times after the first window."""
    rng = np.random.default_rng(seed)
    return fields[np.sort(3 + rng.choice(len(fields) - 3, count, replace=False))]
