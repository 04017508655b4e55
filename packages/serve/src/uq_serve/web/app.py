"""The endpoints."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from uq_core import Sensor
from uq_serve.limits import LARGEST_NUMBER, RUN_FOLDER_TROUBLE, Limits
from uq_serve.messages import replies, views
from uq_serve.messages.bodies import Push, bodies_for
from uq_serve.monitoring.metrics import TEXT
from uq_serve.page.display import Display
from uq_serve.page.status import Status
from uq_serve.plant.connection import Connection
from uq_serve.plant.settings import Plant
from uq_serve.readings.cadence import at_step
from uq_serve.service import Service
from uq_serve.web.gate import Gate, error_reply
from uq_serve.web.parsing import JSON, NPZ, Model, check_headers, parse, receive
from uq_serve.web.schema import errors, operation, schema_of
from uq_serve.work_queue import WorkQueue

_SCRIPTS = ("page", "parts", "place", "status")
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}


def create_app(
    sensor: Sensor,
    token: str | None = None,
    limits: Limits | None = None,
    store: Path | None = None,
    step: str | None = None,
    plant: Plant | None = None,
) -> FastAPI:
    """Return the ASGI application. With no token, serve it on loopback only.

    `store` is the file that keeps pushed readings; by default it is in the run folder.
    `step` is how long the run's step lasts, such as `2min`, where the run does not know.
    """
    limits = limits or Limits()
    plant = plant or Plant()
    sensor = at_step(sensor, step)
    service = Service(sensor, limits, store, connected=bool(plant.source or plant.publish))
    connection = Connection(plant, service)
    queue = WorkQueue(limits)
    predict_body, truth_body = bodies_for(sensor)
    status = Status(service)
    display = Display(service)
    app = FastAPI(
        lifespan=lambda app: connection.running(queue),
        docs_url=None,  # FastAPI's own pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        responses=errors(401, 403),
        exception_handlers={HTTPException: _http_error, RequestValidationError: _bad_parameter},
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(Gate, token=token, public=_PAGE.keys(), metrics=service.metrics)

    async def unavailable(request: Request, error: Exception) -> Response:
        """Trouble with the run folder is not the client's fault, and its path is not theirs."""
        return error_reply(503, str(error).replace(str(sensor.path.resolve()), "RUN"))

    for trouble in RUN_FOLDER_TROUBLE:
        app.add_exception_handler(trouble, unavailable)

    @asynccontextmanager
    async def admitted(request: Request, model: type[Model], *kinds: str) -> AsyncIterator[Model]:
        """Give the request's checked body, and hold its place in the queue meanwhile."""
        kind = check_headers(request, kinds, limits)
        with queue.place():
            yield parse(await receive(request, limits), kind, model, limits)

    @app.post("/predict", **operation(predict_body, replies.Prediction, JSON, NPZ, binary=True))
    async def predict(request: Request) -> Response:
        """Bands for the whole field, chosen points or derived quantities.

        With `Accept: application/x-npz`, the reply is a .npz file of `mean`, `lower`, `upper` and
        `about`, which holds the other keys as JSON text.
        """
        binary = NPZ in request.headers.get("accept", "").lower()
        async with admitted(request, predict_body, JSON, NPZ) as body:
            reply = await queue.run_turns(service.predict(body, binary), request.is_disconnected)
        return Response(reply, media_type=NPZ if binary else JSON)

    @app.post("/readings", **operation(Push, replies.Pushed, JSON))
    async def push(request: Request) -> Response:
        """Store readings, and issue the newest window's band. The reply comes after both."""
        async with admitted(request, Push, JSON) as body:
            return Response(await queue.run(lambda: service.push(body)), media_type=JSON)

    @app.post("/truth", **operation(truth_body, replies.Counted, JSON, NPZ))
    async def truth(request: Request) -> Response:
        """Feed in one window's truth. The reply comes once it is on disk."""
        async with admitted(request, truth_body, JSON, NPZ) as body:
            return Response(await queue.run(lambda: service.truth(body)), media_type=JSON)

    channels = Query(ge=0, lt=len(sensor.layout.channels))
    bounded = Query(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER, allow_inf_nan=False)
    share = Query(ge=0, le=1, description="A spot on a map, as a share of the image's side.")

    @app.get("/state", response_model=views.State, responses=errors(429, 503))
    async def state() -> Response:
        """Whether all is well, and what to do if not."""
        with queue.place():
            return Response(await queue.run(status.state), media_type=JSON)

    @app.get("/maps", response_model=views.Maps, responses=errors(422, 429, 503))
    async def maps(
        request: Request,
        channel: Annotated[int, channels] = 0,
        limit: Annotated[float | None, bounded] = None,
    ) -> Response:
        """The page's pictures: the field, its band's width, and where it is over a limit."""
        with queue.place():
            reply = await queue.run_turns(display.maps(channel, limit), request.is_disconnected)
        return Response(reply, media_type=JSON)

    @app.get("/place", response_model=views.Place, responses=errors(409, 422, 429, 503))
    async def place(
        request: Request,
        at: Annotated[str, Query(max_length=200, description="Coordinates, or a name.")] = "",
        across: Annotated[float, share] = 0.5,
        down: Annotated[float, share] = 0.5,
        channel: Annotated[int, channels] = 0,
        limit: Annotated[float | None, bounded] = None,
    ) -> Response:
        """The band at the field's nearest point, for the page's window and those before it."""
        with queue.place():
            job = display.place(at.strip() or (across, down), channel, limit)
            return Response(await queue.run_turns(job, request.is_disconnected), media_type=JSON)

    @app.get("/run", response_model=replies.Description, responses=errors(503))
    def run() -> Response:
        """The run's sensors, geometry and guarantee."""
        return Response(service.description(), media_type=JSON)

    @app.get("/health")
    async def health() -> replies.Health:
        """Answers even while the model is busy."""
        return replies.Health(status="serving", queue=queue.length, queue_limit=limits.queue)

    text: dict[str, Any] = {"content": {"text/plain": {"schema": {"type": "string"}}}}

    @app.get("/metrics", response_class=Response, responses=errors(429, 503) | {200: text})
    async def metrics() -> Response:
        """In Prometheus's text format."""
        if await run_in_threadpool(service.feed.is_stale):
            with queue.place():
                await queue.run(service.feed.refresh)
        return Response(await run_in_threadpool(service.scraped, queue.length), media_type=TEXT)

    for path, (name, kind) in _PAGE.items():
        app.add_api_route(path, _page_file(name, kind), include_in_schema=False)
    schema = schema_of(app, sensor, [predict_body, Push, truth_body], limits, token is not None)
    app.openapi = lambda: schema  # type: ignore[method-assign]
    return app


def _page_file(name: str, kind: str) -> Callable[[], Awaitable[Response]]:
    content = (files("uq_serve.page") / "static" / name).read_bytes()

    async def page_file() -> Response:
        return Response(content, media_type=kind)

    return page_file


async def _http_error(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail}. /openapi.json lists the endpoints."
    return error_reply(error.status_code, message, error.headers)


async def _bad_parameter(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return error_reply(422, f"{first['loc'][-1]}: {first['msg']}.")
