"""neuraloperator's GINO on a plane design study, as an able user would set it up.

It is told each node's place and distance from the boundary, and on its grid, the signed distance.
The field is divided by the load, which uq has to learn.
"""

from time import process_time
from unittest import mock

import meshio
import numpy as np
import torch
from matplotlib.tri import Triangulation
from neuralop.models import GINO
from scipy.spatial import KDTree

SETTINGS = {"grid": 32, "modes": 16, "width": 32, "radius": 0.04, "rate": 4e-3}


def _sample(path, load, grid):
    mesh = meshio.read(path)
    points, cells = mesh.points[:, :2], mesh.cells[0].data
    triangles = Triangulation(*points.T, cells)
    cell, side = np.nonzero(triangles.neighbors < 0)
    ends = (
        points[triangles.triangles[cell, side]],
        points[triangles.triangles[cell, (side + 1) % 3]],
    )
    boundary = KDTree(np.linspace(*ends, 5).reshape(-1, 2))
    inside = triangles.get_trifinder()(*grid.reshape(-1, 2).T) >= 0
    signed = boundary.query(grid)[0] * np.where(inside, 1, -1).reshape(grid.shape[:2])
    inputs = np.c_[2 * points - 1, 10 * boundary.query(points)[0]]
    (values,) = mesh.point_data.values()
    arrays = points[None], inputs[None], 10 * signed[None, ..., None], values / load
    return [torch.tensor(own, dtype=torch.float32) for own in arrays]


def _segment_sums(source, splits, reduction, use_scatter):
    """As torch-scatter gives them. Without that package, GINO loops over the points in Python."""
    counts = splits.reshape(-1, splits.shape[-1])[0].diff()
    sums = source.new_zeros((*source.shape[:-2], len(counts), source.shape[-1]))
    sums = sums.index_add(-2, torch.repeat_interleave(counts), source)
    return sums / counts.clamp_min(1)[:, None] if reduction == "mean" else sums


@mock.patch("neuralop.layers.integral_transform.segment_csr", _segment_sums)
def gino_error(training, test, seconds):
    """Train for so many seconds of CPU, and return the test's mean relative L2 error."""
    ticks = np.linspace(0, 1, SETTINGS["grid"])
    grid = np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1)
    latent = torch.tensor(grid[None], dtype=torch.float32)
    training, test = (
        [_sample(row.file, row.load, grid) for row in table.itertuples()]
        for table in (training, test)
    )
    values = torch.cat([sample[3] for sample in training])
    centre, spread = values.mean(), values.std()
    torch.manual_seed(0)
    width = SETTINGS["width"]
    model = GINO(
        in_channels=3,
        out_channels=1,
        latent_feature_channels=1,
        gno_coord_dim=2,
        in_gno_radius=SETTINGS["radius"],
        out_gno_radius=SETTINGS["radius"],
        gno_embed_channels=8,
        fno_n_modes=(SETTINGS["modes"],) * 2,
        fno_hidden_channels=width,
        in_gno_channel_mlp_hidden_layers=[width],
        out_gno_channel_mlp_hidden_layers=[2 * width, 2 * width],
        gno_use_open3d=False,
        gno_use_torch_scatter=False,
    )

    def error(points, inputs, signed, truth):
        output = model(points, latent, points, x=inputs, latent_features=signed)
        return (centre + spread * output.ravel() - truth).norm() / truth.norm()

    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=1e-4)
    rng = np.random.default_rng(0)
    started = process_time()
    while (done := (process_time() - started) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = SETTINGS["rate"] * min(done / 0.03, 1 - done)
        optimiser.zero_grad()
        error(*training[rng.integers(len(training))]).backward()
        optimiser.step()
    with torch.no_grad():
        return float(np.mean([error(*sample) for sample in test]))
