"""What a release stored must open, and mean the same, in every later one.

Never write the files under released/ again. A new format version gets a new folder.
They hold simulated data.
"""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import uq_core as uq
from uq_core.sensor import read_samples

RELEASED = Path(__file__).parent / "released"
RUNS = sorted(path.parent for path in RELEASED.glob("*/*/run.json"))


@pytest.fixture(autouse=True)
def released_limit_on_the_margin(monkeypatch):
    """With the same limit, a new calibration must give a released run's own widths."""
    monkeypatch.setattr("uq_core.conformal.backtest._USUAL_MOST", 1.2)


@pytest.mark.parametrize("stored", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_released_run_gives_the_bands_that_it_gave(stored, tmp_path):
    if stored.name not in ("pod", "auto"):
        pytest.importorskip(f"uq_{stored.name}")
    sensor = uq.load(shutil.copytree(stored, tmp_path / "run"))
    with np.load(stored.with_suffix(".npz")) as expected:
        band = sensor.predict(expected["inputs"])
        np.testing.assert_allclose(band.mean, expected["mean"], rtol=1e-5)
        # Its truths may widen it further today: by region, and for windows without dates.
        assert (band.width >= 0.99 * expected["width"]).all()
        assert sensor.drift.updates == expected.get("updates", 1)
        assert sensor.drift.theta == pytest.approx(expected.get("theta", sensor.drift.theta))
        if "untracked_width" in expected:
            sensor.forget()
        width = expected.get("untracked_width", expected["width"])
        np.testing.assert_allclose(sensor.predict(expected["inputs"]).width, width, rtol=1e-2)
    assert band.status == ("ok", "degraded")


@pytest.mark.parametrize(
    "stored", sorted(RELEASED.glob("*/pod")), ids=lambda path: path.parent.name
)
def test_released_truths_are_read_without_a_change_and_outlast_a_calibration(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    before = uq.load(run).drift
    assert (run / "drift.sqlite").read_bytes() == (stored / "drift.sqlite").read_bytes()
    after = uq.recalibrate(run, run, overwrite=True).drift
    assert (after.updates, after.theta) == (before.updates, pytest.approx(before.theta))


STAGES = {
    "logarithms": ["Widths", "LogTransform", "Bounded"],
    "loads": ["LoadTransform"],
    "bounds": ["Bounded", "Widths"],
    "calendar": [],
    "forecast": [],
    "network": ["Bounded"],
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.torch if n == "network" else ()) for n in STAGES]
)
def test_released_stages_become_wrappers_that_give_the_same_bands(name, tmp_path):
    if name == "network":
        pytest.importorskip("uq_torch")
    stored = RELEASED / "format_2" / "stages" / name
    sensor = uq.load(shutil.copytree(stored, tmp_path / "run"))
    assert [type(each).__name__ for each in sensor.run.trained.predictor.layers()[1:-1]] == STAGES[
        name
    ]
    expected = dict(np.load(stored.with_suffix(".npz")))
    readings = expected["inputs"]
    if "times" in expected:
        readings = pd.DataFrame(readings, expected["times"], expected["columns"])
    band = sensor.predict(readings)
    for part in ("mean", "lower", "upper"):
        np.testing.assert_allclose(getattr(band, part), expected[part], 1e-5, 1e-5)

    if (stored / "inputs.safetensors").exists():
        anew = uq.load(uq.recalibrate(sensor.path, tmp_path / "new").path)
        assert (anew.layout.inputs, anew.layout.channels) == (
            sensor.layout.inputs,
            sensor.layout.channels,
        )
        again = anew.predict(readings)
        np.testing.assert_array_equal(again.mean, band.mean)
        # A new calibration may widen the point that a sensor reads, or one that its test missed.
        assert np.isclose(again.width, band.width, 1e-5, equal_nan=True).mean() > 0.9


def test_the_leads_in_a_released_forecasts_names_become_values(tmp_path):
    layout = uq.load(RELEASED / "format_2" / "stages" / "forecast").layout
    assert [(each.base, each.lead) for each in layout.channels] == [("T", 1), ("T", 3)]
    assert [each.lead for each in layout.inputs.channels] == [0, 0, 0, 0, 1, 3]


def test_released_readings_come_back_in_the_service(tmp_path):
    service = pytest.importorskip("uq_serve.service")
    sensor = uq.load(shutil.copytree(RELEASED / "format_2" / "pod", tmp_path / "run"))
    record = service.Service(sensor, service.Limits()).feed.dated_rows()
    with np.load(RELEASED / "format_2" / "pod.npz") as expected:
        assert len(record.times) == expected["held_rows"]
        np.testing.assert_array_equal(record.values[-2:], expected["inputs"][0])


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/calibration.safetensors")))
def test_a_released_calibration_gives_the_band_that_it_gave(path):
    # It was made from the errors 1 to 19 at one point, and twice those at another.
    assert uq.load_calibration(path).band(np.zeros((1, 2))).upper[0] == pytest.approx([19, 38])


@pytest.mark.parametrize("name", ["format_2/pod", "format_2/stages/forecast"])
def test_a_released_run_can_be_adapted(name, tmp_path):
    old = uq.load(shutil.copytree(RELEASED / name, tmp_path / "run"))
    windows = read_samples(old.path, old.layout, "calibration").inputs
    before = old.predict(windows)
    truths = before.mean + before.width
    with mock.patch("uq_core.workflows.adapting.certification.render_adapted", lambda *_: ""):
        new = uq.adapt(old, windows, truths, out=tmp_path / "new")
    assert uq.load(new.path).predict(windows).covers(truths).mean() > 0.95
    assert before.covers(truths).mean() < 0.2
