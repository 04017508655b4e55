"""Simulated design studies, solved by scikit-fem."""

import meshio
import numpy as np
import pandas as pd
import skfem
from skfem.models.poisson import laplace, unit_load


def heated_block(rng, across):
    """A tapered, bent block of tetrahedra that is heated throughout and cooled at its base.

    Returns its mesh with the temperature, and its power.
    """
    length, taper, bend, power = rng.uniform([1.0, 0.5, -0.3, 1], [1.5, 1.2, 0.3, 3])
    counts = [across + rng.integers(2) for _ in range(3)]
    cube = skfem.MeshTet.init_tensor(*(np.linspace(0, 1, count + 1) for count in counts))
    x, y, z = cube.p
    width = 0.6 * (1 + (taper - 1) * x)
    points = np.array([length * x, width * (y - 0.5) + bend * x**2, width * (z - 0.5)])
    basis = skfem.Basis(skfem.MeshTet(points, cube.t), skfem.ElementTetP1())
    system = laplace.assemble(basis), power * unit_load.assemble(basis)
    temperature = skfem.solve(*skfem.condense(*system, D=np.flatnonzero(x == 0)))
    return meshio.Mesh(points.T, [("tetra", cube.t.T)], {"T": temperature}), power


def write_blocks(folder, count, seed, across=4):
    """Return the path of their table, and their temperatures."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    rows = []
    temperatures = []
    for number in range(count):
        mesh, power = heated_block(rng, across)
        mesh.write(folder / f"block{number}.vtu")
        rows.append({"file": f"block{number}.vtu", "power": power})
        temperatures.append(mesh.point_data["T"])
    pd.DataFrame(rows).to_csv(folder / "designs.csv", index=False)
    return folder / "designs.csv", temperatures


def relative_error(sensor, table, truths):
    """The mean over the designs of the relative L2 error."""
    pairs = zip(sensor.each(table), truths, strict=True)
    return np.mean([np.linalg.norm(band.mean[0] - y) / np.linalg.norm(y) for (_, band), y in pairs])
