"""Unsteady flow in the unit square, from rest, under a lid that slides along x."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from uq_cavity.stencil import unpadded
from uq_cavity.stepping import EPSILON, FAILED, K, Workspace, advance
from uq_core.arrays import Array
from uq_core.errors import InputError, SolverError

ATTEMPTS = 4  # each with steps half as long as the last
MAX_STEPS = 1_000_000  # an attempt that needs more has stalled


@dataclass(frozen=True)
class Cavity:
    """A cavity of side 1 m, in SI units. For another size, scale lengths and times by its side."""

    cells: int  # a side
    viscosity: float
    duration: float
    turbulent: bool = True
    # A faint background, with an eddy viscosity of 9e-6: the model cannot start from k = 0.
    initial_k: float = 1e-5
    initial_epsilon: float = 1e-6

    def __post_init__(self) -> None:
        if self.cells < 4:
            raise InputError(f"cells is {self.cells}, and must be at least 4.")
        for name in ("viscosity", "duration", "initial_k", "initial_epsilon"):
            value = getattr(self, name)
            if not 0 < value < math.inf:
                raise InputError(f"{name} is {value}, and must be positive and finite.")


@dataclass(frozen=True, eq=False)
class Flow:
    """The final state on n x n cells. Arrays are indexed [y, x], and the lid is the last row."""

    u: Array  # (n, n + 1), on the faces normal to x
    v: Array  # (n + 1, n), on the faces normal to y
    k: Array  # (n, n), at the centres; zero in laminar flow
    epsilon: Array  # (n, n)
    steps: int
    courant: float  # of the attempt that succeeded

    @property
    def nodal_k(self) -> Array:
        """(n + 1, n + 1): the mean of the cells at each corner, so k has no gradient at a wall."""
        k = np.pad(self.k, 1, mode="edge")
        return (k[:-1, :-1] + k[:-1, 1:] + k[1:, :-1] + k[1:, 1:]) / 4


def solve(cavity: Cavity, lid_speeds: ArrayLike, courant: float = 1.0) -> Flow:
    """Solve for lid speeds given at equal intervals from time 0 to the end, and linear between.

    `courant` is the step as a share of the longest stable one. A solve that blows up or stalls
    starts again with smaller steps, and in the end raises `SolverError`. No value is clipped.
    """
    lid = np.asarray(lid_speeds, dtype=np.float64)
    if lid.ndim != 1 or len(lid) < 2:
        raise InputError(f"lid_speeds has shape {lid.shape}. Give one row of at least 2 speeds.")
    if not np.isfinite(lid).all():
        raise InputError(f"lid_speeds holds {lid[~np.isfinite(lid)][0]}. Give finite speeds.")
    if not 0 < courant < math.inf:
        raise InputError(f"courant is {courant}, and must be positive. Up to 1 is stable.")
    for attempt in range(ATTEMPTS):
        flow = _attempt(cavity, lid, courant / 2**attempt)
        if flow is not None:
            return flow
    raise SolverError(
        f"the cavity flow blew up or stalled, even with steps {2 ** (ATTEMPTS - 1)} times smaller"
    )


def _attempt(cavity: Cavity, lid: Array, courant: float) -> Flow | None:
    n = int(cavity.cells)
    work = Workspace.allocate(n)
    state = np.zeros_like(work.trial)
    state[K] = cavity.initial_k
    state[EPSILON] = cavity.initial_epsilon
    model = (n, float(cavity.viscosity), bool(cavity.turbulent))
    interval = cavity.duration / (len(lid) - 1)
    steps = 0
    for start, end in pairwise(lid.tolist()):
        taken = advance(*model, start, end, interval, courant, MAX_STEPS - steps, state, work)
        if taken == FAILED:
            return None
        steps += taken
    k, epsilon = (unpadded(state[field], n, n, n) * cavity.turbulent for field in (K, EPSILON))
    u, v = unpadded(work.u, n, n, n + 1), unpadded(work.v, n, n + 1, n)
    return Flow(u, v, k, epsilon, steps, courant)
