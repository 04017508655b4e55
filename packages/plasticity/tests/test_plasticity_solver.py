import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skfem import Basis, ElementQuad1, ElementVector, MeshQuad, condense, solve
from skfem.models.elasticity import linear_elasticity

from uq_core.errors import SolverError
from uq_plasticity.body import Body
from uq_plasticity.loading import increments
from uq_plasticity.material import Material, respond, von_mises
from uq_plasticity.simulation import final_stress
from uq_plasticity.solver import Controls, Solver
from uq_plasticity.specimen import LENGTH, dog_bone

STEEL = Material()
TIGHT = Controls(tolerance=1e-11)
COMPLIANCE = np.array([[1, -0.3, 0], [-0.3, 1, 0], [0, 0, 2.6]]) / STEEL.young
seeds = st.integers(0, 2**32 - 1)


def random_points(seed, count=200):
    """Admissible states, and strain steps from far below yield to a thousand times above."""
    rng = np.random.default_rng(seed)
    strength = rng.uniform(235, 700, count)
    stress = rng.normal(size=(3, count))
    stress *= rng.uniform(0, 1, count) * strength / von_mises(stress)
    return stress, strength, rng.normal(size=(3, count)) * 10 ** rng.uniform(-5, 0, count)


@given(seeds)
def test_the_return_map_satisfies_the_yield_condition_and_the_flow_rule(seed):
    stress, strength, step = random_points(seed)
    after = respond(STEEL, stress, strength, step)
    flow = (after.strength - strength) / STEEL.hardening
    assert (flow >= -1e-15).all()
    assert (von_mises(after.stress) <= after.strength * (1 + 1e-10)).all()
    yielded = flow > 1e-12
    assert 0 < yielded.sum() < len(flow)
    np.testing.assert_allclose(von_mises(after.stress)[yielded], after.strength[yielded], 1e-10)

    xx, yy, xy = after.stress
    normal = np.array([xx - yy / 2, yy - xx / 2, 3 * xy]) / von_mises(after.stress)
    plastic_step = step - COMPLIANCE @ (after.stress - stress)
    np.testing.assert_allclose(plastic_step, flow * normal, atol=1e-10)


def test_the_tangent_is_the_derivative_of_the_return_map():
    stress, strength, step = random_points(0)
    tangent = respond(STEEL, stress, strength, step).tangent[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    for column, nudge in enumerate(1e-8 * np.eye(3)[:, :, None]):
        above = respond(STEEL, stress, strength, step + nudge).stress
        below = respond(STEEL, stress, strength, step - nudge).stress
        np.testing.assert_allclose(tangent[:, column], (above - below) / 2e-8, 1e-6, 1e-3)


@pytest.mark.parametrize("substeps", [1, 7])
@pytest.mark.parametrize(("strokes", "expected"), [([0.05], 273.9514), ([0.05, -0.05], -311.7096)])
def test_one_element_carries_the_closed_form_stress(strokes, expected, substeps):
    mesh = MeshQuad()
    prescribed = np.column_stack([mesh.p[0], np.where(mesh.p[1] == 0, 0, np.nan)])
    solver = Solver(Body(mesh, prescribed), STEEL, TIGHT)
    stress = solver.follow(np.repeat(strokes, substeps) / substeps).stress
    np.testing.assert_allclose(stress.T, [[expected, 0, 0]] * 4, rtol=0, atol=5e-5)


@pytest.mark.parametrize("load", [1e-4, 2e-2], ids=["elastic", "plastic"])
def test_a_distorted_patch_carries_a_uniform_stress(load):
    square = MeshQuad().refined(2)
    inside = square.interior_nodes()
    nodes = square.p.copy()
    nodes[:, inside] += np.random.default_rng(0).uniform(-0.08, 0.08, (2, len(inside)))
    exact = nodes.T @ np.array([[1.0, 0.7], [-0.2, -0.4]])
    prescribed = exact.copy()
    prescribed[inside] = np.nan
    solver = Solver(Body(MeshQuad(nodes, square.t), prescribed), STEEL, TIGHT)

    # The inner nodes start from rest, so Newton's method has to find the uniform field.
    result = solver.equilibrate(solver.unstressed(), load * solver.body.unit_load)
    strain = load * np.array([[1.0], [-0.4], [0.5]])
    point = respond(STEEL, np.zeros((3, 1)), np.array([235.0]), strain)
    assert (point.strength[0] > 235) == (load > 1e-3)
    np.testing.assert_allclose(result.movement, load * exact.ravel(), rtol=0, atol=1e-9 * load)
    assert np.abs(result.response.stress - point.stress).max() < 1e-9 * von_mises(point.stress)


def test_newton_converges_quadratically_while_the_specimen_flows():
    solver = Solver(dog_bone(1000).quarter, STEEL, Controls(tolerance=1e-13))
    start = solver.follow(increments([1.0]))
    elastic = solver.equilibrate(solver.unstressed(), 1e-4 * solver.body.unit_load).movement
    residuals = np.array(solver.equilibrate(start, 1000 * elastic).residuals)  # 0.1 mm further
    print("\nresiduals:", *(f"{residual:.1e}" for residual in residuals))
    first, second, third = residuals[residuals > 1e-13][-3:]  # the last ones above round-off
    assert np.log(third / second) / np.log(second / first) > 1.8


def gripped(mesh):
    prescribed = np.full((mesh.nvertices, 2), np.nan)
    prescribed[np.isclose(mesh.p[0], 0)] = 0, 0
    prescribed[np.isclose(mesh.p[0], LENGTH)] = 1, 0
    return Body(mesh, prescribed)


def test_below_yield_the_stress_is_that_of_scikit_fems_own_elasticity():
    mesh = dog_bone(400).mesh
    body = gripped(mesh)
    basis = Basis(mesh, ElementVector(ElementQuad1()), intorder=3)
    lame = STEEL.young * STEEL.poisson / (1 - STEEL.poisson**2)  # for plane stress
    stiffness = linear_elasticity(lame, STEEL.young / 2.6).assemble(basis)
    movement = solve(*condense(stiffness, basis.zeros(), x=0.05 * body.unit_load, I=body.free))
    (ux, uy), (vx, vy) = basis.interpolate(movement).grad.reshape(2, 2, -1)
    stress = np.linalg.solve(COMPLIANCE, [ux, vy, uy + vx])
    expected = body.element_mean(von_mises(stress))
    np.testing.assert_allclose(final_stress([0.05], elements=400), expected, rtol=1e-8)


def test_the_mirrored_quarter_is_the_solution_of_the_whole_specimen():
    specimen, steps = dog_bone(400), increments([3.0, -1.0, -0.9])
    whole, quarter = (
        body.element_mean(von_mises(Solver(body, STEEL, TIGHT).follow(steps).stress))
        for body in (gripped(specimen.mesh), specimen.quarter)
    )
    np.testing.assert_allclose(quarter[specimen.mirror], whole, rtol=1e-7)


def test_an_increment_that_does_not_converge_is_retried_in_smaller_steps():
    body, stroke = dog_bone(400).quarter, np.array([2.0])
    with pytest.raises(SolverError, match="no equilibrium in 4 iterations"):
        Solver(body, STEEL, Controls(iterations=4, halvings=0)).follow(stroke)
    retried = Solver(body, STEEL, Controls(iterations=4)).follow(stroke)
    fine = Solver(body, STEEL).follow(np.full(100, 0.02))
    difference = von_mises(retried.stress) - von_mises(fine.stress)
    assert np.linalg.norm(difference) < 0.01 * np.linalg.norm(von_mises(fine.stress))


def test_a_solve_that_never_converges_is_an_error():
    with pytest.raises(SolverError, match="halved 8 times"):
        Solver(dog_bone(100).quarter, STEEL, Controls(iterations=0)).follow(np.array([1.0]))
