"""`uq serve`. Every command imports this module, so the server is imported only when it runs."""

import runpy
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from uq_core.errors import InputError
from uq_serve.limits import Limits, Refusal
from uq_serve.plant.settings import Plant


def serve(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token_file: Annotated[
        Path | None, Option(help="A file that holds the token; else UQ_SERVE_TOKEN is read.")
    ] = None,
    body_mib: Annotated[
        int, Option(min=1, max=256, help="The largest request, in MiB.")
    ] = Limits.body_mib,
    queue: Annotated[
        int, Option(min=1, max=128, help="The most requests in hand at once.")
    ] = Limits.queue,
    keep: Annotated[
        int, Option(min=2, max=100_000, help="For how many steps a pushed window awaits its truth.")
    ] = Limits.keep,
    store: Annotated[
        Path | None,
        Option(help="The file that keeps pushed readings; else RUN/readings.sqlite."),
    ] = None,
    silent_after: Annotated[
        int | None,
        Option(min=1, metavar="SECONDS", help="When a feed counts as silent; else two steps."),
    ] = None,
    at: Annotated[
        Path | None, Option(help="For a network: the map, as a terrain model or a table of places.")
    ] = None,
    step: Annotated[
        str | None,
        Option(metavar="DURATION", help="How long a step lasts, as 2min, if the run cannot know."),
    ] = None,
    source: Annotated[
        str | None,
        Option(metavar="URL", help="Read a plant: mqtts://HOST, mqtt://HOST or opc.tcp://HOST."),
    ] = None,
    tags: Annotated[
        Path | None, Option(help="For --source: a table with the columns tag, sensor and unit.")
    ] = None,
    publish: Annotated[
        str | None, Option(metavar="URL", help="Publish the status to mqtts://HOST/TOPIC.")
    ] = None,
    quantity: Annotated[
        list[str] | None, Option(help="For --publish: such as peak. It may be repeated.")
    ] = None,
    credentials: Annotated[
        Path | None,
        Option(help="A file of lines such as UQ_MQTT_PASSWORD=...; else the environment is read."),
    ] = None,
    insecure: Annotated[
        bool,
        Option("--insecure", help="Allow a password without TLS, and OPC UA without security."),
    ] = False,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="Where the network runs.")
    ] = "auto",
    model: Annotated[
        str | None,
        Option(metavar="FILE.py:NAME", help="For a run of your Python model: run this to get it."),
    ] = None,
) -> None:
    """Serve predictions over HTTP, take in readings and truth, and show the latest field."""
    from uq_serve.web.access import token_for

    token = token_for(host, token_file)

    from uq_core import NetworkSensor
    from uq_core.sensor import with_sensors
    from uq_serve.readings.cadence import assumption
    from uq_serve.web.app import create_app
    from uq_serve.web.server import listen, web_server

    sensor = with_sensors(run, device, model=None if model is None else _defined(model))
    if isinstance(sensor, NetworkSensor):
        sensor = sensor.on_map(at)
    elif at is not None:
        raise InputError("--at is for a network. This run has its own points, so leave it out.")
    limits = Limits(body_mib, queue, keep, silent_seconds=silent_after)
    plant = Plant(source, tags, publish, tuple(quantity or ()), credentials, insecure)
    try:
        app = create_app(sensor, token, limits, store, step, plant)
    except Refusal as refusal:  # a source cannot do without its store
        raise InputError(str(refusal)) from None
    listener, url = listen(host, port)
    notes = " Its data is simulated." if sensor.source.simulated else ""
    notes += " Requests need the token." if token else ""
    if step is None and (assumed := assumption(sensor.layout)):
        notes += f" {assumed}"
    print(f"Serving {run} at {url} until Ctrl+C.{notes}", flush=True)
    web_server(app, limits).run([listener])


def _defined(reference: str) -> Any:
    """Only the person who starts the service names this code. A run folder never does."""
    file, _, name = reference.rpartition(":")
    if not (file.endswith(".py") and Path(file).is_file()):
        raise InputError(
            f"--model is '{reference}', but must be like model.py:net, for a file that exists."
        )
    names = runpy.run_path(file)
    if name not in names:
        raise InputError(f"{file} defines no `{name}`. Name the variable that holds the model.")
    return names[name]
