import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uq_cavity import solver
from uq_cavity.momentum import poisson_factors, solve_poisson
from uq_cavity.solver import Cavity, solve
from uq_core.errors import InputError, SolverError

LID = [0.4, 1.0, 0.5, 0.8]
histories = st.lists(st.floats(-2, 2), min_size=2, max_size=8)


def relative_l2(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


@given(histories, st.integers(4, 21), st.floats(1e-7, 1e-3), st.floats(0.1, 40))
def test_any_history_keeps_turbulence_positive_and_conserves_mass(lid, cells, viscosity, duration):
    flow = solve(Cavity(cells, viscosity, duration), lid)
    assert flow.k.min() > 0
    assert flow.epsilon.min() > 0
    assert np.abs(np.diff(flow.u, axis=1) + np.diff(flow.v, axis=0)).max() * cells < 1e-12
    assert not flow.u[:, [0, -1]].any()
    assert not flow.v[[0, -1]].any()


def test_reversing_the_lid_mirrors_the_flow():
    cavity = Cavity(16, 1e-5, 30)
    right, left = solve(cavity, LID), solve(cavity, np.negative(LID))
    assert relative_l2(left.k[:, ::-1], right.k) < 1e-4
    assert relative_l2(-left.u[:, ::-1], right.u) < 1e-4


def test_flows_of_one_reynolds_number_are_similar():
    slow = solve(Cavity(16, 1e-5, 30, initial_k=1e-5, initial_epsilon=1e-6), LID)
    fast = solve(Cavity(16, 3e-5, 10, initial_k=9e-5, initial_epsilon=27e-6), np.multiply(LID, 3))
    assert relative_l2(fast.k / 9, slow.k) < 1e-4


def test_the_error_falls_with_the_square_of_the_step():
    cavity = Cavity(16, 1e-5, 30)
    exact = solve(cavity, LID, courant=0.01).k
    courants = [0.4, 0.2, 0.1]
    errors = [relative_l2(solve(cavity, LID, courant).k, exact) for courant in courants]
    assert np.polyfit(np.log(courants), np.log(errors), 1)[0] == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("cells", [4, 9, 16])
def test_the_poisson_solve_inverts_the_five_point_operator(cells):
    truth = np.random.default_rng(0).normal(size=(cells - 1, cells - 1))
    x = np.pad(truth, 1)
    field = (4 * truth - x[2:, 1:-1] - x[:-2, 1:-1] - x[1:-1, 2:] - x[1:-1, :-2]).astype("f4")
    solve_poisson(field, *poisson_factors(cells), np.empty_like(field))
    np.testing.assert_allclose(field, truth, atol=1e-5)


def test_a_blow_up_is_retried_with_smaller_steps():
    cavity = Cavity(32, 1e-5, 45)
    flow = solve(cavity, LID, courant=8)
    assert flow.courant < 8
    np.testing.assert_array_equal(flow.k, solve(cavity, LID, flow.courant).k)


@pytest.mark.parametrize("turbulent", [True, False])
def test_a_solve_that_always_blows_up_is_an_error(turbulent):
    with pytest.raises(SolverError, match="8 times smaller"):
        solve(Cavity(32, 1e-3, 450, turbulent), np.tile(LID, 10), courant=1000)


def test_a_solve_that_stalls_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "MAX_STEPS", 20)
    with pytest.raises(SolverError, match="stalled"):
        solve(Cavity(16, 1e-5, 45), LID)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Cavity(3, 1e-5, 1), "cells is 3"),
        (lambda: Cavity(8, 0, 1), "viscosity is 0"),
        (lambda: Cavity(8, 1e-5, np.nan), "duration is nan"),
        (lambda: solve(Cavity(8, 1e-5, 1), [1]), "at least 2"),
        (lambda: solve(Cavity(8, 1e-5, 1), [1, np.inf]), "holds inf"),
        (lambda: solve(Cavity(8, 1e-5, 1), [1, 1], courant=0), "courant is 0"),
    ],
)
def test_bad_settings_are_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()
