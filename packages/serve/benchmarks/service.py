"""Time one full band in process and over HTTP, then check replies under eight clients.

    python packages/serve/benchmarks/service.py RUN [--seconds 60]

It serves a copy of the run on 127.0.0.1, and needs httpx and psutil. The exit status is 1 if a
reply was wrong.
"""

import argparse
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil  # type: ignore[import-untyped]

import uq_core as uq
from uq_core.arrays import Array
from uq_core.conformal.band import PARTS
from uq_core.sensor.storage.stored_samples import read_samples

CLIENTS = 8
WINDOWS = 16


@contextmanager
def served(run: Path, *flags: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "uq_core", "serve", str(run), "--port", "0", *flags]
    environment = {name: v for name, v in os.environ.items() if name != "UQ_SERVE_TOKEN"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = server.stdout and re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())
            if not url:
                sys.exit("The server did not start.")
            yield url[0], psutil.Process(server.pid)
        finally:
            server.terminate()


def connect(url: str) -> httpx.Client:
    headers = {"Accept": "application/x-npz"}
    return httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False)


def fetch(client: httpx.Client, window: Array) -> dict[str, Array]:
    readings = np.where(np.isnan(window), np.array(None), window).tolist()
    reply = client.post("/predict", json={"readings": readings}).raise_for_status()
    return dict(np.load(io.BytesIO(reply.content)))


def agrees(reply: dict[str, Array], band: uq.Band) -> bool:
    about = json.loads(reply["about"].item())
    return (
        all(np.array_equal(reply[part], getattr(band, part), equal_nan=True) for part in PARTS)
        and about["guarantee"] == band.guarantee
        and about["windows"][0]["status"] == band.status[0]
        and tuple(about["windows"][0]["faulty_sensors"]) == band.faulty_sensors[0]
    )


def median_ms(call: Callable[[Array], object], windows: list[Array], repeats: int) -> float:
    seconds = []
    for turn in range(repeats):
        start = time.perf_counter()
        call(windows[turn % len(windows)])
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def soak(
    url: str, server: psutil.Process, windows: list[Array], bands: list[uq.Band], seconds: float
) -> int:
    """Print the outcome, and return how many replies were wrong or were errors."""

    def client(seed: int, until: float) -> list[tuple[bool, float]]:
        rng, outcomes = np.random.default_rng(seed), []
        with connect(url) as connection:
            while (start := time.perf_counter()) < until:
                at = rng.integers(len(windows))
                try:
                    right = agrees(fetch(connection, windows[at]), bands[at])
                except httpx.HTTPError:
                    right = False
                outcomes.append((right, time.perf_counter() - start))
        return outcomes

    with ThreadPoolExecutor(CLIENTS) as pool:
        memory = [server.memory_info().rss]
        jobs = [pool.submit(client, n, time.perf_counter() + seconds) for n in range(CLIENTS)]
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(server.memory_info().rss)
        right, waits = np.array([outcome for job in jobs for outcome in job.result()]).T
    wrong = int((right == 0).sum())
    print(
        f"{CLIENTS} clients for {seconds:g} s: {len(right)} replies, {wrong} wrong or failed; "
        f"median {1000 * np.median(waits):.0f} ms, slowest {1000 * waits.max():.0f} ms"
    )
    print("Server memory in MiB, from start to end:", *(f"{rss / 2**20:.0f}" for rss in memory))
    return wrong


def watch(
    client: httpx.Client, server: psutil.Process, sensor: uq.VirtualSensor, count: int
) -> None:
    """Push the test period's rows, and after each ask for all that an open page does."""
    test, memory, seconds = read_samples(sensor.path, sensor.layout, "test"), [], []
    assert test.times is not None
    for turn, (moment, window) in enumerate(zip(test.times[:count], test.inputs, strict=False)):
        values = {n: float(v) for n, v in zip(sensor.sensors, window[-1], strict=True) if v == v}
        rows = [{"time": f"{moment.astype('M8[s]')}Z", "values": values}]
        start = time.perf_counter()
        client.post("/readings", json={"rows": rows, "restart": not turn}).raise_for_status()
        seconds.append(time.perf_counter() - start)
        for path in ("/state", "/maps?limit=0", "/place"):
            client.get(path).raise_for_status()
        memory.append(server.memory_info().rss)
    print(f"{len(seconds)} pushes with a page open: median {1000 * np.median(seconds):.0f} ms")
    print(
        "Server memory in MiB:", *(f"{max(part) / 2**20:.0f}" for part in np.array_split(memory, 6))
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--seconds", type=float, default=60, help="of the eight-client soak")
    parser.add_argument("--repeats", type=int, default=200, help="for each median")
    parser.add_argument("--pushes", type=int, default=150, help="with a page open")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = shutil.copytree(
            options.run, Path(scratch) / "run", ignore=shutil.ignore_patterns("readings.sqlite*")
        )
        sensor = uq.load(run)
        inputs = read_samples(run, sensor.layout, "test").inputs.astype(np.float64)
        inputs = inputs[np.isfinite(inputs).reshape(len(inputs), -1).all(axis=1)]
        windows = [inputs[[at]] for at in np.linspace(0, len(inputs) - 1, WINDOWS).astype(int)]
        if len(sensor.sensors) > 2:
            windows[-1][..., 0] = np.nan  # one window has a dead sensor
        bands = [sensor.predict(window) for window in windows]  # also fills the outage cache
        trained = sensor.run.trained.record
        print(
            f"{trained.backend}, {sensor.layout.geometry.points:,} points, {os.cpu_count()} cores. "
            f"{trained.source.description}"
        )
        print(f"In process: median {median_ms(sensor.predict, windows, options.repeats):.1f} ms")
        with served(run) as (url, server), connect(url) as client:
            for window in windows:
                fetch(client, window)
            over_http = median_ms(lambda window: fetch(client, window), windows, options.repeats)
            print(f"Over HTTP in binary, with unpacking: median {over_http:.1f} ms")
            wrong = soak(url, server, windows, bands, options.seconds)
            if client.get("/run").json()["takes_pushes"]:
                watch(client, server, sensor, options.pushes)
            return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
