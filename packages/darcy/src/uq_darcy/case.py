"""The Darcy data set."""

from functools import partial

import numpy as np
from pydantic import Field

from uq_core.arrays import Array
from uq_core.data.dataset import Dataset
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import InputFields, Layout
from uq_core.data.splits import Shares
from uq_core.generation import GenerationOptions, simulated_dataset
from uq_core.protocols import CaseContext
from uq_darcy.solver import pressure, random_permeability


class DarcyOptions(GenerationOptions):
    resolution: int = Field(64, ge=4, le=512, description="nodes a side, boundary included")
    samples: int = Field(5000, ge=3, le=1_000_000, description="simulations in all")
    split: Shares = Field((80, 10, 10), description="training, calibration and test shares")


def _sample(nodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
    permeability = random_permeability(rng, nodes).astype(np.float32)
    field = pressure(permeability.astype(np.float64))
    return permeability[..., None], field.reshape(-1, 1).astype(np.float32)


def load(options: DarcyOptions, context: CaseContext) -> Dataset:
    nodes = options.resolution
    ticks = np.linspace(0, 1, nodes)
    layout = Layout(
        inputs=InputFields((Quantity("permeability"),), (nodes, nodes), logarithmic=True),
        geometry=Grid((Quantity("y"), Quantity("x")), (ticks, ticks)),
        channels=(Quantity("pressure"),),
    )
    return simulated_dataset(
        partial(_sample, nodes),
        layout,
        name="darcy",
        physics={"revision": 1, "nodes": nodes},
        description=f"Simulated Darcy flow through random media, on {nodes} x {nodes} nodes.",
        options=options,
        context=context,
    )
