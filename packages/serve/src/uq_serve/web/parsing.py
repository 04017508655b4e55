"""From the bytes of a request to a checked body."""

import asyncio
import io
import zipfile
from math import prod
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request

from uq_core.errors import InputError
from uq_serve.limits import Limits, Refusal

JSON = "application/json"
NPZ = "application/x-npz"
_MOST_ARRAYS = 8
_MOST_AXES = 5

Model = TypeVar("Model", bound=BaseModel)


def check_headers(request: Request, kinds: tuple[str, ...], limits: Limits) -> str:
    """Return the body's type. No web form can send one of ours."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in kinds:
        raise Refusal(415, f"The Content-Type is '{kind}', but must be {' or '.join(kinds)}.")
    _check_size(int(request.headers.get("content-length", 0)), limits)
    return kind


async def receive(request: Request, limits: Limits) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(limits.upload_seconds):
            async for chunk in request.stream():
                _check_size(len(body) + len(chunk), limits)
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive in {limits.upload_seconds:g} s.") from None
    return bytes(body)


def parse(body: bytes, kind: str, model: type[Model], limits: Limits) -> Model:
    given = _decode(body) if kind == JSON else _unpack(body, limits)
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        place = ".".join(str(part)[:60] for part in first["loc"]) or "The body"
        rule = first["msg"]
        if first["type"] == "string_pattern_mismatch":
            rule = "Write a time of 1700-2199 with its zone, such as 2024-01-31T23:00:00Z"
        elif first["type"] == "finite_number":
            rule += "; write null for a gap"
        raise InputError(f"{place}: {rule}. /openapi.json gives the form of a request.") from None


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.body_mib * 2**20:
        raise Refusal(
            413,
            f"The request holds over {limits.body_mib} MiB. Send less at a time, or start the "
            "service with a larger --body-mib.",
        )


def _decode(body: bytes) -> Any:
    try:
        return from_json(body)  # stops at 200 levels of nesting
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None


def _unpack(body: bytes, limits: Limits) -> dict[str, Any]:
    """Give a .npz file the form of the same request in JSON, so that one check serves both."""
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            members = archive.infolist()
            _check_size(sum(member.file_size for member in members), limits)
            if len(members) > _MOST_ARRAYS:
                raise ValueError(f"it has {len(members)} arrays")
            return {m.filename.removesuffix(".npy"): _values(archive, m) for m in members}
    except Refusal:
        raise
    except Exception as error:  # zipfile, zlib and NumPy raise a dozen kinds on a damaged file
        raise InputError(f"The body is not a .npz file as numpy.savez writes: {error}.") from None


def _values(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    """`numpy.load` would set aside as much memory as a header claims."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in another way")
    with archive.open(member) as packed:
        file = io.BytesIO(packed.read(member.file_size))
    np.lib.format.read_magic(file)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "fiuU" or len(shape) > _MOST_AXES or min(shape, default=1) < 1:
        raise ValueError(f"{member.filename} is {dtype} of shape {shape}; send numbers or text")
    array = np.frombuffer(file.read(), dtype, prod(shape))
    array = array.reshape(shape, order="F" if fortran else "C")
    if dtype.kind == "U":
        return array.tolist()
    return np.where(np.isnan(array), np.array(None), array.astype(np.float64)).tolist()
