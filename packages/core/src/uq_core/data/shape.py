"""A design's shape, found from its cells alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_core.data.cells import faces_of, topology
from uq_core.data.designs import Design
from uq_core.data.geometry import Mesh
from uq_core.errors import InputError

_FLAT = 1e-6  # a thickness of this share of the length is only rounding


class _Block(NamedTuple):
    """Cells of one kind."""

    faces: list[list[int]]
    nodes: Array  # (cells, nodes)
    middles: Array  # (cells, axes)

    @property
    def dimension(self) -> int:
        return min(3, max(map(len, self.faces), default=0))


@dataclass(frozen=True, eq=False)
class Shape:
    """The points inside a design, and its boundary. A shell is its own boundary."""

    points: Array  # (points, axes), without any axis along which the mesh is flat
    sizes: Array  # (points,): the radius of the cells at each
    offsets: Array  # (points, axes): from each to the middle of its cells
    facets: Array  # (facets, corners, axes): segments in the plane, or triangles in space
    normals: Array  # (facets, axes): outward, and as long as the facet is large

    @classmethod
    def of(cls, design: Design) -> "Shape":
        """The boundary is made of the faces that belong to one cell only."""
        mesh = design.geometry
        if isinstance(mesh, Mesh) and mesh.skin is not None and mesh.weights is not None:
            normals = _normals(mesh.skin)
            real = normals.any(axis=1)
            sizes = np.cbrt(np.maximum(mesh.weights, mesh.weights[mesh.weights > 0].min()))
            return cls(
                mesh.coordinates, sizes, 0 * mesh.coordinates, mesh.skin[real], normals[real]
            )
        vertices, cells, on_cells = topology(mesh)
        spans = np.ptp(vertices if on_cells else vertices[design.inside], axis=0)
        vertices = vertices[:, spans > _FLAT * spans.max()].astype(np.float64)
        axes = vertices.shape[1]
        blocks = _solid_blocks(vertices, cells, design.solid, on_cells)
        dimension = max((block.dimension for block in blocks), default=0)
        if axes < 2 or not axes - 1 <= dimension <= axes:
            raise InputError(
                f"{design.name} has no cells from which to find its boundary. Save it as a 2-D or "
                "3-D mesh with its cells, and not as points or lines."
            )
        # Meshers add the boundary's own cells, which would hide the faces that they lie on.
        main = [block for block in blocks if block.dimension == dimension]
        facets, normals = (
            _outer_facets(vertices, main) if dimension == axes else _shell(vertices, main)
        )
        if on_cells:
            points = np.concatenate([block.middles for block in blocks])
            sizes = np.concatenate([_radii(vertices, block) for block in blocks])
            offsets = np.zeros_like(points)
        else:
            points = vertices[design.inside]
            sizes, offsets = (own[design.inside] for own in _around_nodes(vertices, main))
        sizes[sizes == 0] = np.median(sizes[sizes > 0])
        real = normals.any(axis=1)
        return cls(points, sizes, offsets, facets[real], normals[real])

    @property
    def areas(self) -> Array:
        """(facets,)"""
        return np.linalg.norm(self.normals, axis=1)

    def surfaces(self) -> Array:
        """(facets,): which separate piece of the boundary each is in. A plate's hole is one."""
        from scipy.sparse import coo_array, csgraph

        labels = place_labels(self.facets.reshape(-1, self.points.shape[1]))
        distinct, corners = np.unique(labels, return_inverse=True)
        firsts = corners[:: self.facets.shape[1]].repeat(self.facets.shape[1])
        links = coo_array((np.ones(len(corners)), (firsts, corners)), (len(distinct),) * 2)
        return csgraph.connected_components(links, directed=False)[1][
            corners[:: self.facets.shape[1]]
        ]


def place_labels(places: Array) -> Array:
    """A 64-bit hash of each row of coordinates, which does not depend on how nodes are numbered."""
    labels = np.zeros(len(places), np.uint64)
    for column in places.T:
        labels ^= (column.astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15):
            labels ^= labels >> np.uint64(31)
            labels = labels * np.uint64(factor) + np.uint64(1)
    return labels ^ (labels >> np.uint64(31))


def _solid_blocks(
    vertices: Array, cells: list[tuple[str, Array]], solid: Array | None, on_cells: bool
) -> list[_Block]:
    blocks = []
    start = 0
    for kind, nodes in cells:
        own = slice(start, start := start + len(nodes))
        if solid is not None:
            nodes = nodes[solid[own] if on_cells else solid[nodes].all(axis=1)]
        if len(nodes):
            middles = sum(vertices[corner] for corner in nodes.T) / nodes.shape[1]
            blocks.append(_Block(faces_of(kind, nodes.shape[1]), nodes, middles))
    return blocks


def _outer_facets(vertices: Array, blocks: list[_Block]) -> tuple[Array, Array]:
    """A face is known by where its corners are, since some solvers repeat a node for every cell."""
    labels = place_labels(vertices)
    faces = [(block, face) for block in blocks for face in block.faces]
    keys = [sum(labels[block.nodes[:, corner]] for corner in face) for block, face in faces]
    ordered = np.concatenate(keys)
    ordered.sort()
    differs = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    single = ordered[differs[1:] & differs[:-1]]
    facets = []
    normals = []
    for (block, face), own in zip(faces, keys, strict=True):
        outer = single[np.searchsorted(single, own) % len(single)] == own
        for corners in _simplices(face):
            places = vertices[block.nodes[outer][:, corners]]
            normal = _normals(places)
            side = np.sum((places[:, 0] - block.middles[outer]) * normal, axis=1, keepdims=True)
            facets.append(places)
            normals.append(normal * np.sign(side))
    return np.concatenate(facets), np.concatenate(normals)


def _shell(vertices: Array, blocks: list[_Block]) -> tuple[Array, Array]:
    """Its outside is told by the order of each cell's corners."""
    pieces = (
        block.nodes[:, corners]
        for block in blocks
        for corners in _simplices([face[0] for face in block.faces])
    )
    facets = vertices[np.concatenate(list(pieces))]
    return facets, _normals(facets)


def _simplices(ring: list[int]) -> list[list[int]]:
    """A polygon as a fan of triangles. A segment stays as it is."""
    return [[ring[0], *ring[at : at + 2]] for at in range(1, max(2, len(ring) - 1))]


def _normals(facets: Array) -> Array:
    edges = facets[:, 1:] - facets[:, :1]
    if facets.shape[2] == 2:
        return edges[:, 0, ::-1] * [1, -1]
    return np.cross(edges[:, 0], edges[:, 1]) / 2


def _radii(vertices: Array, block: _Block) -> Array:
    squares = sum(np.square(vertices[at] - block.middles).sum(axis=1) for at in block.nodes.T)
    return np.sqrt(squares / block.nodes.shape[1])


def _around_nodes(vertices: Array, blocks: list[_Block]) -> tuple[Array, Array]:
    """The mean radius of the cells at each node, and the way to their mean middle."""
    count = len(vertices)
    sums = np.zeros((2 + vertices.shape[1], count))
    for block in blocks:
        of_cells = [np.ones(len(block.nodes)), _radii(vertices, block), *block.middles.T]
        for total, values in zip(sums, of_cells, strict=True):
            total += sum(np.bincount(corner, values, count) for corner in block.nodes.T)
    cells = np.maximum(sums[0], 1)
    return sums[1] / cells, ((sums[2:] - sums[0] * vertices.T) / cells).T
