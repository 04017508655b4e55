import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from uq_cavity import solver
from uq_cavity.case import CavityOptions, load
from uq_cavity.lid import draw_history
from uq_cavity.plugin import uq_cases
from uq_core.data.splits import split_in_order
from uq_core.errors import SolverError
from uq_core.protocols import CaseContext

(SPEC,) = uq_cases()


def small(**changes):
    options = CavityOptions(**{"resolution": 9, "samples": 6, "split": (1, 1, 1), **changes})
    return load(options, CaseContext())


def sizes(split):
    return len(split.train), len(split.calibration), len(split.test)


def test_the_quick_preset_gives_simulated_fields_and_enough_calibration_samples():
    dataset = load(CavityOptions(**SPEC.presets["quick"]), CaseContext())
    assert dataset.source.simulated
    assert dataset.samples.inputs.shape == (400, 90, 1)
    assert dataset.samples.targets.shape == (400, 17 * 17, 1)
    assert dataset.samples.targets.read().min() > 0
    assert len(dataset.split.calibration) >= 19


def test_each_target_is_the_solution_for_its_stored_input():
    samples = small().samples
    flow = solver.solve(solver.Cavity(8, 1e-5, 45), samples.inputs[4, :, 0])
    np.testing.assert_array_equal(
        samples.targets.read()[4, :, 0], flow.nodal_k.ravel().astype("f4")
    )


def test_k_peaks_at_the_lid_and_is_larger_at_the_downstream_wall():
    samples = small().samples
    y, x = samples.layout.geometry.coordinates.T
    assert [axis.name for axis in samples.layout.geometry.axes] == ["y", "x"]
    for field in samples.targets.read()[..., 0]:
        assert y[field.argmax()] == 1
        assert field[x == 1].mean() > field[x == 0].mean()


@pytest.mark.parametrize(
    "change",
    [{"reynolds": 2e5}, {"duration": 20}, {"slowest": 0.5}, {"smoothness": 0.1}, {"data_seed": 1}],
)
def test_a_changed_setting_is_not_answered_from_the_cache(change):
    assert not np.allclose(small().samples.targets.read(), small(**change).samples.targets.read())


def test_a_failed_solve_never_enters_the_data(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(solver, "MAX_STEPS", 20)
        with pytest.raises(SolverError, match="Sample 0 of data_seed=77"):
            small(data_seed=77)
    assert small(data_seed=77).samples.targets.read().min() > 0


@pytest.mark.parametrize(
    ("changes", "expected"), [({}, (3949, 493, 495)), ({"samples": 300}, (240, 30, 30))]
)
def test_the_paper_preset_has_the_published_shares(changes, expected):
    options = CavityOptions(**{**SPEC.presets["paper"], **changes})
    assert options.resolution**2 == 4225
    assert sizes(split_in_order(options.samples, options.split)) == expected


def test_lid_speeds_are_uniform_and_have_the_stated_correlation():
    rng = np.random.default_rng(0)
    speeds = np.array([draw_history(rng, 0.3, 0.2) for _ in range(2000)])
    for step in (0, 40, 89):
        assert stats.kstest(speeds[:, step], stats.uniform(0.3, 0.7).cdf).pvalue > 0.01
    process = stats.norm.ppf((speeds - 0.3) / 0.7)
    expected = np.exp(-0.5 * (np.linspace(0, 1, 90) / 0.2) ** 2)
    np.testing.assert_allclose(np.corrcoef(process.T)[0], expected, atol=0.07)


@pytest.mark.parametrize(
    ("module", "unwanted"), [("plugin", {"numpy"}), ("case", {"numba", "torch", "jax"})]
)
def test_imports_stay_light(module, unwanted):
    code = f"import sys, uq_cavity.{module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(loaded.stdout.split())
