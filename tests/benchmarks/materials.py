"""Adapting to materials that the simulations lacked: `python tests/benchmarks/materials.py`.

The simulations are of a steel dog-bone with linear hardening, read by eight stress gauges. Each
"plant" is a batch of specimens of another material, under new loading histories.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import uq_core as uq
from uq_plasticity.case import geometry
from uq_plasticity.loading import increments, random_history
from uq_plasticity.material import Material, von_mises
from uq_plasticity.solver import Solver
from uq_plasticity.specimen import dog_bone

ELEMENTS = 400
GAUGES = 8
NOISE = 1.0  # MPa
MATERIALS = {
    "like the simulator": Material(),
    "hardens twice as fast": Material(hardening=1600),
    "yields at 275 MPa, with little hardening": Material(yield_stress=275, hardening=200),
    "softer, with Poisson's ratio 0.42": Material(young=150_000, poisson=0.42, hardening=2000),
}
LEARNT = 150
TRIES = 10


def stresses(material, count, seed):
    """(count, elements) von Mises stresses at the end of random histories."""
    specimen = dog_bone(ELEMENTS)
    solver = Solver(specimen.quarter, material)
    rng = np.random.default_rng(seed)
    states = (solver.follow(increments(random_history(rng), 1)) for _ in range(count))
    means = [specimen.quarter.element_mean(von_mises(state.stress)) for state in states]
    return np.array(means)[:, specimen.mirror]


def trained(folder, backend):
    x, y = geometry(ELEMENTS).coordinates.T
    places = {"x": ("point", x), "y": ("point", y)}
    fields = stresses(Material(), 600, seed=0)
    xr.DataArray(fields, places, ("sample", "point"), "stress").to_netcdf(folder / "steel.nc")
    options = {"field": "stress", "coordinates": "x,y", "sensors": GAUGES, "noise": NOISE}
    return uq.run(backend, "files", data=folder / "steel.nc", options=options, out=folder / "run")


def truths_of(fields, coordinates, rng):
    """For each kind of truth, the tries. What three probes show depends on where they are."""

    def probes():
        rows, at = np.meshgrid(np.arange(LEARNT), rng.choice(len(coordinates), 3, replace=False))
        values = fields[rows, at] + NOISE * rng.standard_normal(rows.shape)
        columns = {
            "sample": rows,
            "x": coordinates[at, 0],
            "y": coordinates[at, 1],
            "stress": values,
        }
        return pd.DataFrame({name: own.ravel() for name, own in columns.items()})

    images = np.where(np.arange(LEARNT)[:, None] < 12, fields[:LEARNT], np.nan)
    return {
        "log": [None],
        "three probes": [probes() for _ in range(TRIES)],
        "twelve fields": [images],
    }


def scores(sensor, windows, fields):
    band = sensor.predict(windows)
    rmse = np.sqrt(np.mean((band.mean - fields) ** 2))
    return [rmse, band.covers(fields).mean(), band.width.mean(), band.within_promise.mean()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    backend = parser.parse_args().backend
    with tempfile.TemporaryDirectory() as folder:
        old = trained(Path(folder), backend)
        coordinates = old.layout.geometry.coordinates
        positions = np.array(old.layout.inputs.positions)
        gauges = np.abs(coordinates - positions[:, None]).sum(axis=2).argmin(axis=1)
        print("plant | given | RMSE before | after | covered before | after | as wide | promised")
        for seed, (name, material) in enumerate(MATERIALS.items(), start=1):
            rng = np.random.default_rng(seed)
            fields = stresses(material, 2 * LEARNT, seed)
            windows = (fields[:, gauges] + NOISE * rng.standard_normal((len(fields), GAUGES)))[
                :, None
            ]
            later = windows[LEARNT:], fields[LEARNT:]
            before = scores(old, *later)
            out = {"out": Path(folder, "new"), "overwrite": True}
            for given, tries in truths_of(fields, coordinates, rng).items():
                adapted = (uq.adapt(old, windows[:LEARNT], truth, **out) for truth in tries)
                rmse, covered, width, promised = np.mean(
                    [scores(new, *later) for new in adapted], 0
                )
                print(
                    f"{name} | {given} | {before[0]:.1f} | {rmse:.1f} | {before[1]:.2f} | "
                    f"{covered:.3f} | {width / before[2]:.1f} | {promised:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
