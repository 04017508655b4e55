"""The networks of design studies."""

import numpy as np
import pytest

import uq_core as uq
from uq_core.data.designs import Encoded
from uq_core.options import DesignOptions
from uq_core.protocols import DesignContext

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
pytest.importorskip("uq_files")

from tests.benchmarks.studies import relative_error, write_blocks  # noqa: E402
from uq_torch.designs.backend import OperatorBackend  # noqa: E402
from uq_torch.designs.soap import Soap  # noqa: E402

SMALL = {"design_width": 32, "design_layers": 2}


def test_a_study_of_tetrahedra_serves_a_mesh_twice_as_fine(tmp_path):
    write_blocks(tmp_path / "study", 50, seed=0)
    options = SMALL | {"design_steps": 400, "design_members": 1, "split": "6,3,1"}
    sensor = uq.run(
        "auto", "files", data=tmp_path / "study", alpha=0.2, options=options, out=tmp_path / "run"
    )
    sensor = uq.load(sensor.path)
    alike = write_blocks(tmp_path / "alike", 8, seed=1)
    finer = write_blocks(tmp_path / "finer", 8, seed=1, across=8)
    error = relative_error(sensor, *alike)
    assert error < 0.05
    assert relative_error(sensor, *finer) < 1.5 * error
    assert sensor.screen(alike[0]).within_promise.mean() > 0.7
    assert sensor.screen(finer[0]).reason.str.contains("cell size").all()
    assert "The cells at" in (sensor.path / "report.html").read_text()


def hidden_levels(count, rng):
    """Each value needs the mean of its design's features, which no point can tell alone."""
    designs = []
    for level in rng.normal(0, 0.5, count):
        features = (level + rng.normal(size=(300, 2))).astype(np.float32)
        values = features[:, :1] - 2 * features.mean()
        designs.append(
            Encoded(np.empty(0), np.zeros(3), features, np.full(300, 1 / 300, "f4"), values)
        )
    return designs


def test_attention_learns_what_needs_the_whole_design_and_ignores_the_batch():
    rng = np.random.default_rng(0)
    training, test = hidden_levels(60, rng), hidden_levels(20, rng)
    errors = []
    for slices in (0, 4):
        options = DesignOptions(**SMALL, design_steps=200, design_members=1, slices=slices)
        model = OperatorBackend().fit(training, options, DesignContext())
        errors.append(np.std([model.predict(own, own.features).mean - own.values for own in test]))
    assert errors[1] < 0.3 * errors[0]
    design = test[0]
    part = OperatorBackend().restore(model.state(), "cpu").predict(design, design.features[:7])
    np.testing.assert_allclose(
        part.mean, model.predict(design, design.features).mean[:7], atol=1e-5
    )


def test_training_is_the_same_in_threads_and_under_the_hosts_settings():
    designs = hidden_levels(10, np.random.default_rng(0))
    options = DesignOptions(**SMALL, design_steps=20)
    plain = OperatorBackend().fit(designs, options, DesignContext()).state().arrays
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            hosted = OperatorBackend().fit(designs, options, DesignContext()).state().arrays
    finally:
        torch.set_num_threads(threads)
    for name, weights in plain.items():
        np.testing.assert_array_equal(hosted[name], weights)


def test_soap_solves_an_ill_conditioned_regression_that_adam_does_not():
    rng = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(20, 20, generator=rng))[0]
    inputs = torch.randn(200, 20, generator=rng) * torch.logspace(0, -2, 20) @ rotation
    targets = inputs @ torch.randn(20, 10, generator=rng)
    ours, theirs = (torch.zeros(20, 10, requires_grad=True) for _ in range(2))
    soap, adam = Soap([ours], 0), torch.optim.Adam([theirs], 0.05)
    for step in range(400):
        soap.step((inputs @ ours - targets).square().mean(), 0.05 * (1 - step / 400))
        adam.zero_grad()
        (inputs @ theirs - targets).square().mean().backward()
        adam.step()
    assert (inputs @ ours - targets).norm() < 0.3 * (inputs @ theirs - targets).norm()
