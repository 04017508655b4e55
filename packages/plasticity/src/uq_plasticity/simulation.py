"""From a displacement history to the stress field of the whole specimen."""

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_plasticity.loading import increments, random_history
from uq_plasticity.material import Material, von_mises
from uq_plasticity.solver import Solver
from uq_plasticity.specimen import LENGTH, dog_bone


def final_stress(history: Array, elements: int = 4756, substeps: int = 1) -> Array:
    """The von Mises stress in MPa after (steps,) grip displacements in mm, from an unloaded start.

    The result has one value, the mean over its area, for each element of `dog_bone(elements)`.
    """
    history = np.asarray(history, dtype=np.float64)
    if history.ndim != 1:
        raise InputError(f"The history has shape {history.shape}. Give one displacement a step.")
    outside = history[~(np.abs(history) < LENGTH)]
    if outside.size:
        raise InputError(
            f"The history holds {outside[0]:g}. Give finite displacements in mm, "
            f"smaller than the specimen's length of {LENGTH:g} mm."
        )
    if substeps < 1:
        raise InputError(f"substeps is {substeps}. Use 1 or more.")
    specimen = dog_bone(elements)
    state = Solver(specimen.quarter, Material()).follow(increments(history, substeps))
    return specimen.quarter.element_mean(von_mises(state.stress))[specimen.mirror]


def sample(elements: int, substeps: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A random (101, 1) history and its (elements, 1) stress."""
    history = random_history(rng).astype(np.float32)  # solve for the very values that are stored
    return history[:, None], final_stress(history, elements, substeps)[:, None].astype(np.float32)
