"""From a folder of designs, each on its own mesh, to a screened list.

The data is simulated: the stress in plates with an elliptic hole, by Inglis's solution for a large
plate. This writes study/, candidates/ and plate_run/ to the current folder. For ParaView, follow
it with

    uq predict plate_run candidates/designs.csv --limit 350 --out screened
"""

from pathlib import Path

import meshio
import numpy as np
import pandas as pd
from scipy.spatial import Delaunay

import uq_core as uq

rng = np.random.default_rng(0)


def simulate():
    """Return a new plate's mesh, its load, and the sum of its principal stresses."""
    wide, high, load = rng.uniform([0.3, 0.15, 50], [0.4, 0.28, 100])
    angles = np.linspace(0, 2 * np.pi, rng.integers(36, 44), endpoint=False)
    rim = wide * np.cos(angles) + 1j * high * np.sin(angles)
    ticks = np.linspace(-1, 1, rng.integers(11, 14))
    plate = (ticks + 1j * ticks[:, None]).ravel()
    plate = plate[np.hypot(plate.real / (wide + 0.12), plate.imag / (high + 0.12)) > 1]
    places = np.concatenate([rim, rim + 0.06 * np.exp(1j * angles), plate])
    points = np.column_stack([places.real, places.imag, 0 * places.real])
    cells = Delaunay(points[:, :2]).simplices
    cells = cells[(cells >= len(rim)).any(axis=1)]
    # The map z = R (s + m / s) takes the outside of a circle to that of the hole.
    radius, flatness = (wide + high) / 2, (wide - high) / (wide + high)
    focus = 2 * radius * np.sqrt(flatness)
    squared = ((places + np.sqrt(places - focus) * np.sqrt(places + focus)) / (2 * radius)) ** 2
    stress = load * ((squared + flatness + 2) / (squared - flatness)).real
    return meshio.Mesh(points, [("triangle", cells)]), load, stress


def write(folder, count, with_results):
    """Return each design's true peak."""
    Path(folder).mkdir(exist_ok=True)
    rows = []
    for number in range(count):
        mesh, load, stress = simulate()
        mesh.point_data = {"stress": stress} if with_results else {}
        mesh.write(Path(folder, f"plate{number}.vtu"))
        rows.append((f"plate{number}.vtu", load, stress.max()))
    table = pd.DataFrame(rows, columns=["file", "load [MPa]", "peak"])
    table.drop(columns="peak").to_csv(Path(folder, "designs.csv"), index=False)
    return table.peak


write("study", 80, with_results=True)
true_peaks = write("candidates", 30, with_results=False)

# With your own files, start here. Leave the preset out for a model that errs less.
sensor = uq.run(
    case="files", data="study", alpha=0.1, preset="quick", out="plate_run", overwrite=True
)
table = sensor.screen("candidates/designs.csv", limit=350)

print(table[["file", "peak", "peak_lower", "peak_upper", "decision"]].head())
held = true_peaks.between(table.peak_lower, table.peak_upper)
print(f"The 90% intervals hold {held.sum()} of the {len(held)} simulated peaks.")
print("Simulate next:", *sensor.suggest("candidates/designs.csv", count=3, limit=350).file)
