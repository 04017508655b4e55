"""The table that says which of the plant's tags is which sensor, and in what units."""

import csv
import logging
import re
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import NamedTuple

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError, suggestion
from uq_core.io import convert
from uq_readers import listing, match_names, read_text
from uq_serve.limits import LARGEST_NUMBER
from uq_serve.messages.views import Rejection

_log = logging.getLogger("uq_serve")
_NEEDED = ("tag", "sensor", "unit")
_OPTIONAL = ("field", "good")
_ALSO = {"topic": "tag", "node": "tag", "nodeid": "tag"}
_SEPARATORS = ",;\t|"
_NAMES = re.compile(rf"(?i)(^|[{_SEPARATORS}])[\s\"]*sensors?[\s\"]*([{_SEPARATORS}]|$)")


class Reading(NamedTuple):
    """One value from the plant."""

    sensor: int  # its place among the run's sensors
    microseconds: int  # since 1970
    value: float  # in the run's units, or NaN at a gap


class Rejected(Exception):
    """Something that the plant sent cannot be used. It is counted, and the stream goes on."""

    def __init__(self, reason: Rejection, words: str) -> None:
        super().__init__(words)
        self.reason = reason


@dataclass(frozen=True)
class Tag:
    """One row of the table."""

    name: str  # an MQTT topic, or an OPC UA node's id
    at: int  # the sensor's place among the run's
    sensor: Quantity
    units: str = ""  # of the plant's values, if they are stated
    field: str = ""  # where a JSON message holds this sensor, if it holds several
    good: tuple[str, ...] = ()  # the marks of good quality, where the usual ones are not meant
    no_value: float | None = None  # what stood for a gap in training
    zero_is_gap: bool = False
    is_control: bool = False

    def value_of(self, given: object, units: str = "") -> float:
        """In the run's units. `units` are a message's own, and count if the table has none."""
        if given is None or given == "":
            return nan
        try:
            number = float(given)  # type: ignore[arg-type]
            value = convert(number, self.units or units, self.sensor.units, self.sensor.name)
        except InputError as error:
            raise Rejected("unreadable", f"{self.name}: {error}") from None
        except (TypeError, ValueError, OverflowError):
            raise Rejected(
                "unreadable", f"{self.name} holds {brief(given)}, not a number."
            ) from None
        if abs(value) > LARGEST_NUMBER:
            raise Rejected("unreadable", f"{self.name} holds {number:g}, which is too large.")
        return nan if number == self.no_value or (self.zero_is_gap and not value) else value


def plain_mark(mark: object) -> str:
    """One spelling for a mark of quality, such as `192` for 192.0 and `good` for Good."""
    text = str(mark).strip().casefold()
    try:
        return f"{float(text):.12g}"
    except ValueError:
        return text


def brief(given: object) -> str:
    """What a plant sent, as a few harmless characters."""
    if isinstance(given, dict | list):
        return "a list" if isinstance(given, list) else "an object"
    text = ascii(given[:100] if isinstance(given, str | bytes) else given).removeprefix("b")
    return text if len(text) <= 40 else f"{text[:37]}..."


def read_tags(path: Path, kind: Histories) -> list[Tag]:
    """Check the table against the run. A row that names no sensor is a tag that is not used."""
    rows = [row for row in _rows(path) if row["sensor"]]
    if not rows:
        raise InputError(f"{path} names no sensor. Give it a row for each.")
    names = [sensor.name for sensor in kind.channels]
    given = [row["sensor"] for row in rows]
    if repeated := sorted({name for name in given if given.count(name) > 1}):
        raise InputError(f"{path} has several rows for {listing(repeated)}. Keep one a sensor.")
    sensor_of_row = {row: names.index(name) for name, row in match_names(names, given).items()}
    tags: dict[tuple[str, str], Tag] = {}
    for number, row in enumerate(rows):
        if number not in sensor_of_row:
            raise InputError(
                f"{path} names the sensor '{row['sensor']}', but the run has only "
                f"{listing(names)}.{suggestion(row['sensor'], names)}"
            )
        sensor = kind.channels[sensor_of_row[number]]
        if not row["tag"]:
            raise InputError(f"{path} has no tag for {sensor.name}. Add it, or delete that row.")
        convert(0.0, row["unit"], sensor.units, f"In {path}, {sensor.name}")
        tag = Tag(
            row["tag"],
            sensor_of_row[number],
            sensor,
            row["unit"],
            row["field"],
            good=tuple(map(plain_mark, row["good"].replace(",", " ").split())),
            no_value=kind.missing,
            zero_is_gap=kind.zero_is_gap,
            is_control=sensor.name in kind.controls,
        )
        if (other := tags.setdefault((tag.name, tag.field), tag)) is not tag:
            raise InputError(
                f"In {path}, {other.sensor.name} and {sensor.name} both read {tag.name}. Give "
                "each its own tag, or if its messages hold both, its own `field`."
            )
    tagged = {tag.at for tag in tags.values()}
    if absent := [name for at, name in enumerate(names) if at not in tagged]:
        _log.warning("%s has no tag for %s, which will be missing.", path, listing(absent))
    return list(tags.values())


def _rows(path: Path) -> list[dict[str, str]]:
    labels, *cells = _cells(path)
    plain = [re.sub(r"[\s_]|s$", "", label.casefold()) for label in labels]
    found = match_names([*_NEEDED, *_OPTIONAL], [_ALSO.get(label, label) for label in plain])
    if absent := [name for name in _NEEDED if name not in found]:
        raise InputError(
            f"{path} has no column {listing(absent)}, only {listing(labels)}. It needs the "
            "columns tag, sensor and unit. Where a unit is left empty, it is the run's own."
        )
    rows = []
    for row in cells:
        if any(row[len(labels) :]):
            raise InputError(
                f"In {path}, the row that starts with '{row[0]}' has more cells than there are "
                "names. Put quotes around a tag that holds the separator."
            )
        padded = row + [""] * len(labels)
        rows.append(dict.fromkeys(_OPTIONAL, "") | {name: padded[at] for name, at in found.items()})
    return rows


def _cells(path: Path) -> list[list[str]]:
    """From the line of names on. The readers find that line by numbers, and this table has none."""
    lines = [line for line in read_text(path).split("\n") if not line.startswith("#")]
    for at, line in enumerate(lines):
        if _NAMES.search(line):
            separator = max(_SEPARATORS, key=line.count)
            try:
                rows = list(csv.reader(lines[at:], delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"{path} is not a regular table: {error}.") from None
            return [cells for row in rows if any(cells := [cell.strip() for cell in row])]
    raise InputError(f"{path} must be a CSV file with a line of names, such as tag,sensor,unit.")
