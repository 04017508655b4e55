import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uq_core.protocols import CaseContext
from uq_darcy.case import DarcyOptions, load
from uq_darcy.solver import pressure, random_permeability


def manufactured_error(rows, columns):
    y, x = np.meshgrid(np.linspace(0, 1, rows), np.linspace(0, 1, columns), indexing="ij")
    a = np.exp(x - 2 * y)
    u = np.sin(np.pi * x) * np.sin(2 * np.pi * y)
    u_x = np.pi * np.cos(np.pi * x) * np.sin(2 * np.pi * y)
    u_y = 2 * np.pi * np.sin(np.pi * x) * np.cos(2 * np.pi * y)
    return np.abs(pressure(a, a * (5 * np.pi**2 * u - u_x + 2 * u_y)) - u).max()


def test_the_solver_converges_at_second_order():
    errors = np.array([manufactured_error(3 * cells + 1, 2 * cells + 1) for cells in (8, 16, 32)])
    np.testing.assert_allclose(np.log2(errors[:-1] / errors[1:]), 2, atol=0.05)


def test_a_uniform_medium_gives_the_known_centre_value():
    assert pressure(np.ones((65, 65)))[32, 32] == pytest.approx(0.0736714, rel=5e-4)


@given(st.integers(0, 2**32), st.integers(4, 20))
def test_pressure_is_positive_inside_and_mirrors_with_the_medium(seed, nodes):
    permeability = random_permeability(np.random.default_rng(seed), nodes)
    field = pressure(permeability)
    assert (permeability.min(), permeability.max()) == pytest.approx((0.1, 1))
    assert (field[1:-1, 1:-1] > 0).all()
    np.testing.assert_allclose(pressure(permeability.T), field.T, atol=1e-12)


def test_the_data_has_the_published_statistics_and_no_repeats():
    samples = load(DarcyOptions(samples=150), CaseContext()).samples
    fields = samples.targets.read()
    measured = (samples.inputs.mean(), fields.mean(), fields.std())
    assert measured == pytest.approx((0.176, 0.223, 0.153), rel=0.05)
    assert len(np.unique(fields, axis=0)) == 150
