"""What the service answers."""

import io
from math import isfinite
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from uq_core import Band
from uq_core.arrays import Array
from uq_core.conformal import PARTS
from uq_core.data.dataset import Source
from uq_core.data.geometry import Quantity

Numbers = Annotated[
    Any, WithJsonSchema({"type": "array", "items": {"type": ["array", "number", "null"]}})
]
Flags = Annotated[Any, WithJsonSchema({"type": "array", "items": {"type": ["array", "boolean"]}})]


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Error(Reply):
    error: str


class Named(Reply):
    name: str
    units: str


class SetAside(Reply):
    name: str
    reading: float | None = Field(description="Its last in the window, in the run's units.")
    expected: float | None = Field(description="What the other sensors imply.")


class Window(Reply):
    time: str | None = Field(description="The start of its last step, where readings have dates.")
    valid_times: list[str] = Field([], description="What a dated forecast is for, at each lead.")
    status: Literal["ok", "degraded", "suspect"]
    has_band: bool
    within_promise: bool = Field(description="Whether the guarantee applies to all its values.")
    faulty_sensors: list[str] = Field(description="Missing or set aside.")
    missing_sensors: list[str]
    set_aside: list[SetAside]
    p_value: float | None = Field(description="Of the input, against the calibration inputs.")
    reason: str


class About(Reply):
    """All of a prediction but its numbers."""

    guarantee: str = Field(description="It holds only for windows that are within_promise.")
    assumed_values: int = Field(description="How many of a window's values are marked as assumed.")
    calibrated: bool = Field(description="False if a point's place is outside the promise.")
    simulated: bool
    source: str
    multiplier: float = Field(description="Of the calibrated width; the least of the windows'.")
    channels: list[Named] = Field(description="Of the field, or the quantities asked for.")
    windows: list[Window]


class Prediction(About):
    """Windows are on the first axis. Null stands where there is no band, or no field."""

    mean: Numbers
    lower: Numbers
    upper: Numbers
    promised: Flags | None = Field(
        None,
        description="In the shape of `mean`, if a window that is not within_promise has values "
        "that are: true where the guarantee applies.",
    )
    assumed: Flags | None = Field(
        None,
        description="In the shape of one field, if there are any: true where the field was "
        "constant in training, so that the band only assumes that it stays so.",
    )


class Pushed(About):
    held_rows: int


class Drift(Reply):
    updates: int = Field(description="Windows that have a truth.")
    recent_coverage: float | None = Field(description="Of the promised kind, over the last 100.")
    target: float
    multiplier: float


class Counted(Reply):
    outcome: Literal["applied", "repeated", "skipped"]
    reason: str
    coverage: float | None = Field(description="Of this truth, if it was applied.")
    drift: Drift


class Health(Reply):
    status: Literal["serving"]
    queue: int
    queue_limit: int


class Description(Reply):
    guarantee: str = Field(description="For windows that are within_promise.")
    simulated: bool
    source: str
    sensors: list[Named]
    window_shape: list[int]
    takes_pushes: bool
    channels: list[Named]
    field_shape: list[int]
    axes: list[Named]
    ticks: Numbers | None = Field(description="Of a grid: the values along each axis.")
    coordinates: Numbers | None = Field(description="Of a mesh: (points, axes).")


def named(quantities: tuple[Quantity, ...]) -> list[Named]:
    return [Named(name=quantity.name, units=quantity.units) for quantity in quantities]


def stamp(time: Any) -> str:
    return f"{np.datetime64(time, 'us')}".removesuffix(".000000") + "Z"


def time_in_words(time: Any) -> str:
    """A date, with its time of day unless that is midnight."""
    date, clock = str(np.datetime64(time, "s")).split("T")
    return date if clock == "00:00:00" else f"{date} {clock.removesuffix(':00')} UTC"


def about(band: Band, channels: tuple[Quantity, ...], source: Source) -> About:
    windows = [
        {
            "time": None if band.times is None else stamp(band.times[at]),
            "valid_times": [] if band.valid_times is None else [*map(stamp, band.valid_times[at])],
            "status": band.status[at],
            "has_band": has_band,
            "within_promise": bool(band.within_promise[at]),
            "faulty_sensors": band.faulty_sensors[at],
            "missing_sensors": band.missing_sensors[at],
            "set_aside": [
                SetAside(name=name, reading=reading, expected=expected)
                for name, (reading, expected) in band.expected[at].items()
            ],
            "p_value": band.p_value[at] if isfinite(band.p_value[at]) else None,
            "reason": band.reasons[at],
        }
        for at, has_band in enumerate(band.has_band.tolist())
    ]
    return About(
        guarantee=band.guarantee,
        assumed_values=0 if band.assumed is None else int(band.assumed.sum()),
        calibrated=band.calibrated,
        simulated=source.simulated,
        source=source.description,
        multiplier=band.multiplier,
        channels=named(channels),
        windows=[Window.model_validate(window) for window in windows],
    )


def as_json(reply: Reply, **arrays: Array) -> bytes:
    """orjson writes arrays without making lists of them, and NaN as null."""
    packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return orjson.dumps(reply.model_dump() | packed, option=orjson.OPT_SERIALIZE_NUMPY)


def band_bytes(band: Band, described: About, binary: bool) -> bytes:
    arrays: dict[str, Any] = {part: getattr(band, part) for part in PARTS}
    if band.partly_promised is not None:
        arrays["promised"] = band.promised
    if band.assumed is not None:
        arrays["assumed"] = band.assumed.reshape(band.mean.shape[1:])
    if not binary:
        return as_json(described, **arrays)
    file = io.BytesIO()
    np.savez(file, about=described.model_dump_json(), **arrays)
    return file.getvalue()
