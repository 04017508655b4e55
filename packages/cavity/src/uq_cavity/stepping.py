"""Time integration: Heun's method, with a step that follows the flow."""

import math
from typing import NamedTuple

import numpy as np

from uq_cavity import momentum, turbulence
from uq_cavity.stencil import GHOSTS, entry_kernel, kernel, layout
from uq_core.arrays import Array

STREAM, K, EPSILON = range(3)
FAILED = -1
LARGEST_CHANGE = 0.5  # the share of k or epsilon that a cell may gain or lose in a full step


class Workspace(NamedTuple):
    """Every array that a solve needs besides its state, allocated once."""

    u: Array
    v: Array
    du: Array
    dv: Array
    shear: Array
    stress: Array
    eddy: Array
    production: Array
    inside: Array
    off_wall: Array
    trial: Array
    rates: Array
    fluxes: Array
    wall_eddy: Array
    sines: momentum.Single
    pivots: momentum.Single
    scratch: momentum.Single

    @classmethod
    def allocate(cls, cells: int) -> "Workspace":
        size = (cells + 2 * GHOSTS) ** 2
        u, v, du, dv, shear, stress, eddy, production = np.zeros((8, size))
        inside = np.pad(np.ones((cells, cells)), GHOSTS).ravel()
        off_wall = np.pad(np.ones((cells - 2, cells - 2)), GHOSTS + 1).ravel()
        sines, pivots = momentum.poisson_factors(cells)
        return cls(
            *(u, v, du, dv, shear, stress, eddy, production, inside, off_wall),
            trial=np.zeros((3, size)),
            rates=np.zeros((3, size)),
            fluxes=np.zeros((2, size)),
            wall_eddy=np.zeros((4, cells)),
            sines=sines,
            pivots=pivots,
            scratch=np.zeros((2, cells - 1, cells - 1), np.float32),
        )


@kernel
def set_rates(
    cells: int, viscosity: float, turbulent: bool, lid: float, state: Array, w: Workspace
) -> None:
    """Set `w.rates` to the time derivative of `state`, (3, size): stream function, k and epsilon.

    It also fills in the state's boundary values, and leaves the velocities in `w`.
    """
    east, north, _, _ = layout(cells)
    u, v = w.u, w.v
    k, epsilon = state[K], state[EPSILON]
    eddy = w.eddy
    rates = w.rates
    momentum.set_velocity(cells, state[STREAM], lid, u, v)
    momentum.set_shear(cells, u, v, w.shear)
    if turbulent:
        turbulence.apply_walls(cells, k, epsilon)
        turbulence.set_eddy_viscosity(cells, viscosity, k, epsilon, eddy, w.wall_eddy)
        turbulence.set_production(cells, u, v, w.shear, eddy, w.production)
        turbulence.set_wall_production(cells, viscosity, lid, u, v, k, w.wall_eddy, w.production)
        for field, sigma in ((K, turbulence.SIGMA_K), (EPSILON, turbulence.SIGMA_EPSILON)):
            turbulence.set_transport(
                cells, state[field], sigma, u, v, viscosity, eddy, w.fluxes, rates[field]
            )
        turbulence.add_sources(
            k, epsilon, w.production, w.inside, w.off_wall, rates[K], rates[EPSILON]
        )
    momentum.set_shear_stress(cells, viscosity, eddy, w.wall_eddy, w.shear, w.stress)
    momentum.set_acceleration(cells, u, v, east, north, viscosity, eddy, w.stress, w.fluxes, w.du)
    momentum.set_acceleration(cells, v, u, north, east, viscosity, eddy, w.stress, w.fluxes, w.dv)
    momentum.set_stream_rate(cells, w.du, w.dv, w.sines, w.pivots, w.scratch, rates[STREAM])


@kernel
def fastest_rate(cells: int, viscosity: float, state: Array, w: Workspace) -> float:
    """The inverse of the longest step that is stable and keeps k and epsilon positive."""
    east, north, first, end = layout(cells)
    k, epsilon = state[K], state[EPSILON]
    k_rate, epsilon_rate = w.rates[K], w.rates[EPSILON]
    local = w.production  # which is no longer needed in this step
    for p in range(first, end):
        convection = 0.5 * (abs(w.u[p] + w.u[p + east]) + abs(w.v[p] + w.v[p + north])) * cells
        diffusion = 4.0 * (viscosity + w.eddy[p]) * cells * cells
        stability = convection + diffusion + epsilon[p] / k[p]
        change = max(abs(k_rate[p]) / k[p], abs(epsilon_rate[p]) / epsilon[p]) / LARGEST_CHANGE
        local[p] = max(stability, change) * w.inside[p]
    # Floats that are not negative sort as their bits do, and only an integer maximum vectorises.
    bits = local.view(np.int64)
    largest = 0
    for p in range(first, end):
        largest = max(largest, bits[p])
    bits[0] = largest
    return float(local[0])


@kernel
def predict(state: Array, rates: Array, step: float, trial: Array) -> None:
    for field in range(3):
        for p in range(state.shape[1]):
            trial[field, p] = state[field, p] + step * rates[field, p]


@kernel
def correct(trial: Array, rates: Array, step: float, state: Array) -> bool:
    """Finish a step. False if a value is not finite, or k or epsilon is not positive."""
    faults = 0
    for field in range(3):
        lowest = -math.inf if field == STREAM else 0.0
        for p in range(state.shape[1]):
            value = 0.5 * (state[field, p] + trial[field, p] + step * rates[field, p])
            state[field, p] = value
            faults += not ((value > lowest) & (value < math.inf))
    return faults == 0


@entry_kernel
def advance(
    cells: int,
    viscosity: float,
    turbulent: bool,
    lid_start: float,
    lid_end: float,
    interval: float,
    courant: float,
    max_steps: int,
    state: Array,
    w: Workspace,
) -> int:
    """Advance `state` while the lid speed changes linearly. Returns the steps taken, or FAILED."""
    slope = (lid_end - lid_start) / interval
    left = interval
    for steps in range(1, max_steps + 1):
        set_rates(cells, viscosity, turbulent, lid_end - slope * left, state, w)
        # Equal steps that land on the end of the interval, where the history has a kink.
        step = left / np.ceil(left * fastest_rate(cells, viscosity, state, w) / courant)
        left -= step
        predict(state, w.rates, step, w.trial)
        set_rates(cells, viscosity, turbulent, lid_end - slope * left, w.trial, w)
        if not correct(w.trial, w.rates, step, state):
            break
        if left == 0.0:
            if turbulent:
                turbulence.apply_walls(cells, state[K], state[EPSILON])
            momentum.set_velocity(cells, state[STREAM], lid_end, w.u, w.v)
            return steps
    return FAILED
