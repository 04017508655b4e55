"""`sensors=all`, on a simulated field that is known everywhere."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import rasterio
import scipy.io
import xarray as xr
from pyproj import Transformer
from typer.testing import CliRunner

import uq_core as uq
from uq_core.cli.app import app
from uq_core.conformal import Basis, Cause
from uq_core.errors import InputError
from uq_files.commands.inspection import print_inspection
from uq_files.commands.proposal import print_proposal

DAYS = pd.date_range("2024-01-01", periods=80, name="time")
_RNG = np.random.default_rng(0)
WAVES = _RNG.normal(0, 2.5, (2, 40)), _RNG.uniform(0, 7, 40), _RNG.normal(size=(len(DAYS), 40))
TO_DEGREES = Transformer.from_crs(32632, 4326, always_xy=True)


def sites(count, seed, prefix="S"):
    rng = np.random.default_rng(seed)
    table = {"lon": rng.uniform(10, 11, count), "lat": rng.uniform(46, 47, count)}
    names = pd.Index([f"{prefix}{at}" for at in range(count)], name="station")
    return pd.DataFrame(table | {"altitude [m]": rng.uniform(200, 2000, count)}, names)


def temperatures(places, seed):
    """Waves that change daily, a lapse rate, each site's own offset, and noise."""
    rng = np.random.default_rng(seed)
    frequencies, phases, weights = WAVES
    waves = weights @ np.cos(places[["lon", "lat"]].to_numpy() @ frequencies + phases).T / 2
    lasting = 20 - 0.0065 * places["altitude [m]"].to_numpy() + rng.normal(0, 0.3, len(places))
    return pd.DataFrame(waves + lasting + rng.normal(0, 0.3, waves.shape), DAYS, places.index)


def long(log, places):
    rows = log.stack(future_stack=True).rename("T [degC]").reset_index()
    return rows.join(places, on="station")


STATIONS = sites(40, 1)
LOG = temperatures(STATIONS, 1)
PLACES = sites(400, 2, "P")
TRUTH = temperatures(PLACES, 2).to_numpy()


def trained(folder, table=None, name="record.csv", **options):
    if table is not None:
        table.to_csv(folder / name, index=table.index.name is not None)
    settings = {"sensors": "all"} | options
    return uq.run(case="files", data=folder / name, options=settings, out=folder / "run")


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    return uq.load(trained(tmp_path_factory.mktemp("network"), long(LOG, STATIONS)).path)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("uq_core.workflows.network.certification.render_network", lambda *_: "")


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def causes(band, window=-1):
    return {reason.cause for reason in band.causes[window]}


def rmse(band, truth=TRUTH):
    return np.sqrt(np.mean((band.mean - truth) ** 2))


def test_new_places_are_covered_as_the_run_s_own_test_says(sensor):
    band = sensor.predict(LOG, at=PLACES)
    assert band.mean.shape == TRUTH.shape
    assert band.promised.mean() > 0.9
    assert 0.92 < band.covers(TRUTH)[band.promised].mean() < 0.99
    assert rmse(band) < 0.7  # the noise and the offsets alone give 0.42
    assert sensor.metrics["rmse"] == pytest.approx(rmse(band), rel=0.3)
    assert sensor.metrics["inverse_distance"]["rmse"] > 3 * rmse(band)
    assert (band.terms.basis, band.terms.unit) == (Basis.SITES, "site")
    assert "not a proof" in band.guarantee


def test_the_report_maps_errors_width_and_the_end_of_the_promise(sensor):
    page = (sensor.path / "report.html").read_text()
    for title in ("Error", "Width of the band", "Where the promise ends"):
        assert f'alt="{title}" src="data:image' in page


def test_any_subset_may_report_and_the_band_widens(sensor):
    whole = sensor.predict(LOG, at=PLACES)
    some = sensor.predict(LOG.iloc[:, :14], at=PLACES)
    assert some.width.mean() > 1.2 * whole.width.mean()
    assert some.covers(TRUTH)[some.promised].mean() > 0.9
    assert 0.3 < some.promised.mean() < whole.promised.mean()
    assert Cause.TOO_LITTLE_LEFT in causes(sensor.predict(LOG.iloc[:, :2], at=PLACES))
    with pytest.warns(uq.NoBandWarning):
        empty = sensor.predict(LOG.mask(LOG.index.to_series() == DAYS[3], axis=0), at=PLACES)
    assert empty.has_band.tolist() == [day != DAYS[3] for day in DAYS]
    assert np.isnan(empty.mean[3]).all()


def test_a_new_station_counts_once_its_rows_carry_coordinates(sensor):
    more = sites(60, 3, "N")
    readings = temperatures(more, 3)
    before = sensor.predict(LOG, at=PLACES)
    after = sensor.predict(pd.concat([long(LOG, STATIONS), long(readings, more)]), at=PLACES)
    assert rmse(after) < 0.95 * rmse(before)  # 0.42 of each is the sites' own
    assert after.covers(TRUTH)[after.promised].mean() > 0.92
    remote = more[:1].assign(lon=12.0)
    rows = pd.concat([long(LOG, STATIONS), long(temperatures(remote, 3), remote)])
    alone, served = (sensor.predict(log, at=remote.values + 0.01) for log in (LOG, rows))
    assert served.promised.all() and not alone.promised.any()
    assert served.width.mean() < 0.6 * alone.width.mean()
    with pytest.warns(UserWarning, match=r"N0 .* no known position"):
        np.testing.assert_allclose(sensor.predict(LOG.join(readings), at=PLACES).mean, before.mean)
    with pytest.raises(InputError, match=r"N0 .* needs its altitude"):
        sensor.predict(long(readings, more).drop(columns="altitude [m]"))


def test_sensors_that_move_train_and_predict(tmp_path, no_report):
    tracks = [sites(30, 100 + day) for day in range(10)]
    rows = pd.concat(
        long(temperatures(own, day).iloc[[day]], own) for day, own in enumerate(tracks)
    )
    sensor = trained(tmp_path, rows)
    band = sensor.predict(rows, at=PLACES)
    assert rmse(band, TRUTH[:10]) < 0.9
    assert band.covers(TRUTH[:10])[band.promised].mean() > 0.9
    nameless = sensor.predict(rows.drop(columns="station"), at=PLACES)
    np.testing.assert_allclose(nameless.mean, band.mean, atol=0.2)
    with pytest.raises(InputError, match="no known position"):
        sensor.predict(LOG.iloc[:, :30])


@pytest.mark.parametrize("count", [150, pytest.param(2400, marks=pytest.mark.slow)])
def test_one_survey_is_enough(tmp_path, no_report, count):
    places = sites(count, 4)
    survey = places.assign(T=temperatures(places, 4).iloc[0], other=np.arange(count) % 7)
    sensor = trained(tmp_path, survey, field="T")
    assert [own.name for own in sensor.layout.covariates.static] == ["altitude"]
    band = sensor.predict(tmp_path / "record.csv", at=PLACES)
    assert rmse(band, TRUTH[:1]) < 0.55
    assert 0.9 < band.covers(TRUTH[:1]).mean() < 0.99


def test_a_place_unlike_the_stations_is_outside_the_promise_and_undecided(sensor):
    places = [[10.5, 46.5, 900], [14, 46.5, 900], [10.5, 46.5, 3500]]
    band = sensor.predict(LOG, at=places)
    assert band.promised[-1].tolist() == [True, False, False]
    assert causes(band) == {Cause.FAR, Cause.UNLIKE_STATIONS}
    assert band.decide(1000)[-1].tolist() == [-1, 0, 0]
    assert (band.status[-1], band.within_promise[-1]) == ("degraded", False)


def test_a_wrong_reading_is_set_aside_and_withdraws_the_promise_around_it(sensor):
    wrong = LOG.assign(S5=LOG.S5 + 30)
    band = sensor.predict(wrong, at=pd.concat([STATIONS.loc[["S5"]], PLACES]))
    assert (band.status[-1], band.faulty_sensors[-1]) == ("suspect", ("S5",))
    assert sensor.verify(wrong).disagreeing == ("S5",)
    assert not band.promised[:, 0].any() and band.promised.any()
    np.testing.assert_allclose(
        band.mean[:, 1:], sensor.predict(LOG.drop(columns="S5"), at=PLACES).mean
    )


@pytest.mark.parametrize(
    ("log", "cause"),
    [(LOG + 273.15, Cause.UNUSUAL_INPUT), (0 * LOG + LOG.iloc[0], Cause.FROZEN)],
)
def test_a_log_that_is_wrong_throughout_promises_nothing(sensor, log, cause):
    band = sensor.predict(log, at=PLACES)
    assert cause in causes(band) and not band.promised[1:].any()
    assert sensor.verify(LOG).agrees and not sensor.verify(log).agrees


def test_at_a_station_the_mean_is_its_reading(sensor):
    band = sensor.predict(LOG.drop(columns="S0"))
    np.testing.assert_array_equal(band.mean[:, 1:], LOG.iloc[:, 1:])
    assert np.abs(band.mean[:, 0] - LOG.S0).mean() < 1


def test_units_spellings_and_finer_readings_change_nothing(sensor):
    usual = sensor.predict(LOG[:3], at=PLACES)
    feet = PLACES.set_axis(["Longitude", "Latitude", "Elevation (ft)"], axis=1) * [1, 1, 1 / 0.3048]
    hours = LOG[:4].resample("h").ffill()[:-1]
    array = xr.DataArray(LOG[:3] + 273.15, attrs={"units": "K"})
    for log, places in (
        (LOG[:3], feet),
        (hours, PLACES),
        (array, PLACES),
        (LOG.values[:3], PLACES),
    ):
        np.testing.assert_allclose(sensor.predict(log, at=places).upper, usual.upper)
    assert causes(sensor.predict(hours[:-8], at=PLACES[:1])) == {Cause.PARTLY_LOGGED}


def test_a_spreadsheet_s_serial_dates_are_asked_about(sensor):
    log = LOG.set_axis(pd.Index(45292 + np.arange(len(LOG)), name="time"))
    with pytest.raises(InputError, match="date_format=excel"):
        sensor.predict(log)
    stated = uq.load(sensor.path, options={"date_format": "excel"})
    np.testing.assert_array_equal(stated.predict(log).times, DAYS)


def test_twin_instruments_do_not_vouch_for_each_other(sensor, tmp_path, no_report):
    twins = STATIONS[:30].assign(lon=STATIONS.lon + 0.001).rename(lambda name: f"{name}b")
    copies = LOG.iloc[:, :30].add_suffix("b") + np.random.default_rng(0).normal(0, 0.02, (80, 30))
    rows = pd.concat([long(LOG, STATIONS), long(copies, twins)])
    paired = trained(tmp_path, rows)
    band = paired.predict(rows, at=PLACES)
    assert band.promised.mean() > 0.9
    assert band.covers(TRUTH)[band.promised].mean() > 0.92
    assert paired.metrics["rmse"] == pytest.approx(rmse(band), rel=0.3)


def test_a_name_lends_its_altitude_only_at_its_own_position(sensor):
    elsewhere = STATIONS[["lon", "lat"]].assign(lon=STATIONS.lon + 0.1)
    assert sensor.predict(LOG, at=STATIONS[["lon", "lat"]].round(4)).has_band.all()
    with pytest.raises(InputError, match="needs each place's altitude"):
        sensor.predict(LOG, at=elsewhere)
    with pytest.raises(InputError, match="has moved"):
        sensor.predict(long(LOG, elsewhere))


def test_a_log_of_another_variable_is_refused(sensor):
    with pytest.raises(InputError, match="no readings of T, only tmin"):
        sensor.predict(xr.DataArray(LOG, name="tmin"))


def test_a_mast_s_height_is_no_altitude(sensor):
    ticks = {"lat": [46.4, 46.6], "lon": [10.4, 10.6], "height": 500}
    terrain = xr.DataArray(np.full((2, 2), 1500.0), ticks, ["lat", "lon"], "Band1")
    corner = sensor.predict(LOG, at=[[10.4, 46.4, 1500]]).mean[:, 0]
    log = xr.DataArray(LOG).assign_coords(height=2)
    np.testing.assert_allclose(sensor.predict(log, at=terrain).mean[:, 0, 0], corner)
    np.testing.assert_allclose(sensor.predict(LOG, at=terrain[:1]).mean[:, 0, 0], corner)


def test_readings_on_their_own_clocks_and_beyond_a_bound(tmp_path, no_report):
    rows = long(LOG, STATIONS)
    rows["time"] += pd.to_timedelta(np.random.default_rng(0).integers(0, 22, len(rows)), "h")
    sensor = trained(tmp_path, rows, step="1D", upper_bound=LOG.max(axis=None) + 0.1)
    band = sensor.predict(rows, at=PLACES)
    np.testing.assert_array_equal(band.times, DAYS)
    assert band.promised.mean() > 0.9
    with pytest.warns(uq.NoBandWarning):
        assert not sensor.predict(0 * LOG + LOG.max(axis=None) + 1, at=PLACES).promised.any()


def test_a_wide_table_with_a_table_of_sites_trains_the_same_run(sensor, tmp_path, no_report):
    STATIONS[::-1].to_csv(tmp_path / "sites.csv", sep=";", decimal=",")
    other = trained(tmp_path, LOG, coordinates="sites.csv")
    ours, theirs = (own.predict(LOG, at=PLACES).upper for own in (sensor, other))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_weather_model_is_corrected_by_the_stations(sensor, tmp_path, no_report):
    def with_forecast(log, places):
        biased = (
            log.to_numpy() + 2 + np.random.default_rng(len(places)).normal(0, 0.2, (2, *log.shape))
        )
        layers = {"T": xr.DataArray(log), "forecast": (("member", "time", "station"), biased)}
        columns = places.set_axis(["lon", "lat", "altitude"], axis=1).to_xarray()
        return xr.Dataset(layers, columns.variables)

    record = with_forecast(LOG, STATIONS)
    record.to_netcdf(tmp_path / "record.nc", engine="h5netcdf")
    corrected = trained(tmp_path, name="record.nc", field="T", covariates="forecast")
    places = with_forecast(temperatures(PLACES, 2), PLACES).drop_vars("T")
    band = corrected.predict(record, at=places.isel(time=slice(None, None, -1)))
    assert rmse(band) < 0.4 * rmse(sensor.predict(LOG, at=PLACES))
    assert band.covers(TRUTH)[band.promised].mean() > 0.9
    places["forecast"][0, -1, 3] = np.nan
    band = corrected.predict(record, at=places)
    assert Cause.NO_COVARIATE in causes(band) and not band.promised[-1, 3]
    with pytest.raises(InputError, match="at no time of the readings"):
        corrected.predict(record.isel(time=[5]), at=places.isel(time=4))
    with pytest.raises(InputError, match="needs each place's forecast"):
        corrected.predict(record, at=PLACES)
    with pytest.raises(InputError, match="needs forecast_0 at each station"):
        corrected.predict(LOG, at=places)


def test_a_terrain_model_gives_a_map_that_gdal_and_cdo_place(sensor, tmp_path):
    heights = np.linspace(300, 1900, 30 * 20).reshape(30, 20)
    heights[0, 0] = -9999
    corner = rasterio.Affine(2000, 0, 590e3, 0, -2000, 5190e3)
    about = {"crs": "EPSG:32632", "transform": corner, "nodata": -9999, "dtype": "float64"}
    with rasterio.open(tmp_path / "dem.tif", "w", "GTiff", 20, 30, 1, **about) as file:
        file.write(heights, 1)
    LOG[-2:].to_csv(tmp_path / "log.csv")
    out = tmp_path / "map.nc"
    command(
        "predict", sensor.path, tmp_path / "log.csv", "--at", tmp_path / "dem.tif", "--out", out
    )
    with rasterio.open(f"netcdf:{out}:mean") as file:
        assert (file.crs.to_epsg(), file.transform) == (32632, corner)
        written = file.read(2)
    place = [*TO_DEGREES.transform(590e3 + 2000 * 7.5, 5190e3 - 2000 * 4.5), heights[4, 7]]
    assert written[4, 7] == pytest.approx(sensor.predict(LOG, at=[place]).mean[-1, 0])
    assert np.isnan(written[0, 0]) and np.isnan(written).sum() == 1
    if shutil.which("cdo"):
        about = subprocess.run(["cdo", "-s", "sinfon", out], capture_output=True, text=True).stdout
        assert "transverse_mercator" in about and "(20x30)" in about


@pytest.mark.parametrize("level", [0, 1e6])
def test_a_large_map_loses_no_digit_that_matters(sensor, monkeypatch, level):
    """Single precision could not resolve the band at the higher level."""
    exact = sensor.predict(LOG + level, at=PLACES)
    monkeypatch.setattr("uq_core.sensor.network.network_sensor._LARGE_MAP", 0)
    fast = sensor.predict(LOG + level, at=PLACES)
    assert fast.upper.dtype == np.float64
    assert np.max(np.abs(fast.upper - exact.upper) / exact.width) < 1e-4


def test_a_masked_cell_is_not_promised_and_takes_no_window_s_promise(sensor, tmp_path):
    ticks = {"lat": [46.4, 46.6], "lon": [10.4, 10.6]}
    terrain = xr.DataArray([[np.nan, 900], [900, 900]], ticks, name="altitude")
    masked = terrain.isnull().values
    band = sensor.predict(LOG[-1:], at=terrain)
    assert band.status == ("ok",) and band.within_promise.all()
    np.testing.assert_array_equal(band.promised[0], ~masked)
    assert band.decide(1000)[0].tolist() == [[None, -1], [-1, -1]]
    too_high = sensor.predict(LOG[-1:], at=terrain + 4000)
    assert not too_high.promised.any() and too_high.partly_promised is None
    LOG[-1:].to_csv(log := tmp_path / "log.csv")
    terrain.to_netcdf(at := tmp_path / "terrain.nc", engine="h5netcdf")
    command("predict", sensor.path, log, "--at", at, "--out", tmp_path / "map.nc")
    written = xr.load_dataset(tmp_path / "map.nc", engine="h5netcdf")
    np.testing.assert_array_equal(written.promised[0], ~masked)
    assert written.within_promise.all()


def test_a_raster_that_links_to_other_files_is_refused(sensor, tmp_path):
    (tmp_path / "dem.tif").write_text('<VRTDataset rasterXSize="2" rasterYSize="2"></VRTDataset>')
    with pytest.raises(InputError, match="cannot be read as GeoTIFF"):
        sensor.predict(LOG, at=tmp_path / "dem.tif")


def test_a_grid_in_netcdf_keeps_its_axes(sensor, tmp_path):
    ticks = {"longitude": np.linspace(10, 11, 6), "latitude": np.linspace(47, 46, 5)}
    heights = xr.DataArray(np.linspace(0.3, 1.5, 30).reshape(6, 5), ticks, attrs={"units": "km"})
    heights.rename("orog").to_netcdf(tmp_path / "terrain.nc", engine="h5netcdf")
    band = sensor.predict(LOG, at=tmp_path / "terrain.nc")
    one = sensor.predict(LOG, at=[[10.4, 46.75, 1e3 * float(heights[2, 1])]])
    assert band.mean.shape == (len(DAYS), 5, 6)
    np.testing.assert_allclose(band.mean[:, 1, 2], one.mean[:, 0])


@pytest.mark.parametrize(
    ("places", "words"),
    [
        (PLACES[["lon", "lat"]], "needs each place's altitude"),
        (PLACES.mask((PLACES.index == "P7")[:, None] & [False, False, True]), "P7 has no altitude"),
        (PLACES.assign(lat=146.0), "beyond 90"),
        (PLACES.rename(columns={"lon": "x", "lat": "y"}), "needs a projection"),
        (np.zeros((3, 2)), "columns are lon, lat, altitude"),
        ("nowhere", "must be like lon="),
    ],
)
def test_a_place_that_lacks_something_is_refused(sensor, places, words):
    with pytest.raises(InputError, match=words):
        sensor.predict(LOG, at=places)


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


def test_calibrating_again_changes_only_the_width(sensor, tmp_path, no_report):
    weaker = uq.recalibrate(sensor.path, tmp_path / "weaker", alpha=0.2)
    ours, theirs = (own.predict(LOG, at=PLACES) for own in (sensor, uq.load(weaker.path)))
    np.testing.assert_array_equal(ours.mean, theirs.mean)
    assert 0.72 < theirs.covers(TRUTH).mean() < 0.9
    assert "80.00%" in command("compare", sensor.path, weaker.path).output


def test_a_changed_run_folder_is_refused(sensor, tmp_path):
    copy = shutil.copytree(sensor.path, tmp_path / "copy")
    shutil.copy(copy / "setup.safetensors", copy / "weights.safetensors")
    with pytest.raises(InputError, match="damaged"):
        uq.load(copy)


def test_the_next_station_goes_where_there_is_none(tmp_path, no_report, capsys):
    west = STATIONS.assign(lon=10 + (STATIONS.lon - 10) / 2)
    sensor = trained(tmp_path, long(temperatures(west, 1), west))
    PLACES.to_csv(tmp_path / "sites.csv")
    out = tmp_path / "next.csv"
    print_proposal(sensor.path, [f"candidates={tmp_path / 'sites.csv'}"], None, out, False)
    best = pd.read_csv(out).iloc[0]
    assert best["name"] in PLACES.index and PLACES.lon[best["name"]] > 10.75
    assert out.with_suffix(".png").stat().st_size > 10_000
    assert "not measured" in capsys.readouterr().out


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
