"""A case: a metal rod that is heated at one end and held at 20 degrees C at the other."""

import numpy as np
from pydantic import Field

from uq_core.arrays import Array
from uq_core.data.dataset import Dataset
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.generation import GenerationOptions, simulated_dataset
from uq_core.protocols import CaseContext

NODES, STEPS, SUBSTEPS = 21, 12, 10
AMBIENT = 20.0
FOURIER_NUMBER = 0.4  # of one substep; the explicit scheme is stable up to 0.5


class RodOptions(GenerationOptions):
    samples: int = Field(1000, ge=3, le=1_000_000, description="simulations in all")


def solve(rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a random (steps, sensors) history and its final (points, channels) field."""
    heater = np.interp(np.linspace(0, 2, STEPS), [0, 1, 2], rng.uniform(AMBIENT, 100, 3))
    temperature = np.full(NODES, AMBIENT)
    for value in np.repeat(heater, SUBSTEPS):
        temperature[0] = value
        temperature[1:-1] += FOURIER_NUMBER * np.diff(temperature, 2)
    return heater[:, None], temperature[:, None]


def load(options: RodOptions, context: CaseContext) -> Dataset:
    layout = Layout(
        inputs=Histories((Quantity("heater", "degC"),), STEPS),
        geometry=Grid((Quantity("x", "m"),), (np.linspace(0, 1, NODES),)),
        channels=(Quantity("temperature", "degC"),),
    )
    return simulated_dataset(
        solve,
        layout,
        name="rod",
        physics={"revision": 1},
        description="Simulated heat conduction along a rod.",
        options=options,
        context=context,
    )
