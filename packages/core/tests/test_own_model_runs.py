"""A user's own model at the centre of a run."""

import json

import numpy as np
import pytest

import uq_core as uq
from uq_core.testing import check_plugin

pytest.importorskip("uq_files")

from own_worlds import GRID, NOISE, OPTIONS, WEIGHTS, linear, onnx_model, record, torch_module

NEW = record(300, seed=2, start="2025-01-01")
KINDS = ["sklearn", pytest.param("function", marks=pytest.mark.slow), "onnx", "torch"]


@pytest.fixture(autouse=True, scope="module")
def _no_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")
        yield


def model_of(kind, folder, weights=WEIGHTS):
    if kind == "sklearn":
        return pytest.importorskip("sklearn.linear_model").Ridge(1 if weights is WEIGHTS else 5)
    if kind == "torch":
        pytest.importorskip("torch")
        return torch_module(weights)
    if kind == "onnx":
        pytest.importorskip("uq_export")
        (folder / "model.onnx").write_bytes(onnx_model(weights).SerializeToString())
        return folder / "model.onnx"
    return lambda windows: windows[:, -1] @ weights


def run(model, folder, data=None, **options):
    return uq.run(
        model, "files", data=data or record(), options=OPTIONS | options, out=folder / "run"
    )


@pytest.fixture(scope="module", params=KINDS)
def brought(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    model = model_of(request.param, folder)
    return request.param, model, run(model, folder)


def reopened(brought):
    kind, model, sensor = brought
    return uq.load(sensor.path, model=None if kind == "onnx" else model)


def test_it_gets_a_backtest_and_a_band_of_the_true_width(brought):
    kind, _, sensor = brought
    band = sensor.predict(NEW["log"])
    assert band.covers(NEW["T"].values).mean() == pytest.approx(0.96, abs=0.02)
    assert band.width.mean() == pytest.approx(2 * 1.96 * NOISE, rel=0.2)
    assert len(sensor.metrics["backtest"]["blocks"]) == 5
    assert ("none of the run's data has trained" in band.guarantee) == (kind != "sklearn")


def test_dead_sensors_get_the_same_valid_band_after_loading(brought):
    log = NEW["log"].assign(a=np.nan, d=np.nan)
    band = reopened(brought).predict(log)
    assert set(band.missing_sensors) == {("a", "d")}
    assert band.within_promise.mean() > 0.9
    assert band.covers(NEW["T"].values).mean() > 0.94
    np.testing.assert_allclose(band.upper, brought[2].predict(log).upper, atol=1e-5)


def test_it_passes_the_plugin_checks(brought):
    check_plugin(brought[1], data=record(), options=OPTIONS)


@pytest.mark.slow
def test_it_is_recalibrated_tracked_and_adapted(brought, tmp_path):
    sensor = uq.recalibrate(reopened(brought), tmp_path / "weaker", alpha=0.2)
    assert sensor.predict(NEW["log"]).covers(NEW["T"].values).mean() == pytest.approx(
        0.82, abs=0.04
    )
    shifted = NEW["T"][:60] + 1
    adapted = uq.adapt(sensor, NEW["log"][:60], shifted, out=tmp_path / "adapted")
    assert abs(adapted.predict(NEW["log"]).mean - NEW["T"].values - 1).mean() < 2 * NOISE
    assert sensor.update(NEW["log"][:60], shifted).multiplier > 2


def test_a_run_opens_only_with_the_model_that_it_measured(brought, tmp_path):
    kind, _, sensor = brought
    other = model_of(kind, tmp_path, 1.002 * WEIGHTS)
    with pytest.raises(uq.InputError, match="holds its own" if kind == "onnx" else "no band would"):
        uq.load(sensor.path, model=other)
    if kind != "onnx":
        with pytest.raises(uq.InputError, match=r"uq.load\(RUN, model="):
            uq.load(sensor.path)


class Memory:
    """Predicts the field of the nearest window that it was ever fitted on."""

    def __init__(self):
        self.seen = []

    def fit(self, features, targets):
        self.seen.append((features, targets))

    def predict(self, features):
        known, targets = map(np.vstack, zip(*self.seen, strict=True))
        return targets[np.square(features[:, None] - known).sum(axis=2).argmin(axis=1)]


def test_each_block_gets_a_fresh_copy_so_a_model_that_memorises_is_covered(tmp_path):
    estimator = Memory()
    sensor = run(estimator, tmp_path)
    assert estimator.seen == []
    assert len(sensor.model.seen) == 1
    loaded = uq.load(sensor.path, model=estimator)
    for log in (NEW["log"], NEW["log"].assign(b=np.nan)):
        assert loaded.predict(log).covers(NEW["T"].values).mean() > 0.93
    # Copies of the fitted one remember every block, and so cannot calibrate an outage.
    with pytest.warns(uq.NoBandWarning, match="gives other outputs"):
        uq.load(sensor.path, model=sensor.model).predict(log)


@pytest.mark.slow
def test_a_fitted_and_unseeded_forest_is_cloned_and_found_again(tmp_path):
    forest = pytest.importorskip("sklearn.ensemble").ExtraTreesRegressor(3, warm_start=True)
    data = record(200)
    forest.fit(data["log"].values, data["T"].values.reshape(200, -1))  # it has seen the test
    sensor = run(forest, tmp_path, data)
    assert sensor.metrics["rmse"] > NOISE
    for model in (forest, sensor.model):
        again = uq.load(sensor.path, model=model).predict(NEW["log"])
        np.testing.assert_array_equal(again.upper, sensor.predict(NEW["log"]).upper)
    with pytest.raises(uq.InputError, match="have changed"):
        uq.load(
            sensor.path,
            model=forest.set_params(warm_start=False).fit(data["log"].values[:9], np.ones((9, 24))),
        )


@pytest.mark.slow
def test_an_estimator_of_one_column_learns_a_forecast_of_each(tmp_path):
    data = record(200)
    data["T"] = data["T"][:, :2, :2]
    sensor = run(
        pytest.importorskip("sklearn.linear_model").BayesianRidge(),
        tmp_path,
        data,
        lead=1,
        window=2,
    )
    assert sensor.metrics["rmse"] < sensor.metrics["persistence"]["rmse"]


def test_an_estimator_passes_the_checks_on_toy_problems():
    check_plugin(pytest.importorskip("sklearn.linear_model").Ridge())


def test_a_model_that_changes_in_the_session_is_refused(tmp_path):
    weights = WEIGHTS.copy()
    sensor = run(lambda windows: windows[:, -1] @ weights, tmp_path)
    weights[0, 3] += 0.05
    with pytest.raises(uq.InputError, match="not the one that was calibrated"):
        sensor.predict(NEW["log"])


FAULTS = {
    "is random": lambda x: linear(x) + 0.02 * np.random.default_rng().standard_normal((len(x), 24)),
    "other windows of its batch": lambda x: linear(x - x.mean(axis=0)),
    r"(?s)fields of shape \(4, 6\).*shape \(32, 6, 4\)": lambda x: linear(x).reshape(-1, 6, 4),
    "NaN, infinity": lambda x: np.where(linear(x) > 3, np.nan, linear(x)),
    "an instance, not its class": Memory,
    "is a dict": {},
    "a kind of model": "estimator",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_model_that_no_band_can_hold_is_refused(message, tmp_path):
    with pytest.raises(uq.InputError, match=message):
        run(FAULTS[message], tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_fields_may_come_one_after_the_other_in_a_column(tmp_path):
    sensor = run(lambda windows: linear(windows).reshape(-1, 1), tmp_path, record(150))
    assert sensor.metrics["rmse"] == pytest.approx(NOISE, rel=0.15)


def test_channels_may_come_first_and_constants_are_put_in(tmp_path):
    def fields(windows):
        if windows.shape[1:] != (5, 2):
            raise RuntimeError("expected 5 channels")
        own = (windows[:, :, -1] @ WEIGHTS).reshape(-1, *GRID)
        return np.stack([own, -own], axis=1)

    data = record()
    data["T"][:, 0, 0], data["T"][:, 0, 1] = np.nan, 7.0
    sensor = run(fields, tmp_path, data | {"U": -data["T"]}, field="T,U", window=2)
    assert sensor.metrics["rmse"] == pytest.approx(NOISE, rel=0.15)
    np.testing.assert_array_equal(
        sensor.predict(NEW["log"]).mean[-1, 0, :2], [[np.nan] * 2, [7, -7]]
    )


@pytest.mark.slow
def test_a_trained_model_gets_physical_units_where_fields_span_decades(tmp_path):
    rng = np.random.default_rng(0)
    inputs = np.exp(1.5 * rng.standard_normal((600, 1))) * rng.uniform(1, 2, (600, 3))
    shapes = rng.uniform(1, 2, (3, 8))
    data = {"y": inputs @ shapes * rng.normal(1, 0.01, (600, 8)), "x": inputs[:, None]}
    options = {"field": "y", "inputs": "x", "axes": "sample,z", "input_axes": "sample,time,channel"}
    sensor = uq.run(
        lambda x: x[:, 0] @ shapes, "files", data=data, options=options, out=tmp_path / "r"
    )
    assert sensor.metrics["relative_l2"] < 0.012
    assert sensor.metrics["promised"]["met"]


@pytest.mark.torch
def test_a_module_is_left_in_its_mode_and_dropout_gives_a_scale(tmp_path):
    adapter = pytest.importorskip("uq_torch")
    module = torch_module()
    sensor = run(module, tmp_path, record(150))
    assert module.training and module[1].training
    assert sensor.metrics["parameters"] == WEIGHTS.size
    assert (
        "Linear"
        in json.loads((sensor.path / "run.json").read_text())["history"]["settings"]["model"]
    )
    drawn = run(adapter.MonteCarloDropout(module, 8), tmp_path / "drawn", record(150))
    assert drawn.predict(NEW["log"]).covers(NEW["T"].values).mean() > 0.92


def test_a_network_takes_no_model(tmp_path):
    field = record(30)["T"].stack(station=("y", "x"))
    with pytest.raises(uq.InputError, match="needs fixed sensors"):
        uq.run(linear, "files", data=field, options={"sensors": "all"}, out=tmp_path / "run")
