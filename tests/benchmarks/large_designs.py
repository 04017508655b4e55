"""Predicting on a million nodes: `python -m tests.benchmarks.large_designs`.

The models are trained briefly on coarse simulated studies, since only time and memory matter here.
"""

import tempfile
from pathlib import Path
from time import process_time

import meshio
import numpy as np

import uq_core as uq
from uq_core.data.cells import topology
from uq_core.data.geometry import Grid, Quantity

from ..audit.studies.worlds import StudyWorld
from .measuring import Result, isolated


def holed_box(axes, nodes):
    """Quadrilaterals or hexahedra, around a round hole."""
    ticks = np.linspace(0, 1, round(nodes ** (1 / axes)))
    points, ((kind, cells),), _ = topology(
        Grid(tuple(map(Quantity, "zyx"[-axes:])), (ticks,) * axes)
    )
    cells = cells[(np.linalg.norm(points - 0.5, axis=1) > 0.2)[cells].all(axis=1)]
    used, cells = np.unique(cells, return_inverse=True)
    return meshio.Mesh(points[used], [(kind, cells.reshape(-1, 2**axes))])


def predicted(run, axes, nodes):
    mesh = holed_box(axes, nodes)
    sensor = uq.load(run)
    started = process_time()
    sensor.predict({"inflow": 2.0}, mesh=mesh)
    return Result(process_time() - started, len(mesh.points))


if __name__ == "__main__":
    options = {"design_steps": 20, "cross_validate": False}
    for axes, backend in ((2, "auto"), (3, "auto"), (3, "torch")):
        with tempfile.TemporaryDirectory() as name:
            study, run = Path(name, "study"), Path(name, "run")
            world = StudyWorld(designs=20, axes=axes, cells_across=30 if axes == 2 else 8)
            world.study(study, np.random.default_rng(0))
            uq.run(backend, "files", data=study, alpha=0.3, options=options, out=run)
            for nodes in (1.2e5, 1.2e6):
                result = isolated(predicted, run, axes, nodes)
                cost = f"{result.seconds:.1f} s of CPU, {result.gigabytes:.1f} GB"
                print(f"{axes}-D, {backend}, {result.answer:,} nodes: {cost}", flush=True)
