import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from uq_core.errors import InputError
from uq_jax.architecture import Architecture
from uq_jax.backend import JaxBackend
from uq_jax.losses import SOFTPLUS_OFFSET, Quantile, RootMeanSquare
from uq_jax.network import apply, initial_weights
from uq_jax.steps import Examples, StepSpec, batch_gradient, mean_loss
from uq_jax.working_grid import WorkingGrid

SMALL = Architecture((6, 5), (2, 2), 0.1, 3, layers=1, head=4, inputs=1, features=2, outputs=1)


def column(*values):
    return np.float32(values).reshape(-1, 1, 1)


def loss_of(loss, outputs, targets, norms=1.0, emphasis=1.0):
    emphasis = np.broadcast_to(np.float32(emphasis), targets.shape[1:])
    return mean_loss(loss, outputs, Examples(None, targets, np.float32(norms), emphasis, None))


def python(code, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("XLA_PYTHON_CLIENT")}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=inherited | environment, text=True).strip()


def test_the_published_quantile_loss_gives_its_worked_value():
    loss = loss_of(Quantile(0.1, published=True), column(2, -1), column(1, 2))
    assert loss == pytest.approx(25 / 18, rel=1e-6)


def test_the_default_quantile_loss_is_least_at_the_quantile():
    errors = column(*np.linspace(0, 2, 2001))
    widths = np.linspace(1, 2, 51)
    outputs = np.log(np.expm1(widths)) - SOFTPLUS_OFFSET
    loss = Quantile(0.1, published=False)
    losses = [loss_of(loss, column(output), errors) for output in outputs]
    assert widths[np.argmin(losses)] == pytest.approx(1.8)


def test_the_base_loss_is_a_ratio_of_norms_over_the_points_that_count():
    targets = np.float32([[3, 4, 7], [6, 8, 7]])[..., None]
    outputs = np.float32([[3, 5, 0], [0, 0, 0]])[..., None]
    norms = np.array([5, 10]) / np.sqrt(2)
    loss = loss_of(RootMeanSquare(), outputs, targets, norms, emphasis=[[1], [1], [0]])
    assert loss == pytest.approx((1 / 5 + 1) / 2)


def test_a_batch_in_pieces_has_the_gradient_of_the_whole():
    rng = np.random.default_rng(0)
    shapes = [(6, 6, 5, 1), (6, 30, 1), (6,), (30, 1), (6, 5, 2)]
    examples = Examples(*(rng.random(shape, dtype=np.float32) for shape in shapes))
    batch = (initial_weights(SMALL, rng), examples, np.arange(6), np.full(6, 1 / 6, np.float32))
    gradient = jax.jit(batch_gradient, static_argnums=0)
    whole, pieces = (
        gradient(StepSpec(SMALL, Quantile(0.1, True), 0, 0.9, n), *batch) for n in (1, 3)
    )
    for expected, found in zip(jax.tree.leaves(whole), jax.tree.leaves(pieces), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_every_matrix_product_asks_for_full_precision():
    weights = initial_weights(SMALL, np.random.default_rng(0))
    gradient = jax.grad(lambda w: apply(SMALL, w, np.ones((2, 6, 5, 1)), np.ones((6, 5, 2))).sum())
    program = jax.jit(gradient).lower(weights).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@given(st.lists(st.integers(2, 30), min_size=1, max_size=3), st.integers(8, 300))
def test_the_working_grid_interpolates_as_scipy_does(full, points):
    grid = WorkingGrid.within(tuple(full), points)
    assert len(set(grid.nodes)) == np.prod(grid.shape) <= points
    ticks = [np.unique(index) for index in np.unravel_index(grid.nodes, full)]
    values = np.random.default_rng(0).standard_normal((*grid.shape, 2))
    expected = RegularGridInterpolator(ticks, values)(np.indices(full).reshape(len(full), -1).T)
    np.testing.assert_allclose(grid.interpolate(values.reshape(1, -1, 2))[0], expected, atol=1e-12)


def test_a_node_on_a_constant_point_learns_from_a_neighbour_within_its_reach():
    varying = np.array([0, 1, 1, 1, 1, 0, 0, 0, 0], dtype=bool)[:, None]
    points, found = WorkingGrid((9,), (5,)).sources(varying)
    assert found.ravel().tolist() == [True, True, True, False, False]
    assert points[found].tolist() == [1, 2, 4]


def test_the_plugin_and_its_options_import_no_jax():
    code = "import sys, uq_jax.plugin, uq_jax.options; print({'jax', 'numpy'} & set(sys.modules))"
    assert python(code) == "set()"


@pytest.mark.parametrize(("setting", "expected"), [(None, "false"), ("true", "true")])
def test_the_gpu_is_not_preallocated_unless_the_user_says_so(monkeypatch, setting, expected):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setenv(name, setting or "")
    if setting is None:
        monkeypatch.delenv(name)
    assert JaxBackend().choose_device("cpu") == "cpu"
    assert os.environ[name] == expected


def test_importing_the_backend_starts_no_device_and_cuda_without_a_gpu_is_refused():
    code = (
        "from uq_jax.backend import JaxBackend\n"
        "from uq_core.errors import InputError\n"
        "import jax\n"
        "jax.config.update('jax_num_cpu_devices', 1)  # fails once a device has started\n"
        "print(JaxBackend().choose_device('auto'))\n"
        "try: JaxBackend().choose_device('cuda')\n"
        "except InputError as error: print(error)"
    )
    chosen, refusal = python(code, JAX_PLATFORMS="cpu").splitlines()
    assert chosen == "cpu"
    assert "no CUDA GPU" in refusal


@pytest.mark.parametrize("first", ["cpu", "auto"])
def test_a_failing_driver_leaves_the_cpu_usable_and_its_cause_is_told(first):
    code = f"""
import warnings
from jax.extend.backend import register_backend_factory
from uq_core.errors import InputError
from uq_jax.backend import JaxBackend

def broken():
    raise RuntimeError("cuInit failed")

# As JAX registers a GPU plugin. It would skip the name cuda on a machine with no GPU.
register_backend_factory("accelerator", broken, priority=400, fail_quietly=False)
choose = JaxBackend().choose_device
with warnings.catch_warnings(record=True) as told:
    print(choose("{first}"), choose("cpu"), choose("auto"))
print(told[-1].message)
try: choose("cuda")
except InputError as error: print(error)
"""
    chosen, warning, refusal = python(code, JAX_PLATFORMS="").splitlines()
    assert chosen == "cpu cpu cpu"
    assert "cuInit failed" in warning
    assert "cuInit failed" in refusal


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="auto, cpu or cuda"):
        JaxBackend().choose_device("tpu")
