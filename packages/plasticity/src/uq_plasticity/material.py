"""Plane-stress J2 plasticity with linear isotropic hardening, at a set of integration points.

Stresses are (xx, yy, xy) in MPa, and strains (xx, yy, engineering shear). With the von Mises stress
written q^2 = s'Ps, a backward Euler step gives the plastic strain increment m Ps for a multiplier
m >= 0. P and the elasticity matrix share their eigenvectors, so the return to the yield surface is
one scalar equation and the through-thickness stress is zero exactly (Simo and Taylor, 1986).
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from uq_core.arrays import Array

# The scalar equation is concave and almost linear in m, so Newton's method from zero is at
# round-off after this many steps, whatever the strain. A fixed count lets the loop be vectorised.
_RETURN_STEPS = 4


class Material(NamedTuple):
    """A mild steel unless told otherwise. Moduli and stresses are in MPa."""

    young: float = 209_000.0
    poisson: float = 0.3
    yield_stress: float = 235.0
    hardening: float = 800.0


class PointState(NamedTuple):
    """The material's answer to a strain increment. Points are on the last axis."""

    stress: Array  # (3, points)
    strength: Array  # (points,) the yield stress after hardening
    tangent: Array  # (6, points) d stress / d strain: entries 11, 22, 33, 12, 13, 23


def von_mises(stress: Array) -> Array:
    """(3, ...) plane stresses to (...) equivalent stresses."""
    xx, yy, xy = stress
    return np.sqrt(xx * xx - xx * yy + yy * yy + 3 * xy * xy)


def respond(material: Material, stress: Array, strength: Array, strain_step: Array) -> PointState:
    """Advance `stress` (3, points) and `strength` (points,) by `strain_step` (3, points)."""
    bulk = material.young / (2 * (1 - material.poisson))  # in-plane mean stress per area strain
    shear = material.young / (2 * (1 + material.poisson))
    trial = _elastic_trial(bulk, shear, stress, strain_step)
    multiplier = _multiplier(bulk, shear, material.hardening, trial, strength)
    return PointState(*_return_map(bulk, shear, material.hardening, trial, strength, multiplier))


@njit(cache=True, fastmath=True, error_model="numpy")
def _elastic_trial(bulk: float, shear: float, stress: Array, strain_step: Array) -> Array:
    """The trial stress on P's eigenvectors: (xx + yy) / 2, (xx - yy) / 2 and xy."""
    trial = np.empty(stress.shape)
    for p in range(stress.shape[1]):
        xx, yy = strain_step[0, p], strain_step[1, p]
        trial[0, p] = 0.5 * (stress[0, p] + stress[1, p]) + bulk * (xx + yy)
        trial[1, p] = 0.5 * (stress[0, p] - stress[1, p]) + shear * (xx - yy)
        trial[2, p] = stress[2, p] + shear * strain_step[2, p]
    return trial


@njit(cache=True, fastmath=True, error_model="numpy")
def _multiplier(
    bulk: float, shear: float, hardening: float, trial: Array, strength: Array
) -> Array:
    """Solve strength / q(m) = 1 - hardening m. An elastic point has a negative root, so m = 0."""
    multiplier = np.zeros(strength.size)
    for _ in range(_RETURN_STEPS):
        for p in range(strength.size):
            m = multiplier[p]
            mean_factor, deviator_factor = 1 / (1 + bulk * m), 1 / (1 + 3 * shear * m)
            mean_part = (trial[0, p] * mean_factor) ** 2
            deviator_part = 3 * (trial[1, p] ** 2 + trial[2, p] ** 2) * deviator_factor**2
            square = mean_part + deviator_part
            cube = square * np.sqrt(square)
            decay = bulk * mean_part * mean_factor + 3 * shear * deviator_part * deviator_factor
            excess = cube * (1 - hardening * m) - strength[p] * square
            slope = strength[p] * decay + hardening * cube
            multiplier[p] = max(m + excess / max(slope, 1e-100), 0.0)
    return multiplier


@njit(cache=True, fastmath=True, error_model="numpy")
def _return_map(
    bulk: float, shear: float, hardening: float, trial: Array, strength: Array, multiplier: Array
) -> tuple[Array, Array, Array]:
    stress = np.empty(trial.shape)
    hardened = np.empty(strength.size)
    tangent = np.empty((6, strength.size))
    for p in range(strength.size):
        m = multiplier[p]
        mean_factor, deviator_factor = 1 / (1 + bulk * m), 1 / (1 + 3 * shear * m)
        mean = trial[0, p] * mean_factor
        half = trial[1, p] * deviator_factor
        xy = trial[2, p] * deviator_factor
        stress[0, p], stress[1, p], stress[2, p] = mean + half, mean - half, xy
        growth = 1 / (1 - hardening * m)
        hardened[p] = strength[p] * growth

        # Consistent tangent: X - (X Ps)(X Ps)' / (s'P X Ps + hardening term), X = (C^-1 + m P)^-1.
        k, g = bulk * mean_factor, shear * deviator_factor
        a, b, c = k * mean + 3 * g * half, k * mean - 3 * g * half, 3 * g * xy
        stiffness = k * mean**2 + 9 * g * (half**2 + xy**2) + hardening * growth * hardened[p] ** 2
        flow = 1 / stiffness if m > 0 else 0.0
        tangent[0, p] = k + g - flow * a * a
        tangent[1, p] = k + g - flow * b * b
        tangent[2, p] = g - flow * c * c
        tangent[3, p] = k - g - flow * a * b
        tangent[4, p] = -flow * a * c
        tangent[5, p] = -flow * b * c
    return stress, hardened, tangent
