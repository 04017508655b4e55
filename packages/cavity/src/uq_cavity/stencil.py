"""The staggered grid's memory layout, and the convection scheme that every equation shares.

A field on n x n cells is a flat array of (n + 4)^2 values: rows run along x, and two ghost cells
lie beyond each wall. Index p means the centre of a cell for k, epsilon and viscosity, its west face
for u, its south face for v, and its south-west corner for the stream function and the shear.
Its neighbours are `p +- east` and `p +- north`.

Each kernel is then one long loop, ghost columns included, which compiles to vector instructions.
The indices are unsigned because numba tests a signed one for wrap-around, and that prevents it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from uq_core.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

GHOSTS = 2


# Division follows IEEE, so a blow-up gives NaN for the caller to find.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def entry_kernel(function: Function) -> Function:
    """Compile and cache a function that Python calls, with all the kernels beneath it.

    numba watches only that function's own file: after editing another, delete `__pycache__`.
    """
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


@kernel
def layout(cells: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """Offsets to the east and north, and the index range of every cell, face and corner."""
    row = cells + 2 * GHOSTS
    first = GHOSTS * (row + 1)
    last = (GHOSTS + cells) * (row + 1)
    return np.uint64(1), np.uint64(row), np.uint64(first), np.uint64(last + 1)


@kernel
def wall(cells: int, side: int) -> tuple[int, int, int]:
    """First cell, offset along and offset inward of side 0-3: floor, lid, west or east wall."""
    row = cells + 2 * GHOSTS
    along, inward = (1, row) if side < 2 else (row, 1)
    first = GHOSTS * (row + 1)
    if side % 2:
        return first + (cells - 1) * inward, along, -inward
    return first, along, inward


@kernel
def convected(speed: float, far_low: float, low: float, high: float, far_high: float) -> float:
    """Flux through the face between `low` and `high`, by the limited linear scheme.

    It is central where the field is smooth and upwind at an extremum: Sweby's limiter
    max(0, min(2r, 1)), written without the division.
    """
    forward = speed > 0.0
    upwind = low if forward else high
    central = 0.5 * ((high if forward else low) - upwind)
    bound = upwind - (far_low if forward else far_high)
    floor = bound if bound < 0.0 else 0.0
    ceiling = bound if bound > 0.0 else 0.0
    central = central if central > floor else floor
    return speed * (upwind + (central if central < ceiling else ceiling))


def unpadded(field: Array, cells: int, rows: int, columns: int) -> Array:
    """A flat field as (rows, columns), indexed [y, x] from the south-west corner."""
    square = field.reshape(cells + 2 * GHOSTS, -1)
    return square[GHOSTS : GHOSTS + rows, GHOSTS : GHOSTS + columns].copy()
