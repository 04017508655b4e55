"""`sensors=all` keeps its promise, on a simulated field that is known everywhere."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.conformal import Basis, Cause
from uq_core.errors import InputError

from .mountain_stations import (
    DAYS,
    LOG,
    PLACES,
    STATIONS,
    TRUTH,
    causes,
    command,
    long,
    rmse,
    sites,
    temperatures,
    trained,
)


def test_new_places_are_covered_as_the_run_s_own_test_says(network):
    band = network.predict(LOG, at=PLACES)
    assert band.mean.shape == TRUTH.shape
    assert band.promised.mean() > 0.9
    assert 0.92 < band.covers(TRUTH)[band.promised].mean() < 0.99
    assert rmse(band) < 0.7  # the noise and the offsets alone give 0.42
    assert network.metrics["rmse"] == pytest.approx(rmse(band), rel=0.3)
    assert network.metrics["inverse_distance"]["rmse"] > 3 * rmse(band)
    assert (band.terms.basis, band.terms.unit) == (Basis.SITES, "site")
    assert "not a proof" in band.guarantee


def test_the_report_maps_errors_width_and_the_end_of_the_promise(network):
    page = (network.path / "report.html").read_text()
    for title in ("Error", "Width of the band", "Where the promise ends"):
        assert f'alt="{title}" src="data:image' in page


def test_any_subset_may_report_and_the_band_widens(network):
    whole = network.predict(LOG, at=PLACES)
    some = network.predict(LOG.iloc[:, :14], at=PLACES)
    assert some.width.mean() > 1.2 * whole.width.mean()
    assert some.covers(TRUTH)[some.promised].mean() > 0.9
    assert 0.3 < some.promised.mean() < whole.promised.mean()
    assert Cause.TOO_LITTLE_LEFT in causes(network.predict(LOG.iloc[:, :2], at=PLACES))
    with pytest.warns(uq.NoBandWarning):
        empty = network.predict(LOG.mask(LOG.index.to_series() == DAYS[3], axis=0), at=PLACES)
    assert empty.has_band.tolist() == [day != DAYS[3] for day in DAYS]
    assert np.isnan(empty.mean[3]).all()


def test_a_new_station_counts_once_its_rows_carry_coordinates(network):
    more = sites(60, 3, "N")
    readings = temperatures(more, 3)
    before = network.predict(LOG, at=PLACES)
    after = network.predict(pd.concat([long(LOG, STATIONS), long(readings, more)]), at=PLACES)
    assert rmse(after) < 0.95 * rmse(before)  # 0.42 of each is the sites' own
    assert after.covers(TRUTH)[after.promised].mean() > 0.92
    remote = more[:1].assign(lon=12.0)
    rows = pd.concat([long(LOG, STATIONS), long(temperatures(remote, 3), remote)])
    alone, served = (network.predict(log, at=remote.values + 0.01) for log in (LOG, rows))
    assert served.promised.all() and not alone.promised.any()
    assert served.width.mean() < 0.6 * alone.width.mean()
    with pytest.warns(UserWarning, match=r"N0 .* no known position"):
        np.testing.assert_allclose(network.predict(LOG.join(readings), at=PLACES).mean, before.mean)
    with pytest.raises(InputError, match=r"N0 .* needs its altitude"):
        network.predict(long(readings, more).drop(columns="altitude [m]"))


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


def test_a_place_unlike_the_stations_is_outside_the_promise_and_undecided(network):
    places = [[10.5, 46.5, 900], [14, 46.5, 900], [10.5, 46.5, 3500]]
    band = network.predict(LOG, at=places)
    assert band.promised[-1].tolist() == [True, False, False]
    assert causes(band) == {Cause.FAR, Cause.UNLIKE_STATIONS}
    assert band.decide(1000)[-1].tolist() == [-1, 0, 0]
    assert (band.status[-1], band.within_promise[-1]) == ("degraded", False)


def test_a_wrong_reading_is_set_aside_and_withdraws_the_promise_around_it(network):
    wrong = LOG.assign(S5=LOG.S5 + 30)
    band = network.predict(wrong, at=pd.concat([STATIONS.loc[["S5"]], PLACES]))
    assert (band.status[-1], band.faulty_sensors[-1]) == ("suspect", ("S5",))
    assert network.verify(wrong).disagreeing == ("S5",)
    assert not band.promised[:, 0].any() and band.promised.any()
    np.testing.assert_allclose(
        band.mean[:, 1:], network.predict(LOG.drop(columns="S5"), at=PLACES).mean
    )


@pytest.mark.parametrize(
    ("log", "cause"),
    [(LOG + 273.15, Cause.UNUSUAL_INPUT), (0 * LOG + LOG.iloc[0], Cause.FROZEN)],
)
def test_a_log_that_is_wrong_throughout_promises_nothing(network, log, cause):
    band = network.predict(log, at=PLACES)
    assert cause in causes(band) and not band.promised[1:].any()
    assert network.verify(LOG).agrees and not network.verify(log).agrees


def test_at_a_station_the_mean_is_its_reading(network):
    band = network.predict(LOG.drop(columns="S0"))
    np.testing.assert_array_equal(band.mean[:, 1:], LOG.iloc[:, 1:])
    assert np.abs(band.mean[:, 0] - LOG.S0).mean() < 1


def test_twin_instruments_do_not_vouch_for_each_other(network, tmp_path, no_report):
    twins = STATIONS[:30].assign(lon=STATIONS.lon + 0.001).rename(lambda name: f"{name}b")
    copies = LOG.iloc[:, :30].add_suffix("b") + np.random.default_rng(0).normal(0, 0.02, (80, 30))
    rows = pd.concat([long(LOG, STATIONS), long(copies, twins)])
    paired = trained(tmp_path, rows)
    band = paired.predict(rows, at=PLACES)
    assert band.promised.mean() > 0.9
    assert band.covers(TRUTH)[band.promised].mean() > 0.92
    assert paired.metrics["rmse"] == pytest.approx(rmse(band), rel=0.3)


def test_a_weather_model_is_corrected_by_the_stations(network, tmp_path, no_report):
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
    assert rmse(band) < 0.4 * rmse(network.predict(LOG, at=PLACES))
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


def test_calibrating_again_changes_only_the_width(network, tmp_path, no_report):
    weaker = uq.recalibrate(network.path, tmp_path / "weaker", alpha=0.2)
    ours, theirs = (own.predict(LOG, at=PLACES) for own in (network, uq.load(weaker.path)))
    np.testing.assert_array_equal(ours.mean, theirs.mean)
    assert 0.72 < theirs.covers(TRUTH).mean() < 0.9
    assert "80.00%" in command("compare", network.path, weaker.path).output
