"""Messages as plants send them: a bare number, or JSON with a value, a time and a quality."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from math import nan
from typing import Any

import orjson

from uq_serve.monitoring.link import Link
from uq_serve.plant.tags import Reading, Rejected, Tag, brief, plain_mark

LARGEST_PAYLOAD = 2**18
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ROLES = {
    "value": r"v|val|value",
    "time": r"t|ts|utc|epoch|unix|date|(source|measured|unix|epoch|utc|date)?time(stamp)?(ms|utc)?",
    "quality": r"q|qc|(data|opc)?qual(ity)?(code)?|status(code)?|(is)?(good|valid)",
    "units": r"units?|uom",
    "name": r"id|name|tag",
}
# 0 is good in OPC UA and bad in OPC DA, so it counts only where the table of tags lists it.
_GOOD = re.compile(r"good.*|ok|valid|true|19[2-9]|2[01]\d")
# Each is 1973 to 2286 in just one of seconds, milliseconds, microseconds and nanoseconds.
_UNIX_SCALES = {(1e8, 1e10): 1e6, (1e11, 1e13): 1e3, (1e14, 1e16): 1, (1e17, 1e19): 1e-3}
_Parts = dict[str, Any]


def readings_in(payload: bytes, tags: list[Tag], arrived: int | None, link: Link) -> list[Reading]:
    """The readings of the tags on one topic. What cannot be used is counted by `link`.

    Args:
        arrived: the time of values that state none. None if the message may have waited.
    """
    try:
        content = _decoded(payload, tags[0].name)
    except Rejected as rejection:
        link.reject(rejection.reason, str(rejection))
        return []
    readings = []
    found = [(tag, parts) for tag in tags for parts in _records(content, tag.field, {})]
    if not found:
        words = f"{tags[0].name} holds none of the values that the table's `field` names."
        link.reject("unreadable", words)
    for tag, parts in found:
        try:
            time = _time_of(parts, tag, arrived)
            readings.append(Reading(tag.at, time, _value_of(parts, tag, link)))
        except Rejected as rejection:
            link.reject(rejection.reason, str(rejection))
    return readings


def _decoded(payload: bytes, topic: str) -> Any:
    if len(payload) > LARGEST_PAYLOAD:
        limit = f"{LARGEST_PAYLOAD:,} bytes"
        raise Rejected("unreadable", f"{topic} sent {len(payload):,} bytes, over the {limit}.")
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(payload)
    try:
        return float(payload.strip(b"\0"))  # such as +021.5 or NaN, which JSON forbids
    except ValueError:
        words = f"{topic} sent {brief(payload)}, which is neither a number nor JSON."
        raise Rejected("unreadable", words) from None


def _records(content: Any, field: str, outer: _Parts) -> Iterator[_Parts]:
    """The parts of each reading. A time or a quality speaks for all that is nested beside it.

    A `field` such as `data.T1` names keys, or in a list, the entry with that id, name or tag.
    """
    for entry in content if isinstance(content, list) else [content]:
        if not isinstance(entry, dict):
            if not field:
                # Which of a list's bare numbers is meant cannot be known.
                yield outer | {"value": content}
                return
            continue
        key, _, rest = (field, "", "") if field in entry else field.partition(".")
        if field and key in entry:
            # A sensor's own key, such as t or q, is neither a time nor a quality.
            beside = {other: value for other, value in entry.items() if other != key}
            yield from _records(entry[key], rest, _parts(beside, outer))
        elif "value" in (own := _parts(entry, outer)) and field in ("", str(own.get("name"))):
            yield own


def _parts(entry: dict[str, Any], outer: _Parts) -> _Parts:
    """Every mark of quality counts, so that a good one cannot hide a bad one."""
    parts: _Parts = {role: outer[role] for role in ("time", "units") if role in outer}
    marks = list(outer.get("quality", ()))
    for key, value in entry.items():
        if (role := _role(key)) == "quality":
            marks.append(value)
        elif role:
            parts[role] = value
    return parts | {"quality": marks}


@lru_cache(1024)
def _role(key: str) -> str | None:
    """A capital T or Q is a temperature or a flow."""
    plain = re.sub(r"[_ -]", "", key[:40].lower()) if len(key) > 1 else key
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, plain)), None)


def _time_of(parts: _Parts, tag: Tag, arrived: int | None) -> int:
    if "time" not in parts:
        if arrived is None:
            raise Rejected(
                "no time",
                f"{tag.name} sent a value with no time, which the broker may have kept for long. "
                "Only messages that state their time outlast a break.",
            )
        return arrived
    given = parts["time"]
    with suppress(TypeError, ValueError):
        for (least, most), scale in _UNIX_SCALES.items():
            if least <= float(given) < most:
                return round(float(given) * scale)
    with suppress(TypeError, ValueError):  # one with no zone cannot be subtracted
        return (datetime.fromisoformat(given) - _EPOCH) // timedelta(microseconds=1)
    raise Rejected(
        "unreadable",
        f"{tag.name} has the time {brief(given)}. Send Unix time, or a date with its zone, such "
        "as 2024-01-31T12:00:00Z.",
    )


def _value_of(parts: _Parts, tag: Tag, link: Link) -> float:
    """A value that is marked bad, or is no number, leaves a gap at its time."""
    units = parts.get("units")
    try:
        if bad := [mark for mark in parts.get("quality", ()) if not _is_good(mark, tag)]:
            raise Rejected(
                "bad quality",
                f"{tag.name} has the quality {brief(bad[0])}. If that mark means good, "
                "list it in the table's column `good`.",
            )
        return tag.value_of(parts["value"], units[:60] if isinstance(units, str) else "")
    except Rejected as rejection:
        link.reject(rejection.reason, str(rejection))
        return nan


def _is_good(quality: Any, tag: Tag) -> bool:
    if isinstance(quality, dict | list):
        return False
    mark = plain_mark(quality)
    return mark in tag.good if tag.good else bool(_GOOD.fullmatch(mark))
