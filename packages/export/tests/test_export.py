"""Exported files in onnxruntime, against `predict` on windows that the export has not seen."""

import json
import os
import shutil
import subprocess
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
from toy_worlds import SOURCE, independent, pipe, record, trained_on

import uq_core as uq
from uq_core.cli.app import main
from uq_core.data.dataset import Dataset, Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, InputFields, Layout
from uq_core.data.series import windows
from uq_core.data.splits import split_in_order
from uq_core.models import formulas
from uq_export import export

ROOT = Path(__file__).parents[3]
PLATE = Grid((Quantity("y", "m"), Quantity("x", "m")), (np.arange(5.0), np.arange(6.0)))
SMALL = {"hidden": 12, "rank": 4, "trunk": (8, 8), "passes": 6, "steps": 30}


def dataset(layout, inputs, fields):
    """All but the last 60 samples, and the inputs of those."""
    samples = Samples(layout, inputs[:-60], Fields.from_array(fields[:-60]))
    return Dataset(samples, split_in_order(len(samples), (60, 25, 15)), SOURCE), inputs[-60:]


def gauges():
    """A dated record, with a backtest and its margin."""
    log, field = pipe(900, seed=0)
    return record(log, field, window=4, zero_is_gap=True), windows(pipe(63, 1)[0].to_numpy(), 4)


def daily():
    """A field with a daily cycle that the gauges do not see, so `auto` takes calendar terms."""
    log, field = pipe(900, seed=0)
    field += 2 * np.sin(np.arange(900) * np.pi / 12)[:, None]
    return record(log, field), windows(pipe(62, 1)[0].to_numpy(), 3)


def plate():
    """Two channels, a hole, a fixed edge, a bound, and errors that grow with the load."""
    rng = np.random.default_rng(0)
    load = rng.uniform(0, 3, (760, 1, 1))
    inputs = load + 0.1 * rng.standard_normal((760, 5, 4))
    fields = np.sin(load + rng.uniform(0, 1, (30, 2))) * load
    fields += 0.05 * np.exp(load) * rng.standard_normal(fields.shape)
    fields = np.maximum(fields, 0).astype(np.float32)
    fields[:, 7], fields[:, :6, 0] = np.nan, 2.5
    sensors = Histories(tuple(Quantity(name, "K") for name in "abcd"), 5, missing=1.25)
    layout = Layout(sensors, PLATE, (Quantity("u", "m/s"), Quantity("T", "°C")), lower_bound=0)
    return dataset(layout, inputs, fields)


def decades(law):
    rng = np.random.default_rng(0)
    inputs = np.exp(2 * rng.standard_normal((660, 1)) + 0.2 * rng.standard_normal((660, 3)))
    fields = law(inputs) * np.exp(0.05 * rng.standard_normal((660, 12)))
    return independent(inputs[:600], fields[:600]), inputs[600:, None]


def powers():
    return decades(lambda inputs: inputs[:, :1] ** np.linspace(0.5, 2, 12))


def loads():
    return decades(lambda inputs: inputs @ np.random.default_rng(1).standard_normal((3, 12)))


def permeability():
    """From one field to another."""
    rng = np.random.default_rng(0)
    logs = np.tensordot(rng.standard_normal((360, 3)), rng.uniform(0, 0.3, (3, 5, 6, 1)), 1)
    layout = Layout(InputFields((Quantity("k"),), (5, 6), True), PLATE, (Quantity("p"),))
    fields = np.tanh(logs.reshape(360, 30, 1)) + 0.02 * rng.standard_normal((360, 30, 1))
    return dataset(layout, np.exp(logs), fields)


def session_of(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def with_faults(readings):
    """The windows, and a few of them again with one fault each."""
    faulty = readings[:7].copy()
    flat = faulty.reshape(7, -1, faulty.shape[-1])
    flat[0, -1, 0], flat[1, 0, 0], flat[2, -1, 0], flat[3, 0, 0] = np.nan, 1e9, 0, 1.25
    flat[4, :, 0] = flat[4, 0, 0]
    flat[5:, :, 0] += np.array([[3], [0.3]]) * readings[..., 0].std()
    return np.concatenate([readings, faulty]).astype(np.float32)


def assert_agrees(sensor, path, readings, at=None):
    exported = export(sensor, path, at=at)
    onnx.checker.check_model(path, full_check=True)
    readings = with_faults(readings)
    *fields, ok = session_of(path).run(["mean", "lower", "upper", "ok"], {"readings": readings})
    with warnings.catch_warnings(action="ignore", category=uq.NoBandWarning):
        band = sensor.predict(readings, at=at)
    assert ok.tolist() == [status == "ok" for status in band.status]
    assert (ok[:-7].mean() > 0.8, ok[-7:-5].any()) == (True, False)
    for ours, theirs in zip(fields, (band.mean, band.lower, band.upper), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.isnan(ours[~ok]).all()
        np.testing.assert_array_equal(np.isnan(ours[ok]), np.isnan(theirs[ok]))
        assert not (np.abs(ours - theirs) > 1e-3 * band.width)[ok].any()
    nothing = session_of(path).run(["mean", "lower", "upper", "ok"], {"readings": readings[:0]})
    assert [part.shape for part in nothing] == [part[:0].shape for part in (*fields, ok)]
    return exported


def wrapped_in(name):
    return lambda run: name in (type(each).__name__ for each in run.trained.predictor.layers())


@pytest.mark.parametrize(
    ("world", "backend", "settings", "has"),
    [
        (gauges, "pod", {}, lambda run: run.calibration.backtest),
        (daily, "auto", {}, lambda run: run.undated),
        (plate, "auto", {}, wrapped_in("Widths")),
        (plate, "pod", {"calibrator": "simultaneous", "alpha": 0.1, "slim": True}, bool),
        (powers, "pod", {}, wrapped_in("LogTransform")),
        (loads, "auto", {}, wrapped_in("LoadTransform")),
        (permeability, "auto", {"slim": True}, bool),
    ],
    ids=["margin", "calendar", "widths", "simultaneous", "logarithms", "loads", "fields"],
)
def test_the_file_gives_what_predict_gives(tmp_path, world, backend, settings, has):
    data, readings = world()
    sensor = trained_on(data, tmp_path / "run", backend, **settings)
    assert has(sensor.run)
    assert_agrees(sensor, tmp_path / "whole.onnx", readings)
    corners = sensor.layout.geometry.coordinates[[9, 0, 7]]
    assert_agrees(sensor, tmp_path / "corners.onnx", readings, corners)
    path, middle = tmp_path / "between.onnx", corners[:2].mean(axis=0)
    if not sensor.predict(readings[:1], at=middle).calibrated:  # the grid is too coarse
        assert "`ok` is never true" in export(sensor, path, at=middle).metadata["guarantee"]
        assert not session_of(path).run(["ok"], {"readings": readings.astype("f4")})[0].any()
    else:
        assert_agrees(sensor, path, readings, middle)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("world", "options"),
    [
        (plate, {"fourier": 1}),
        (plate, {"basis": "pod", "layers": 1, "patch": 2, "scale": "both"}),
        (plate, {"cell": "lstm", "layers": 3, "head": False, "rank": 12, "activation": "relu"}),
        (plate, {"basis": "pod", "rank": 8, "hysteresis": 2, "recent": 3, "scale": "learned"}),
        (permeability, {}),
        (permeability, {"activation": "tanh", "start": "random"}),
    ],
)
def test_a_network_gives_what_predict_gives(tmp_path, world, options):
    pytest.importorskip("uq_torch")
    data, readings = world()
    sensor = trained_on(data, tmp_path / "run", "torch", options=SMALL | options)
    assert_agrees(sensor, tmp_path / "whole.onnx", readings)
    assert_agrees(sensor, tmp_path / "some.onnx", readings, [(1, 4), (0, 0)])


@pytest.mark.parametrize("name", ["pod", "torch", "jax"])
def test_a_released_run_is_exported_or_refused_with_the_reason(tmp_path, name):
    if name != "pod":
        pytest.importorskip(f"uq_{name}")
    stored = min(ROOT.glob(f"tests/released/*/{name}"))
    run = shutil.copytree(stored, tmp_path / "run")
    if name == "jax":
        with pytest.raises(uq.InputError, match="`jax` backend cannot be exported"):
            export(run, tmp_path / "a.onnx")
        return
    export(run, tmp_path / "a.onnx")
    with np.load(stored.with_suffix(".npz")) as expected:
        readings = {"readings": expected["inputs"].astype(np.float32)}
        mean, ok = session_of(tmp_path / "a.onnx").run(["mean", "ok"], readings)
        np.testing.assert_allclose(mean[0], expected["mean"][0], rtol=1e-4)
    assert ok.tolist() == [True, False]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    data, readings = plate()
    return trained_on(data, tmp_path_factory.mktemp("plate")), readings


@pytest.fixture
def sensor(trained, tmp_path):
    return uq.load(shutil.copytree(trained[0].path, tmp_path / "run"))


def test_the_command_writes_the_points_and_says_what_the_file_means(sensor, tmp_path, capsys):
    out, before = tmp_path / "a.onnx", sorted(sensor.path.iterdir())
    words = ["uq", "export", str(sensor.path), "--out", str(out), "--at", "x=4,y=1", "--at", "0,2"]
    with mock.patch("sys.argv", words), pytest.raises(SystemExit, match="0"):
        main()
    about = session_of(out).get_modelmeta().custom_metadata_map
    assert about["guarantee"] == f"Where `ok` is true: {sensor.guarantee}"
    assert about["guarantee"] in capsys.readouterr().out
    lists = ("sensors", "sensor_units", "units", "axes", "coordinates", "assumed", "simulated")
    assert [json.loads(about[name]) for name in lists] == [
        *(list("abcd"), ["K"] * 4, ["m/s", "°C"], ["y", "x"], [[1, 0], [4, 2]], [2], True)
    ]
    assert sorted(sensor.path.iterdir()) == before


@pytest.mark.parametrize("error", [0, 1], ids=["narrowed", "widened"])
def test_a_widening_is_kept_and_a_narrowing_is_not(trained, sensor, tmp_path, error):
    readings = trained[1].astype(np.float32)
    calibrated = sensor.predict(readings)
    sensor.update(readings, calibrated.mean + error * calibrated.width)
    assert (sensor.drift.multiplier > 1) == bool(error) and sensor.drift.multiplier != 1
    export(sensor, tmp_path / "a.onnx")
    upper, ok = session_of(tmp_path / "a.onnx").run(["upper", "ok"], {"readings": readings})
    expected = sensor.predict(readings) if error else calibrated
    np.testing.assert_allclose(upper[ok], expected.upper[ok], rtol=1e-4)


def test_a_file_for_a_few_points_holds_only_those(tmp_path):
    inputs = np.random.default_rng(0).standard_normal((200, 3))
    fields = inputs @ np.random.default_rng(1).standard_normal((3, 5000))
    fields += 0.1 * np.random.default_rng(2).standard_normal(fields.shape)
    sensor = trained_on(independent(inputs, fields), tmp_path / "run")
    whole, few = (export(sensor, tmp_path / f"{n}.onnx", at=at) for n, at in enumerate([None, [0]]))
    assert few.path.stat().st_size < whole.path.stat().st_size / 10


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda predicted: replace(predicted, mean=predicted.mean + 0.1), "its values differ by"),
        (
            lambda predicted: predicted.mean > 0 or predicted,
            "a branch that depends on the readings",
        ),
        (lambda predicted: np.unique(predicted.mean), "no operator for numpy.unique"),
    ],
)
def test_a_wrong_formula_writes_nothing(sensor, tmp_path, monkeypatch, wrong, message):
    monkeypatch.setattr(
        formulas, "as_predicted", lambda model, inputs: wrong(model.predict(inputs))
    )
    with pytest.raises(uq.InputError, match=message):
        export(sensor, tmp_path / "a.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_an_export_replaces_an_earlier_one_but_no_other_file(sensor, tmp_path):
    for _ in range(2):
        path = export(sensor, tmp_path / "a.onnx").path
    model = onnx.load(path)
    model.producer_name = "pytorch"
    onnx.save(model, path)
    with pytest.raises(uq.InputError, match="not an earlier export"):
        export(sensor, path)
    with pytest.raises(uq.InputError, match=r"must end in \.onnx"):
        export(sensor, tmp_path / "a.nc")


def test_the_c_example_gives_the_band(trained, sensor, tmp_path):
    root = Path(os.environ.get("ONNXRUNTIME_ROOT", "/usr"))
    header = next(root.glob("include/**/onnxruntime_c_api.h"), None)
    if header is None or not shutil.which("cc"):
        pytest.skip("needs cc, and ONNX Runtime's C library in /usr or in ONNXRUNTIME_ROOT")
    source, program = ROOT / "examples/embedded/band.c", tmp_path / "band"
    library = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lonnxruntime"]
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-isystem", header.parent]
    subprocess.run(["cc", *strict, source, *library, "-o", program], check=True)
    command = [program, export(sensor, tmp_path / "a.onnx").path]

    def call(window):
        text = "\n".join(" ".join(map(str, step)) for step in window)
        return subprocess.run(command, input=text, capture_output=True, encoding="utf-8")

    window = trained[1][0]
    band, done = sensor.predict(window[None]), call(window)
    expected = np.column_stack([part.ravel() for part in (band.mean, band.lower, band.upper)])
    assert (done.returncode, '# sensors: ["a", "b", "c", "d"]' in done.stdout) == (0, True)
    np.testing.assert_allclose(np.loadtxt(done.stdout.splitlines()), expected, atol=1e-4)
    assert [call(window * [1, np.nan, 1, 1]).returncode, call(window[1:]).returncode] == [1, 2]


def test_the_file_keeps_what_truths_and_own_points_say(tmp_path):
    log, field = pipe(900, seed=0)
    log["g1"] = field[:, 0]
    sensor = trained_on(record(log, field, window=1), tmp_path / "run")
    log, field = pipe(260, 1, "2021-01-01")
    log["g1"] = field[:, 0]
    field[:, 5] += 15
    sensor.update(log[:200], field[:200])
    readings = log.to_numpy()[200:, None]
    assert_agrees(sensor, tmp_path / "some.onnx", readings, [[0], [5 / 39], [0.01]])
    assert_agrees(sensor, tmp_path / "whole.onnx", readings)
    feed = {"readings": readings.astype(np.float32)}
    _, lower, upper, ok = session_of(tmp_path / "whole.onnx").run(None, feed)
    assert (upper[ok, 5] > field[200:][ok, 5]).all()
    np.testing.assert_allclose(lower[ok, 0], field[200:][ok, 0], rtol=1e-6)


def test_a_run_that_was_saved_wider_is_never_exported_narrower(tmp_path):
    rough = np.where(np.arange(1000) < 850, 1, 2.5)
    sensor = trained_on(record(*pipe(1000, 0, roughness=rough), window=1), tmp_path / "run")
    saved = sensor.drift.multiplier
    assert sensor.update(*pipe(300, 1, "2021-01-01")).multiplier < saved / 1.5
    assert float(export(sensor, tmp_path / "calm.onnx").metadata["multiplier"]) == saved


def test_a_perfect_sensor_that_a_truth_has_contradicted_does_not_stop_the_export(tmp_path):
    fields = 50 + pipe(900, seed=0)[1]
    points = [1, 4, 8]
    sensor = trained_on(independent(fields[:, points], fields, virtual=True), tmp_path / "run")
    sensor.update(fields[:1, None, points], fields[:1] + 0.01)
    export(sensor, tmp_path / "sensor.onnx")
    session = onnxruntime.InferenceSession(str(tmp_path / "sensor.onnx"))
    readings = fields[:20, None, points].astype(np.float32)
    mean, ok = session.run(["mean", "ok"], {"readings": readings})
    np.testing.assert_allclose(mean[ok][:, points], readings[ok, 0], atol=1e-3)
    assert ok.sum() > 15
