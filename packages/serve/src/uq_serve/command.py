"""`uq serve`. Every command imports this module, so the server is imported only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uq_serve.limits import Limits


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
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="Where the network runs.")
    ] = "auto",
) -> None:
    """Serve predictions over HTTP, take in readings and truth, and show the latest field."""
    from uq_serve.web.access import token_for

    token = token_for(host, token_file)

    from uq_core import InputError, NetworkSensor, load
    from uq_serve.web.app import create_app
    from uq_serve.web.server import listen, web_server

    sensor = load(run, device)
    if isinstance(sensor, NetworkSensor):
        sensor = sensor.on_map(at)
    elif at is not None:
        raise InputError("--at is for a network. This run has its own points, so leave it out.")
    limits = Limits(body_mib, queue, keep, silent_seconds=silent_after)
    app = create_app(sensor, token, limits, store)
    listener, url = listen(host, port)
    notes = " Its data is simulated." if sensor.source.simulated else ""
    notes += " Requests need the token." if token else ""
    print(f"Serving {run} at {url} until Ctrl+C.{notes}", flush=True)
    web_server(app, limits).run([listener])
