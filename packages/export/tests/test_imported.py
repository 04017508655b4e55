"""A user's ONNX file as a run's model."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from typer.testing import CliRunner

import uq_core as uq
from uq_core.cli.app import app
from uq_export import export
from uq_export.imported.backend import OnnxFunction

pytest.importorskip("uq_files")

from own_worlds import OPTIONS, WEIGHTS, linear, onnx_model, record

WINDOWS = record(20, seed=3)["log"].values[:, None].astype(np.float32)


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")


@pytest.mark.parametrize(("batch", "opset"), [(None, 13), (1, 18), (8, 21)])
def test_any_batch_and_operator_set_gives_the_model_s_own_outputs(batch, opset):
    function = OnnxFunction(onnx_model(batch=batch, opset=opset).SerializeToString(), "m")
    np.testing.assert_allclose(function(WINDOWS[:, 0]), linear(WINDOWS), atol=1e-5)


@pytest.mark.parametrize(
    ("batch", "opset"), [pytest.param(None, 13, marks=pytest.mark.slow), (8, 21)]
)
def test_the_run_needs_no_file_and_is_exported_with_its_band(batch, opset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx_model(batch=batch, opset=opset), "own.onnx")
    data = record(200)
    data["T"].to_dataset(name="T").to_netcdf("T.nc")
    data["log"].to_csv("log.csv")
    words = "run --backend own.onnx --case files --data T.nc --set inputs=log.csv --out run"
    assert CliRunner().invoke(app, words.split(), catch_exceptions=False).exit_code == 0
    (tmp_path / "own.onnx").unlink()

    band = uq.load("run").predict(WINDOWS)
    session = onnxruntime.InferenceSession(export("run", "sensor.onnx").path)
    mean, upper, ok = session.run(["mean", "upper", "ok"], {"readings": WINDOWS})
    assert ok.sum() > 15
    np.testing.assert_allclose(mean[ok].reshape(-1, 24), linear(WINDOWS)[ok], atol=1e-5)
    np.testing.assert_allclose(upper[ok], band.upper[ok], atol=1e-4)
    onnx.checker.check_model("sensor.onnx")


def test_a_run_of_a_python_model_says_how_to_export_it(tmp_path):
    sensor = uq.run(linear, "files", data=record(200), options=OPTIONS, out=tmp_path / "run")
    with pytest.raises(uq.InputError, match="Save the trained model as ONNX"):
        export(sensor, tmp_path / "sensor.onnx")


def outside_weights(model):
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights.bin")


def outside_weights_in_a_branch(model):
    outside_weights(inner := onnx_model())
    model.graph.node.append(helper.make_node("If", ["c"], ["r"], then_branch=inner.graph))


def added(operator, **settings):
    return lambda model: model.graph.node.append(helper.make_node(operator, [], ["r"], **settings))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (outside_weights, "weights in another file"),
        (outside_weights_in_a_branch, "weights in another file"),
        (added("Mine", domain="my.library"), "standard's own"),
        (added("Loop"), "may never end"),
        (added("Unknown"), "not a valid ONNX"),
        (lambda model: model.graph.input.add(name="more"), "must take one array"),
        (lambda model: model.Clear(), "not an ONNX model"),
    ],
)
def test_a_file_that_does_more_than_compute_is_refused(change, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.bin").write_bytes(WEIGHTS.astype("f4").tobytes())
    change(model := onnx_model())
    (tmp_path / "own.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(uq.InputError, match=message):
        uq.run("own.onnx", "files", data=record(200), options=OPTIONS)


def test_a_file_cut_short_anywhere_is_a_clear_error():
    whole = onnx_model().SerializeToString()
    for end in range(0, len(whole) - 8, 7):
        with pytest.raises(uq.InputError):
            OnnxFunction(whole[:end], "m")
