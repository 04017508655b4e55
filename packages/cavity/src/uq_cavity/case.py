"""The cavity data set."""

from functools import partial

import numpy as np
from pydantic import Field

from uq_cavity import lid
from uq_core.arrays import Array
from uq_core.data.dataset import Dataset
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.splits import Shares
from uq_core.generation import GenerationOptions, simulated_dataset
from uq_core.protocols import CaseContext

REVISION = 1  # names the cache: raise it when the solver or the lid histories change


class CavityOptions(GenerationOptions):
    resolution: int = Field(65, ge=5, le=257, description="nodes a side, walls included")
    reynolds: float = Field(1e5, ge=1e4, le=1e7, description="at the top lid speed, 1 m/s")
    duration: float = Field(45.0, ge=1, le=600, description="seconds from rest to the final field")
    slowest: float = Field(0.3, ge=0, lt=1, description="the lowest lid speed, in m/s")
    smoothness: float = Field(0.2, ge=0.03, le=0.5, description="correlation time / duration")
    samples: int = Field(4937, ge=3, le=1_000_000, description="simulations in all")
    split: Shares = Field((3949, 493, 495), description="training, calibration and test shares")


def _sample(options: CavityOptions, rng: np.random.Generator) -> tuple[Array, Array]:
    # Imported here so that a run on cached data does not load numba.
    from uq_cavity.solver import Cavity, solve

    # Rounded first, so that the stored input is exactly the one that was solved.
    speeds = lid.draw_history(rng, options.slowest, options.smoothness).astype(np.float32)
    cavity = Cavity(options.resolution - 1, lid.FASTEST / options.reynolds, options.duration)
    return speeds[:, None], solve(cavity, speeds).nodal_k.reshape(-1, 1).astype(np.float32)


def load(options: CavityOptions, context: CaseContext) -> Dataset:
    nodes = options.resolution
    ticks = np.linspace(0, 1, nodes)
    times = tuple(np.linspace(0, options.duration, lid.STEPS).tolist())
    layout = Layout(
        inputs=Histories((Quantity("lid_speed", "m/s"),), lid.STEPS, times=times, time_units="s"),
        geometry=Grid((Quantity("y", "m"), Quantity("x", "m")), (ticks, ticks)),
        channels=(Quantity("turbulent_kinetic_energy", "m2/s2"),),
    )
    physics = options.model_dump(exclude=set(GenerationOptions.model_fields))
    return simulated_dataset(
        partial(_sample, options),
        layout,
        name="cavity",
        physics={"revision": REVISION, **physics},
        description=(
            f"Simulated k-epsilon flow in a lid-driven cavity after {options.duration:g} s, "
            f"at Reynolds numbers up to {options.reynolds:,.0f}, on {nodes} x {nodes} nodes."
        ),
        options=options,
        context=context,
    )
