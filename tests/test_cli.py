"""The commands, as a user types them. They need only the `pod` backend and the dose case."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.cli.app import main
from uq_dose.model import dose_fields, global_grid
from uq_dose.simulation import simulate

QUICK = ["run", "--backend", "pod", "--case", "dose", "--set", "stride=30"]


def cli(*words):
    output = io.StringIO()
    with (
        mock.patch("sys.argv", ["uq", *map(str, words)]),
        redirect_stdout(output),
        redirect_stderr(output),
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    return stopped.value.code, output.getvalue()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "run"
    status, output = cli(*QUICK, "--out", folder)
    assert status == 0, output
    return folder, output


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "moved")


@pytest.fixture
def counts(tmp_path):
    table = simulate(0)[0][-30:]
    table.to_csv(tmp_path / "counts.csv", index_label="date")
    return table


def test_a_run_reports_fixed_coverage_first_and_says_what_it_covers(finished):
    folder, output = finished
    assert output.index("its promise in the test") < output.index("With drift tracking")
    for text in (
        output,
        *((folder / name).read_text() for name in ("report.html", "metrics.json")),
    ):
        assert "Simulated" in text
        assert "not the real dose" in text
    assert "http:" not in (folder / "report.html").read_text()
    assert {path.suffix for path in folder.iterdir()} == {".json", ".html", ".npy", ".safetensors"}


def test_the_metrics_describe_the_bands_that_the_saved_sensor_gives(run):
    metrics, sensor = json.loads((run / "metrics.json").read_text()), uq.load(run)
    table, activity = simulate(0)
    days = metrics["splits"]["test"]
    band = sensor.predict(table[-days - 6 :])
    truth = dose_fields(activity[-days:], global_grid(30)).read().reshape(band.mean.shape)
    fixed = np.abs(truth - band.mean) <= band.width / 2 / band.multiplier
    assert fixed.mean() == pytest.approx(metrics["coverage"], abs=2e-3)
    assert np.abs(truth - band.mean).mean() == pytest.approx(metrics["mae"], rel=1e-3)
    assert band.multiplier == pytest.approx(max(1, metrics["tracked"]["multiplier"]))
    assert metrics["tracked"]["coverage"] == pytest.approx(0.95, abs=0.02)


def test_a_new_process_gives_the_same_bands_whatever_the_order(finished, run, counts, tmp_path):
    shuffled = (
        (60 * counts).sample(frac=1, random_state=0).iloc[:, ::-1].add_suffix(" [counts/min]")
    )
    shuffled.to_csv(tmp_path / "shuffled.csv", index_label="date")
    command = [
        "-m",
        "uq_core",
        "predict",
        run,
        tmp_path / "shuffled.csv",
        "--out",
        tmp_path / "d.nc",
    ]
    subprocess.run([sys.executable, *command], check=True)
    sensor = uq.load(shutil.copytree(finished[0], tmp_path / "other"))
    with xr.open_dataset(tmp_path / "d.nc") as written:
        np.testing.assert_allclose(written["upper"], sensor.predict(counts).upper, rtol=3e-7)
        np.testing.assert_allclose(
            written["lower"][-1:], sensor.predict(counts[-7:]).lower, rtol=3e-7
        )
        assert (written["time"] == counts.index[6:]).all()
        assert "not the real dose" in written.guarantee


def test_one_wild_reading_is_named_even_inside_a_daily_mean(run, counts, tmp_path):
    hourly = counts.resample("h").ffill()
    hourly += np.random.default_rng(0).normal(0, 0.1, hourly.shape)
    hourly.iloc[300, 4] *= 3
    hourly.to_csv(tmp_path / "counts.csv", index_label="date")
    status, output = cli("predict", run, tmp_path / "counts.csv", "--out", tmp_path / "d.npz")
    assert status == 0
    assert "suspect: OULU is spiking" in output


def test_if_no_window_has_a_band_nothing_is_written(run, counts, tmp_path):
    (60 * counts).to_csv(tmp_path / "counts.csv", index_label="date")
    status, output = cli("predict", run, tmp_path / "counts.csv", "--out", tmp_path / "d.nc")
    assert (status, list(tmp_path.glob("*d.nc"))) == (2, [])
    assert "times its training median" in output


@pytest.mark.parametrize("suffix", ["nc", "npz", "csv", "vtu"])
def test_predict_replaces_its_own_output_but_never_other_data(run, counts, tmp_path, suffix):
    out = tmp_path / f"dose.{suffix}"
    predict = ["predict", run, tmp_path / "counts.csv", "--last", "--out", out]
    assert [cli(*predict)[0], cli(*predict)[0]] == [0, 0]
    xr.Dataset({"dose": ("time", [1.0])}).to_netcdf(out, engine="h5netcdf")
    labels = out.read_bytes()
    assert (cli(*predict)[0], out.read_bytes()) == (2, labels)


def test_truth_is_matched_by_its_dates_wherever_they_stand(run, counts):
    sensor = uq.load(run)
    band, grid = sensor.predict(counts), global_grid(30)
    axes = {"Latitude": grid.ticks[0], "Longitude": grid.ticks[1]}
    truth = xr.DataArray(band.mean[::-1], axes, ("sample", *axes), attrs={"units": "\u00b5Sv/h"})
    dates = np.datetime_as_string(band.times[::-1], "D")
    with pytest.raises(uq.InputError, match="do not overlap"):
        sensor.update(
            counts, truth.assign_coords(time=("sample", band.times - np.timedelta64(999, "D")))
        )
    update = sensor.update(counts, truth.assign_coords(date=("sample", dates)))
    assert (update.applied, update.coverage) == (24, 1)


def test_points_and_quantities_come_as_tables(run, counts, tmp_path):
    predict = ["predict", run, tmp_path / "counts.csv", "--last", "--out", tmp_path / "out.csv"]
    field = uq.load(run).predict(counts).mean[-1]
    assert cli(*predict, "--at", "lon=30,lat=60")[0] == 0
    assert pd.read_csv(tmp_path / "out.csv")["mean"].tolist() == pytest.approx([field[5, 7]])
    assert cli(*predict, "--quantity", "peak", "--quantity", "minimum", "--limit", 0.033)[0] == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["mean"].tolist() == pytest.approx([field.max(), field.min()])
    assert table["decision"][1] == "under"


def test_update_matches_truth_by_date_and_predict_uses_it(run, counts, tmp_path):
    before, grid = uq.load(run).predict(counts), global_grid(30)
    axes = {"time": before.times[-5:], "lat": grid.ticks[0], "lon": grid.ticks[1]}
    truth = xr.DataArray(2 * before.mean[-5:], axes, name="dose")
    truth.isel(lat=slice(None, None, -1)).T.to_netcdf(tmp_path / "truth.nc")
    update = ["update", run, tmp_path / "counts.csv", tmp_path / "truth.nc"]
    assert "Applied 5 truths" in cli(*update)[1]
    assert "5 had been counted before" in cli(*update)[1]
    ratio = uq.load(run).predict(counts).width / before.width
    np.testing.assert_allclose(ratio, np.exp(5 * 0.1 * 0.95), rtol=1e-3)


def test_calibrate_changes_the_promise_and_compare_shows_both(run, tmp_path):
    new = tmp_path / "new"
    words = [
        "--calibrator",
        "simultaneous",
        "--alpha",
        0.2,
        "--require",
        "relative_l2<1e-9",
        "--slim",
    ]
    status, output = cli("calibrate", run, *words, "--out", new)
    assert (status, "NOT MET" in output) == (1, True)
    assert uq.load(new).drift.multiplier == pytest.approx(uq.load(new).metrics["saved_multiplier"])
    assert "80%, every point" in uq.load(new).guarantee
    assert uq.load(new).metrics["rmse"] == pytest.approx(uq.load(run).metrics["rmse"])
    assert "simultaneous" in cli("compare", run, new)[1]
    status, output = cli("calibrate", new, "--out", tmp_path / "again")
    assert (status, "--slim" in output) == (2, True)


def test_overwriting_needs_asking_and_keeps_the_users_own_files(run, tmp_path):
    (run / "notes.txt").write_text("mine")
    (tmp_path / "job.toml").write_text('backend = "pod"\ncase = "dose"\nalpha = 0.3\nout = "moved"')
    job = ["run", "--config", tmp_path / "job.toml", "--set", "stride=45", "--alpha", 0.2]
    assert cli(*job)[0] == 2
    assert cli(*job, "--overwrite")[0] == 0
    assert (uq.load(run).metrics["alpha"], (run / "notes.txt").read_text()) == (0.2, "mine")
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--backend", "tensorflow"], "no backend `tensorflow`"),
        (["--set", "statoins=OULU"], "Did you mean 'stations'"),
        (["--set", "rank=many"], "rank='many'"),
        (["--set", "rank"], "KEY=VALUE"),
        (["--set", "stations=KIEL"], "no column KIEL"),
        (["--alpha", "0.0001"], "at least 9999"),
        (["--alpha", "95"], "between 0 and 1"),
        (["--preset", "fast"], "'quick', 'default' or 'paper'"),
        (["--data", "nowhere"], "does not exist"),
        (["--require", "coverge>0.9"], "Did you mean 'coverage'"),
        (["--device", "cuda"], "CPU only"),
    ],
)
def test_bad_settings_get_one_message_and_no_run(words, message, tmp_path):
    status, output = cli(*QUICK, *words, "--out", tmp_path / "run")
    assert (status, output.count("Error:"), list(tmp_path.iterdir())) == (2, 1, [])
    assert message in output


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda data: data[:-1] + b"\x07", "does not match the calibration"),
        ("calibration.safetensors", lambda data: data[:100], "has changed"),
        ("run.json", lambda data: data[:100], "not a JSON object"),
        ("run.json", lambda data: data.replace(b'"OULU"', b'"KIEL"'), "does not match"),
        ("run.json", lambda data: data.replace(b'version": ', b'version": 9'), "format version 9"),
    ],
)
def test_a_damaged_run_is_refused(run, counts, tmp_path, name, damage, message):
    (run / name).write_bytes(damage((run / name).read_bytes()))
    status, output = cli("predict", run, tmp_path / "counts.csv", "--out", tmp_path / "d.nc")
    assert status == 2
    assert message in output


@pytest.mark.parametrize("word", ["--help", "plugins"])
def test_light_commands_import_nothing_heavy(word):
    command = [sys.executable, "-X", "importtime", "-m", "uq_core", word]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "jax", "numpy", "numba", "fastapi"}


def test_a_missing_argument_is_named():
    status, output = cli("predict")
    assert (status, "Missing argument 'RUN'" in output) == (2, True)
