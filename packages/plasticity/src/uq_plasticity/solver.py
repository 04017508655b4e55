"""Static equilibrium under prescribed displacements: Newton's method, increment by increment."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded

from uq_core.arrays import Array
from uq_core.errors import SolverError
from uq_plasticity.body import Body
from uq_plasticity.material import Material, PointState, respond

_LINE_SEARCH_TRIALS = 10


@dataclass(frozen=True)
class Controls:
    # Of the out-of-balance force, as a share of the yield stress times the root of the body's area.
    tolerance: float = 1e-4
    iterations: int = 30  # before an increment is given up and halved
    halvings: int = 8  # before the solve is given up


class Equilibrium(NamedTuple):
    """The end of one increment."""

    response: PointState
    movement: Array  # (2 nodes,) displacements during the increment
    residuals: list[float]  # before each Newton iteration and after the last, as in `Controls`


@dataclass(frozen=True)
class Solver:
    body: Body
    material: Material
    controls: Controls = Controls()

    def follow(self, increments: Array) -> PointState:
        """Load the unstressed body by these increments of its prescribed displacements."""
        state = self.unstressed()
        rate = elastic_rate = self._elastic_rate(state)
        previous = 0.0
        pending = [(float(size), 0) for size in reversed(increments) if size != 0]
        while pending:
            size, halvings = pending.pop()
            # A reversal starts with elastic unloading. Otherwise the flow goes on as it was.
            guess = size * (rate if size * previous > 0 else elastic_rate)
            result = self.equilibrate(state, guess)
            if result is not None:
                state = result.response
                rate = result.movement / size
                previous = size
            elif halvings < self.controls.halvings:
                pending += [(size / 2, halvings + 1)] * 2
            else:
                raise SolverError(
                    f"Newton's method found no equilibrium in {self.controls.iterations} "
                    f"iterations, even for an increment halved {halvings} times to {size:.3g} mm."
                )
        return state

    def unstressed(self) -> PointState:
        zero = np.zeros((3, self.body.weights.size))
        strength = np.full(self.body.weights.size, float(self.material.yield_stress))
        return respond(self.material, zero, strength, zero)

    def equilibrate(self, start: PointState, movement: Array) -> Equilibrium | None:
        """Correct the free part of a (2 nodes,) movement, or return None if that fails."""
        force_scale = self.material.yield_stress * np.sqrt(self.body.weights.sum())
        residuals = []
        response, imbalance = self._evaluate(start, movement)
        while True:
            residuals.append(float(np.linalg.norm(imbalance) / force_scale))
            if residuals[-1] <= self.controls.tolerance:
                return Equilibrium(response, movement, residuals)
            if len(residuals) > self.controls.iterations or not np.isfinite(residuals[-1]):
                return None
            try:
                direction = self._correction(response.tangent, imbalance)
            except np.linalg.LinAlgError:
                return None
            movement, response, imbalance = self._search(start, movement, direction, imbalance)

    def _evaluate(self, start: PointState, movement: Array) -> tuple[PointState, Array]:
        """The material's response, and the force out of balance on the free equations."""
        response = respond(self.material, start.stress, start.strength, self.body.strain(movement))
        return response, self.body.force(response.stress)[self.body.free]

    def _correction(self, tangent: Array, imbalance: Array) -> Array:
        band = self.body.stiffness(tangent).T
        correction = np.zeros_like(self.body.unit_load)
        correction[self.body.free] = solveh_banded(
            band, -imbalance, overwrite_ab=True, lower=True, check_finite=False
        )
        return correction

    def _search(
        self, start: PointState, movement: Array, direction: Array, imbalance: Array
    ) -> tuple[Array, PointState, Array]:
        """Take the Newton step, or a part of it if the whole overshoots the least energy.

        The plastic tangent is 260 times softer than the elastic one, so a step goes much too far
        wherever a point unloads. The increment's energy is convex, and its slope along the step
        is the work of the force out of balance: look for a slope of half the first or less.
        """
        free_direction = direction[self.body.free]
        low, low_slope = 0.0, float(free_direction @ imbalance)
        high, high_slope = 1.0, 0.0
        flat = -0.5 * low_slope
        length = 1.0
        for _ in range(_LINE_SEARCH_TRIALS):
            trial = movement + length * direction
            response, imbalance = self._evaluate(start, trial)
            slope = float(free_direction @ imbalance)
            if slope > flat:
                high, high_slope = length, slope
            elif slope < -flat and length < 1:
                low, low_slope = length, slope
            else:
                break
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.2), 0.8)
        return trial, response, imbalance

    def _elastic_rate(self, unstressed: PointState) -> Array:
        """(2 nodes,) displacements per unit of load while nothing yields."""
        small = 1e-9  # a load that leaves every point elastic
        _, imbalance = self._evaluate(unstressed, small * self.body.unit_load)
        return self.body.unit_load + self._correction(unstressed.tangent, imbalance) / small
