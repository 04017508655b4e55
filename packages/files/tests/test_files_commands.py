"""`uq inspect`, and whole runs."""

import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.workflows.settings import gather
from uq_files.commands.inspection import print_inspection


@pytest.fixture
def waves(tmp_path):
    rng = np.random.default_rng(3)
    values = rng.standard_normal((90, 3)) @ rng.standard_normal((3, 30))
    path = tmp_path / "my waves.nc"
    xr.DataArray(values, dims=("time", "x"), name="h").to_netcdf(path)
    return path


def inspected(capsys, path, *settings, toml=False, **flags):
    print_inspection(path, list(settings), flags, toml)
    return capsys.readouterr().out


def test_inspect_prints_a_command_and_a_toml_file_that_agree(capsys, waves, tmp_path):
    text = inspected(capsys, waves, "window=2", alpha=0.1)
    assert "time: 90, x: 30" in text
    assert "Enough samples: 74 to train, 74 to calibrate and 13 to test" in text
    assert shlex.split(text.splitlines()[-1]) == [
        *("uq", "run", "--backend", "auto", "--case", "files", "--data", str(waves)),
        *("--alpha", "0.1", "--set", "field=h", "--set", "sensors=12", "--set", "window=2"),
    ]
    (tmp_path / "run.toml").write_text(inspected(capsys, waves, "window=2", toml=True, alpha=0.1))
    settings = gather({}, tmp_path / "run.toml")
    assert (settings.data, settings.alpha) == (waves, 0.1)
    assert settings.options == {"field": "h", "sensors": "12", "window": "2"}


def test_inspect_says_when_samples_are_too_few(capsys, waves):
    text = inspected(capsys, waves, alpha=0.01)
    assert "Not ready to run" in text
    assert "needs at least 99" in text


def test_inspect_asks_rather_than_guesses_and_prints_no_control_codes(capsys, tmp_path):
    np.savez(tmp_path / "d.npz", **{"p": np.ones((30, 8)), "q\x1b[2J": np.ones((30, 9))})
    text = inspected(capsys, tmp_path / "d.npz")
    assert "--set field=NAME" in text
    assert "\x1b" not in text
    assert "--set axes=time,x" in inspected(capsys, tmp_path / "d.npz", "field=p", "sensors=2")


def test_the_command_imports_nothing_heavy():
    code = "import sys, uq_files.plugin, uq_files.commands.signatures\n"
    code += "sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_sorted_parameter_study_keeps_its_level_and_names_stay_text(tmp_path):
    rng = np.random.default_rng(4)
    names = ["<script>alert(1)</script>", "=1+1"]

    def simulate(count):
        inputs = np.column_stack([np.sort(rng.random(count)), rng.random(count)])
        noise = inputs[:, :1] ** 2 * rng.standard_normal((count, 20))  # grows down the file
        return pd.DataFrame(inputs, columns=names), inputs @ np.ones((2, 20)) + noise

    table, fields = simulate(2000)
    (tmp_path / "private").mkdir()
    table.to_csv(tmp_path / "private/inputs.csv", index=False)
    np.save(tmp_path / "u.npy", fields)
    options = {"inputs": str(tmp_path / "private/inputs.csv")}
    out = tmp_path / "run"
    sensor = uq.run("pod", "files", data=tmp_path / "u.npy", alpha=0.1, options=options, out=out)

    table, fields = simulate(2000)
    table.to_csv(tmp_path / "new.csv", index=False)
    band = sensor.predict(tmp_path / "new.csv")
    assert np.mean((band.lower <= fields) & (fields <= band.upper)) == pytest.approx(0.9, abs=0.03)
    assert sensor.sensors == tuple(names)
    assert "<script>alert" not in (out / "report.html").read_text()
    assert not any("private" in path.read_text() for path in out.glob("*.json"))


def test_twelve_sensors_recover_the_sea_surface(shared_data, tmp_path):
    path = shared_data / "fields/ersst_monthly.nc"
    options = {"field": "sst", "sensors": 12}
    sensor = uq.run("pod", "files", data=path, alpha=0.1, options=options, out=tmp_path / "run")
    assert sensor.metrics["rmse"] <= 0.7
    assert sensor.metrics["coverage"] >= 0.75
    last = xr.load_dataset(path)["sst"][-1]
    readings = [last.sel(lat=lat, lon=lon) for lat, lon in sensor.layout.inputs.positions]
    band = sensor.predict(np.reshape(readings, (1, 1, 12)))
    np.testing.assert_array_equal(np.isnan(band.upper[0]), np.isnan(last))
