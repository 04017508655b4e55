"""What the page is told."""

from typing import Literal

from pydantic import Field

from uq_serve.messages.replies import About, Drift, Named, Reply

# Gravest first.
ConditionName = Literal[
    "silent",
    "outside the promise",
    "no band",
    "low coverage",
    "unlike the training data",
    "disconnected",
    "degraded",
    "coverage in doubt",
    "step incomplete",
    "collecting",
    "partly covered",
    "waiting",
]
Level = Literal["ok", "note", "warning", "alarm"]
Decision = Literal["under", "undecided", "over"]
Rejection = Literal["unreadable", "bad quality", "no time", "too old", "in the future", "no tag"]


class Condition(Reply):
    """One reason why the page is not green. In an alarm, the band must not be relied on."""

    name: ConditionName
    level: Level
    title: str
    advice: str


class SensorState(Reply):
    """One sensor, in the window on the page."""

    name: str
    state: str
    set_aside: bool
    level: Level
    reading: float | None = Field(description="Its newest that is held.")
    last_read: str | None = Field(description="The time of that, if it is before the newest step.")
    expected: float | None = Field(description="From the other sensors, if it is set aside.")
    unnoticed: float | None = Field(description="The lasting error that the others allow it.")
    units: str
    since: str | None = Field(description="Since which window it is set aside, or sound again.")
    detail: str


class LinkState(Reply):
    """A connection to the plant. Its counts start with the service."""

    role: Literal["source", "publisher"]
    address: str
    connected: bool
    trouble: str = Field(description="Why it does not work, if it does not.")
    messages: int = Field(description="Taken from a source, or published.")
    age_seconds: float | None = Field(description="Since the last of those.")
    rejected: dict[Rejection, int] = Field(description="What a source left out, by its reason.")
    last_rejected: str


class State(Reply):
    """The page, but for its pictures."""

    name: str
    simulated: bool
    source: str
    channels: list[Named]
    axes: list[Named]
    places: list[str] = Field(description="Stations and sensors, as /place takes them.")
    conditions: list[Condition] = Field(description="Gravest first. With none, all is well.")
    promise: str | None = Field(description="The guarantee in one sentence, without conditions.")
    guarantee: str | None = Field(description="Null unless the band on the page can be relied on.")
    sensors: list[SensorState]
    verified_windows: int | None = Field(description="In the test of uq verify, if it can run.")
    drift: Drift
    whole_fields: str = Field(description="What coverage counts, if it is not single values.")
    tested_coverage: list[float | None] = Field(description="Of each channel, in the run's test.")
    latest: About | None
    headings: list[str] = Field(description="What time each channel of the latest band is for.")
    basis: str = Field(description="Which readings it was made from.")
    widths: list[float | None] = Field(description="Of the latest band: each channel's mean.")
    pushed: bool = Field(description="Whether the page shows pushed readings, or requests.")
    links: list[LinkState]
    age_seconds: float | None = Field(description="Since the last new reading came.")
    revision: str = Field(description="It changes whenever /maps and /place would.")


class Picture(Reply):
    """One map."""

    title: str
    caption: str
    image: str = Field(description="A data URL.")
    scale: list[float] | None = Field(description="The ends of its colour scale.")


class Maps(Reply):
    """With no band, there are no pictures."""

    pictures: list[Picture]
    subject: str = Field(description="Their channel, and the time that they are for.")
    frame: list[float] = Field(description="Of the map in an image: left, top, width and height.")


class Value(Reply):
    """The band at one point, for one window."""

    time: str
    valid_time: str | None = Field(description="What a dated forecast is for.")
    mean: float | None
    lower: float | None
    upper: float | None
    within_promise: bool


class Place(Reply):
    """One point of the field."""

    name: str
    channel: str
    units: str
    heading: str = Field(description="The time that the last of the history is for.")
    limit: float | None
    decision: Decision | None = Field(description="Null with no limit, or outside the field.")
    coordinates: list[float]
    spot: list[float] | None = Field(description="On a map: shares from its left and its top.")
    note: str
    history: list[Value] = Field(description="Oldest first; the last is the window on the page.")
