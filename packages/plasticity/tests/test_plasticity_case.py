import subprocess
import sys

import numpy as np
import pytest

from uq_core.data.splits import split_in_order
from uq_core.errors import InputError, SolverError
from uq_core.protocols import CaseContext
from uq_plasticity.case import geometry, load, with_enough_tests
from uq_plasticity.options import PlasticityOptions
from uq_plasticity.plugin import uq_cases
from uq_plasticity.simulation import final_stress
from uq_plasticity.solver import Solver

(SPEC,) = uq_cases()


def test_the_mesh_has_the_outline_and_the_area_of_the_dog_bone():
    mesh = geometry(PlasticityOptions().elements)
    assert mesh.points == 4760
    x, y = mesh.vertices.T
    assert (x.min(), x.max(), y.min(), y.max()) == pytest.approx((0, 110, -15, 15))
    assert y[np.abs(x - 55) <= 25].max() == pytest.approx(10)
    under_fillet = 15 * 25 - (15 * 20 + 25**2 * np.arcsin(15 / 25)) / 2
    assert mesh.weights.min() > 0
    assert mesh.weights.sum() == pytest.approx(80 * 20 + 30 * 30 + 4 * under_fillet, rel=1e-4)
    corners = mesh.vertices[dict(mesh.cells)["quad"]]
    np.testing.assert_allclose(mesh.coordinates, corners.mean(axis=1), atol=0.01)


@pytest.mark.parametrize("elements", [24, 25, 37, 55, 96, 151, 1000])
def test_any_mesh_size_is_near_the_one_asked_for(elements):
    mesh = geometry(elements)
    assert mesh.points == pytest.approx(elements, rel=0.1)
    assert mesh.weights.min() > 0


def test_the_quick_data_set_pairs_each_history_with_its_own_stress():
    options = PlasticityOptions(**SPEC.presets["quick"])
    dataset = load(options, CaseContext())
    samples = dataset.samples
    assert dataset.source.simulated
    assert len(dataset.split.calibration) >= 1 / SPEC.alpha
    assert samples.inputs.shape == (options.samples, *samples.layout.inputs.shape)
    assert samples.targets.shape == (options.samples, samples.layout.geometry.points, 1)
    expected = final_stress(samples.inputs[-1, :, 0], options.elements)
    np.testing.assert_allclose(samples.targets.read()[-1, :, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "sizes"), [({}, (11920, 2384, 100)), ({"samples": 300}, (230, 50, 20))]
)
def test_the_paper_preset_has_the_published_split_and_scales_down(changes, sizes):
    options = with_enough_tests(PlasticityOptions(**SPEC.presets["paper"] | changes))
    split = split_in_order(options.samples, options.split)
    assert (len(split.train), len(split.calibration), len(split.test)) == sizes


def test_too_few_samples_for_the_test_part_are_refused():
    with pytest.raises(InputError, match="samples=20 leaves none to train on"):
        load(PlasticityOptions(samples=20, min_test=20), CaseContext())


def test_a_failed_solve_is_reported_and_not_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("UQ_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Solver, "equilibrate", lambda *_: None)
    with pytest.raises(SolverError, match=r"Sample 0 .* no equilibrium"):
        load(PlasticityOptions(elements=24, samples=10), CaseContext())
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("plugin", {"numpy"}), ("options", {"numba", "skfem"}), ("case", {"torch", "jax"})],
)
def test_a_module_imports_no_more_than_it_needs(module, unwanted):
    script = f"import sys, uq_plasticity.{module}; print(*sys.modules)"
    assert not unwanted & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )
