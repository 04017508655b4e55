"""Bilinear quadrilaterals of unit thickness: strains, nodal forces and the banded stiffness.

scikit-fem supplies the shape functions and the 2 x 2 Gauss rule, once. The loops that run in every
Newton iteration are compiled. Node n has the degrees of freedom 2n (x) and 2n + 1 (y), and element
e has the integration points 4e to 4e + 3.
"""

import numpy as np
from numba import njit
from skfem import Basis, ElementQuad1, MeshQuad

from uq_core.arrays import Array


class Body:
    """A mesh and its supports.

    `prescribed` (nodes, 2) is the displacement per unit of load, and NaN where a node is free. The
    cost of a solve grows with the square of the bandwidth, so number the nodes across the body.
    """

    def __init__(self, mesh: MeshQuad, prescribed: Array) -> None:
        basis = Basis(mesh, ElementQuad1(), intorder=3)
        gradients = np.array([shape[0].grad for shape in basis.basis])
        self._gradients = np.ascontiguousarray(gradients.transpose(2, 3, 1, 0))  # e, point, x|y, n
        self.weights: Array = np.ascontiguousarray(basis.dx)  # (elements, 4) areas, in mm^2
        self._cells = np.ascontiguousarray(mesh.t.T, dtype=np.uint32)
        self.free = np.flatnonzero(np.isnan(prescribed))
        self.unit_load: Array = np.nan_to_num(prescribed).ravel()

        equation = np.full(prescribed.size, -1)
        equation[self.free] = np.arange(self.free.size)
        equations = equation.reshape(-1, 2)[self._cells].reshape(-1, 8)
        first, second = (equations[:, side] for side in np.tril_indices(8))
        row, column = np.maximum(first, second), np.minimum(first, second)
        self._band_width = int((row - column)[column >= 0].max(initial=0)) + 1
        # Where each entry of an element's lower triangle goes. Supported ones go to a spare slot.
        spare = self.free.size * self._band_width
        slots = np.where(column >= 0, column * self._band_width + row - column, spare)
        self._slots = np.ascontiguousarray(slots, dtype=np.uint32)

    def strain(self, displacement: Array) -> Array:
        """(2 nodes,) displacements to (3, points) strains."""
        return _strain(self._cells, self._gradients, displacement)

    def force(self, stress: Array) -> Array:
        """(3, points) stresses to (2 nodes,) internal forces, in N per mm of thickness."""
        return _force(self._cells, self._gradients, self.weights, stress, self.unit_load.size)

    def stiffness(self, tangent: Array) -> Array:
        """(6, points) tangents to the free equations' matrix: K[j + i, j] is at [j, i]."""
        size = self.free.size * self._band_width
        band = _stiffness(self._slots, self._gradients, self.weights, tangent, size + 1)
        return band[:size].reshape(-1, self._band_width)

    def element_mean(self, values: Array) -> Array:
        """(points,) values to their (elements,) averages over each element's area."""
        return np.average(values.reshape(self.weights.shape), axis=1, weights=self.weights)


@njit(cache=True, fastmath=True)
def _strain(cells: Array, gradients: Array, displacement: Array) -> Array:
    strain = np.empty((3, 4 * len(cells)))
    nodal = displacement.reshape(-1, 2)
    for e in range(len(cells)):
        for q in range(4):
            xx = yy = xy = 0.0
            for n in range(4):
                dx, dy = gradients[e, q, 0, n], gradients[e, q, 1, n]
                u, v = nodal[cells[e, n], 0], nodal[cells[e, n], 1]
                xx += dx * u
                yy += dy * v
                xy += dy * u + dx * v
            strain[0, 4 * e + q], strain[1, 4 * e + q], strain[2, 4 * e + q] = xx, yy, xy
    return strain


@njit(cache=True, fastmath=True)
def _force(cells: Array, gradients: Array, weights: Array, stress: Array, size: int) -> Array:
    force = np.zeros((size // 2, 2))
    for e in range(len(cells)):
        for n in range(4):
            along = across = 0.0
            for q in range(4):
                p = 4 * e + q
                dx, dy = gradients[e, q, 0, n], gradients[e, q, 1, n]
                along += weights[e, q] * (dx * stress[0, p] + dy * stress[2, p])
                across += weights[e, q] * (dy * stress[1, p] + dx * stress[2, p])
            force[cells[e, n], 0] += along
            force[cells[e, n], 1] += across
    return force.ravel()


@njit(cache=True, fastmath=True)
def _stiffness(slots: Array, gradients: Array, weights: Array, tangent: Array, size: int) -> Array:
    band = np.zeros(size)
    b = np.zeros((12, 8))  # strain at the four points per element displacement
    db = np.empty((12, 8))  # and the weighted stress
    local = np.empty((8, 8))
    for e in range(len(slots)):
        for q in range(4):
            p, w, r = 4 * e + q, weights[e, q], 3 * q
            d11, d22, d33 = w * tangent[0, p], w * tangent[1, p], w * tangent[2, p]
            d12, d13, d23 = w * tangent[3, p], w * tangent[4, p], w * tangent[5, p]
            for n in range(4):
                b[r, 2 * n] = b[r + 2, 2 * n + 1] = gradients[e, q, 0, n]
                b[r + 1, 2 * n + 1] = b[r + 2, 2 * n] = gradients[e, q, 1, n]
            for j in range(8):
                xx, yy, xy = b[r, j], b[r + 1, j], b[r + 2, j]
                db[r, j] = d11 * xx + d12 * yy + d13 * xy
                db[r + 1, j] = d12 * xx + d22 * yy + d23 * xy
                db[r + 2, j] = d13 * xx + d23 * yy + d33 * xy
        for i in range(8):
            for j in range(8):
                total = 0.0
                for r in range(12):
                    total += b[r, i] * db[r, j]
                local[i, j] = total
        entry = 0
        for i in range(8):
            for j in range(i + 1):
                band[slots[e, entry]] += local[i, j]
                entry += 1
    return band
