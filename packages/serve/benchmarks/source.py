"""Send a steady stream through Mosquitto to `uq serve`, and watch its lag and its memory.

    python packages/serve/benchmarks/source.py RUN [--rate 1000] [--seconds 120] [--step 1s]

It starts a broker with default limits and serves a copy of the run, both on 127.0.0.1. It needs
Mosquitto, paho-mqtt, httpx and psutil. The exit status is 1 if a message was lost or rejected.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from service import connect, served

import uq_core as uq
from uq_core.sensor import read_samples

REPORTS = 6
PATIENCE_SECONDS = 60


@contextmanager
def broker(folder: Path) -> Iterator[int]:
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        sys.exit("Mosquitto is not installed.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = folder / "mosquitto.conf"
    settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with subprocess.Popen([program, "-c", settings], stderr=subprocess.DEVNULL) as process:
        try:
            yield port
        finally:
            process.terminate()


def wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def source_of(client: httpx.Client) -> dict[str, Any]:
    return client.get("/state").raise_for_status().json()["links"][0]


class Plant(threading.Thread):
    """Sends each sensor's readings in turn at QoS 1. They are steady, with a little noise."""

    def __init__(self, sensor: uq.Sensor, port: int, rate: float, seconds: float) -> None:
        super().__init__(daemon=True)
        self.usual = read_samples(sensor.path, sensor.layout, "test").inputs[-1, -1].tolist()
        self.port, self.rate, self.count = port, rate, round(rate * seconds)
        self.sent = 0

    def run(self) -> None:
        client = Client(CallbackAPIVersion.VERSION2)
        client.max_inflight_messages_set(1000)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        rng, start = np.random.default_rng(0), time.monotonic()
        for number in range(self.count):
            time.sleep(max(0, start + number / self.rate - time.monotonic()))
            at = number % len(self.usual)
            value = self.usual[at] * rng.normal(1, 1e-3)
            reading = {"value": value, "time": time.time(), "quality": "Good"}
            last = client.publish(f"plant/{at}", json.dumps(reading), qos=1)
            self.sent += 1
        self.took = time.monotonic() - start
        last.wait_for_publish(PATIENCE_SECONDS)
        client.disconnect()


def watch(client: httpx.Client, server: Any, plant: Plant) -> None:
    """Ask for all that an open page does, every two seconds."""
    memory, behind = [], []
    began = sum(server.cpu_times()[:2])
    while plant.is_alive():
        behind.append(max(0, -source_of(client)["messages"] + plant.sent))
        client.get("/maps").raise_for_status()
        memory.append(server.memory_info().rss / 2**20)
        plant.join(2)
    busy = (sum(server.cpu_times()[:2]) - began) / plant.took
    print(
        f"Sent {plant.sent:,} messages in {plant.took:.1f} s; the service used {busy:.0%} of a core"
    )
    print(f"Messages not yet on disk: median {np.median(behind):.0f}, most {max(behind):,}")
    print("Memory in MiB:", *(f"{max(part):.0f}" for part in np.array_split(memory, REPORTS)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--rate", type=float, default=1000, help="messages a second")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--step", help="as for uq serve")
    parser.add_argument("--keep", help="as for uq serve")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, broker(Path(scratch)) as port:
        stored = shutil.ignore_patterns("readings.sqlite*")
        run = shutil.copytree(options.run, Path(scratch) / "run", ignore=stored)
        sensor = uq.load(run)
        rows = "".join(f"plant/{at},{name},\n" for at, name in enumerate(sensor.sensors))
        (tags := Path(scratch) / "tags.csv").write_text(f"tag,sensor,unit\n{rows}")
        url = f"mqtt://127.0.0.1:{port}"
        flags = ["--source", url, "--tags", str(tags), "--publish", f"{url}/status"]
        flags += [f"--{name}={v}" for name in ("step", "keep") if (v := getattr(options, name))]
        with served(run, *flags) as (address, server), connect(address) as client:
            wait_for(lambda: source_of(client)["connected"])
            plant = Plant(sensor, port, options.rate, options.seconds)
            plant.start()
            watch(client, server, plant)
            wait_for(lambda: source_of(client)["messages"] >= plant.sent)
            source = source_of(client)
        rejected = sum(source["rejected"].values())
        size = (run / "readings.sqlite").stat().st_size / 2**20
        print(f"Stored {source['messages']:,}, rejected {rejected}; the store is {size:.1f} MiB")
        return int(source["messages"] != plant.sent or rejected > 0)


if __name__ == "__main__":
    sys.exit(main())
