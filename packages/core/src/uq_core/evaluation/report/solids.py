"""Showing a 3-D mesh as a flat one: its cut through the middle, or its surface."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.cells import faces_of
from uq_core.data.geometry import Geometry, Mesh

_LEAST_CORNERS = 3


def as_seen(geometry: Geometry) -> tuple[Geometry, Array, str]:
    """Return a geometry for `Map`, which of the given points it has, and words on the view.

    A solid is cut in half across its thinnest axis, and is seen from the side that was removed.
    """
    if not isinstance(geometry, Mesh) or len(geometry.axes) < 3 or not geometry.cells:
        return geometry, np.arange(geometry.points), ""
    vertices = geometry.coordinates if geometry.vertices is None else geometry.vertices
    depth = 2 - int(np.ptp(vertices, axis=0)[::-1].argmin())
    middle = (vertices[:, depth].min() + vertices[:, depth].max()) / 2
    triangles = []
    owners = []
    start = 0
    is_cut = False
    for kind, nodes in geometry.cells:
        faces = faces_of(kind, nodes.shape[1])
        heights = vertices[:, depth][nodes]
        shown = np.arange(len(nodes))
        if faces and len(faces[0]) >= _LEAST_CORNERS:
            is_cut = True
            shown = np.flatnonzero((heights.min(axis=1) <= middle) & (middle < heights.max(axis=1)))
        else:
            faces = [[face[0] for face in faces]]
        for face in faces:
            for at in range(1, len(face) - 1):
                triangles.append(nodes[shown][:, [face[0], *face[at : at + 2]]])
                owners.append(start + shown)
        start += len(nodes)
    corners = np.concatenate(triangles)
    order = np.argsort(vertices[:, depth][corners].mean(axis=1))  # the nearest are drawn last
    axes = tuple(axis for at, axis in enumerate(geometry.axes) if at != depth)
    flat = np.delete(vertices, depth, axis=1)
    name = geometry.axes[depth].name
    note = f"The cells at {name} = {middle:.4g} are shown." if is_cut else f"Seen along {name}."
    if geometry.vertices is None:
        used, cells = np.unique(corners[order], return_inverse=True)
        return Mesh(axes, flat[used], cells=(("triangle", cells.reshape(-1, 3)),)), used, note
    cells = corners[order]
    mesh = Mesh(axes, flat[cells].mean(axis=1), None, flat, (("triangle", cells),))
    return mesh, np.concatenate(owners)[order], note
