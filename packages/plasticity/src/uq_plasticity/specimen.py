"""The dog-bone: its outline, its structured mesh, and the quarter of it that is solved.

Both ends are held in grips, and one grip moves along the axis. Up to a rigid shift of half that
movement, the solution is then symmetric about the middle section as well as about the axis.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from skfem import MeshQuad

from uq_core.arrays import Array
from uq_plasticity.body import Body

LENGTH = 110.0  # all in mm
GRIP_WIDTH = 30.0
GAUGE_WIDTH = 20.0
GAUGE_LENGTH = 50.0
FILLET_RADIUS = 25.0

_STEP = (GRIP_WIDTH - GAUGE_WIDTH) / 2
_FILLET_LENGTH = (FILLET_RADIUS**2 - (FILLET_RADIUS - _STEP) ** 2) ** 0.5
_COLUMNS_PER_ROW = 6  # keeps the elements near square


@dataclass(frozen=True)
class Specimen:
    """The whole mesh, with x from 0 to 110 mm and y = 0 on the axis, and its solved quarter."""

    mesh: MeshQuad
    quarter: Body
    mirror: Array  # (elements,) the quarter's element that each element is an image of


@lru_cache(maxsize=4)
def dog_bone(elements: int) -> Specimen:
    """Mesh the specimen with about this many quadrilaterals."""
    rows = max(1, round((elements / 4 / _COLUMNS_PER_ROW) ** 0.5))
    columns = max(3, round(elements / 4 / rows))
    along = _stations(columns)
    across = np.linspace(0, 1, rows + 1)

    quarter = _mapped_mesh(along, across)
    prescribed = np.full((columns + 1, rows + 1, 2), np.nan)
    prescribed[0, :, 0] = 0  # the middle section
    prescribed[:, 0, 1] = 0  # the axis
    prescribed[-1] = 0.5, 0  # each half of the specimen takes half of the grip's movement

    index = np.arange(columns * rows).reshape(columns, rows)
    return Specimen(
        mesh=_mapped_mesh(np.r_[-along[:0:-1], along], np.r_[-across[:0:-1], across]),
        quarter=Body(quarter, prescribed.reshape(-1, 2)),
        mirror=np.pad(index, ((columns, 0), (rows, 0)), mode="symmetric").ravel(),
    )


def _half_width(from_middle: Array) -> Array:
    into_fillet = np.clip(np.abs(from_middle) - GAUGE_LENGTH / 2, 0, _FILLET_LENGTH)
    return GAUGE_WIDTH / 2 + FILLET_RADIUS - np.sqrt(FILLET_RADIUS**2 - into_fillet**2)


def _stations(columns: int) -> Array:
    """Distances of the node columns from the middle, with one at each end of the fillet."""
    corners = np.array([0, GAUGE_LENGTH / 2, GAUGE_LENGTH / 2 + _FILLET_LENGTH, LENGTH / 2])
    return np.interp(np.arange(columns + 1), np.round(corners / corners[-1] * columns), corners)


def _mapped_mesh(from_middle: Array, share_of_width: Array) -> MeshQuad:
    """Nodes and anticlockwise elements, both numbered across the specimen first."""
    y = np.outer(_half_width(from_middle), share_of_width)
    x = np.broadcast_to(from_middle[:, None] + LENGTH / 2, y.shape)
    node = np.arange(y.size).reshape(y.shape)
    corners = node[:-1, :-1], node[1:, :-1], node[1:, 1:], node[:-1, 1:]
    return MeshQuad(np.array([x.ravel(), y.ravel()]), np.array(corners).reshape(4, -1))
