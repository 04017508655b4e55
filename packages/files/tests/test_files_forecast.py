"""Looking ahead, on a simulated rod whose heater follows a plan."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from toy_worlds import without_report

import uq_core as uq
from uq_core.runtime import Progress
from uq_core.workflows import make_plan, prepare
from uq_core.workflows.prediction import predict_file

pytestmark = pytest.mark.filterwarnings("ignore::uq_core.NoBandWarning")
X = np.linspace(0, 1, 12)
LOGGED = {"field": "T", "inputs": "log.csv", "window": 2, "controls": "power"}


def rod(steps, seed, start="2020-01-01"):
    rng = np.random.default_rng(seed)
    power, field = rng.uniform(0, 10, steps), np.zeros((steps, len(X)))
    for step in range(1, steps):
        field[step] = 0.7 * field[step - 1] + power[step] * (1 + X) + rng.normal(0, 0.1, len(X))
    times = pd.date_range(start, periods=steps, freq="h", name="time")
    log = pd.DataFrame({"a": field[:, 2], "b": field[:, 9], "power": power}, times)
    return log, xr.DataArray(field, {"time": times, "x": X}, name="T")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, (log, field) = tmp_path_factory.mktemp("rod"), rod(1200, 0)
    log.to_csv(folder / "log.csv")
    field.to_netcdf(folder / "field.nc")
    return folder


@pytest.fixture(scope="module")
def sensor(data, tmp_path_factory):
    options = LOGGED | {"lead": "5,1"}
    return uq.run("pod", "files", data=data, options=options, out=tmp_path_factory.mktemp("run"))


def test_each_lead_has_nominal_coverage_and_beats_persistence(sensor):
    log, field = rod(2000, 1, "2021-01-01")
    band = sensor.predict(log)
    assert band.has_band.tolist() == [True] * 1994 + [False] * 5  # the plan ends
    for at, lead in enumerate((1, 5)):
        valid = band.valid_times[:-5, at]
        np.testing.assert_array_equal(valid, log.index[1 + lead : 1995 + lead])
        truth = field.sel(time=valid).values
        covered = (band.lower[:-5, :, at] <= truth) & (truth <= band.upper[:-5, :, at])
        assert covered.mean() == pytest.approx(0.955, abs=0.015)
    # With the plan known, only the noise of five steps and of the start is left.
    floor = 0.1 * np.sqrt(1 / (1 - 0.7**2))
    assert sensor.metrics["channels"]["T+5"]["rmse"] == pytest.approx(floor, rel=0.1)
    assert sensor.metrics["persistence"]["channels"]["T+5"]["rmse"] > 5
    assert "Persistence" in (sensor.path / "report.html").read_text()


def test_no_reading_from_after_the_time_of_issue_is_used(sensor):
    log, _ = rod(20, 1, "2021-01-01")
    whole = sensor.predict(log)
    log.iloc[10:, :2] = np.nan
    band = sensor.predict(log)
    assert band.times[-1] == log.index[9]
    np.testing.assert_allclose(band.upper, whole.upper[:9], rtol=1e-5)
    log.iloc[12, 2] += 1
    assert (sensor.predict(log).mean[-1, :, 1] > band.mean[-1, :, 1] + 0.4).all()


def test_training_pairs_each_window_with_later_fields_and_leaves_a_gap(data):
    options = LOGGED | {"lead": 5}
    plan = make_plan({"backend": "pod", "case": "files", "data": data, "options": options})
    parts, (log, field) = prepare(plan, Progress()), rod(1200, 0)
    np.testing.assert_allclose(parts.test.inputs[:, -1, :3], log.loc[parts.test.times])
    later = parts.test.times + np.timedelta64(5, "h")
    np.testing.assert_array_equal(parts.test.targets.read()[..., 0], field.sel(time=later))
    assert parts.test.times[0] - parts.train.times[-1] == np.timedelta64(7, "h")


def test_a_held_control_is_never_stuck_or_replaced(sensor):
    log, _ = rod(40, 1, "2021-01-01")
    log["power"] = 5.0
    assert not any("power" in names for names in sensor.predict(log).faulty_sensors[:-5])


def test_truth_is_matched_to_the_time_of_validity(sensor):
    log, field = rod(60, 2, "2022-01-01")
    sensor.predict(log)
    update = sensor.update(log, field)
    assert (update.applied, update.coverage) == (54, pytest.approx(0.95, abs=0.04))
    sensor.forget()


def test_outputs_carry_the_times_of_issue_and_of_validity(sensor, tmp_path):
    log, _ = rod(7, 1, "2021-01-01")
    log.iloc[2:, :2] = np.nan
    log.to_csv(tmp_path / "log.csv")
    for suffix in ("csv", "nc"):
        predict_file(sensor, tmp_path / "log.csv", tmp_path / f"out.{suffix}", Progress())
    rows = pd.read_csv(tmp_path / "out.csv", parse_dates=["time", "valid_time"])[:2]
    pairs = rows[["time", "valid_time"]].astype(object).values.tolist()
    assert pairs == [[*log.index[[1, at]]] for at in (2, 6)]
    with xr.open_dataset(tmp_path / "out.nc") as written:
        assert (written.time[0], written.valid_time_5[0]) == tuple(log.index.values[[1, 6]])


@pytest.mark.parametrize("simulations", [False, True])
@pytest.mark.parametrize("sensors", [{"positions": "x=0.2; x=0.8", "noise": 0}, {"inputs": "tc"}])
def test_controls_join_virtual_or_logged_sensors(simulations, sensors, tmp_path):
    def one(steps, seed):
        log, field = rod(steps, seed)
        arrays = {"tc": (("time", "sensor"), log[["a", "b"]]), "power": ("time", log["power"])}
        return field.to_dataset().assign(arrays)

    runs = xr.concat([one(12, seed) for seed in range(140)], "run") if simulations else one(400, 0)
    runs.to_netcdf(tmp_path / "rod.nc")
    options = {"field": "T", "lead": 3, "controls": "power", **sensors}
    with nullcontext() if simulations else without_report():
        sensor = uq.run(
            "pod", "files", data=tmp_path / "rod.nc", options=options, out=tmp_path / "run"
        )
    assert sensor.sensors[2:] == ("power", "power+1", "power+2", "power+3")
    assert sensor.metrics["rmse"] < 0.17
    assert sensor.metrics["persistence"]["rmse"] > 4
