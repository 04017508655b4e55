"""The live page in a browser, against servers on 127.0.0.1."""

import os
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

import uq_core as uq
from uq_core.sensor import read_samples
from uq_serve import clock

TOKEN = "a-token-for-these-tests"


@pytest.fixture
def page(page):
    """Refreshes ten times as often."""
    page.add_init_script(
        "const t = setTimeout; setTimeout = (f, ms) => t(f, ms == 2000 ? 200 : ms)"
    )
    return page


def push(client, rows):
    return client.post("/readings", json={"rows": rows}).raise_for_status().json()


def shows(page, status, level):
    expect(page.locator("#status")).to_have_text(status)
    expect(page.locator("#status-card")).to_have_class(f"box {level}")


def fits_a_phone(page, picture):
    page.screenshot(path=picture.with_suffix(".png"), full_page=True)
    page.set_viewport_size({"width": 390, "height": 800})
    page.screenshot(path=picture.with_suffix(".phone.png"), full_page=True)
    return page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_shift_from_the_first_reading_through_an_alarm_and_a_restart_to_the_repair(
    serve, sensor, rows, page, tmp_path
):
    client = serve(sensor)
    page.goto(str(client.base_url))
    shows(page, "waiting", "note")
    push(client, rows(range(3)))
    shows(page, "collecting, 3 of 7", "note")
    expect(page.locator("main")).not_to_contain_text("missing")
    promise = push(client, rows(range(3, 12)))["guarantee"]
    shows(page, "ok", "ok")
    expect(page.locator("#guarantee")).to_have_text(promise)
    expect(page.locator("#width")).to_contain_text("uSv/h")

    page.fill("#limit", "0.035")
    page.fill("#at", "60, 20")
    page.press("#at", "Enter")
    upper = client.post("/predict", json={}).json()["upper"]
    expect(page.locator("#maps")).to_contain_text(f"{(np.array(upper) < 0.035).sum()} under")
    expect(page.locator("#place-interval")).to_contain_text("Interval:")

    push(client, rows([12, 13], INVK=0.5))
    shows(page, "outside the promise", "alarm")
    client.stop()
    expect(page.locator("#trouble")).to_contain_text("out of date")
    client = serve(uq.load(sensor.path), port=client.base_url.port)
    expect(page.locator("#trouble")).to_be_hidden()
    shows(page, "outside the promise", "alarm")
    reading = rows([13], INVK=0.5)[0]["values"]["INVK"]
    for words in (f"reads {reading:.5g} counts/s", "others imply", rows([12])[0]["time"][:10]):
        expect(page.locator("#attention")).to_contain_text(words)
    expect(page.locator("#guarantee")).to_be_empty()
    expect(page.locator("#maps")).to_contain_text("0 under, 703 undecided")
    expect(page.locator("#place-interval")).to_contain_text("Only a guide")
    assert fits_a_phone(page, tmp_path / "alarm")

    push(client, rows([14]))
    expect(page.locator("#attention")).to_contain_text("INVK: recovering")
    push(client, rows(range(15, 21)))
    shows(page, "ok", "ok")
    expect(page.locator("#sensors")).to_contain_text("INVK: sound again")


def test_the_page_is_not_green_when_the_feed_is_silent_or_the_bands_miss(
    client, rows, page, monkeypatch
):
    push(client, rows(range(12)))
    page.goto(str(client.base_url))
    shows(page, "ok", "ok")
    client.post("/predict", json={"rows": rows(range(50, 57))})
    push(client, [rows([12])[0] | {"values": {"OULU": rows([12])[0]["values"]["OULU"]}}])
    shows(page, "step incomplete", "warning")
    expect(page.locator("#time")).to_have_text(rows([11])[0]["time"][:10])
    expect(page.locator("#maps img")).to_have_count(2)

    later = clock.now() + np.timedelta64(3, "D")
    monkeypatch.setattr(clock, "now", lambda: later)
    shows(page, "silent", "alarm")
    expect(page.locator("#reason")).to_contain_text("3 days")
    push(client, rows([12, 13]))
    shows(page, "ok", "ok")

    for row in rows(range(8, 12)):
        truth = {"time": row["time"], "points": [[0, 0]], "values": [0.035]}
        client.post("/truth", json=truth).raise_for_status()
    shows(page, "low coverage", "alarm")
    expect(page.locator("#coverage")).to_have_text("0.0%")
    expect(page.locator("#guarantee")).to_be_empty()
    push(client, [rows([14])[0] | {"values": {}}])
    shows(page, "no band", "alarm")
    expect(page.locator("#maps img")).to_have_count(0)


def test_a_click_on_a_mesh_gives_each_channels_value_there(serve, plate, page, tmp_path):
    client, inputs = serve(plate), read_samples(plate.path, plate.layout, "test").inputs
    for window in inputs[:3]:
        reply = client.post("/predict", json={"readings": [window.tolist()]}).json()
    page.goto(str(client.base_url))
    shows(page, "ok", "ok")
    expect(page.locator("#sensors")).to_contain_text("<img src=x>: ok")
    box = page.locator("#maps img").first.bounding_box()
    page.locator("#maps img").first.click(position={"x": 0.94 * box["width"], "y": 12})
    expect(page.locator("#place-name")).to_have_text("At x 5, y 3")
    for channel, units in enumerate(("K", "MPa")):
        page.select_option("#channel", str(channel))
        expect(page.locator("#place-value")).to_contain_text(units)
        value = float(page.inner_text("#place-value").split()[0])
        assert value == pytest.approx(reply["mean"][0][-1][channel], abs=0.06)
    expect(page.locator("#history circle")).to_have_count(3)
    page.fill("#limit", "12,5")
    page.press("#limit", "Enter")
    expect(page.locator("#mistake")).to_contain_text("not a number")
    page.fill("#limit", "12.5")
    page.press("#limit", "Enter")
    page.reload()
    expect(page.locator("#maps")).to_contain_text("limit of 12.5 MPa")
    expect(page.locator("#place")).to_be_visible()
    assert fits_a_phone(page, tmp_path / "mesh")


@pytest.fixture
def tls_proxy(tmp_path):
    """`tls_proxy(url)` serves that URL under https://127.0.0.1:PORT/twin/."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on the PATH")
    pem, context = tmp_path / "proxy.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    key = pem.with_suffix(".key")
    subprocess.run(["openssl", "req", *options, "-keyout", key, "-out", pem], check=True)
    context.load_cert_chain(pem, key)

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/twin/"):
                return self.send_error(404)
            reply = behind.get(self.path.removeprefix("/twin"), headers=dict(self.headers))
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(reply.content)

    def start(url):
        behind.base_url = url
        return f"https://127.0.0.1:{proxy.server_port}/twin/"

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy,
        httpx.Client(trust_env=False, timeout=60) as behind,
    ):
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever).start()
        yield start
        proxy.shutdown()


def test_behind_a_tls_proxy_the_page_takes_the_token_and_loads_nothing_else(
    serve, trained, rows, page, tls_proxy, tmp_path
):
    name = "a&lt;b" if os.name == "nt" else "<img src=x>&lt;"
    client, urls = serve(uq.load(shutil.copytree(trained.path, tmp_path / name)), TOKEN), []
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    push(client, rows(range(7)))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(url := tls_proxy(client.base_url))
    page.fill("#token", "not-the-token")
    page.press("#token", "Enter")
    expect(page.locator("#trouble")).to_have_text("That token is wrong.")
    page.fill("#token", TOKEN)
    page.press("#token", "Enter")
    shows(page, "ok", "ok")
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("#simulated")).to_be_visible()
    expect(page.locator("#maps img").first).not_to_have_js_property("naturalWidth", 0)
    assert all(seen.startswith((url, "data:")) and TOKEN not in seen for seen in urls)


def test_a_plant_unlike_the_training_data_turns_the_page_red(serve, plate, page, scraped):
    client, inputs = serve(plate), read_samples(plate.path, plate.layout, "test").inputs

    def ask(windows):
        replies = (client.post("/predict", json={"readings": [w.tolist()]}) for w in windows)
        return [reply.json()["windows"][0]["status"] for reply in replies]

    assert set(ask(inputs[:20])) == {"ok"}
    page.goto(str(client.base_url))
    expect(page.locator("#verified")).to_have_text("yes")
    # An offset of four times the noise, which is too small to be seen in any one window.
    biased = inputs[20:] + np.array([0.04, 0, 0, 0])
    statuses = ask([each for each in biased if plate.predict(each[None]).within_promise][:40])
    assert (statuses[0], statuses[-1]) == ("ok", "suspect")
    shows(page, "unlike the training data", "alarm")
    expect(page.locator("#sensors")).to_contain_text("a: disagrees")
    metrics = scraped(client)
    assert (metrics["uq_well",], metrics["uq_sensor_disagrees", "a"]) == (0, 1)
