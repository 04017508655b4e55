"""The solver against outside truth, and the default settings. `pytest -s` prints the figures."""

import numpy as np
import pytest

from uq_cavity.case import CavityOptions
from uq_cavity.lid import STEPS, draw_history
from uq_cavity.solver import Cavity, solve

DEFAULTS = CavityOptions()
DEFAULT_CAVITY = Cavity(DEFAULTS.resolution - 1, 1 / DEFAULTS.reynolds, DEFAULTS.duration)


def relative_l2(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def default_history(seed):
    return draw_history(np.random.default_rng(seed), DEFAULTS.slowest, DEFAULTS.smoothness)


def read_table(path):
    return np.genfromtxt(path, delimiter=",", names=True, usecols=range(5), dtype=None)


@pytest.mark.parametrize(
    ("reynolds", "duration", "limit"), [(100, 25, 0.02), (400, 60, 0.02), (1000, 120, 0.04)]
)
def test_laminar_centre_lines_match_ghia(shared_data, reynolds, duration, limit):
    table = read_table(shared_data / "reference/ghia1982_centrelines.csv")
    table = table[(table["re"] == reynolds) & (table["suspect"] == 0)]
    flow = solve(Cavity(64, 1 / reynolds, duration, turbulent=False), [1, 1])
    positions = np.r_[0, (np.arange(64) + 0.5) / 64, 1]
    for name, line in {"u": np.r_[0, flow.u[:, 32], 1], "v": np.r_[0, flow.v[32], 0]}.items():
        rows = table[table["component"] == name]
        error = np.abs(np.interp(rows["position"], positions, line) - rows["value"]).max()
        print(f"Ghia, Re {reynolds}, {name}: {error:.4f}")
        assert len(rows) >= 16
        assert error < limit


def test_turbulent_flow_matches_the_openfoam_tutorial(shared_data):
    path = shared_data / "reference/openfoam_ras_cavity.csv"
    table = np.sort(np.genfromtxt(path, delimiter=",", names=True), order=["y_m", "x_m"])
    side = 0.1  # speeds and k are the same in the unit square
    flow = solve(
        Cavity(20, 1e-5 / side, 10 / side, initial_k=0.00375, initial_epsilon=0.00754 * side),
        [1, 1],
    )
    velocity = np.ravel([flow.u[:, 1:] + flow.u[:, :-1], flow.v[1:] + flow.v[:-1]]) / 2
    velocity_error = relative_l2(velocity, np.r_[table["u"], table["v"]])
    k_error = relative_l2(flow.k.ravel(), table["k"])
    epsilon_error = relative_l2(flow.epsilon.ravel() / side, table["epsilon"])
    print(f"Tutorial: velocity {velocity_error:.1%}, k {k_error:.1%}, epsilon {epsilon_error:.1%}")
    assert velocity_error < 0.15
    assert k_error < 0.25
    assert epsilon_error < 0.25


def test_turbulence_in_still_fluid_decays_by_the_closed_form():
    k, epsilon, duration, c_2 = 1e-4, 1e-4, 10.0, 1.92
    cavity = Cavity(16, 1e-6, duration, initial_k=k, initial_epsilon=epsilon)
    flow = solve(cavity, [0, 0], courant=0.02)
    age = 1 + (c_2 - 1) * epsilon / k * duration
    print(f"Decay: {abs(flow.k[8, 8] / (k * age ** (-1 / (c_2 - 1))) - 1):.1e}")
    assert flow.k[8, 8] == pytest.approx(k * age ** (-1 / (c_2 - 1)), rel=1e-4)
    assert flow.epsilon[8, 8] == pytest.approx(epsilon * age ** (-c_2 / (c_2 - 1)), rel=1e-4)


def test_histories_that_end_at_one_speed_give_clearly_different_fields():
    steady = solve(DEFAULT_CAVITY, np.full(STEPS, 0.65)).nodal_k
    for start in (0.3, 1.0):
        field = solve(DEFAULT_CAVITY, np.linspace(start, 0.65, STEPS)).nodal_k
        print(f"Ramp from {start} against a steady lid: {relative_l2(field, steady):.1%}")
        assert relative_l2(field, steady) > 0.1


def test_the_first_third_of_the_history_still_shows_in_the_final_field():
    fields = [solve(DEFAULT_CAVITY, [start, 0.65, 0.65, 0.65]).nodal_k for start in (0.3, 1.0)]
    print(f"First third: {relative_l2(*fields):.1%}")
    assert relative_l2(*fields) > 0.1


@pytest.mark.parametrize("histories", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_the_default_steps_are_small_enough(histories):
    changes = [
        relative_l2(*(solve(DEFAULT_CAVITY, lid, courant).nodal_k for courant in (1, 0.25)))
        for lid in map(default_history, range(histories))
    ]
    print(f"Quartered steps, worst of {histories}: {max(changes):.3%}")
    assert max(changes) < 1e-3


@pytest.mark.slow
def test_the_last_speed_alone_predicts_the_field_badly():
    histories = np.array([default_history(seed) for seed in range(100)])
    flows = [solve(DEFAULT_CAVITY, lid) for lid in histories]
    fields = np.array([flow.nodal_k.ravel() for flow in flows])
    powers = np.vander(histories[:, -1], 4)
    fitted = powers @ np.linalg.lstsq(powers, fields)[0]
    error = np.mean([relative_l2(*pair) for pair in zip(fitted, fields, strict=True)])
    divergence = max(np.abs(np.diff(f.u, axis=1) + np.diff(f.v, axis=0)).max() * 64 for f in flows)
    print(f"Cubic in the last speed: {error:.1%}. Largest divergence: {divergence:.0e} 1/s.")
    print(f"Mean steps: {np.mean([flow.steps for flow in flows]):.0f}")
    assert error > 0.1
    assert divergence < 1e-12
    assert all(flow.courant == 1 for flow in flows)
