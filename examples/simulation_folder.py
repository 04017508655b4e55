"""From a folder of VTU files and a CSV of load histories to a band on the mesh.

The data is simulated: the stress around a hole in a large plate (Kirsch's solution), under two
pulls that relax with time. This writes simulations/, new_load.csv and hole_run/ to the current
folder. For ParaView, follow it with

    uq predict hole_run new_load.csv --out band.vtu
"""

from pathlib import Path

import meshio
import numpy as np
import pandas as pd

import uq_core as uq

rng = np.random.default_rng(0)
radius, angle = np.meshgrid(np.geomspace(1, 5, 13), np.linspace(0, np.pi / 2, 17), indexing="ij")
node = np.arange(radius.size).reshape(radius.shape)
quads = np.stack([node[:-1, :-1], node[1:, :-1], node[1:, 1:], node[:-1, 1:]], -1).reshape(-1, 4)
radius, angle = radius.ravel(), angle.ravel()
points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), 0 * radius])
time = np.linspace(0, 1, 11)


def simulate():
    """Return two load histories, and the von Mises stress at their end."""
    loads = np.array([100, 30]) + np.cumsum(6 * rng.standard_normal((len(time), 2)), axis=0)
    pull_x, pull_y = loads[-1] - 0.3 * np.average(loads, axis=0, weights=np.exp(3 * time))
    even, odd, near = (pull_x + pull_y) / 2, (pull_x - pull_y) / 2, radius**-2
    radial = even * (1 - near) + odd * (1 - 4 * near + 3 * near**2) * np.cos(2 * angle)
    hoop = even * (1 + near) - odd * (1 + 3 * near**2) * np.cos(2 * angle)
    shear = -odd * (1 + 2 * near - 3 * near**2) * np.sin(2 * angle)
    table = pd.DataFrame({"time": time, "pull_x [MPa]": loads[:, 0], "pull_y [MPa]": loads[:, 1]})
    return table, np.sqrt(radial**2 - radial * hoop + hoop**2 + 3 * shear**2)


Path("simulations").mkdir(exist_ok=True)
histories = {}
for number in range(200):
    name = f"run_{number}.vtu"
    histories[name], stress = simulate()
    meshio.Mesh(points, [("quad", quads)], {"stress": stress}).write(Path("simulations", name))
pd.concat(histories, names=["file"]).droplevel(1).to_csv("simulations/loads.csv")
new_load, truth = simulate()
new_load.to_csv("new_load.csv", index=False)

# With your own files, start here.
options = {"field": "stress", "inputs": "loads.csv"}
sensor = uq.run("pod", "files", data="simulations", options=options, out="hole_run", overwrite=True)
band = sensor.predict("new_load.csv")

peak = np.argmax(band.mean[0])
mean, lower, upper = (values[0, peak] for values in (band.mean, band.lower, band.upper))
print(band.guarantee)
print(f"At node {peak}, the stress is {mean:.1f} MPa, between {lower:.1f} and {upper:.1f}.")
print(f"The simulation gives {truth[peak]:.1f} MPa.")
