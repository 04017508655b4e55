"""The mean flow, advanced through its stream function.

The discrete curl of the staggered momentum equations has no pressure in it, and velocities taken
from a stream function have no divergence. This equals an exact pressure projection.
"""

import numpy as np
from numpy.typing import NDArray

from uq_cavity.stencil import GHOSTS, convected, kernel, layout, wall
from uq_core.arrays import Array

# The Poisson solve is the dearest part of a step. It gives only a rate of change, so single
# precision costs 1e-6 of each increment and nothing in divergence.
Single = NDArray[np.float32]


def poisson_factors(cells: int) -> tuple[Single, Single]:
    """The orthonormal sine transform along x, and each mode's inverse pivots along y.

    Both are (cells - 1, cells - 1), one row and column an interior corner.
    """
    modes = np.arange(1, cells)
    sines = np.sqrt(2 / cells) * np.sin(np.pi * np.outer(modes, modes) / cells)
    diagonal = 4 - 2 * np.cos(np.pi * modes / cells)
    pivots = np.empty_like(sines)
    pivots[0] = 1 / diagonal
    for row in range(1, cells - 1):
        pivots[row] = 1 / (diagonal - pivots[row - 1])
    return sines.astype(np.float32), pivots.astype(np.float32)


@kernel
def solve_poisson(field: Single, sines: Single, pivots: Single, spectrum: Single) -> None:
    """Overwrite `field` with x, where (4 x - its four neighbours) = field and x = 0 on walls."""
    size = len(field)
    np.dot(field, sines, spectrum)
    for j in range(1, size):
        for mode in range(size):
            spectrum[j, mode] += spectrum[j - 1, mode] * pivots[j - 1, mode]
    for mode in range(size):
        spectrum[size - 1, mode] *= pivots[size - 1, mode]
    for j in range(size - 2, -1, -1):
        for mode in range(size):
            spectrum[j, mode] = (spectrum[j, mode] + spectrum[j + 1, mode]) * pivots[j, mode]
    np.dot(spectrum, sines, field)


@kernel
def set_velocity(cells: int, stream: Array, lid: float, u: Array, v: Array) -> None:
    """Face velocities from the stream function, with ghosts that put no slip on the walls."""
    east, north, first, end = layout(cells)
    for p in range(first, end):
        u[p] = (stream[p + north] - stream[p]) * cells
        v[p] = (stream[p] - stream[p + east]) * cells
    for side in range(4):
        start, along, inward = wall(cells, side)
        tangential = u if side < 2 else v
        wall_speed = lid if side == 1 else 0.0
        for face in range(1, cells):
            q = start + face * along
            tangential[q - inward] = 2.0 * wall_speed - tangential[q]


@kernel
def set_shear(cells: int, u: Array, v: Array, shear: Array) -> None:
    """du/dy + dv/dx at the corners."""
    east, north, first, end = layout(cells)
    for p in range(first, end):
        shear[p] = (u[p] - u[p - north] + v[p] - v[p - east]) * cells


@kernel
def set_shear_stress(
    cells: int, viscosity: float, eddy: Array, wall_eddy: Array, shear: Array, stress: Array
) -> None:
    """Shear stress at the corners. On a wall it takes the wall function's eddy viscosity."""
    east, north, first, end = layout(cells)
    for p in range(first, end):
        around = eddy[p] + eddy[p - east] + eddy[p - north] + eddy[p - north - east]
        stress[p] = (viscosity + 0.25 * around) * shear[p]
    for side in range(4):
        start, along, inward = wall(cells, side)
        for corner in range(1, cells):
            q = start + corner * along + max(-inward, 0)
            beside = wall_eddy[side, corner - 1] + wall_eddy[side, corner]
            stress[q] = (viscosity + 0.5 * beside) * shear[q]


@kernel
def set_acceleration(
    cells: int,
    own: Array,
    other: Array,
    along: np.uint64,
    across: np.uint64,
    viscosity: float,
    eddy: Array,
    stress: Array,
    fluxes: Array,
    acceleration: Array,
) -> None:
    """Rate of change, less the pressure gradient, of the component `own` that points `along`."""
    _, _, first, end = layout(cells)
    at_centre, at_corner = fluxes[0], fluxes[1]
    for p in range(first, end - along):
        low, high = own[p], own[p + along]
        flux = convected(0.5 * (low + high), own[p - along], low, high, own[p + along + along])
        at_centre[p] = flux - 2.0 * (viscosity + eddy[p]) * (high - low) * cells
    for p in range(first, end):
        speed = 0.5 * (other[p] + other[p - along])
        flux = convected(speed, own[p - across - across], own[p - across], own[p], own[p + across])
        at_corner[p] = flux - stress[p]
    for p in range(first, end):
        inflow = at_centre[p - along] - at_centre[p] + at_corner[p] - at_corner[p + across]
        acceleration[p] = inflow * cells


@kernel
def set_stream_rate(
    cells: int, du: Array, dv: Array, sines: Single, pivots: Single, scratch: Single, rate: Array
) -> None:
    """The stream function's rate of change that has the same curl as (du, dv)."""
    east, north, first, _ = layout(cells)
    curl = scratch[0]
    spacing = 1.0 / cells
    for j in range(cells - 1):
        row = first + np.uint64((j + 1) * (cells + 2 * GHOSTS) + 1)
        for i in range(cells - 1):
            p = row + np.uint64(i)
            curl[j, i] = (dv[p] - dv[p - east] - du[p] + du[p - north]) * spacing
    solve_poisson(curl, sines, pivots, scratch[1])
    for j in range(cells - 1):
        row = first + np.uint64((j + 1) * (cells + 2 * GHOSTS) + 1)
        for i in range(cells - 1):
            rate[row + np.uint64(i)] = curl[j, i]
