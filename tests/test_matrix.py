"""Every installed backend on every installed case that makes its own data."""

import re
from pathlib import Path

import numpy as np
import pytest

import uq_core as uq
from uq_core.plugins.registry import EXTRAS, discover, mismatch
from uq_core.sensor.storage.stored_samples import read_samples

REGISTRY = discover()
PAIRS = [
    (backend, case)
    for backend in REGISTRY.backends
    for case in REGISTRY.cases
    if backend in ("auto", "pod", *EXTRAS["backend"]) and case in EXTRAS["case"] and case != "files"
]


def refusal(backend, case):
    spec = REGISTRY.case(case)
    return mismatch(REGISTRY.backend(backend), spec.inputs, spec.geometry)


def by_cost(pair):
    slow = pair in [("auto", "dose"), ("jax", "dose")]
    return pytest.param(*pair, marks=[pytest.mark.slow] * slow, id="-".join(pair))


@pytest.mark.parametrize(("backend", "case"), list(map(by_cost, PAIRS)))
def test_each_pair_beats_the_training_mean_or_is_refused_at_once(backend, case, tmp_path):
    if refusal(backend, case):
        with pytest.raises(uq.InputError, match=r"Backends that can: .*pod"):
            uq.run(backend, case, preset="quick", out=tmp_path / "run")
        return
    sensor = uq.run(backend, case, preset="quick", out=tmp_path / "run")
    metrics = sensor.metrics
    assert metrics["relative_l2"] < metrics["mean_field"]["relative_l2"]
    assert (
        metrics["tracked"]["promised_rate"] > 0.92 if case == "dose" else metrics["promised"]["met"]
    )

    inputs = read_samples(sensor.path, sensor.layout, "test").inputs[:5]
    before = sensor.predict(inputs)
    after = uq.load(sensor.path.rename(tmp_path / "moved")).predict(inputs[:1:-1])
    np.testing.assert_allclose(after.upper[::-1], before.upper[2:], atol=1e-3 * before.width.mean())

    if case == "darcy":
        finer = uq.load(tmp_path / "moved").predict(inputs.repeat(2, axis=1)[:, :, :-1])
        assert (finer.mean.shape, finer.calibrated) == ((5, 32, 15), False)
        assert finer.mean.mean() == pytest.approx(before.mean.mean(), rel=0.1)


@pytest.mark.parametrize(("backend", "case"), PAIRS, ids=map("-".join, PAIRS))
def test_the_table_in_the_docs_agrees_with_the_code(backend, case):
    page = (Path(__file__).parents[1] / "docs/backends.md").read_text()
    rows = [re.findall(r"\w+", line) for line in page.splitlines() if line.startswith("|")]
    header = next(row for row in rows if row[:1] == ["case"])
    row = next(row for row in rows if row[:1] == [case] and len(row) == len(header))
    assert row[header.index(backend)] == ("no" if refusal(backend, case) else "yes")
