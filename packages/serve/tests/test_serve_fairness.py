"""No client keeps the others from the service."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np

from uq_serve.limits import MOST_CONNECTIONS


def gapped(test_set, count):
    """So many windows, each with another sensor missing."""
    windows = test_set.inputs[:count].astype(object)
    windows[range(count), :, range(count)] = None
    return {"readings": windows.tolist(), "points": [[0, 0]]}


def closed(connection):
    with suppress(ConnectionError):
        while connection.recv(2**20):
            pass
    return True


def test_another_request_goes_between_the_outages_of_one(client, sensor, test_set):
    entered, released, bands, order = threading.Event(), threading.Event(), sensor.bands, []

    def held(query, selection, **how):
        entered.set()
        released.wait(30)
        for band in bands(query, selection, **how):
            order.append("gapped" if np.isnan(query.inputs).any() else "whole")
            yield band

    sensor.bands = held
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(client.post, "/predict", json=gapped(test_set, 3))
        assert entered.wait(30)
        second = pool.submit(
            client.post, "/predict", json={"readings": test_set.inputs[:1].tolist()}
        )
        while client.get("/health").json()["queue"] < 2:
            time.sleep(0.01)
        time.sleep(0.2)  # for its body to be read
        released.set()
        missing = [window["missing_sensors"] for window in first.result().json()["windows"]]
    assert second.result().is_success and order == ["gapped", "whole", "gapped", "gapped"]
    assert missing == [[name] for name in sensor.sensors[:3]]


def test_a_request_gives_up_the_queue_at_its_limit(serve, sensor, test_set):
    client = serve(sensor, work_seconds=0)
    reply = client.post("/predict", json=gapped(test_set, 3))
    assert reply.status_code == 503 and "fewer windows" in reply.text
    assert client.post("/predict", json=gapped(test_set, 1)).is_success


def test_health_answers_while_every_connection_stalls_in_its_headers(serve, sensor):
    client = serve(sensor, stall_seconds=60)
    with ExitStack() as stack:
        stalled = []
        for _ in range(MOST_CONNECTIONS + 10):
            connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)
            stalled.append(stack.enter_context(connection))
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: loc")
        assert client.get("/health").status_code == 200
        assert closed(stalled[0])


def test_a_connection_that_stalls_is_closed_but_one_that_waits_for_the_model_is_not(
    serve, sensor, test_set
):
    bands, whole = sensor.bands, b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    sensor.bands = lambda *a, **k: (time.sleep(1.2), bands(*a, **k))[-1]
    client = serve(sensor, stall_seconds=0.5)
    with ExitStack() as stack:
        stalled = []
        for sent in (b"", whole[:20], whole + whole[:20]):
            connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=4)
            stalled.append(stack.enter_context(connection))
            connection.sendall(sent)
        assert client.post("/predict", json={"readings": test_set.inputs[:1].tolist()}).is_success
        assert all(map(closed, stalled))
