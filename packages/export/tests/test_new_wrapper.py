"""The design's own test: the wrapper that docs/architecture.md shows needs only to be listed."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from toy_worlds import independent, trained_on

import uq_core as uq
from uq_core.predictors import chain
from uq_export import export

PAGE = Path(__file__).parents[3] / "docs" / "architecture.md"
pytestmark = pytest.mark.filterwarnings("ignore::uq_core.NoBandWarning")


def cooling(count, seed):
    """Simulated profiles that fall along a rod, half so gently that a free model may rise."""
    rng = np.random.default_rng(seed)
    drops = rng.normal(0, 0.5, (count, 1)).clip(min=0) + rng.uniform(0, 0.01, (count, 12))
    fields = 80 + rng.standard_normal((count, 1)) - drops.cumsum(axis=1)
    return fields[:, [0, 5, 11]] + rng.standard_normal((count, 3)), fields


@pytest.fixture
def listed(monkeypatch):
    names = {"__name__": __name__}
    exec(re.search(r"(?s)# predictors/monotone.py\n(.*?)```", PAGE.read_text())[1], names)
    monkeypatch.setattr(chain, "IN_PHYSICAL_UNITS", [names["Falling"], *chain.IN_PHYSICAL_UNITS])


def rises(mean):
    return np.nanmax(np.diff(mean, axis=1)) > 0


def test_a_listed_wrapper_is_fitted_saved_calibrated_and_exported(tmp_path, request):
    data = independent(*cooling(1500, 0))
    readings, truth = cooling(1000, 1)
    readings = readings[:, None].astype(np.float32)
    assert rises(trained_on(data, tmp_path / "free").predict(readings).mean)

    request.getfixturevalue("listed")
    sensor = uq.load(trained_on(data, tmp_path / "run").path)
    band = sensor.predict(readings)
    ok = band.within_promise
    assert ok.mean() > 0.9 and not rises(band.mean[ok])
    assert band.covers(truth).mean() == pytest.approx(0.95, abs=0.02)

    export(sensor, tmp_path / "run.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "run.onnx")
    mean, upper = session.run(["mean", "upper"], {"readings": readings[ok]})
    np.testing.assert_allclose([mean, upper], [band.mean[ok], band.upper[ok]], rtol=1e-6)


def test_a_listed_wrapper_is_served(tmp_path, listed):
    create_app = pytest.importorskip("uq_serve.web.app").create_app
    from starlette.testclient import TestClient

    sensor = uq.load(trained_on(independent(*cooling(600, 0)), tmp_path / "run").path)
    readings = cooling(19, 1)[0][:, None]
    with TestClient(create_app(sensor), base_url="http://127.0.0.1") as client:
        reply = client.post("/predict", json={"readings": readings.tolist()}).json()
    assert not rises(reply["mean"])
    np.testing.assert_allclose(reply["mean"], sensor.predict(readings).mean, rtol=1e-6)


def test_a_run_names_a_wrapper_that_is_not_listed(tmp_path, listed, monkeypatch):
    trained_on(independent(*cooling(300, 0)), tmp_path / "run")
    monkeypatch.undo()
    with pytest.raises(uq.InputError, match="wrapper `Falling`, which this release lacks"):
        uq.load(tmp_path / "run")
