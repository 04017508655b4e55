"""The OpenAPI schema of one run's service."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from uq_core import Sensor
from uq_serve.limits import MOST_REPLY_VALUES, Limits
from uq_serve.messages.bodies import examples_for
from uq_serve.messages.replies import Error
from uq_serve.readings.placed import takes_places
from uq_serve.web.parsing import JSON, NPZ

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_REFERENCE = "#/components/schemas/{model}"
_ERRORS = {
    401: "The token is absent or wrong.",
    403: "The service has no token, and the Host or the Origin is not its own.",
    408: "The body took too long to arrive.",
    409: "The request does not fit the readings that are held, or this kind of run.",
    413: "The body is too large.",
    415: "The Content-Type is not one of those listed.",
    422: "The request is wrong, or asks for too much.",
    429: "The queue is full.",
    503: "The wait was too long, or the run folder cannot be used.",
}


def errors(*codes: int) -> dict[int | str, dict[str, Any]]:
    """The replies with these codes; with none, all."""
    return {code: {"model": Error, "description": _ERRORS[code]} for code in codes or _ERRORS}


def operation(
    body: type[BaseModel], reply: type[BaseModel], *kinds: str, binary: bool = False
) -> dict[str, Any]:
    """Describe an endpoint that reads its own body. With `binary`, its reply may be a .npz file."""
    forms = {JSON: {"schema": {"$ref": _REFERENCE.format(model=body.__name__)}}, NPZ: _BINARY}
    content = {kind: forms[kind] for kind in kinds}
    return {
        "response_model": reply,
        "responses": errors() | ({200: {"content": {NPZ: _BINARY}}} if binary else {}),
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


def schema_of(
    app: FastAPI,
    sensor: Sensor,
    bodies: list[type[BaseModel]],
    limits: Limits,
    has_token: bool,
) -> dict[str, Any]:
    schema = get_openapi(
        title="uq serve",
        version=version("uq-serve"),
        description=(
            f"A request holds at most {limits.body_mib} MiB, and the queue {limits.queue} "
            f"requests. A reply of several windows holds at most {MOST_REPLY_VALUES:,} values in "
            f"each array. A body of type {NPZ} is a NumPy .npz file with the keys of the JSON "
            "body, other than `rows`, and NaN for null."
        ),
        routes=app.routes,
    )
    _, found = models_json_schema([(b, "validation") for b in bodies], ref_template=_REFERENCE)
    for name, example in examples_for(sensor).items():
        found["$defs"][name]["examples"] = [example]
    of_row = found["$defs"]["Row"]["properties"]
    if not takes_places(sensor.layout):
        of_row["values"]["propertyNames"] = {"enum": list(sensor.sensors)}
        del of_row["places"]
    schema["components"]["schemas"] |= found["$defs"]
    if has_token:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return schema
