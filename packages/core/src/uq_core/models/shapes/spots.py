"""Places in a design at which a model is trained or asked: its points, or between two of them."""

from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_core.data.cells import faces_of, topology
from uq_core.data.designs import Design
from uq_core.data.shape import Shape, place_labels


class Spots(NamedTuple):
    """Points are numbered among those inside the shape."""

    starts: Array
    ends: Array | None = None
    shares: Array | None = None  # of the way from each start to its end

    def of(self, values: Array) -> Array:
        """Interpolate an array that has a row for each point."""
        first = values[self.starts]
        if self.ends is None or self.shares is None:
            return first
        return first + ((values[self.ends] - first).T * self.shares).T


def along_edges(design: Design, shape: Shape, points: Array, usable: Array) -> Spots:
    """Up to as many spots as `points`, on edges from those to `usable` points.

    They are as if at random, but the same however the mesh is numbered.
    """
    numbers = np.full(design.geometry.points, -1)
    numbers[design.inside] = np.where(usable, np.arange(len(usable)), -1)
    chosen = np.isin(numbers, points)
    pairs = [np.empty((0, 2), int)]
    _, cells, on_cells = topology(design.geometry)
    for kind, nodes in () if on_cells else cells:
        faces = faces_of(kind, nodes.shape[1])
        edges = {(face[at - 1], face[at]) for face in faces for at in range(len(face))}
        # A cell with nodes besides its corners is not linear along its edges.
        if len(np.unique(list(edges))) == nodes.shape[1]:
            for edge in edges | {edge[::-1] for edge in edges}:
                pairs.append(numbers[nodes[chosen[nodes[:, edge[0]]]][:, edge]])
    starts, ends = np.concatenate([own[own[:, 1] >= 0] for own in pairs]).T
    labels = place_labels(np.c_[shape.points[starts], shape.points[ends]])
    kept = np.unique(labels, return_index=True)[1][: len(points)]
    return Spots(starts[kept], ends[kept], labels[kept] % 1024 / 1024)
