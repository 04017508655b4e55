"""Shapes from cells, and the integrals over their boundaries."""

import numpy as np
import pytest
from scipy.spatial import Delaunay

from uq_core.data.designs import Design
from uq_core.data.geometry import Grid, Mesh, Quantity
from uq_core.data.shape import Shape
from uq_core.errors import InputError
from uq_core.models.shapes.encoder import Encoder
from uq_core.models.shapes.moments import REACH, Boundary, Moments, exponents

SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
CUBE = [[*corner, z] for z in (0, 1) for corner in SQUARE]
PRISM = [[*corner, z] for z in (0, 1) for corner in SQUARE[:3]]
PYRAMID = [*CUBE[:4], [0, 0, 1]]


def shape_of(points, *cells, solid=None):
    points = np.array(points, dtype=float)
    blocks = tuple((kind, np.array(nodes)) for kind, nodes in cells)
    mesh = Mesh(tuple(map(Quantity, "xyz"))[: points.shape[1]], points, cells=blocks)
    return Shape.of(Design("a.vtu", mesh, np.empty(0), points[:, :0], solid=solid))


def volume(shape):
    """By the divergence theorem, which also needs every normal to point outward."""
    return np.sum(shape.facets.mean(axis=1) * shape.normals) / shape.points.shape[1]


@pytest.mark.parametrize(
    ("points", "kind", "size", "area"),
    [
        (SQUARE[:3], "triangle", 1 / 2, 2 + 2**0.5),
        (SQUARE, "quad", 1, 4),
        (SQUARE[::-1], "polygon", 1, 4),
        ([*SQUARE[:3], [0.5, 0], [1, 0.5], [0.5, 0.5]], "triangle6", 1 / 2, 2 + 2**0.5),
        ([[x, 7, y] for x, y in SQUARE], "quad", 1, 4),
        ([[x, y, 1e-17 * x] for x, y in SQUARE], "quad", 1, 4),
        ([*CUBE[:2], *CUBE[3:5]], "tetra", 1 / 6, (3 + 3**0.5) / 2),
        (PYRAMID, "pyramid", 1 / 3, 2 + 2**0.5),
        (PRISM, "wedge", 1 / 2, 3 + 2**0.5),
        (CUBE, "hexahedron", 1, 6),
    ],
)
def test_each_kind_of_cell_has_its_true_boundary(points, kind, size, area):
    shape = shape_of(points, (kind, [range(len(points))]))
    assert (volume(shape), shape.areas.sum()) == pytest.approx((size, area))


def test_inner_faces_repeated_nodes_and_a_meshers_own_boundary_cells_add_nothing():
    points = np.r_[CUBE, np.random.default_rng(0).random((30, 3))]
    mesh = Delaunay(points)
    marked = shape_of(points, ("triangle", mesh.convex_hull), ("tetra", mesh.simplices))
    apart = np.arange(mesh.simplices.size).reshape(-1, 4)
    for shape in (marked, shape_of(points[mesh.simplices.ravel()], ("tetra", apart))):
        assert (volume(shape), shape.areas.sum(), 1 + shape.surfaces().max()) == pytest.approx(
            (1, 6, 1)
        )


def test_a_shell_is_its_own_boundary():
    faces = [[3, 2, 1, 0], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]
    assert volume(shape_of(CUBE, ("quad", faces))) == pytest.approx(1)


def test_a_grid_loses_the_cells_around_a_point_that_is_outside():
    grid = Grid((Quantity("y"), Quantity("x")), (np.arange(5.0), np.arange(7.0)))
    solid = np.arange(35) != 17
    shape = Shape.of(Design("a", grid, np.empty(0), np.empty((35, 0)), solid=solid))
    assert (volume(shape), 1 + shape.surfaces().max(), len(shape.points)) == pytest.approx(
        (20, 2, 34)
    )


def test_polyhedra_have_the_boundary_that_vtk_finds(tmp_path):
    pytest.importorskip("vtkmodules")
    import meshio

    from uq_files.designs.meshes import last_mesh

    faces = np.array(
        [[3, 2, 1, 0], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]
    )
    points = np.array([*CUBE, *([*corner, 3] for corner in SQUARE)], dtype=float)
    meshio.Mesh(points, [("polyhedron8", [list(faces), list(faces + 4)])]).write(tmp_path / "a.vtu")
    mesh = last_mesh(tmp_path / "a.vtu").geometries()["cell"]
    shape = Shape.of(Design("a.vtu", mesh, np.empty(0), np.empty((2, 0))))
    assert (volume(shape), shape.areas.sum(), len(shape.points)) == pytest.approx((3, 14, 2))


def test_points_with_no_cells_are_refused():
    with pytest.raises(InputError, match=r"a\.vtu has no cells"):
        shape_of(CUBE)


@pytest.mark.parametrize(("points", "kind"), [(SQUARE, "quad"), (CUBE, "hexahedron")])
def test_moments_are_those_of_a_fine_quadrature(points, kind):
    shape = shape_of(points, (kind, [range(len(points))]))
    axes = len(points[0])
    at = np.random.default_rng(0).random((5, axes))
    width = 0.15
    found = Moments.of(Boundary.of(shape.facets, shape.normals, width), width, 2).at(at)
    fine = Boundary.of(shape.facets, shape.normals, 0.03)
    offsets = (fine.places - at[:, None]) / width
    bell = np.maximum(1 - np.square(offsets).sum(axis=2) / REACH**2, 0) ** 8
    weights = fine.weights / width ** (axes - 1)
    exact = np.hstack([(bell * np.prod(offsets**own, 2)) @ weights for own in exponents(axes, 2)])
    assert np.abs(found - exact).max() < (0.02 if axes == 2 else 0.05) * np.abs(exact).max()


def test_the_distance_to_a_coarse_boundary_is_true():
    shape = shape_of(SQUARE, ("quad", [range(4)]))
    points = np.array([[0.3, 0.0], [1.0, 1.0], [0.41, 0.2], [0.9, 0.55]])
    found = Boundary.of(shape.facets, shape.normals, 0.1).distances(points)
    np.testing.assert_allclose(found, [0, 0, 0.2, 0.1], atol=1e-7)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_coarse_mesh_also_trains_between_its_nodes_however_they_are_numbered(axes):
    rng = np.random.default_rng(axes)
    nodes = rng.random((30, axes))
    cells = Delaunay(nodes).simplices
    slope = np.arange(1, axes + 1)[:, None]
    seen = []
    for order in (np.arange(30), rng.permutation(30)):
        blocks = (("triangle" if axes == 2 else "tetra", np.argsort(order)[cells]),)
        mesh = Mesh(tuple(map(Quantity, "xyz"))[:axes], nodes[order], cells=blocks)
        values = np.where(order[:, None] == 0, np.nan, nodes[order] @ slope)
        design = Design("a.vtu", mesh, np.empty(0), nodes[:, :0], values)
        encoder = Encoder.fit([design])
        encoded = encoder.view(design).for_training(100)
        places = encoded.features[:, :axes] * encoder.extent + encoder.origin
        assert len(np.unique(places, axis=0)) == 2 * 29
        np.testing.assert_allclose(encoded.values, places @ slope, atol=1e-5)
        seen.append(np.sort(encoded.values, axis=0))
    np.testing.assert_allclose(*seen)
