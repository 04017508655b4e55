"""Independent samples on fixed points that are too few for a split."""

import numpy as np
import pytest
import xarray as xr

import uq_core as uq
from uq_core.conformal.ranks import conformal_rank

pytest.importorskip("uq_files")

X = np.linspace(0, 1, 30)


def simulated(count, rng):
    loads = rng.normal(size=(count, 3))
    fields = loads @ np.sin(np.pi * np.outer([1, 2, 3], X) + 0.3) + 0.1 * rng.normal(
        size=(count, 30)
    )
    return fields[:, 2::4] + 0.05 * rng.normal(size=(count, 7)), fields


def trained(folder, count, seed=0, **settings):
    readings, fields = simulated(count, np.random.default_rng(seed))
    data = {"u": xr.DataArray(fields, {"x": X}, ("sample", "x")), "gauge": readings}
    options = {"field": "u", "inputs": "gauge"} | settings.pop("options", {})
    return uq.run("pod", "files", data=data, options=options, out=folder / f"run{seed}", **settings)


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("few"), 28)


def test_they_are_cross_validated_and_the_guarantee_says_what_is_proved(sensor):
    assert sensor.metrics["splits"] == {"train": 24, "calibration": 24, "test": 4}
    readings = simulated(2, np.random.default_rng(1))[0][:, None]
    for band in (sensor.predict(readings), sensor.predict(readings, quantities=["peak"])):
        assert "(CV+) of 24 samples in 5 folds" in band.promise
        assert "at least 76%" in band.promise  # 1 - 0.1 - (1 - 5/24) / 6


def test_the_band_is_that_of_cv_plus_and_survives_saving(sensor, tmp_path):
    from uq_core.sensor.storage.stored_samples import read_held_out

    run = sensor.run.trained
    held = read_held_out(sensor.path, run, "cpu")
    readings = simulated(5, np.random.default_rng(1))[0][:, None]
    uppers = []
    for model, rows in held.blocks():
        unseen = model.predict(held.samples.inputs[rows])
        scores = run.score.of(held.samples.targets.read(rows), unseen)
        new = model.predict(readings)
        uppers += [new.mean + own * run.score.floored(new.scale) for own in scores]
    upper = np.sort(uppers, axis=0)[conformal_rank(0.05, 24) - 1, ..., 0]
    band = sensor.predict(readings)
    np.testing.assert_allclose(band.upper, upper, atol=1e-5)
    for other in (uq.load(sensor.path), uq.recalibrate(sensor.path, tmp_path / "again")):
        np.testing.assert_allclose(other.predict(readings).upper, band.upper, atol=1e-5)


def test_fields_peaks_and_outages_are_covered_over_repeated_studies(tmp_path, monkeypatch):
    monkeypatch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")
    rates = []
    for seed in range(4):
        sensor = trained(tmp_path, 24, seed, alpha=0.1)
        readings, fields = simulated(60, np.random.default_rng(100 + seed))
        readings = readings[:, None]
        peaks = sensor.predict(readings, quantities=["peak"])
        whole = sensor.predict(readings).covers(fields)
        readings[..., 2:4] = np.nan
        lacking = sensor.predict(readings).covers(fields)
        rates.append([whole.mean(), lacking.mean(), peaks.covers(fields.max(axis=1)).mean()])
    np.testing.assert_allclose(np.mean(rates, axis=0), 0.93, atol=0.05)


def test_its_export_gives_the_same_band(sensor, tmp_path):
    uq_export = pytest.importorskip("uq_export")
    import onnxruntime

    uq_export.export(sensor, tmp_path / "few.onnx")
    readings = 0.3 * simulated(3, np.random.default_rng(1))[0][:, None].astype(np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "few.onnx")
    (upper,) = session.run(["upper"], {"readings": readings})
    np.testing.assert_allclose(upper, sensor.predict(readings).upper, atol=1e-4)


def test_a_split_keeps_its_theorem_and_gives_a_peak_with_as_few_samples_as_a_field(tmp_path):
    sensor = trained(tmp_path, 50, options={"cross_validate": False})
    assert sensor.metrics["splits"]["calibration"] < 39
    band = sensor.predict(simulated(1, np.random.default_rng(1))[0][:, None], quantities=["peak"])
    assert band.terms.basis.value == "theorem"
    np.testing.assert_allclose(band.upper - band.mean, band.mean - band.lower, rtol=1e-4)


def test_it_can_be_adapted(sensor, tmp_path):
    readings, fields = simulated(80, np.random.default_rng(2))
    adapted = uq.adapt(sensor, readings[:60, None], out=tmp_path / "adapted")
    band = uq.load(adapted.path).predict(readings[60:, None])
    assert band.covers(fields[60:]).mean() > 0.9
