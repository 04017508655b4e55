"""`uq serve` as a process on 127.0.0.1: its guards, a kill, and the page in a browser."""

import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import uq_core as uq
from uq_core.sensor.stored_samples import read_samples
from uq_serve.access import TOKEN_VARIABLE, token_for
from uq_serve.server import listen

UQ = [sys.executable, "-m", "uq_core"]
TOKEN = "a-token-for-these-tests"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A small simulated dose run, made once for all of this package's modules."""
    folder = tmp_path_factory.getbasetemp() / "served-dose"
    return uq.load(folder) if folder.exists() else uq.run("pod", "dose", preset="quick", out=folder)


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@contextmanager
def served(run, *options):
    command = [*UQ, "serve", run, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield server, client
        finally:
            server.kill()


def test_the_command_costs_other_commands_no_heavy_import():
    code = "import sys, uq_serve.plugin, uq_serve.command; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "fastapi", "uvicorn", "pydantic"} & set(modules)


def test_only_loopback_goes_without_a_token(monkeypatch):
    # The check is on the text alone: nothing here is bound or looked up.
    assert [token_for(host, None) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    for host in ("0.0.0.0", "::", "", "0", "192.0.2.1", "localhost.invalid"):
        with pytest.raises(uq.InputError, match="needs a token"):
            token_for(host, None)
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    assert token_for("0.0.0.0", None) == token_for("127.0.0.1", None) == TOKEN


@pytest.mark.parametrize("weak", ["", "secret", "sixteen letters and spaces"])
def test_a_weak_token_is_refused_without_being_shown(tmp_path, weak):
    (tmp_path / "token").write_text(weak)
    with pytest.raises(uq.InputError, match="16 to 512") as error:
        token_for("127.0.0.1", tmp_path / "token")
    assert not weak or f"{weak} " not in str(error.value)


def test_the_address_is_refused_before_anything_is_opened(tmp_path):
    command = [*UQ, "serve", tmp_path / "no-run", "--host", "0.0.0.0"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "needs a token" in result.stderr


def test_a_port_in_use_is_explained():
    listener, _ = listen("localhost", 0)
    with listener, pytest.raises(uq.InputError, match="another --port"):
        listen("127.0.0.1", listener.getsockname()[1])


@pytest.mark.parametrize("kills", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_a_kill_during_updates_loses_none_that_was_acknowledged(trained, tmp_path, kills):
    run = shutil.copytree(trained.path, tmp_path / "run")
    samples = read_samples(run, trained.layout, "test")
    fields = samples.targets.read(slice(None)).reshape(-1, *trained.layout.field_shape)
    unsent, acknowledged = iter(range(len(samples))), []

    def send(client, enough, wanted):
        with suppress(httpx.TransportError):
            for at in unsent:
                body = {"readings": samples.inputs[[at]].tolist(), "field": fields[at].tolist()}
                if client.post("/truth", json=body).json()["outcome"] == "applied":
                    acknowledged.append(at)
                if len(acknowledged) >= wanted:
                    enough.set()

    for kill in range(kills):
        with served(run) as (server, client), ThreadPoolExecutor(4) as pool:
            enough, wanted = threading.Event(), len(acknowledged) + 20
            senders = [pool.submit(send, client, enough, wanted) for _ in range(4)]
            assert enough.wait(120)
            threading.Event().wait(0.003 * kill)  # lands the kills at different stages of a write
            server.kill()
            for sender in senders:
                sender.result()
    assert next(unsent, None) is not None, "the senders had finished before the kill"
    replay = uq.load(run).update(samples.inputs[acknowledged], fields[acknowledged])
    assert (replay.applied, replay.repeated) == (0, len(acknowledged))


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        expect.set_options(timeout=60_000)
        yield browser.new_page(viewport={"width": 1250, "height": 760})
        browser.close()


def test_the_page_follows_the_service_from_login_to_its_death(trained, tmp_path, page):
    name = "a&lt;b" if os.name == "nt" else "<img src=x>&lt;"
    run = shutil.copytree(trained.path, tmp_path / name)
    (tmp_path / "token").write_text(TOKEN + "\n")
    samples = read_samples(run, trained.layout, "test")
    window = samples.inputs[0].copy()
    window[-1, 7] /= 12
    rows = [
        {
            "time": f"2024-01-0{day + 1}T00:00:00Z",
            "values": dict(zip(trained.sensors, row, strict=True)),
        }
        for day, row in enumerate(window.tolist())
    ]
    del rows[3]["values"]["OULU"]
    urls, faults = [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))

    with served(run, "--token-file", tmp_path / "token") as (server, client):
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        page.goto(str(client.base_url))
        page.fill("#token", "not-the-token")
        page.click("button")
        expect(page.locator("#trouble")).to_have_text("That token is wrong.")
        page.fill("#token", TOKEN)
        page.click("button")
        expect(page.locator("#status")).to_have_text("waiting")
        expect(page.locator("h1")).to_have_text(name)

        pushed = client.post("/readings", json={"rows": rows}).json()
        mean = client.post("/predict", json={"points": [[0, 0]]}).json()["mean"][0][0]
        probes = {"points": [[0, 0]] * 4, "values": [mean, mean, mean, 2 * mean]}
        client.post("/truth", json=probes | {"time": rows[-1]["time"]}).raise_for_status()
        expect(page.locator("#coverage")).to_have_text("75.0%")
        expect(page.locator("#status")).to_have_text("suspect")
        expect(page.locator("#time")).to_have_text("2024-01-07")
        expect(page.locator("#guarantee")).to_have_text(pushed["guarantee"])
        expect(page.locator("#simulated")).to_be_visible()
        expect(page.locator("li:not(.ok)")).to_have_text(["OULU: missing", "INVK: set aside"])
        expect(page.locator("#maps")).to_have_js_property("naturalWidth", 1210)
        page.screenshot(path=tmp_path / "page.png")

        dead = {"time": "2024-01-08T00:00:00Z", "values": {}}
        client.post("/readings", json={"rows": [dead]}).raise_for_status()
        expect(page.locator("#status")).to_have_text("degraded, no band")
        expect(page.locator("#maps")).to_be_hidden()

        server.kill()
        expect(page.locator("#trouble")).to_contain_text("out of date")
    assert not faults
    assert all(url.startswith((str(client.base_url), "data:")) and TOKEN not in url for url in urls)
