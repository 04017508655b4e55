"""A network predicts at places and on terrain, and its maps lie where they belong."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from pyproj import Transformer

from uq_core.errors import InputError
from uq_files.commands.proposal import print_proposal

from .mountain_stations import (
    DAYS,
    LOG,
    PLACES,
    STATIONS,
    command,
    long,
    temperatures,
    trained,
)

TO_DEGREES = Transformer.from_crs(32632, 4326, always_xy=True)


def test_a_name_lends_its_altitude_only_at_its_own_position(network):
    elsewhere = STATIONS[["lon", "lat"]].assign(lon=STATIONS.lon + 0.1)
    assert network.predict(LOG, at=STATIONS[["lon", "lat"]].round(4)).has_band.all()
    with pytest.raises(InputError, match="needs each place's altitude"):
        network.predict(LOG, at=elsewhere)
    with pytest.raises(InputError, match="has moved"):
        network.predict(long(LOG, elsewhere))


def test_a_mast_s_height_is_no_altitude(network):
    ticks = {"lat": [46.4, 46.6], "lon": [10.4, 10.6], "height": 500}
    terrain = xr.DataArray(np.full((2, 2), 1500.0), ticks, ["lat", "lon"], "Band1")
    corner = network.predict(LOG, at=[[10.4, 46.4, 1500]]).mean[:, 0]
    log = xr.DataArray(LOG).assign_coords(height=2)
    np.testing.assert_allclose(network.predict(log, at=terrain).mean[:, 0, 0], corner)
    np.testing.assert_allclose(network.predict(LOG, at=terrain[:1]).mean[:, 0, 0], corner)


def test_a_terrain_model_gives_a_map_that_gdal_and_cdo_place(network, tmp_path):
    heights = np.linspace(300, 1900, 30 * 20).reshape(30, 20)
    heights[0, 0] = -9999
    corner = rasterio.Affine(2000, 0, 590e3, 0, -2000, 5190e3)
    about = {"crs": "EPSG:32632", "transform": corner, "nodata": -9999, "dtype": "float64"}
    with rasterio.open(tmp_path / "dem.tif", "w", "GTiff", 20, 30, 1, **about) as file:
        file.write(heights, 1)
    LOG[-2:].to_csv(tmp_path / "log.csv")
    out = tmp_path / "map.nc"
    command(
        "predict", network.path, tmp_path / "log.csv", "--at", tmp_path / "dem.tif", "--out", out
    )
    with rasterio.open(f"netcdf:{out}:mean") as file:
        assert (file.crs.to_epsg(), file.transform) == (32632, corner)
        written = file.read(2)
    place = [*TO_DEGREES.transform(590e3 + 2000 * 7.5, 5190e3 - 2000 * 4.5), heights[4, 7]]
    assert written[4, 7] == pytest.approx(network.predict(LOG, at=[place]).mean[-1, 0])
    assert np.isnan(written[0, 0]) and np.isnan(written).sum() == 1
    if shutil.which("cdo"):
        about = subprocess.run(["cdo", "-s", "sinfon", out], capture_output=True, text=True).stdout
        assert "transverse_mercator" in about and "(20x30)" in about


@pytest.mark.parametrize("level", [0, 1e6])
def test_a_large_map_loses_no_digit_that_matters(network, monkeypatch, level):
    """Single precision could not resolve the band at the higher level."""
    exact = network.predict(LOG + level, at=PLACES)
    monkeypatch.setattr("uq_core.sensor.network.network_sensor._LARGE_MAP", 0)
    fast = network.predict(LOG + level, at=PLACES)
    assert fast.upper.dtype == np.float64
    assert np.max(np.abs(fast.upper - exact.upper) / exact.width) < 1e-4


def test_a_masked_cell_is_not_promised_and_takes_no_window_s_promise(network, tmp_path):
    ticks = {"lat": [46.4, 46.6], "lon": [10.4, 10.6]}
    terrain = xr.DataArray([[np.nan, 900], [900, 900]], ticks, name="altitude")
    masked = terrain.isnull().values
    band = network.predict(LOG[-1:], at=terrain)
    assert band.status == ("ok",) and band.within_promise.all()
    np.testing.assert_array_equal(band.promised[0], ~masked)
    assert band.decide(1000)[0].tolist() == [[None, -1], [-1, -1]]
    too_high = network.predict(LOG[-1:], at=terrain + 4000)
    assert not too_high.promised.any() and too_high.partly_promised is None
    LOG[-1:].to_csv(log := tmp_path / "log.csv")
    terrain.to_netcdf(at := tmp_path / "terrain.nc", engine="h5netcdf")
    command("predict", network.path, log, "--at", at, "--out", tmp_path / "map.nc")
    written = xr.load_dataset(tmp_path / "map.nc", engine="h5netcdf")
    np.testing.assert_array_equal(written.promised[0], ~masked)
    assert written.within_promise.all()


def test_a_raster_that_links_to_other_files_is_refused(network, tmp_path):
    (tmp_path / "dem.tif").write_text('<VRTDataset rasterXSize="2" rasterYSize="2"></VRTDataset>')
    with pytest.raises(InputError, match="cannot be read as GeoTIFF"):
        network.predict(LOG, at=tmp_path / "dem.tif")


def test_a_grid_in_netcdf_keeps_its_axes(network, tmp_path):
    ticks = {"longitude": np.linspace(10, 11, 6), "latitude": np.linspace(47, 46, 5)}
    heights = xr.DataArray(np.linspace(0.3, 1.5, 30).reshape(6, 5), ticks, attrs={"units": "km"})
    heights.rename("orog").to_netcdf(tmp_path / "terrain.nc", engine="h5netcdf")
    band = network.predict(LOG, at=tmp_path / "terrain.nc")
    one = network.predict(LOG, at=[[10.4, 46.75, 1e3 * float(heights[2, 1])]])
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
def test_a_place_that_lacks_something_is_refused(network, places, words):
    with pytest.raises(InputError, match=words):
        network.predict(LOG, at=places)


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
