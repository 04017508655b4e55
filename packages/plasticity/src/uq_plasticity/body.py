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
        first, second = equations[:, :, None], equations[:, None, :]
        row, column = np.maximum(first, second), np.minimum(first, second)
        self._band_width = int((row - column)[column >= 0].max(initial=0)) + 1
        # Where each entry of an element's 8 x 8 matrix goes. Supported ones go to a spare slot.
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
    """Add up B'DB, one 2 x 2 block for each pair of an element's nodes."""
    band = np.zeros(size)
    for e in range(len(slots)):
        for i in range(4):
            for j in range(i + 1):
                uu = uv = vu = vv = 0.0
                for q in range(4):
                    p = 4 * e + q
                    weight = weights[e, q]
                    d11, d22, d33 = tangent[0, p], tangent[1, p], tangent[2, p]
                    d12, d13, d23 = tangent[3, p], tangent[4, p], tangent[5, p]
                    ix, iy = weight * gradients[e, q, 0, i], weight * gradients[e, q, 1, i]
                    jx, jy = gradients[e, q, 0, j], gradients[e, q, 1, j]
                    xx, xy, yx, yy = ix * jx, ix * jy, iy * jx, iy * jy
                    uu += d11 * xx + d13 * (xy + yx) + d33 * yy
                    vv += d33 * xx + d23 * (xy + yx) + d22 * yy
                    uv += d13 * xx + d23 * yy + d12 * xy + d33 * yx
                    vu += d13 * xx + d23 * yy + d33 * xy + d12 * yx
                band[slots[e, 2 * i, 2 * j]] += uu
                band[slots[e, 2 * i + 1, 2 * j + 1]] += vv
                band[slots[e, 2 * i + 1, 2 * j]] += vu
                if i != j:  # on the diagonal, uv and vu share one slot
                    band[slots[e, 2 * i, 2 * j + 1]] += uv
    return band
