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
    reading: float | None = Field(description="Its newest in the window.")
    expected: float | None = Field(description="From the other sensors, if it is set aside.")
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
    conditions: list[Condition] = Field(description="Gravest first. With none, all is well.")
    guarantee: str | None = Field(description="Null unless the band on the page can be relied on.")
    sensors: list[SensorState]
    verified_windows: int | None = Field(description="In the test of uq verify, if it can run.")
    drift: Drift
    latest: About | None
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


class Value(Reply):
    """The band at one point, for one window."""

    time: str
    mean: float | None
    lower: float | None
    upper: float | None
    within_promise: bool


class Place(Reply):
    """One point of the field."""

    name: str
    units: str
    coordinates: list[float]
    spot: list[float] | None = Field(description="On a map: shares from its left and its top.")
    note: str
    history: list[Value] = Field(description="Oldest first; the last is the window on the page.")
