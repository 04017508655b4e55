"""`uq serve` as a process on 127.0.0.1: its guards, and kills."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

import uq_core as uq
from uq_core.sensor.storage.stored_samples import read_samples
from uq_serve.readings.store import FILE, Store, identity
from uq_serve.web.access import TOKEN_VARIABLE, token_for
from uq_serve.web.server import listen

UQ = [sys.executable, "-m", "uq_core"]
TOKEN = "a-token-for-these-tests"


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
def test_a_kill_during_updates_loses_none_that_was_acknowledged(trained, served, tmp_path, kills):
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


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_a_kill_during_pushes_loses_no_acknowledged_reading(trained, served, tmp_path, rows, kills):
    run, acknowledged = shutil.copytree(trained.path, tmp_path / "run"), []

    def send(client, enough):
        with suppress(httpx.TransportError):
            for count, day in enumerate(range(len(acknowledged), 1000)):
                client.post("/readings", json={"rows": rows([day])}).raise_for_status()
                acknowledged.extend(rows([day]))
                if count == 8:
                    enough.set()

    for kill in range(kills):
        with served(run, "--keep", "1000") as (server, client), ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send, client, enough := threading.Event())
            assert enough.wait(120)
            threading.Event().wait(0.003 * kill)  # lands the kills at different stages of a push
            server.kill()
            sender.result()
        held = Store(run / FILE, identity(trained), 12).load().values[: len(acknowledged)]
        assert held.tolist() == [list(row["values"].values()) for row in acknowledged]
