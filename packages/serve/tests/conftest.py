"""Small simulated runs, and servers of them on 127.0.0.1."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from types import ModuleType

import httpx
import jsonschema_rs
import numpy as np
import pandas as pd
import pytest
from browsers import browser, page  # noqa: F401
from prometheus_client.parser import text_string_to_metric_families

import uq_core as uq
from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.geometry import Mesh, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.splits import split_in_order
from uq_core.options import Options
from uq_core.plugins.registry import discover
from uq_core.plugins.specs import CaseSpec
from uq_core.runtime.progress import Progress
from uq_core.sensor import read_samples
from uq_core.workflows.settings import Settings, resolve
from uq_core.workflows.training import train
from uq_serve.limits import Limits
from uq_serve.web.app import create_app
from uq_serve.web.server import listen, web_server


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A small simulated dose run."""
    return uq.run("pod", "dose", preset="quick", out=tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="session")
def test_set(trained):
    return read_samples(trained.path, trained.layout, "test")


@pytest.fixture
def sensor(trained, tmp_path):
    return uq.load(shutil.copytree(trained.path, tmp_path / "run"))


@pytest.fixture(scope="session")
def stopping():
    """Servers' threads. Each sleeps a little as it stops, which no test need wait for."""
    threads = []
    yield threads
    for thread in threads:
        thread.join()


@pytest.fixture
def serve(stopping):
    """Start a server, and return a client that checks every JSON reply against the schema."""
    with ExitStack() as stack:

        def start(sensor, token=None, port=0, store=None, step=None, plant=None, **chosen):
            limits = Limits(**chosen)
            app = create_app(sensor, token, limits, store, step, plant)
            listener, url = listen("127.0.0.1", port)
            server = web_server(app, limits)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            hooks = {"response": [lambda reply: conform(reply, app.openapi())]}
            client = httpx.Client(base_url=url, event_hooks=hooks, timeout=60, trust_env=False)
            client.stop = lambda: (setattr(server, "should_exit", True), thread.join())
            stack.callback(setattr, server, "should_exit", True)
            stopping.append(thread)
            return stack.enter_context(client)

        yield start


@pytest.fixture
def client(serve, sensor):
    return serve(sensor)


def conform(reply, schema):
    operation = schema["paths"].get(reply.url.path, {}).get(reply.request.method.lower())
    if operation:
        kind = reply.headers["content-type"].partition(";")[0]
        promised = operation["responses"][str(reply.status_code)]["content"][kind]["schema"]
        if kind == "application/json":
            body = json.loads(reply.read(), parse_constant=pytest.fail)
            jsonschema_rs.validate(promised | {"components": schema["components"]}, body)


@pytest.fixture(scope="session")
def trained_plate(tmp_path_factory):
    """A run without dates, of two channels on a mesh. Its edge at x = 0 is held constant."""
    rng, names = np.random.default_rng(0), ("a", "b", "<img src=x>", "d")
    x, y = (part.ravel() for part in np.meshgrid(np.arange(6.0), np.arange(4.0), indexing="ij"))
    first = np.arange(24).reshape(6, 4)[:-1, :-1].ravel()
    axes, cells = (Quantity("x", "m"), Quantity("y", "m")), first[:, None] + [0, 4, 5, 1]
    mesh = Mesh(axes, np.column_stack([x, y]), cells=(("quad", cells),))
    inputs = Histories(tuple(Quantity(name, "V") for name in names), steps=3)
    layout = Layout(inputs, mesh, (Quantity("temperature", "K"), Quantity("stress", "MPa")))
    load = rng.uniform(1, 2, (400, 1, 1))
    readings = load * [1, 2, 3, 4] + 0.01 * rng.standard_normal((400, 3, 4))
    shape = np.column_stack([10 * x, x * (1 + y)])
    fields = [300, 0] + shape * (load + 0.01 * rng.standard_normal((400, 24, 2)))
    samples = Samples(layout, readings, Fields.from_array(fields))
    dataset = Dataset(samples, split_in_order(400, (2, 1, 1)), Source("A simulated plate.", True))
    module, registry = ModuleType("plate_case"), discover()
    module.load = lambda options, context: dataset
    options = f"{Options.__module__}:Options"
    spec = CaseSpec(
        name="plate",
        summary="",
        implementation="plate_case:load",
        options=options,
        inputs=None,
        geometry=None,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry.cases, "plate", spec)
        patch.setitem(sys.modules, "plate_case", module)
        settings = Settings(backend="pod", case="plate", out=tmp_path_factory.mktemp("plate"))
        return train(resolve(settings, registry), Progress())


@pytest.fixture
def plate(trained_plate, tmp_path):
    return uq.load(shutil.copytree(trained_plate.path, tmp_path / "plate"))


def heated_bars(runs, steps, seed):
    """A bar with two wandering heaters, every 120 units of time, and its four thermometers."""
    xarray = pytest.importorskip("xarray")
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 9)
    heat = rng.standard_normal((steps, runs, 2))
    for step in range(1, steps):
        heat[step] = 0.8 * heat[step - 1] + 0.6 * heat[step]
    field = 60 + 5 * heat.swapaxes(0, 1) @ [x, 1 - x] + rng.normal(0, 0.1, (runs, steps, 9))
    read = field[..., [0, 3, 5, 8]] + rng.normal(0, 0.1, (runs, steps, 4))
    arrays = {
        "T": (("run", "time", "x"), field, {"units": "degC"}),
        **{
            name: (("run", "time"), read[..., at], {"units": "degC"})
            for at, name in enumerate("ABCD")
        },
    }
    return xarray.Dataset(arrays, {"time": 120.0 * np.arange(steps), "x": x})


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """`simulated(time_units, **options)`: a fresh copy of a run that was trained on those bars."""
    pytest.importorskip("uq_files")
    made = {}

    def of(units="s", **options):
        if (key := (units, *options.items())) not in made:
            bars = heated_bars(260, 7, seed=0)
            bars.time.attrs |= {"units": units} if units else {}
            options = {"field": "T", "inputs": "A,B,C,D", "window": 3} | options
            bars.to_netcdf(data := tmp_path_factory.mktemp("bars") / "bars.nc")
            out = data.with_name("run")
            made[key] = uq.run("pod", "files", data=data, options=options, out=out).path
        return uq.load(shutil.copytree(made[key], tmp_path_factory.mktemp("live") / "run"))

    return of


@pytest.fixture(scope="session")
def bar_log():
    """`bar_log(steps)`: a plant's log that ends just now, and its true fields."""

    def of(steps, apart="120s"):
        bar = heated_bars(1, steps, seed=1).isel(run=0)
        end = pd.Timestamp.now("UTC").floor("s").tz_localize(None)
        times = pd.date_range(end=end, periods=steps, freq=apart, unit="us")
        return pd.DataFrame({name: bar[name].values for name in "ABCD"}, times), bar["T"].values

    return of


@pytest.fixture(scope="session")
def soon():
    """`soon(find)`: its first true result. The limit only keeps a broken test from hanging."""

    def wait(find):
        deadline = time.monotonic() + 90
        while not (found := find()):
            assert time.monotonic() < deadline, "it never came true"
            time.sleep(0.03)
        return found

    return wait


@pytest.fixture(scope="session")
def served():
    """`with served(run, *flags) as (process, client)`: `uq serve`, as a process of its own."""

    @contextmanager
    def start(run, *flags):
        command = [sys.executable, "-m", "uq_core", "serve", run, "--port", "0", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield server, client
            finally:
                server.kill()

    return start


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    for name in filter(re.compile("UQ_(SERVE|MQTT|OPCUA)_").match, list(os.environ)):
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def rows(trained, test_set):
    """`rows(days, OULU=0.5)`: those days of the test period, with some sensors' readings scaled."""

    def of(days, **factors):
        made = []
        for day in days:
            values = dict(zip(trained.sensors, test_set.inputs[day, -1].tolist(), strict=True))
            values |= {name: by and values[name] * by for name, by in factors.items()}
            made.append(
                {"time": f"{test_set.times[day].astype('M8[D]')}T00:00:00Z", "values": values}
            )
        return made

    return of


@pytest.fixture(scope="session")
def scraped():
    """`scraped(client)`: the metrics, by their name and their labels' values."""

    def of(client):
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    return of


@pytest.fixture(scope="session")
def weather():
    """Simulated daily temperatures at 24 stations. Ten days are absent, and S3 has a gap."""
    xarray = pytest.importorskip("xarray")
    rng, days = np.random.default_rng(0), pd.date_range("2001-01-01", periods=400)
    lon, lat = rng.uniform([10, 45], [12, 47], (24, 2)).T
    waves = np.sin(np.arange(400)[:, None] * [0.5, 0.8] + [0, 1])
    values = 15 + 4 * waves @ [lon - 9, lat - 46] + rng.normal(0, 0.3, (400, 24))
    values[385:390, 3] = np.nan
    places = {"station": [f"S{at}" for at in range(24)], "lon": ("station", lon)}
    places |= {"lat": ("station", lat), "time": days}
    field = xarray.DataArray(values, places, ("time", "station"), "tmax", {"units": "degC"})
    return field.drop_isel(time=range(365, 375))


@pytest.fixture(scope="session")
def weather_log(weather):
    """Three of those stations, as the sensors A, B and C."""
    return weather[:, -3:].to_pandas().set_axis(list("ABC"), axis=1)


@pytest.fixture(scope="session")
def weather_run(weather, weather_log, tmp_path_factory):
    """`weather_run(**options)`: a fresh copy of a run on those stations, which fails a demand."""
    pytest.importorskip("uq_files")
    folder, made = tmp_path_factory.mktemp("weather"), {}
    weather[:, :-3].to_netcdf(folder / "field.nc")
    weather_log.to_csv(folder / "log.csv")

    def of(**options):
        if (key := tuple(options.items())) not in made:
            network = "sensors" in options
            options |= {"field": "tmax"} | ({} if network else {"inputs": "log.csv", "window": 3})
            made[key] = uq.run(
                None if network else "pod",
                "files",
                data=folder / "field.nc" if network else folder,
                options=options,
                require=["rmse<0.001"],
                out=tmp_path_factory.mktemp("trained"),
            ).path
        return uq.load(shutil.copytree(made[key], tmp_path_factory.mktemp("live") / "run"))

    return of
