"""What requests may hold. The shapes and names are the run's own, so its schema states them."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from uq_core import Sensor
from uq_core.data.forecast import at_one_lead
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Layout
from uq_core.data.network import NetworkLayout
from uq_serve.limits import LARGEST_NUMBER, MOST_POINTS, MOST_QUANTITIES, MOST_ROWS, MOST_WINDOWS

_STAMP = r"^(1[7-9]|2[01])\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:[0-5]\d)$"
_EXAMPLE_TIME = "2024-01-31T00:00:00Z"
_MOST_EXAMPLE_VALUES = 2000
_MOST_KEYS = 10_000


def _utc(text: str) -> np.datetime64:
    return np.datetime64(datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None), "us")


Time = Annotated[
    str, Field(pattern=_STAMP, json_schema_extra={"format": "date-time"}), AfterValidator(_utc)
]
Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER, allow_inf_nan=False)]
Text = Annotated[str, Field(max_length=200)]
_Place = Annotated[list[Number], Field(max_length=100, fail_fast=True)]


class RequestBody(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_keys(cls, given: Any) -> Any:
        """Each bad key makes an error of its own, and half a million of them take seconds."""
        if isinstance(given, dict):
            for part in (given, given.get("values"), given.get("places")):
                if isinstance(part, dict) and len(part) > _MOST_KEYS:
                    raise ValueError(f"an object has over {_MOST_KEYS:,} keys")
        return given


class Row(RequestBody):
    """The readings at one time."""

    time: Time
    values: dict[Text, Number | None] = Field(description="By sensor name; null is a gap.")
    places: dict[Text, _Place] = Field(
        {}, description="In a network, where new or moved stations are, in the form of `points`."
    )


def _list(item: Any, most: int, least: int = 1) -> Any:
    # Failing fast keeps a million bad numbers from making a million errors.
    return Annotated[list[item], Field(min_length=least, max_length=most, fail_fast=True)]


def _array(shape: tuple[int, ...], item: Any = Number | None) -> Any:
    for size in reversed(shape):
        item = _list(item, size, size)
    return item


Rows: Any = _list(Row, MOST_ROWS)
Quantities: Any = _list(Text, MOST_QUANTITIES)


class Push(RequestBody):
    rows: Rows
    units: Text = Field("", description="Of the readings, such as counts/min; else the run's own.")
    restart: bool = Field(False, description="Forget all held readings, and take any times.")


class Windows(RequestBody):
    readings: Any = None
    rows: Rows | None = Field(None, description="Dated readings, which are cut into windows.")
    time: Time | None = Field(None, description="The pushed window that ends at this time.")
    units: Text = Field("", description="Of the readings, such as counts/min; else the run's own.")


class Predict(Windows):
    points: Any = None
    quantities: Quantities | None = Field(None, description="Such as peak or mean:lat=30..60.")
    show: bool = Field(True, description="False keeps it off the page of a run without dates.")


class TruthBody(Windows):
    field: Any = None
    points: Any = None
    values: Any = None


def bodies_for(sensor: Sensor) -> tuple[type[Predict], type[TruthBody]]:
    """The two kinds of request whose arrays have this run's shapes."""
    layout = sensor.layout
    order = ", ".join(sensor.sensors)
    axes = [axis.name for axis in point_columns(layout)]

    def optional(kind: Any, description: str) -> Any:
        return kind | None, Field(None, description=description)

    def readings(most: int) -> Any:
        windows = _list(_array(layout.inputs.shape), most)
        return optional(windows, f"Windows, oldest step first. The last axis is {order}.")

    def true(form: Callable[[Layout], Any]) -> Any:
        """A forecast's truth is for all its leads, or with a time, for the one that is valid."""
        return form(layout) | form(at_one_lead(layout)) if layout.inputs.leads[1:] else form(layout)

    points = optional(_list(_array((len(axes),), Number), MOST_POINTS), f"Each {', '.join(axes)}.")
    predict = create_model(
        "Predict",
        __base__=Predict,
        __doc__="At most one of readings, rows and time; with none, the newest pushed window. "
        "At most one of points and quantities; with neither, the whole field.",
        readings=readings(MOST_WINDOWS),
        points=points,
    )
    truth = create_model(
        "Truth",
        __base__=TruthBody,
        __doc__="One of readings, rows (their last window) and time. "
        "For a forecast, time is when the truth holds. Then either field, or points with values.",
        readings=readings(1),
        field=optional(
            true(lambda own: _array(own.field_shape)), "The true field; null where not observed."
        ),
        points=points,
        values=optional(
            true(lambda own: _list(_array(_channel_axis(own)), MOST_POINTS)), "One for each point."
        ),
    )
    return predict, truth


def examples_for(sensor: Sensor) -> dict[str, dict[str, Any]]:
    """A request of each kind that this run accepts, unless it would be too long to read."""
    layout = sensor.layout
    usual = sensor.median_readings
    values = dict(zip(sensor.sensors, usual.tolist(), strict=True))
    examples: dict[str, Any] = {"Push": {"rows": [{"time": _EXAMPLE_TIME, "values": values}]}}
    if np.prod(layout.inputs.shape) <= _MOST_EXAMPLE_VALUES:
        point = int(np.argmax(np.isfinite(sensor.mean_field).all(axis=1)))
        place = (
            layout.columns[0]
            if isinstance(layout, NetworkLayout)
            else layout.geometry.coordinates[point]
        )
        examples["Predict"] = {
            "readings": [np.broadcast_to(usual, layout.inputs.shape).tolist()],
            "points": [place.tolist()],
        }
        # With no value, trying the example leaves the drift tracker alone.
        unobserved = np.full((1, *_channel_axis(layout)), None).tolist()
        examples["Truth"] = examples["Predict"] | {"values": unobserved}
    return examples


def point_columns(layout: Layout) -> tuple[Quantity, ...]:
    """What a request says of a point: its coordinates, and for a network its covariates."""
    return layout.fixed if isinstance(layout, NetworkLayout) else layout.geometry.axes


def _channel_axis(layout: Layout) -> tuple[int, ...]:
    return layout.field_shape[len(layout.geometry.shape) :]
