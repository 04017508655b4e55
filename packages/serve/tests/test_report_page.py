"""report.html in a browser. It is tested here, where the browser and the runs already are."""

import re

import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect

import uq_core as uq


def open_report(page, path):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in urls if not url.startswith("data:")] == [path.as_uri()]
    assert path.stat().st_size < 5e6


def test_the_first_screen_answers_in_units_on_a_desktop_and_a_phone(trained, page):
    open_report(page, trained.path / "report.html")
    metrics, header = trained.metrics, page.locator("header")
    expect(page.locator("h1")).to_have_text("Virtual sensor for dose")
    expect(header).to_contain_text("kept its" if metrics["promised"]["met"] else "MISSED its")
    shown = [float(text.split()[0]) for text in page.locator(".sizes strong").all_inner_texts()]
    assert shown == pytest.approx([metrics[k] for k in ("mae", "max_error", "mean_width")], 5e-3)
    assert header.inner_text().count("uSv/h") >= 3
    assert not re.search(r"exchangeable|alpha|\de-\d", header.inner_text())
    for width, height in ((1250, 760), (390, 844)):
        page.set_viewport_size({"width": width, "height": height})
        box = header.bounding_box()
        assert box["y"] + box["height"] <= height
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_reader_follows_one_point_and_sees_each_miss(page, tmp_path):
    rng = np.random.default_rng(0)
    places = {"lat": np.arange(40.0, 60), "lon": np.arange(-10.0, 20)}

    def fields(values):
        return xr.DataArray(values, places, ("sample", *places), "t", {"units": "K"})

    mean, (first, second) = np.zeros((60, 20, 30)), rng.standard_normal((2, 60, 20, 30))
    calibration = uq.calibrate(fields(mean), fields(first))
    second[:45, 10, 20] = 50
    calibration.report(tmp_path / "r.html", fields(mean), fields(2 * second))
    missed = ~calibration.band(fields(mean)).covers(fields(2 * second))
    open_report(page, tmp_path / "r.html")
    expect(page.locator("#result")).to_contain_text("MISSED")
    expect(page.locator("#guarantee")).to_contain_text("did not bear this out")
    expect(page.locator("#point option")).to_have_count(100)
    expect(page.locator("#trace-title")).to_contain_text("lat 50, lon 10")
    assert page.get_attribute(".values.missed", "d").count("M") == missed.sel(lat=50, lon=10).sum()


def test_each_channel_has_its_own_figures_and_units(trained_plate, page):
    open_report(page, trained_plate.path / "report.html")
    for sizes, units in zip(page.locator(".sizes").all(), ("K", "MPa"), strict=True):
        assert {text.split()[1] for text in sizes.locator("strong").all_inner_texts()[:3]} == {
            units
        }
    expect(page.locator("header")).to_contain_text("stays so: 8 values")
    page.select_option("#channel", "stress")
    expect(page.locator("#trace")).to_contain_text("stress (MPa)")
