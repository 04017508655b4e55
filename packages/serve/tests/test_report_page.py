"""report.html in a browser. It is tested here, where the browser and the runs already are."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.sensor import read_samples

DATE = r"\d{4}-\d\d-\d\d"


def open_report(page, path):
    page.open(path.as_uri())
    assert page.run("return performance.getEntriesByType('resource').length") == 0
    assert path.stat().st_size < 5e6


def readouts(page):
    """What the chart says of each of its fields, as the slider passes over them."""
    return page.run(
        """const slider = document.getElementById("moment");
        return Array.from({length: Number(slider.max) + 1}, (_, at) => {
          slider.value = at;
          slider.dispatchEvent(new Event("input"));
          return document.getElementById("readout").textContent;
        })"""
    )


def figures(readout):
    """The mean, the two limits, and the truth or else NaN."""
    found = re.findall(r"(?:predicted|from|to|was) (-?[\d.]*\d)", readout)
    return [*map(float, found), np.nan][:4]


def marks(page, kind):
    """Where the upper chart has marks of one kind, from its left."""
    (path,) = page.run(f"return [document.querySelector('.values.{kind}').getAttribute('d')]")
    return np.array(re.findall(r"M([\d.]+)", path), float)


def test_the_first_screen_answers_in_units_on_a_desktop_and_a_phone(trained, page):
    open_report(page, trained.path / "report.html")
    metrics = trained.metrics
    assert page.text("h1") == "Virtual sensor for dose"
    assert "at 703 points, from 12 sensors" in page.text("header")
    assert ("kept its" if metrics["promised"]["met"] else "MISSED its") in page.text("#result")
    expected = [metrics[key] for key in ("mae", "max_error", "mean_width")]
    assert page.numbers(".sizes strong") == pytest.approx(expected, 5e-3)
    assert page.text("header").count("uSv/h") >= 3
    assert not re.search(r"exchangeable|alpha|\de-\d", page.text("header, #promise"))
    assert page.in_view("header") and page.in_view("#promise")
    page.assert_fits_a_phone()
    assert page.in_view("header")
    assert "should have 95% of true values inside." in page.text("#promise")
    assert not page.text("#guarantee")
    page.click("#promise summary")
    page.shows("#guarantee", metrics["guarantee"])


def test_a_grids_chart_holds_the_worst_miss_of_each_point_and_of_all(page, tmp_path):
    rng = np.random.default_rng(0)
    places = {"lat": np.arange(40.0, 60), "lon": np.arange(-10.0, 20)}

    def fields(values):
        return xr.DataArray(values, places, ("sample", *places), "t", {"units": "K"})

    mean = fields(rng.uniform(280, 300, (800, 20, 30)))
    calibration = uq.calibrate(mean[:60], mean[:60] + rng.standard_normal((60, 20, 30)))
    truth = mean + 2 * rng.standard_normal(mean.shape)
    truth[301, 11, 19] += 50
    calibration.report(tmp_path / "r.html", mean, truth)
    band = calibration.band(mean)
    open_report(page, tmp_path / "r.html")
    assert "MISSED" in page.text("#result") and "that it missed" in page.text("#promise")
    assert "one test field in 2" in page.text("#picker")
    assert page.text("#trace-title") == "t, at lat 51, lon 9"
    page.click("#map img", 0.5, 0.97)  # on the key
    assert "sample 301" in page.text("#readout")
    for across, down, place in ((0.02, 0.02, [59, -10]), (0.98, 0.98, [40, 19])):
        page.click("#frame", across, down)
        lat, lon = page.numbers("#trace-title")
        assert [lat, lon] == pytest.approx(place, abs=2)
        parts = [own.sel(lat=lat, lon=lon).values for own in (mean, band.lower, band.upper, truth)]
        beyond = np.maximum(parts[1] - parts[3], parts[3] - parts[2])
        expected = [100 * np.mean(beyond <= 0), beyond.max(), beyond.argmax()]
        assert page.numbers("#covered") == pytest.approx(expected, abs=0.051)
        worst = [own[beyond.argmax()] for own in parts]
        assert figures(page.text("#readout")) == pytest.approx(worst, abs=0.006)
        assert len(marks(page, "missed")) == np.sum(beyond[::2] > 0) + beyond.argmax() % 2


def test_each_channel_of_a_mesh_has_its_own_figures_map_and_values(trained_plate, page):
    open_report(page, trained_plate.path / "report.html")
    test = read_samples(trained_plate.path, trained_plate.layout, "test")
    truths, means = test.targets.read(), trained_plate.predict(test.inputs).mean
    assert "stays so: 8 values" in page.text("header")
    assert all(re.search(": (temperature|stress|all)", t) for t in page.texts("#overview h3"))
    page.choose("#point", "x 5, y 3")
    for at, (name, units) in enumerate((("temperature", "K"), ("stress", "MPa"))):
        *sizes, covered = page.texts(".sizes strong")[4 * at : 4 * at + 4]
        assert {text.split()[1] for text in sizes} == {units}
        assert covered == f"{trained_plate.metrics['channels'][name]['coverage']:.1%}"
        page.choose("#channel", name)
        assert f"{name} ({units})" in page.text("#trace")
        own_map = page.each(f"img[alt='Coverage by location: {name}']", "it.src")
        assert page.each("#map img", "it.src") == own_map
        for readout in readouts(page):
            sample = int(re.search(r"sample (\d+)", readout)[1])
            expected = means[sample, -1, at], truths[sample, -1, at]
            assert figures(readout)[::3] == pytest.approx(expected, abs=0.05)
        # The band is a twentieth of the values' range, and yet fills much of the lower chart.
        assert page.each(".errors.band", "it.getBBox().height")[0] > 30
    page.assert_fits_a_phone()


@pytest.mark.parametrize("leads", ["1", "1,3"])
def test_a_forecast_at_stations_is_dated_by_its_truths(
    weather_run, weather, weather_log, page, leads
):
    sensor, lead = weather_run(lead=leads), int(leads[-1])
    open_report(page, sensor.path / "report.html")
    assert "Requirement rmse<0.001: NOT MET" in page.text("#unmet") and page.in_view("#unmet")
    assert "box" not in page.each("header .box", "it.className")  # none is green
    assert page.text("header").count("beats persistence") == len(leads.split(","))
    assert f"to {weather_log.index[-1].date()}" in page.text("header")
    assert "Forecast for 200" in page.text("body") and "(lon, lat)" in page.text(".choices")

    truths = weather.sel(station="S3")
    page.choose("#point", f"S3 (lon {truths.lon.item():.5g}, lat {truths.lat.item():.5g})")
    if lead > 1:
        page.choose("#channel", "tmax+3")
    assert f"Forecast of tmax, {'3 days' if lead > 1 else '1 day'} ahead" in page.text("#picker")
    band = sensor.predict(weather_log[-24:])
    means = pd.Series(band.mean.reshape(22, 21, -1)[:, 3, -1], band.valid_times[:, -1])
    shown = {pd.Timestamp(re.search(DATE, one)[0]): figures(one) for one in readouts(page)}
    shown = pd.DataFrame(shown, ["mean", "lower", "upper", "truth"]).T
    np.testing.assert_allclose(shown["truth"], truths.sel(time=shown.index.values), atol=0.051)
    np.testing.assert_allclose(shown["mean"][-15:], means[shown.index[-15:]], atol=0.051)
    assert set(re.findall(DATE, page.text("#trace"))) >= {
        str(day.date()) for day in shown.index[[0, -1]]
    }
    assert len(marks(page, "untested")) == 5
    bars = np.sort([*marks(page, "band"), *marks(page, "untested")])
    days = (shown.index - shown.index[0]).days
    np.testing.assert_allclose((bars - bars[0]) / np.diff(bars).min(), days, atol=0.01)
    assert np.diff(days).max() > 10
    page.assert_fits_a_phone()


def test_a_networks_stations_can_be_picked(weather_run, weather, page):
    open_report(page, weather_run(sensors="all").path / "report.html")
    assert "NOT MET" in page.text("#unmet")
    names = page.run("return [...document.getElementById('point').options].map((it) => it.text)")
    assert [name.split()[0] for name in names] == list(weather.station[:-3])
    page.choose("#point", names[3])
    dates, truths = zip(
        *((re.search(DATE, one)[0], figures(one)[3]) for one in readouts(page)), strict=True
    )
    known = weather.sel(station="S3")[-59:]
    assert list(dates) == list(known.time.dt.strftime("%Y-%m-%d"))
    np.testing.assert_allclose(truths, known, atol=0.01)
    page.assert_fits_a_phone()


def test_sensors_that_tell_nothing_do_not_open_green(weather, weather_log, page, tmp_path):
    pytest.importorskip("uq_files")
    weather.to_netcdf(tmp_path / "field.nc")
    noise = np.random.default_rng(1).standard_normal(weather_log.shape)
    (0 * weather_log + noise).to_csv(tmp_path / "log.csv")
    options = {"field": "tmax", "inputs": "log.csv"}
    sensor = uq.run("pod", "files", data=tmp_path, options=options, out=tmp_path / "run")
    open_report(page, sensor.path / "report.html")
    assert "than the mean of the training fields" in page.text("#defeats")
    assert page.in_view("#defeats") and "box" not in page.each("header .box", "it.className")
