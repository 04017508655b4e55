"""How the samples' shapes differ, as a few of them show it."""

from enum import Enum
from itertools import pairwise
from pathlib import Path

import numpy as np

from uq_core.arrays import evenly
from uq_core.data.geometry import Mesh
from uq_files.designs.meshes import last_mesh
from uq_files.field.stored import StoredField
from uq_files.formats.solver_files.stacking import has_moved, has_same_cells

_FILES = 6
_FIELDS = 24
_LEAST_SHAPES = 3  # a file or two that differ are more likely a mistake
_NEIGHBOURS_ALIKE = 0.2  # a correlation, which is 0 for gaps that come at random
_STANDARD_ERRORS = 4


class Variation(Enum):
    """Each value completes the sentence that describes the data."""

    REMESHED = "each on a mesh of its own"
    MORPHED = "on one mesh whose nodes move"
    CUT_OUT = "each with NaN outside its own shape"


def of_meshes(paths: list[Path]) -> Variation | None:
    """None if the files share one mesh."""
    changes = {Variation.REMESHED: 0, Variation.MORPHED: 0}
    for before, after in pairwise(last_mesh(paths[at]) for at in evenly(len(paths), _FILES)):
        if not has_same_cells(before, after):
            changes[Variation.REMESHED] += 1
        elif has_moved(after.points, before.points):
            changes[Variation.MORPHED] += 1
    return next((kind for kind, count in changes.items() if count >= _LEAST_SHAPES), None)


def of_gaps(field: StoredField) -> Variation | None:
    """A shape shows as one region of NaN that is different in most of the samples."""
    from scipy.spatial import KDTree

    geometry = field.geometry
    if len(geometry.axes) < 2 or (isinstance(geometry, Mesh) and not geometry.cells):
        return None
    rows = evenly(len(field.fields), _FIELDS)
    gaps = np.array(
        [np.isnan(field.fields.read(rows[[at]])[0]).all(axis=1) for at in range(len(rows))]
    )
    gaps = gaps[~gaps.all(axis=1)]
    if len({own.tobytes() for own in gaps}) < max(_LEAST_SHAPES, len(rows) // 2):
        return None
    changing = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    places = geometry.coordinates
    neighbours = KDTree(places).query(places[changing], [2])[1][:, 0]
    own, beside = (gaps[:, at] - gaps[:, at].mean(axis=0) for at in (changing, neighbours))
    correlation = np.sum(own * beside) / np.sum(own**2)
    alike = correlation > _NEIGHBOURS_ALIKE + _STANDARD_ERRORS / np.sqrt(own.size)
    return Variation.CUT_OUT if alike else None
