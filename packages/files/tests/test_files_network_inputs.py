"""What a network reads, in training and later, and what it refuses."""

import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr

import uq_core as uq
from uq_core.conformal import Cause
from uq_core.errors import InputError
from uq_files.commands.inspection import print_inspection

from .mountain_stations import (
    DAYS,
    LOG,
    PLACES,
    STATIONS,
    causes,
    long,
    trained,
)


def test_units_spellings_and_finer_readings_change_nothing(network):
    usual = network.predict(LOG[:3], at=PLACES)
    feet = PLACES.set_axis(["Longitude", "Latitude", "Elevation (ft)"], axis=1) * [1, 1, 1 / 0.3048]
    hours = LOG[:4].resample("h").ffill()[:-1]
    array = xr.DataArray(LOG[:3] + 273.15, attrs={"units": "K"})
    for log, places in (
        (LOG[:3], feet),
        (hours, PLACES),
        (array, PLACES),
        (LOG.values[:3], PLACES),
    ):
        np.testing.assert_allclose(network.predict(log, at=places).upper, usual.upper)
    assert causes(network.predict(hours[:-8], at=PLACES[:1])) == {Cause.PARTLY_LOGGED}


def test_a_spreadsheet_s_serial_dates_are_asked_about(network):
    log = LOG.set_axis(pd.Index(45292 + np.arange(len(LOG)), name="time"))
    with pytest.raises(InputError, match="date_format=excel"):
        network.predict(log)
    stated = uq.load(network.path, options={"date_format": "excel"})
    np.testing.assert_array_equal(stated.predict(log).times, DAYS)


def test_a_log_of_another_variable_is_refused(network):
    with pytest.raises(InputError, match="no readings of T, only tmin"):
        network.predict(xr.DataArray(LOG, name="tmin"))


def test_readings_on_their_own_clocks_and_beyond_a_bound(tmp_path, no_report):
    rows = long(LOG, STATIONS)
    rows["time"] += pd.to_timedelta(np.random.default_rng(0).integers(0, 22, len(rows)), "h")
    sensor = trained(tmp_path, rows, step="1D", upper_bound=LOG.max(axis=None) + 0.1)
    band = sensor.predict(rows, at=PLACES)
    np.testing.assert_array_equal(band.times, DAYS)
    assert band.promised.mean() > 0.9
    with pytest.warns(uq.NoBandWarning):
        assert not sensor.predict(0 * LOG + LOG.max(axis=None) + 1, at=PLACES).promised.any()


def test_a_wide_table_with_a_table_of_sites_trains_the_same_run(network, tmp_path, no_report):
    STATIONS[::-1].to_csv(tmp_path / "sites.csv", sep=";", decimal=",")
    other = trained(tmp_path, LOG, coordinates="sites.csv")
    ours, theirs = (own.predict(LOG, at=PLACES).upper for own in (network, other))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (LOG, {}, "Where are the stations"),
        (long(LOG.iloc[:, :9], STATIONS), {}, "needs at least 19.*--alpha 0.1"),
        (long(LOG, STATIONS), {"covariates": "slope"}, "slope is not among"),
        (long(LOG, STATIONS).drop(columns="time"), {}, "no column of times"),
        (long(LOG, STATIONS.assign(**{"altitude [m]": "820 m"})), {}, "'820 m'"),
        (long(LOG, STATIONS), {"lead": 1}, "lead does not apply"),
        (long(LOG, STATIONS), {"lower_bound": 15}, "passes the stated bound"),
    ],
)
def test_what_a_network_cannot_learn_from_is_refused(tmp_path, table, options, words):
    with pytest.raises(InputError, match=words):
        trained(tmp_path, table, **options)


def test_a_changed_run_folder_is_refused(network, tmp_path):
    copy = shutil.copytree(network.path, tmp_path / "copy")
    shutil.copy(copy / "setup.safetensors", copy / "weights.safetensors")
    with pytest.raises(InputError, match="damaged"):
        uq.load(copy)


def test_inspect_finds_the_command_for_a_survey(tmp_path, capsys):
    STATIONS.assign(T=LOG.iloc[0]).to_csv(tmp_path / "survey.csv")
    print_inspection(tmp_path / "survey.csv", [], {}, False)
    assert "--set sensors=all" in capsys.readouterr().out.splitlines()[-1]


def test_unnamed_arrays_of_other_sizes_do_not_stop_an_inspection(tmp_path, capsys):
    snapshots = np.random.default_rng(0).normal(size=(20, 200))
    scipy.io.savemat(tmp_path / "snapshots.mat", {"temp": snapshots, "nx": 5, "ny": 4})
    print_inspection(tmp_path / "snapshots.mat", [], {}, toml=False)
    assert "axes=x,time" in capsys.readouterr().out


def test_a_coordinate_of_another_length_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "survey.npz", temp=rng.random(50), x=rng.random(40), y=rng.random(50))
    with pytest.raises(InputError, match=r"x has the axes \{'dim_0': 40\}"):
        trained(tmp_path, name="survey.npz", field="temp")
