"""The zone that a label names, and local times as instants in UTC."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.errors import InputError

_USUAL_WORDS = re.compile(r"date|time|stamp|year|month|day|hour|[\W_]")
_OFFSET = re.compile(r"(?:utc|gmt|\but|[\[(]) ?([-+]) ?(\d[\d:.,]*(?<=\d))")
_HOURS = re.compile(r"([01]?\d)(?::?([0-5]\d)(?::00)?)?")
_UNIVERSAL = {"utc", "gmt"}
_LOCAL = re.compile(r"[\[(][^\])]*(\blo[ck]al|(standard|daylight|summer|winter) time|ortszeit)")
_CAPITALS = re.compile(r"(?<=[\[(])(?!GMT)([A-Z]{2,4}T|[ECMP]T|MES?Z)\b")
_TITLE = re.compile(r"(?i)\b(?:time.?zone|tz)\b[\s\"]*[:=,;\t][\s\",;]*([^,;\t\"\n]+)")
_SENTENCE = re.compile(
    r"(?i)\b(?:times?|timestamps?) (?:are|is|in)\b(?: given)?(?: in)? ([^,;\t\n]+)"
)
_DAY = pd.Timedelta(days=1)
_FIX = "Name the zone, as in --set zone=Europe/Berlin or a column `time [UTC+1]`."


@dataclass(frozen=True)
class LocalDays:
    """The name of an index whose rows stood for days of a local calendar.

    All such names are equal, so that pandas keeps the first when it joins tables.
    """

    # From a row's instant in UTC to the start of its own date, within the hour of summer time.
    shift: pd.Timedelta = field(compare=False)
    at_midnight: bool = field(compare=False)


def zone_in(label: str, origin: str) -> tzinfo | None:
    """The zone in a label such as `time [europe/berlin]` or `Date, GMT-05:00`, in any case."""
    text = label.casefold().replace("\u2212", "-").replace("\u2013", "-")
    # Listing the zones takes 0.1 s, which the usual labels are spared.
    if (rest := _USUAL_WORDS.sub("", text)) in ("", "utc"):
        return UTC if rest else None
    zones, vague = _known()
    # Whole names come first, since the sign of Etc/GMT+5 is not that of the offset GMT+5.
    named, text = _take_names([name for name in zones if "/" in name], text)
    for found in _OFFSET.finditer(text):
        if not (span := _HOURS.fullmatch(found[2])):
            raise _unsettled(found[0], origin)
        offset = timedelta(hours=int(span[1]), minutes=int(span[2] or 0))
        named.append(timezone(offset if found[1] == "+" else -offset))
    text = _OFFSET.sub(" ", text)
    more, text = _take_names([name for name in zones if "/" not in name], text)
    named += more
    if len({_offsets(zone) for zone in named}) > 1:
        raise _unsettled(label, origin)
    if named and _offsets(named[0]) != _offsets(UTC):
        return named[0]
    if doubt := _doubtful(label, text, vague):
        raise _unsettled(doubt, origin)
    return named[0] if named else None


def stated_zone(name: str, origin: str) -> tzinfo:
    """The zone of a text that can be nothing else, such as a cell of the column `timezone`."""
    if (zone := zone_in(f"[{name.strip()}]", origin)) is None:
        raise _unsettled(name, origin)
    return zone


def zone_in_titles(titles: str, origin: str) -> tzinfo | None:
    """The zone that the lines above a table name, as `Europe/Berlin` or as `Time zone: UTC+1`."""
    words = re.findall(r"[A-Za-z]+(?:/[\w+-]+)+", titles)
    names = [word for word in words if word.casefold() in _known()[0]]
    if names:  # a line that also speaks of UTC leaves it open which of the two the times are in
        names += re.findall(r"\bUTC\b(?! ?[-+])", titles)
    # In `timezone,timezone_name`, the values stand in the next line.
    stated = {own[1]: own[0] for own in _TITLE.finditer(titles) if "zone" not in own[1].casefold()}
    phrases = names or stated or _SENTENCE.findall(titles)
    zone = zone_in(" ".join(f"[{phrase.strip()}]" for phrase in phrases), origin)
    if stated and zone is None:
        raise _unsettled(next(iter(stated.values())), origin)
    return zone


def zone_of_axis(name: object, attributes: Mapping[Any, Any]) -> tzinfo | None:
    """The zone in the name of an xarray coordinate, or in an attribute such as `time_zone`."""
    for key, value in attributes.items():
        if re.fullmatch(r"(?i)time.?zone|tz", str(key)):
            return stated_zone(str(value), f"the axis {name}")
    return zone_in(str(name), f"the axis {name}")


def in_zone(
    times: pd.DatetimeIndex, zone: tzinfo, origin: str, owners: Callable[[], Array] | None = None
) -> pd.DatetimeIndex:
    """Local times as instants. Only their order settles the hour that a clock change repeats.

    Args:
        owners: gives a number for each row's sensor. With it, what stays in doubt becomes NaT.
    """
    first, second = (
        times.tz_localize(zone, ambiguous=np.full(len(times), summer), nonexistent="NaT")
        for summer in (True, False)
    )
    never = first.isna() & times.notna()
    twice = (first != second) & first.notna()
    passes = np.zeros(len(times))
    if twice.any():
        days = times.normalize()
        near = np.flatnonzero(days.isin(days[twice]))
        nights = [days[near], owners()[near] if owners else 0 * near]
        for _, rows in pd.Series(near).groupby(nights):
            passes[rows] = _passes(times.asi8[rows], twice[rows])
    unsettled = twice & np.isnan(passes)
    if never.any() or (unsettled.any() and not owners):
        problem = "skip" if never.any() else "repeat, and the order of the rows does not settle"
        raise InputError(
            f"The times in {origin} cannot be read in the zone {zone}: "
            f"{times[never if never.any() else unsettled][0]} is a time that its clocks {problem}. "
            "Give them in UTC, or with offsets, as in 2024-01-31 23:00+01:00."
        )
    return first.where(passes != 1, second).where(~unsettled)


def ahead_of_utc(times: pd.DatetimeIndex) -> Array:
    """Each time's offset in seconds, or NaN where they have no zone."""
    if times.tz is None:
        return np.broadcast_to(np.nan, len(times))
    return (times.tz_localize(None) - times.tz_convert(None)).to_numpy() / np.timedelta64(1, "s")


def as_utc(local: pd.DatetimeIndex, ahead: Array) -> pd.DatetimeIndex:
    """Take off offsets in seconds. Rows at local midnight, noon or 23:59 remember their days."""
    if not ahead.any():
        return local.rename(None)
    utc = (local - ahead.astype("m8[s]")).rename(None)
    clock = local - local.normalize()
    if clock.nunique() != 1:
        return utc
    if clock[0] % (_DAY / 2) and _DAY - clock[0] > pd.Timedelta(minutes=1):
        return utc
    return utc.rename(LocalDays(local[0].normalize() - utc[0], not clock[0]))


def own_days(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Rows that stood for local days, at the start of those dates. Others stay as they are."""
    if not isinstance(times.name, LocalDays):
        return times
    return (times + times.name.shift).round("D").rename(None)


def _passes(ticks: Array, twice: Array) -> Array | float:
    """For one sensor's day: 1 after its clock went back, if it ran one way but for that."""
    found = []
    for way in (1, -1):
        back = np.diff(ticks[::way], prepend=-np.inf) <= 0
        if back.sum() == 1 and twice[::way][back.argmax() - 1 : back.argmax() + 1].all():
            found.append(np.cumsum(back)[::way])
    return found[0] if len(found) == 1 else np.nan


def _take_names(names: list[str], text: str) -> tuple[list[tzinfo], str]:
    """The zones of those names that stand in the text, and the text without them."""
    zones: list[tzinfo] = []
    for name in (name for name in names if name.partition("_")[0] in text):
        pattern = rf"(?<![a-z]){re.escape(name).replace('_', '[_ ]')}(?![a-z\d])"
        text, count = re.subn(pattern, " ", text)
        zones += [ZoneInfo(_known()[0][name])] * count
    return zones, text


def _doubtful(label: str, text: str, vague: frozenset[str]) -> str:
    """What is left of a label that speaks of a zone, but names none."""
    places = [name.split("/") for name in _known()[0] if "/" in name]
    for phrase in re.findall(r"[\[(] *(.*?)(?: time)? *[\])]", text):
        if phrase.replace(" ", "_") in {"factory", *(place[-1] for place in places)} - _UNIVERSAL:
            return phrase
    areas = {place[0] for place in places}
    words = [word for word in re.findall(r"[a-z]+", text) if word in vague]
    words += [found[0] for found in re.finditer(r"([a-z]+)/[\w/+-]+", text) if found[1] in areas]
    found = _LOCAL.search(text) or _CAPITALS.search(label)
    return words[0] if words else found[0].lstrip("[(") if found else ""


def _offsets(zone: tzinfo) -> tuple[timedelta | None, ...]:
    return tuple(moment.utcoffset() for moment in _seasons(zone))


def _seasons(zone: tzinfo) -> list[datetime]:
    return [datetime(2020, month, 15, tzinfo=zone) for month in (1, 7)]


@cache
def _known() -> tuple[dict[str, str], frozenset[str]]:
    """The zones by their names in lower case, longest first, and the abbreviations of their times.

    A zone such as `CET` counts as an abbreviation, since people write it for winter time too.
    """
    names = available_timezones() - {"Factory", "localtime"}
    spoken = {str(moment.tzname()) for name in names for moment in _seasons(ZoneInfo(name))}
    vague = frozenset({word.casefold() for word in (*spoken, "MET") if word.isalpha()} - _UNIVERSAL)
    ordered = sorted(names, key=lambda name: (-len(name), name))
    return {name.casefold(): name for name in ordered if name.casefold() not in vague}, vague


def _unsettled(words: str, origin: str) -> InputError:
    return InputError(
        f"The times in {origin} are in '{words.strip()}', which does not settle the offset from "
        f"UTC. {_FIX}"
    )
