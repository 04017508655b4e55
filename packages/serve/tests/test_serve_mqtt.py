"""The service against a real Mosquitto broker, which each test starts on 127.0.0.1."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest

import uq_core as uq
from uq_serve import clock
from uq_serve.plant.settings import Plant
from uq_serve.readings.store import FILE, Store, identity
from uq_serve.web.app import create_app

mqtt = pytest.importorskip("paho.mqtt.client")
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(MOSQUITTO is None, reason="Mosquitto is not installed")
PASSWORD = "not-for-any-log"


class Mosquitto:
    """A broker, and a client of it that plays the plant."""

    def __init__(self, folder, soon, stack):
        self.folder, self.soon, self.stack = folder, soon, stack
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.statuses = []

    def start(self, *lines):
        own = [f"user {getpass.getuser()}", "per_listener_settings true", "set_tcp_nodelay true"]
        own += ["max_queued_messages 100000"]  # by default, it drops all but 1,000
        own += [f"listener {self.port} 127.0.0.1", "allow_anonymous true", *lines]
        (self.folder / "mosquitto.conf").write_text("\n".join([*own, ""]))
        command = [MOSQUITTO, "-c", "mosquitto.conf"]
        self.process = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)
        self.stack.enter_context(self.process)
        self.stack.callback(self.process.kill)
        self.soon(self._listens)
        self.client = client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, reconnect_on_failure=False
        )
        client.on_message = lambda *given: self.statuses.append(json.loads(given[2].payload))
        client.connect("127.0.0.1", self.port)
        client.subscribe("status", 1)
        client.loop_start()
        self.stack.callback(client.loop_stop)
        self.stack.callback(client.disconnect)
        return self

    def send(self, messages, retain=False):
        """Return once the broker has acknowledged them all."""
        sent = [self.client.publish(topic, payload, 1, retain) for topic, payload in messages]
        self.soon(lambda: all(own.is_published() for own in sent))

    def status(self, wanted):
        return self.soon(
            lambda: next((s for s in self.statuses[-1:] if s["status"] == wanted), None)
        )

    def _listens(self):
        assert self.process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def broker(tmp_path, soon):
    with ExitStack() as stack:
        yield Mosquitto(tmp_path, soon, stack)


@pytest.fixture
def tags(tmp_path):
    rows = "".join(f"bar/{name},{name},degC\n" for name in "ABCD")
    (tmp_path / "tags.csv").write_text(f"tag,sensor,unit\n{rows}")
    return tmp_path / "tags.csv"


@pytest.fixture
def connect(serve, tags):
    def start(sensor, source, **flags):
        return serve(sensor, plant=Plant(source, tags, **flags), settle_seconds=0.05)

    return start


def messages(log):
    return [
        (f"bar/{name}", json.dumps({"value": value, "time": f"{time.isoformat()}Z"}))
        for time, row in log.iterrows()
        for name, value in row.items()
    ]


def source(client):
    return client.get("/state").json()["links"][0]


def holds(sensor, log):
    stored = Store(sensor.path / FILE, identity(sensor), 4).load()
    return np.array_equal(stored.times, log.index) and np.array_equal(stored.values, log)


def test_a_messy_stream_gives_predicts_band_and_a_status_that_dies_with_the_feed(
    broker, connect, simulated, bar_log, soon, scraped, monkeypatch
):
    sensor, (log, _) = simulated(), bar_log(8)
    broker.start().send([("bar/A", "99"), messages(log)[1]], retain=True)
    client = connect(sensor, broker.url, publish=f"{broker.url}/status", quantities=("peak",))
    assert broker.status("unavailable")["within_promise"] is False
    soon(lambda: source(client)["connected"])
    poison = [b"\xff", b"[" * 9999, b" " * 2**19, b" " * 2**21, b'{"value": 1, "time": 4e9}']
    stream = 2 * [*messages(log)[:1], *messages(log)[2:]] + [("bar/B", own) for own in poison]
    broker.send([stream[at] for at in np.random.default_rng(0).permutation(len(stream))])
    soon(lambda: holds(sensor, log) and source(client)["messages"] == len(stream) + 1)

    expected = sensor.predict(log, quantities=["peak"])
    time = f"{log.index[-1].isoformat()}Z"
    soon(lambda: broker.status("ok")["time"] == time)
    peak = broker.status("ok")["quantities"]["peak"]
    assert peak["promised"] and peak["upper"] == pytest.approx(expected.upper[-1])
    found = client.post("/predict", json={}).json()["upper"]
    np.testing.assert_allclose(found, sensor.predict(log).upper[-1:], rtol=1e-6)
    metrics = scraped(client)
    rejected = [
        metrics["uq_link_rejected_total", why] for why in ("unreadable", "no time", "in the future")
    ]
    assert rejected == [3, 1, 1] and metrics["uq_well",] == 1

    later = clock.now() + np.timedelta64(5, "m")
    monkeypatch.setattr(clock, "now", lambda: later)
    silent = broker.status("suspect")
    assert not (silent["within_promise"] or silent["quantities"]["peak"]["promised"])
    assert silent["guarantee"].startswith("NO GUARANTEE")
    client.stop()
    assert broker.status("unavailable")["quantities"] == {}


def test_a_bare_number_counts_as_it_arrives_unless_it_has_waited(broker, connect, simulated, soon):
    sensor = simulated()
    client = connect(sensor, broker.start().url)
    soon(lambda: source(client)["connected"])
    client.stop()
    broker.send([("bar/A", "99")] * 30)
    client = connect(sensor, broker.url)
    soon(lambda: source(client)["connected"])
    broker.send([("bar/B", "61")])
    states = soon(lambda: client.get("/state").json()["sensors"])
    assert [own["reading"] for own in states] == [None, 61, None, None]
    assert source(client)["rejected"]["no time"] == 30 and broker.statuses == []


def test_nothing_is_acknowledged_while_it_cannot_be_stored(
    broker, serve, tags, simulated, bar_log, soon
):
    sensor, (log, _) = simulated(), bar_log(3)
    client = serve(sensor, plant=Plant(broker.start().url, tags), settle_seconds=0.05)
    soon(lambda: source(client)["connected"])
    (journal := sensor.path / f"{FILE}-journal").symlink_to(sensor.path / "absent" / "journal")
    broker.send(messages(log))
    soon(lambda: "nothing was stored" in source(client)["trouble"])
    journal.unlink()
    soon(lambda: holds(sensor, log))


@pytest.mark.parametrize("kills", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_a_kill_of_the_service_loses_no_message_and_leaves_no_ok(
    broker, served, tags, simulated, bar_log, soon, kills
):
    sensor, (log, _) = simulated(), bar_log(48 * kills)
    flags = ["--source", broker.start().url, "--tags", tags, "--publish", f"{broker.url}/status"]
    for kill, part in enumerate(np.array_split(np.array(messages(log)), kills)):
        with served(sensor.path, *flags) as (server, client):
            soon(lambda: source(client)["connected"])
            for piece, some in enumerate(np.array_split(part, 16)):
                broker.send(some.tolist())
                if piece == 9 + kill % 5:
                    server.kill()
        soon(lambda: broker.statuses and "has stopped" in broker.statuses[-1]["reason"])
    with served(sensor.path, *flags) as (server, client):
        soon(lambda: holds(sensor, log))
        assert broker.status("ok")["expires"] > f"{clock.now()}"
    assert not broker.status("unavailable")["within_promise"]


def test_a_kill_of_the_broker_loses_no_message_that_it_saved(
    broker, connect, simulated, bar_log, soon
):
    sensor, (log, _) = simulated(), bar_log(30)
    saved = broker.folder / "mosquitto.db"
    client = connect(sensor, broker.start("persistence true").url)
    soon(lambda: source(client)["connected"])
    broker.send(messages(log[:10]))
    # While the store is locked, the service can acknowledge nothing.
    with Store(sensor.path / FILE, identity(sensor), 4).opened(writing=True):
        broker.send(messages(log[10:25]))
        broker.process.send_signal(signal.SIGUSR1)  # it saves, as it does every so often
        soon(saved.exists)
        broker.process.kill()
        broker.process.wait()
    soon(
        lambda: "disconnected" in [own["name"] for own in client.get("/state").json()["conditions"]]
    )
    before = source(client)["messages"]
    broker.start("persistence true").send(messages(log[25:]))
    soon(
        lambda: (
            holds(sensor, log) and source(client)["messages"] >= before + len(messages(log[10:]))
        )
    )


@pytest.fixture
def secured(broker):
    """The port of a second listener, which wants TLS and a password."""
    if not (shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("openssl or mosquitto_passwd is not installed")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    make += " -addext subjectAltName=IP:127.0.0.1 -keyout broker.key -out broker.pem"
    for command in (make, f"mosquitto_passwd -b -c users operator {PASSWORD}"):
        subprocess.run(command.split(), cwd=broker.folder, check=True, capture_output=True)
    listener = f"listener {(port := free_port())} 127.0.0.1"
    broker.start(listener, "certfile broker.pem", "keyfile broker.key", "password_file users")
    return port


@pytest.mark.parametrize(
    ("host", "trust", "password", "trouble"),
    [
        ("127.0.0.1", "broker.pem", PASSWORD, ""),
        ("127.0.0.1", "", PASSWORD, "certificate is not trusted"),
        ("localhost", "broker.pem", PASSWORD, "Hostname mismatch"),
        ("127.0.0.1", "broker.pem", f"{PASSWORD}!", "Check UQ_MQTT_USERNAME"),
    ],
)
def test_the_certificate_and_the_password_are_checked(
    secured, connect, simulated, soon, tmp_path, caplog, host, trust, password, trouble
):
    caplog.set_level("DEBUG")
    file = tmp_path / "plant.env"
    file.write_text(
        f"UQ_MQTT_USERNAME=operator\nUQ_MQTT_PASSWORD={password}\nUQ_MQTT_TRUST={trust}"
    )
    client = connect(simulated(), f"mqtts://{host}:{secured}", credentials=file)
    soon(lambda: "not answered yet" not in source(client)["trouble"])
    state = source(client)
    assert trouble in state["trouble"] and state["connected"] == (not trouble)
    assert PASSWORD not in caplog.text + client.get("/state").text + client.get("/metrics").text


def test_mistakes_are_refused_before_anything_connects(simulated, tags, monkeypatch):
    url = f"mqtt://127.0.0.1:{free_port()}"
    for sensor, plant, words in [
        (simulated("", lead="1,3"), Plant(url, tags), "needs the run's step.*--step"),
        (simulated(), Plant(f"{url}/bar", tags), "takes no topic"),
        (simulated(), Plant(publish=url), "one whole topic"),
        (simulated(), Plant(publish=f"{url}/status", quantities=("peek",)), "mean 'peak'"),
    ]:
        with pytest.raises(uq.InputError, match=words):
            create_app(sensor, plant=plant)
    monkeypatch.setenv("UQ_MQTT_USERNAME", "operator")
    with pytest.raises(uq.InputError, match=r"clear text.*--insecure"):
        create_app(simulated(), plant=Plant(url, tags))
    tags.write_text("tag,sensor,unit\nbar/+,A,K")
    with pytest.raises(uq.InputError, match="one whole topic"):
        create_app(simulated(), plant=Plant(url, tags, insecure=True))
