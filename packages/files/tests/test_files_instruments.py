"""What a run records about its sensors: their step, their errors, and the field's bounds."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr

import uq_core as uq
from uq_core.data.layout import Instrument
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions
from uq_readers.matching.readings import table_observations

RNG = np.random.default_rng(5)
TIMES = 2.0 * np.arange(8)
RUNS = xr.DataArray(
    RNG.normal(size=(40, 8, 5)) * [1, 10, 100, 1, 1],
    {"time": ("time", TIMES, {"units": "min"}), "x": np.arange(5.0)},
    ("run", "time", "x"),
    name="u",
)


def dataset(path, **options):
    return load(FilesOptions(**options), CaseContext(path))


@pytest.fixture
def runs(tmp_path):
    RUNS.to_netcdf(tmp_path / "runs.nc")
    return lambda **options: dataset(tmp_path / "runs.nc", **{"positions": "x=1;x=2"} | options)


def test_a_log_must_come_at_the_step_of_the_simulations(runs):
    kind = runs(window=3).samples.layout.inputs
    log = pd.DataFrame({"u_1": np.arange(13.0), "u_2": 1.0})
    assert len(table_observations(log, kind, "")) == 11
    assert len(table_observations(log.assign(**{"time [s]": 120 * log.u_1}), kind, "")) == 11
    for spacing in (0.5, 4):
        with pytest.raises(InputError, match=f"{spacing} apart, but .* 2 apart"):
            table_observations(log.assign(time=spacing * log.u_1), kind, "")
    with pytest.raises(InputError, match="1 apart"):
        table_observations(log.rename_axis("time"), kind, "")
    finer = table_observations(
        log.set_axis(pd.date_range("2024", periods=13, freq="30s")), kind, ""
    )
    assert finer.inputs[..., 0].tolist() == [[0, 4, 8], [4, 8, 12]]


def test_a_whole_history_must_come_at_the_times_of_those_in_training(tmp_path):
    xr.Dataset({"u": RUNS[:, 0].drop_vars("time"), "load": RUNS[..., 0].drop_vars("x")}).to_netcdf(
        tmp_path / "paired.nc"
    )
    kind = dataset(tmp_path / "paired.nc", field="u", inputs="load").samples.layout.inputs
    assert len(table_observations(pd.DataFrame({"time": TIMES + 7, "load": 1.0}), kind, "")) == 1
    with pytest.raises(InputError, match=r"at 7 after 7 steps, but .* at 14 after"):
        table_observations(pd.DataFrame({"time": TIMES / 2, "load": 1.0}), kind, "")


def test_a_mistyped_year_makes_no_mass_of_windows(tmp_path):
    hours = pd.date_range("2024", periods=40, freq="h", name="time")
    typo = hours[:-1].append(hours[-1:] + pd.DateOffset(years=10))
    for name, times in (("sound.nc", hours), ("typo.nc", typo)):
        xr.DataArray(RUNS.values[:, 0], {"time": times}, ("time", "x"), "u").to_netcdf(
            tmp_path / name
        )
    with pytest.raises(InputError, match="jump from 2024-01-02T14:00:00 to 2034-01-02T15"):
        dataset(tmp_path / "typo.nc", sensors=1, window=2)
    kind = dataset(tmp_path / "sound.nc", sensors=1, window=2).samples.layout.inputs
    query = table_observations(pd.DataFrame({"u_1": np.arange(40.0)}, typo), kind, "")
    assert list(query.times) == [*hours[1:], typo[-1]]


def test_virtual_sensors_err_by_a_hundredth_of_their_training_spread(runs):
    data = runs()
    spread = data.samples.inputs[data.split.train, 0].std(axis=0)
    kind = data.samples.layout.inputs
    assert kind.virtual
    assert kind.instruments == tuple(Instrument(float(f"{s / 100:.2g}")) for s in spread)
    assert runs(noise=0).samples.layout.inputs.instruments == ()


@pytest.mark.parametrize("noise", ["0.1,2", "u_2=2, U_1=0.1", {"u": 2, "1": 0.1}, [0.1, 2]])
def test_errors_are_given_in_order_or_by_name(runs, noise):
    layout = runs(noise=noise, offset=3, lower_bound=-1e3).samples.layout
    assert layout.inputs.instruments == (Instrument(0.1, 3), Instrument(2, 3))
    assert (layout.lower_bound, layout.upper_bound) == (-1e3, None)


@pytest.mark.parametrize("noise", ["1,2,3", "v=1", "-1", "u_1=1,2", "loud"])
def test_errors_that_fit_no_sensor_are_refused(runs, noise):
    with pytest.raises((InputError, ValueError), match="noise"):
        runs(noise=noise)


def test_each_run_lags_from_its_own_start(runs, tmp_path):
    (tmp_path / "at.csv").write_text("name,x,noise,lag\nA,1,0.5,6\nB,2,0,\n")
    slow, true = runs(positions="at.csv", window=8).samples, runs(window=8).samples.inputs
    assert slow.layout.inputs.instruments == (Instrument(0.5, 0, 6), Instrument())
    start = 0.75 * true[:, :1, 0]
    expected = scipy.signal.lfilter([0.25], [1, -0.75], true[..., 0], zi=start)[0]
    np.testing.assert_allclose(slow.inputs, np.stack([expected, true[..., 1]], -1))


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are listed in /proc")
@pytest.mark.parametrize("name", ["h5netcdf.nc", "scipy.nc", "plain.h5"])
def test_no_data_file_stays_open(tmp_path, name):
    path, field = tmp_path / name, RUNS.values.reshape(-1, 5)
    if name.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file["u"] = field
    else:
        xr.DataArray(field, dims=("time", "x"), name="u").to_netcdf(path, engine=path.stem)
    options = {"axes": "time,x", "sensors": 2}
    sensor = uq.run("pod", "files", data=path, options=options, out=tmp_path / "run")
    if name.endswith(".nc"):
        sensor.update(field[:, [2, 1], None].swapaxes(1, 2), path)
    assert path not in {f.resolve() for f in Path("/proc/self/fd").iterdir()}


@pytest.mark.parametrize("noise", [None, 0])
def test_the_sensors_own_points_are_covered_on_data_made_from_seed_0(tmp_path, noise):
    rng = np.random.default_rng(0)
    field = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 20)) + 0.05 * rng.normal(size=(200, 20))
    hours = pd.date_range("2021-03-13", periods=200, freq="h")
    xr.DataArray(field, {"time": hours, "x": np.arange(20.0)}, name="u").to_netcdf(
        tmp_path / "u.nc"
    )
    options = {"sensors": 3} | ({} if noise is None else {"noise": noise})
    sensor = uq.run("pod", "files", data=tmp_path / "u.nc", options=options, out=tmp_path / "run")
    assert sensor.metrics["coverage"] > 0.93
    assert sensor.metrics["mean_width"] < 0.35  # the field's own noise needs 0.2
