"""The service against a real asyncua server on 127.0.0.1."""

import asyncio
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest

import uq_core as uq
from uq_serve.plant.settings import Plant
from uq_serve.web.app import create_app

asyncua = pytest.importorskip("asyncua")
ua = asyncua.ua
PASSWORD = "not-for-any-log"


class Bar:
    """A server of four thermometers in kelvin, which change only when they are told to."""

    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"opc.tcp://127.0.0.1:{listener.getsockname()[1]}"
        self.users = []
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.do(self._begin())

    def do(self, job):
        return asyncio.run_coroutine_threadsafe(job, self.loop).result(90)

    def write(self, celsius, status=ua.StatusCodes.Good, nodes=slice(None)):
        for node, value in zip(self.nodes[nodes], celsius, strict=True):
            kelvin, code = ua.Variant(value + 273.15), ua.StatusCode(status)
            self.do(node.write_value(ua.DataValue(kelvin, code, SourceTimestamp=datetime.now(UTC))))

    def get_user(self, server, username=None, password=None, certificate=None):
        from asyncua.crypto.permission_rules import User, UserRole

        self.users.append(username)
        return User(role=UserRole.User) if password in (None, PASSWORD) else None

    async def _begin(self):
        from uq_serve.plant.opcua.certificates import make_certificate

        make_certificate(self.folder / "server.der", self.folder / "server.pem")
        self.server = server = asyncua.Server(user_manager=self)
        await server.init()
        server.set_endpoint(self.url)
        kinds = ua.SecurityPolicyType
        server.set_security_policy([kinds.NoSecurity, kinds.Basic256Sha256_SignAndEncrypt])
        await server.load_certificate(self.folder / "server.der")
        await server.load_private_key(self.folder / "server.pem")
        space = await server.register_namespace("urn:bar")
        add = server.nodes.objects.add_variable
        self.nodes = [await add(ua.NodeId(name, space), name, 333.15) for name in "ABCD"]
        await server.start()


@pytest.fixture(scope="module")
def bar(tmp_path_factory):
    bar = Bar(tmp_path_factory.mktemp("opcua"))
    rows = ["ns=2;s=A,A,K", "ns=2;s=B,B,K", "ns=2;s=C,C,K", "nsu=urn:bar;s=D,D,K"]
    (bar.folder / "tags.csv").write_text("\n".join(["tag,sensor,unit", *rows]))
    yield bar
    with suppress(Exception):
        bar.do(bar.server.stop())
    bar.loop.call_soon_threadsafe(bar.loop.stop)


@pytest.fixture
def connect(serve, simulated, bar):
    def start(step="2min", **flags):
        plant = Plant(bar.url, bar.folder / "tags.csv", **flags)
        return serve(simulated("", lead="1,3"), step=step, plant=plant, settle_seconds=0.05)

    return start


def state(client):
    return client.get("/state").json()


def reads(client, expected):
    found = [own["reading"] for own in state(client)["sensors"]]
    return None not in found and len(found) == 4 and np.allclose(found, expected)


def credentials(bar, trust="server.der", password=PASSWORD):
    lines = [f"TRUST={trust}", "CERTIFICATE=own.pem", "KEY=own.key", "USERNAME=operator"]
    text = "\n".join(f"UQ_OPCUA_{line}" for line in [*lines, f"PASSWORD={password}"])
    (bar.folder / "plant.env").write_text(text)
    return bar.folder / "plant.env"


def test_a_secure_session_reads_steady_values_and_makes_gaps_of_bad_ones(
    bar, connect, soon, caplog
):
    caplog.set_level("DEBUG", "uq_serve")
    bar.write([60, 61, 62, 63])
    client = connect(credentials=credentials(bar))
    soon(lambda: reads(client, [60, 61, 62, 63]))
    assert bar.users[-1] == "operator" and (bar.folder / "own.key").stat().st_mode & 0o77 == 0
    bar.write([99], ua.StatusCodes.BadSensorFailure, nodes=slice(1, 2))
    soon(lambda: state(client)["sensors"][1]["state"] == "missing")
    assert "BadSensorFailure" in state(client)["links"][0]["last_rejected"]
    assert state(client)["sensors"][0]["reading"] == pytest.approx(60)
    assert PASSWORD not in caplog.text + client.get("/state").text


def test_a_frozen_or_lost_server_withdraws_the_promise_and_one_that_returns_is_read(
    bar, connect, soon
):
    def names():
        return [own["name"] for own in state(client)["conditions"]]

    client = connect("200ms", insecure=True)
    soon(lambda: bar.write([60, 61, 62, 63]) or reads(client, [60, 61, 62, 63]))
    soon(lambda: "has changed" in state(client)["links"][0]["trouble"] and "no band" in names())
    bar.do(bar.server.bserver.stop())
    soon(lambda: not state(client)["links"][0]["connected"] and "silent" in names())
    assert "disconnected" in names() and state(client)["guarantee"] is None
    bar.do(bar.server.bserver.start())
    soon(lambda: bar.write([50, 51, 52, 53]) or reads(client, [50, 51, 52, 53]))


def test_an_unknown_server_gets_no_password_and_a_wrong_one_is_explained(bar, connect, soon):
    from uq_serve.plant.opcua.certificates import make_certificate

    make_certificate(bar.folder / "other.der", bar.folder / "other.key")
    bar.users.clear()
    client = connect(credentials=credentials(bar, trust="other.der"))
    soon(lambda: "not the one in UQ_OPCUA_TRUST" in state(client)["links"][0]["trouble"])
    assert bar.users == []
    client = connect(credentials=credentials(bar, password="wrong"))
    soon(lambda: "BadUserAccessDenied" in state(client)["links"][0]["trouble"])


def test_mistakes_are_refused_before_anything_connects(bar, simulated, tmp_path):
    (tmp_path / "tags.csv").write_text("tag,sensor,unit\nOven.A,A,K")
    for plant, words in [
        (Plant(bar.url, bar.folder / "tags.csv"), "UQ_OPCUA_TRUST.*--insecure"),
        (Plant(bar.url, tmp_path / "tags.csv", insecure=True), "must be a node's id"),
        (Plant(publish=f"{bar.url}/status"), "mqtts://"),
    ]:
        with pytest.raises(uq.InputError, match=words):
            create_app(simulated(), plant=plant)
