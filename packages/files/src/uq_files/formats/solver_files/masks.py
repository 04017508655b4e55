"""The arrays by which VTK marks points and cells that hold no result, or a copy of one."""

from collections.abc import Mapping

import numpy as np

from uq_core.arrays import Array

VALID = "vtkValidPointMask"
GHOST_TYPE = "vtkGhostType"
GHOST_LEVELS = "vtkGhostLevels"
MARKS = (VALID, GHOST_TYPE, GHOST_LEVELS)
PACKED = "vtkPackedMarks"  # what `marks` returns, under a name that VTK does not act on
DUPLICATE = 1
_HIDDEN_POINT = 2
_HIDDEN_CELL = 8 | 32  # 8 marks a cell that finer ones replace
# Bits that VTK leaves free.
_INVALID = 64
_VALID = 128


def marks(arrays: Mapping[str, Array], count: int) -> Array:
    """All marks of each point or cell, as the bits of vtkGhostType and two more."""
    if PACKED in arrays:
        return arrays[PACKED]
    bits = np.zeros(count, np.uint8)
    if GHOST_TYPE in arrays:
        bits |= arrays[GHOST_TYPE].reshape(count).astype(np.uint8) % _INVALID
    if GHOST_LEVELS in arrays:
        bits[arrays[GHOST_LEVELS].reshape(count) > 0] |= DUPLICATE
    if VALID in arrays:
        bits |= np.where(arrays[VALID].reshape(count) >= 1, _VALID, _INVALID).astype(np.uint8)
    return bits


def duplicates(arrays: Mapping[str, Array], count: int) -> Array:
    """Which of the points or cells are copies of another piece's."""
    return marks(arrays, count) & DUPLICATE > 0


def blanks(of_points: Array, of_cells: Array, nodes: Array, corners: Array) -> dict[str, Array]:
    """From their marks, which points and cells hold no result. `corners` counts a cell's nodes."""
    points = of_points & (DUPLICATE | _HIDDEN_POINT | _INVALID) > 0
    cells = of_cells & (DUPLICATE | _HIDDEN_CELL | _INVALID) > 0
    if points.any() or cells.any():
        owners = np.repeat(np.arange(len(corners)), corners)
        # As in VTK, a point is seen only through a cell, and a hidden point hides its cells.
        unseen = np.setdiff1d(nodes[cells[owners]], nodes[~cells[owners]])
        points[unseen] |= of_points[unseen] & _VALID == 0
        cells[owners[of_points[nodes] & _HIDDEN_POINT > 0]] = True
    return {"point": points, "cell": cells}


def blanked(arrays: Mapping[str, Array], blank: Array) -> dict[str, Array]:
    """The results, with NaN where they are blank. VTK's own arrays are no results."""
    results = {name: values for name, values in arrays.items() if not name.startswith("vtk")}
    if not blank.any():
        return results
    return {name: np.where(blank, np.nan, values.T).T for name, values in results.items()}
