"""The standard k-epsilon model with log-law wall functions (Launder and Spalding, 1974)."""

import math

from uq_cavity.stencil import convected, kernel, layout, wall
from uq_core.arrays import Array

C_MU = 0.09
C_1 = 1.44
C_2 = 1.92
SIGMA_K = 1.0
SIGMA_EPSILON = 1.3
KAPPA = 0.41
LOG_LAW_E = 9.8
SUBLAYER_EDGE = 11.53  # the y+ at which y+ = ln(E y+) / kappa


@kernel
def apply_walls(cells: int, k: Array, epsilon: Array) -> None:
    """Fix epsilon in the wall cells, and mirror both fields so that neither crosses a wall."""
    mixing_length = KAPPA * 0.5 / cells
    for side in range(4):
        start, along, _ = wall(cells, side)
        for cell in range(cells):
            q = start + cell * along
            epsilon[q] = C_MU**0.75 / mixing_length * k[q] * math.sqrt(k[q])
    for side in range(4):
        start, along, inward = wall(cells, side)
        for cell in range(cells):
            q = start + cell * along
            k[q - inward] = k[q]
            epsilon[q - inward] = epsilon[q]


@kernel
def set_eddy_viscosity(
    cells: int, viscosity: float, k: Array, epsilon: Array, eddy: Array, wall_eddy: Array
) -> None:
    """Eddy viscosity in the cells, and on the walls (4, cells) that which gives the log law."""
    for p in range(len(k)):
        eddy[p] = C_MU * k[p] * k[p] / epsilon[p]
    scale = C_MU**0.25 * 0.5 / (cells * viscosity)
    for side in range(4):
        start, along, _ = wall(cells, side)
        for cell in range(cells):
            y_plus = scale * math.sqrt(k[start + cell * along])
            gain = KAPPA * y_plus / math.log(LOG_LAW_E * y_plus) if y_plus > SUBLAYER_EDGE else 1.0
            wall_eddy[side, cell] = viscosity * (gain - 1.0)


@kernel
def set_production(
    cells: int, u: Array, v: Array, shear: Array, eddy: Array, production: Array
) -> None:
    """Production of k from the resolved strain."""
    east, north, first, end = layout(cells)
    for p in range(first, end):
        stretch = (u[p + east] - u[p]) * cells  # dv/dy is its negative
        corners = shear[p] + shear[p + east] + shear[p + north] + shear[p + north + east]
        mean_shear = 0.25 * corners
        production[p] = eddy[p] * (4.0 * stretch * stretch + mean_shear * mean_shear)


@kernel
def set_wall_production(
    cells: int,
    viscosity: float,
    lid: float,
    u: Array,
    v: Array,
    k: Array,
    wall_eddy: Array,
    production: Array,
) -> None:
    """In the wall cells, wall stress times the log law's gradient. A corner averages its two."""
    inverse_distance = 2.0 * cells
    for side in range(4):
        start, along, _ = wall(cells, side)
        for cell in range(cells):
            production[start + cell * along] = 0.0
    for side in range(4):
        start, along, _ = wall(cells, side)
        tangential = u if side < 2 else v
        wall_speed = lid if side == 1 else 0.0
        for cell in range(cells):
            q = start + cell * along
            slip = abs(0.5 * (tangential[q] + tangential[q + along]) - wall_speed)
            stress = (viscosity + wall_eddy[side, cell]) * slip * inverse_distance
            gradient = C_MU**0.25 / KAPPA * math.sqrt(k[q]) * inverse_distance
            share = 0.5 if cell == 0 or cell == cells - 1 else 1.0
            production[q] += share * stress * gradient


@kernel
def set_transport(
    cells: int,
    field: Array,
    sigma: float,
    u: Array,
    v: Array,
    viscosity: float,
    eddy: Array,
    fluxes: Array,
    rate: Array,
) -> None:
    """Rate of change of a cell field by convection and diffusion."""
    east, north, first, end = layout(cells)
    weight = 0.5 / sigma
    for axis in range(2):
        step, speed, flux = (north, v, fluxes[1]) if axis else (east, u, fluxes[0])
        for p in range(first, end):
            low, high = field[p - step], field[p]
            carried = convected(speed[p], field[p - step - step], low, high, field[p + step])
            diffusivity = viscosity + weight * (eddy[p - step] + eddy[p])
            flux[p] = carried - diffusivity * (high - low) * cells
    west, south = fluxes[0], fluxes[1]
    for p in range(first, end):
        rate[p] = (west[p] - west[p + east] + south[p] - south[p + north]) * cells


@kernel
def add_sources(
    k: Array,
    epsilon: Array,
    production: Array,
    inside: Array,
    off_wall: Array,
    k_rate: Array,
    epsilon_rate: Array,
) -> None:
    """Add production and dissipation. The masks hold ghosts, and epsilon at the walls, still."""
    for p in range(len(k)):
        source = (C_1 * production[p] - C_2 * epsilon[p]) * epsilon[p] / k[p]
        k_rate[p] = (k_rate[p] + production[p] - epsilon[p]) * inside[p]
        epsilon_rate[p] = (epsilon_rate[p] + source) * off_wall[p]
