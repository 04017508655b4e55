"""The live page in a browser, against servers on 127.0.0.1."""

import os
import re
import shutil
import socket
import subprocess

import numpy as np
import pandas as pd
import pytest

import uq_core as uq
from uq_core.sensor import read_samples
from uq_serve import clock

TOKEN = "a-token-for-these-tests"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  server {
    listen 127.0.0.1:%d ssl;
    ssl_certificate proxy.pem; ssl_certificate_key proxy.key;
    location /twin/ { proxy_pass %s/; proxy_set_header Host $http_host; }
    location / { return 404; }
  }
}
"""


def push(client, rows):
    return client.post("/readings", json={"rows": rows}).raise_for_status().json()


def as_rows(log):
    return [{"time": f"{day.isoformat()}Z", "values": dict(own)} for day, own in log.iterrows()]


def day_of(row):
    return row["time"][:10]


def has_status(page, status, level):
    page.until(lambda: page.text("#status"), status)
    assert page.each("#status-card", "it.className") == [f"box {level}"]


def shows_band(page, reply, at, digits):
    """Wait until the place's card has the numbers that stand at an index of a reply's window."""
    band = [np.array(reply[part][-1])[at] for part in ("mean", "lower", "upper")]
    expected = pytest.approx(band, abs=0.51 * 10.0**-digits)
    page.until(lambda: page.numbers("#place-value, #place-interval"), expected)
    return band


def test_a_shift_from_the_first_reading_through_an_alarm_and_a_restart_to_the_repair(
    serve, sensor, rows, page
):
    client = serve(sensor)
    page.open(client.base_url)
    has_status(page, "waiting", "note")
    push(client, rows(range(3)))
    has_status(page, "collecting, 3 of 7", "note")
    assert "missing" not in page.text("main")
    guarantee = push(client, rows(range(3, 12)))["guarantee"]
    has_status(page, "ok", "ok")
    assert page.text("#time") == f"Estimate for {day_of(rows([11])[0])}"
    assert "window of readings: the 7 days" in page.text("#age") and "uSv/h" in page.text("#width")
    assert "95% of true values" in page.text("#promise") and not page.text("#guarantee")
    assert "not the real dose" in page.text("#promise")
    page.click("#promise summary")
    page.shows("#guarantee", guarantee)

    page.type("#limit", "0.035")
    page.type("#at", "60, 20", enter=True)
    upper = client.post("/predict", json={}).json()["upper"]
    page.shows("#maps", f"{(np.array(upper) < 0.035).sum()} under")
    page.shows("#place-interval", "Band:")

    push(client, rows([12, 13], INVK=0.5))
    has_status(page, "outside the promise", "alarm")
    assert "base no decision on it" in page.text("#reason").lower()
    client.stop()
    page.shows("#trouble", "out of date since", "does not answer")
    since = pd.Timestamp(re.search(r"since (.*) UTC", page.text("#trouble"))[1], tz="UTC")
    assert pd.Timestamp.now("UTC") - since < pd.Timedelta(minutes=2) and not page.text("#status")
    page.run("const {now} = window.Date; window.Date.now = () => now() + 600_000")
    page.until(
        lambda: bool(re.search(r"for 1[01] min.* 1[0-2] min ago", page.text("#trouble, #age")))
    )
    client = serve(uq.load(sensor.path), port=client.base_url.port)
    has_status(page, "outside the promise", "alarm")
    assert not page.text("#trouble") and not page.text("#promise")
    reading = rows([13], INVK=0.5)[0]["values"]["INVK"]
    page.shows("#attention", f"reads {reading:.5g} counts/s", "others imply", day_of(rows([12])[0]))
    page.shows("#maps", "0 under, 703 undecided")
    page.shows("#place", "Only a guide", "Undecided", "cannot be relied on")
    page.assert_fits_a_phone()

    push(client, rows([14]))
    page.shows("#attention", "INVK: recovering")
    push(client, rows(range(15, 21)))
    has_status(page, "ok", "ok")
    page.shows("#sensors", "INVK: sound again")


def test_the_page_is_not_green_when_the_feed_is_silent_or_the_bands_miss(
    client, rows, page, monkeypatch
):
    push(client, rows(range(12)))
    page.open(client.base_url)
    has_status(page, "ok", "ok")
    client.post("/predict", json={"rows": rows(range(50, 57))})
    push(client, [rows([12])[0] | {"values": {"OULU": rows([12])[0]["values"]["OULU"]}}])
    has_status(page, "step incomplete", "warning")
    assert day_of(rows([11])[0]) in page.text("#time")
    page.until(lambda: len(page.texts("#maps img")), 2)

    later = clock.now() + np.timedelta64(3, "D")
    monkeypatch.setattr(clock, "now", lambda: later)
    has_status(page, "silent", "alarm")
    assert "3 days" in page.text("#reason")
    push(client, rows([12, 13]))
    has_status(page, "ok", "ok")

    for row in rows(range(8, 12)):
        truth = {"time": row["time"], "points": [[0, 0]], "values": [0.035]}
        client.post("/truth", json=truth).raise_for_status()
    page.shows("#truths", "last 4 truths")
    has_status(page, "low coverage", "alarm")
    assert page.text("#coverage") == "0.0%" and not page.text("#promise")
    push(client, [rows([14])[0] | {"values": {}}])
    has_status(page, "no band", "alarm")
    page.until(lambda: page.texts("#maps img"), [])


def test_a_grids_decisions_are_those_of_predict_as_truth_widens_the_band(client, rows, page):
    push(client, rows(range(12)))
    page.open(f"{client.base_url}/#at=60,20")
    asked = {"points": [[60, 20]]}
    mean, _, upper = shows_band(page, client.post("/predict", json=asked).json(), 0, digits=5)
    just_over = round(upper + 1e-6, 7)
    for limit, decision, line in (
        (0.01, "Over the limit of 0.01 uSv/h", "limit 0.01, far below"),
        (0.1, "Under the limit of 0.1 uSv/h", "limit 0.1, far above"),
        (round(mean, 5), "Undecided", f"limit {round(mean, 5)}"),
        (just_over, f"Under the limit of {just_over}", f"limit {just_over}"),
    ):
        page.type("#limit", str(limit), enter=True)
        page.shows("#place-decision", decision)
        assert page.text("#history text.limit") == line

    truth = {"time": rows([9])[0]["time"], "points": [[0, 0]], "values": [0.035]}
    client.post("/truth", json=truth).raise_for_status()
    reply = client.post("/predict", json=asked).json()
    assert reply["upper"][0][0] > just_over + 2e-5
    shows_band(page, reply, 0, digits=5)
    page.shows("#place-decision", "Undecided")


def test_a_skipped_day_blames_no_sensor_and_a_dead_one_is_dated(client, rows, page):
    push(client, rows([*range(10), 11]))
    page.open(client.base_url)
    has_status(page, "degraded", "warning")
    skipped = f"One day is missing: {day_of(rows([10])[0])}."
    assert page.text("#reason") == f"{skipped} The band allows for this."
    assert page.text("#sensors").count(": ok") == 12

    push(client, rows([12, 13], KERG=None))
    (last,) = rows([11])
    reading = f"{last['values']['KERG']:.5g} counts/s"
    page.shows("#reason", skipped, f"KERG has not reported since {day_of(last)}", reading, "wiring")
    assert page.texts("#sensors li")[0].startswith("KERG: missing")
    assert f"{reading} on {day_of(last)}" in page.text("#sensors")
    page.assert_fits_a_phone()
    assert page.in_view("#reason")


def test_a_dead_sensor_never_narrows_the_band_on_the_page(client, trained, rows):
    def width(**dead):
        push(client, rows(range(7), **dead))
        return client.get("/state").json()["widths"][0]

    usual = width()
    assert all(width(**{name: None}) >= usual * (1 - 1e-4) for name in trained.sensors[:4])


def test_a_click_on_a_mesh_gives_each_channels_value_and_no_choice_is_lost(serve, plate, page):
    client, inputs = serve(plate), read_samples(plate.path, plate.layout, "test").inputs
    for window in inputs[:3]:
        reply = client.post("/predict", json={"readings": [window.tolist()]}).json()
    page.open(client.base_url)
    has_status(page, "ok", "ok")
    assert "<img src=x>: ok" in page.text("#sensors")
    page.type("#limit", "300")
    page.click("#maps img", 0.5, 0.85)  # on the colour bar
    page.click("#maps img", 0.94, 0.05)
    page.shows("#place", "At x 5, y 3", "Over the limit of 300 K")
    asked = page.run("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert sum("across=" in url for url in asked) == 1
    for channel, (name, units) in enumerate((("temperature", "K"), ("stress", "MPa"))):
        page.choose("#channel", name)
        page.shows("#place-value", f"{name}: ", units)
        shows_band(page, reply, (-1, channel), digits=1)
        page.until(lambda: {text.split(":")[0] for text in page.texts("#maps p")}, {name})
        assert name in page.text("#width-title") and f"{name} ({units})" in page.text("#history")
        covered = plate.metrics["channels"][name]["coverage"]
        assert page.text("#coverage") == f"{covered:.1%} in the test"
    assert len(page.texts("#history circle")) == 3
    page.type("#limit", "12,5", enter=True)
    page.shows("#mistake", "not a number")
    page.type("#limit", "12.5", enter=True)
    page.driver.refresh()
    page.shows("#maps", "limit of 12.5 MPa")
    page.shows("#place", "At x 5, y 3")
    page.open(f"{client.base_url}/#at=2,1&limit0=1000")
    page.shows("#place", "At x 2, y 1", "temperature: ", "Under the limit of 1000 K")
    assert page.each("#at", "it.value") == ["2,1"]


@pytest.mark.parametrize("leads", ["1", "1,3"])
def test_a_forecast_at_a_station_says_its_date_everywhere_on_a_phone(
    serve, weather_run, weather_log, page, leads
):
    client = serve(weather_run(lead=leads))
    push(client, as_rows(weather_log[-12:]))
    reply = client.post("/predict", json={}).json()
    page.resize(390, 600)
    page.open(client.base_url)
    page.shows("#at-label", "Place (lon, lat)")
    page.choose("#station", "S7")
    page.until(lambda: page.in_view("#place"))
    page.run("scrollTo(0, 0)")
    page.click("#choices button")
    page.until(lambda: page.in_view("#place"))
    for channel, lead in enumerate(map(int, leads.split(","))):
        if channel:
            page.choose("#channel", "tmax+3")
        date = str((weather_log.index[-1] + pd.Timedelta(days=lead)).date())
        for part in ("#time", "#place-heading", "#maps figure:first-child", "#maps :last-child p"):
            page.shows(part, f"Forecast for {date}")
        assert page.texts("#history text")[-1] == date and "At S7 (lon" in page.text("#place")
        shows_band(page, reply, (7, channel) if "," in leads else 7, digits=1)
    page.assert_fits_a_phone()


def test_three_sensors_say_how_little_they_check_and_recover_after_a_repair(
    serve, weather_run, weather_log, page
):
    sensor = weather_run(lead="1")
    client, log, allowed = serve(sensor), weather_log[200:320].copy(), sensor.unnoticed_errors
    log.iloc[30:100, 0] += 1.5 * allowed["A"]
    push(client, as_rows(log[:30]))
    page.open(client.base_url)
    page.shows("#reason", "3 sensors can check each other only roughly", f"{allowed['A']:.2g} in A")
    push(client, as_rows(log[30:100]))
    page.shows("main", "unlike the training data", "A: disagrees")
    push(client, as_rows(log[100:107]))
    page.shows("main", "as after a repair", "days more", "A: recovering")
    assert "adapt" not in page.text("main")
    push(client, as_rows(log[107:111]))
    has_status(page, "ok", "ok")


def test_a_promise_for_whole_fields_is_set_against_whole_fields(serve, plate, page, tmp_path):
    whole = uq.recalibrate(plate.path, calibrator="simultaneous", alpha=0.2, out=tmp_path / "whole")
    test = read_samples(whole.path, whole.layout, "test")
    inside = whole.predict(test.inputs).covers(test.targets.read()).all(axis=(1, 2))
    page.open(serve(whole).base_url)
    page.shows(
        "#coverage-card", "fields wholly inside", "80.0%", f"{inside.mean():.1%} in the test"
    )


def test_a_network_says_how_many_report_and_gives_the_band_at_one_that_does_not(
    serve, weather_run, weather, page
):
    client, log = serve(weather_run(sensors="all")), weather[-8:, :-3].to_pandas()
    push(client, as_rows(log[:-2]) + as_rows(log[-2:].drop(columns="S7")))
    page.open(client.base_url)
    page.choose("#station", "S7")
    _, lower, upper = shows_band(page, client.post("/predict", json={}).json(), 7, digits=1)
    assert lower < log["S7"].iloc[-1] < upper
    assert "Of 21 sensors, 20 reported" in page.text("#age")
    assert re.match(rf"S7: missing\s.* on {log.index[-3].date()}", page.text("#sensors"), re.S)


def test_an_adapted_run_claims_no_test_on_either_page(serve, plate, page, tmp_path):
    inputs = read_samples(plate.path, plate.layout, "test").inputs
    adapted = uq.adapt(plate, inputs, out=tmp_path / "adapted")
    page.open((adapted.path / "report.html").as_uri())
    assert "has not been tested" in page.text("#result.unsure")
    page.assert_fits_a_phone()
    client = serve(adapted)
    reply = client.post("/predict", json={"readings": inputs[:1].tolist()}).json()
    page.open(f"{client.base_url}/#at=5,3&channel=1")
    shows_band(page, reply, (-1, 1), digits=1)
    assert page.text("#coverage") == "not tested"


@pytest.fixture
def tls_proxy(tmp_path, soon):
    """`tls_proxy(url)` has nginx serve that URL under https://127.0.0.1:PORT/twin/."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not (nginx and shutil.which("openssl")):
        pytest.skip("nginx and openssl must be installed")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1"
    files = ["-keyout", "proxy.key", "-out", "proxy.pem"]
    subprocess.run([*request.split(), *files], cwd=tmp_path, check=True)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    started = []

    def start(url):
        (tmp_path / "nginx.conf").write_text(NGINX % (port, url))
        started.append(subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf"]))
        soon(lambda: (tmp_path / "nginx.pid").exists() or started[0].poll())  # it listens first
        return f"https://127.0.0.1:{port}/twin/"

    yield start
    for proxy in started:
        proxy.terminate()
        proxy.wait()


def test_behind_a_tls_proxy_the_page_takes_the_token_and_loads_nothing_else(
    serve, trained, rows, page, tls_proxy, tmp_path
):
    name = "a&lt;b" if os.name == "nt" else "<img src=x>&lt;"
    client = serve(uq.load(shutil.copytree(trained.path, tmp_path / name)), TOKEN)
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    push(client, rows(range(7)))
    page.open(url := tls_proxy(client.base_url))
    page.type("#token", "not-the-token", enter=True)
    page.shows("#trouble", "That token is wrong.")
    assert not page.text("main")
    page.type("#token", TOKEN, enter=True)
    has_status(page, "ok", "ok")
    assert page.text("h1") == name and page.text("#simulated")
    page.choose("#station", "OULU")
    page.shows("#place", "At lat 70, lon 30", "Band:")
    page.until(lambda: page.each("#maps img", "it.naturalWidth > 0"), [True, True])
    asked = page.run("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert all(seen.startswith((url, "data:")) and TOKEN not in seen for seen in asked)
    client.stop()
    page.shows("#trouble", "out of date since")  # the proxy still answers, with a page of its own


def test_a_plant_unlike_the_training_data_turns_the_page_red(serve, plate, page, scraped):
    client, inputs = serve(plate), read_samples(plate.path, plate.layout, "test").inputs

    def ask(windows):
        replies = (client.post("/predict", json={"readings": [w.tolist()]}) for w in windows)
        return [reply.json()["windows"][0]["status"] for reply in replies]

    assert set(ask(inputs[:20])) == {"ok"}
    page.open(client.base_url)
    page.until(lambda: page.text("#verified"), "yes")
    # An offset of four times the noise, which is too small to be seen in any one window.
    biased = inputs[20:] + np.array([0.04, 0, 0, 0])
    statuses = ask([each for each in biased if plate.predict(each[None]).within_promise][:40])
    assert (statuses[0], statuses[-1]) == ("ok", "suspect")
    has_status(page, "unlike the training data", "alarm")
    page.shows("#sensors", "a: disagrees")
    metrics = scraped(client)
    assert (metrics["uq_well",], metrics["uq_sensor_disagrees", "a"]) == (0, 1)
