"""The columns that give a table's times, and those times as its index in UTC."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import partial

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_readers.tables.columns import (
    TIMELY,
    column_names,
    first_cell,
    is_text,
    named_like,
    numbers_of,
    positions_of,
)
from uq_readers.tables.order import is_like_a_clock
from uq_readers.tables.roles import Roles, codes_of
from uq_readers.tables.table import Table
from uq_readers.times import dates, zones

_ZONE_NAME = re.compile(r"(?i:time.?zone|utc.?offset)|tz(_cd)?")
_PLAIN_NAME = re.compile("(?i)(date)?.?(time)?(stamp)?|.*(utc|gmt)")
_MAYBE_HOUR = re.compile("(?i)hr|he|(.*[ _])?time|utc")  # HR may be a humidity, and `time` a count
_DATE_OR_CLOCK = re.compile(rf"{dates.DATE.pattern}|\d+:")
_DOTTED_CLOCK = re.compile(r"\d\d?\.\d\d\.\d\d")
# Each part's names, and the part that it needs. Alone, `min` or `mm` is a reading.
_PARTS = {
    "year": ("year|yyyy|yy|yr", ""),
    "month": ("month|mon?|mm", "year"),
    "day": ("day|dd|dy", "month"),
    "doy": ("doy|day.?of.?year|j(ulian.?)?day", "year"),
    "h": ("hour(.?ending)?|hh|hh?mm|hrmn|hora|heure|stunde", ""),
    "min": ("minute|min|mi|mn|mm", "h"),
    "s": ("second|sec|ss", "min"),
}
_ANY_PART = re.compile("|".join(["quarter|week", *(names for names, _ in _PARTS.values())]), re.I)


def index_by_time(table: pd.DataFrame, origin: str, zone: tzinfo | None = None) -> pd.DataFrame:
    """Move a table's timestamps, if it has any, to its index, in UTC without a zone.

    Args:
        zone: that of times which state none, and whose column names none.
    """
    read = Table(table, origin)
    with_times(read, zone=zone, gaps=False)
    return read.frame


def with_times(
    table: Table, taken: Collection[str] = (), zone: tzinfo | None = None, gaps: bool = True
) -> None:
    """Index the table by its times. With `gaps`, rows that a clock change leaves in doubt go."""
    table.frame = frame = _without_index(table.frame)
    if isinstance(frame.index.name, zones.LocalDays):  # it was read before
        table.frame = frame.tz_localize(None)
        return
    if isinstance(frame.index, pd.DatetimeIndex):
        stamps = dates.Stamps.of(frame.index)
        label = str(frame.index.name or "")
    elif found := _stamps(table, taken):
        stamps, used = found
        label = " ".join(map(str, frame.columns[used]))
        table.take_out([at for at in used if at not in positions_of(frame, taken)], "time")
        if len(used) > 1:  # a later log may be too short to show a column of hours
            table.settle(time=",".join(column_names(frame)[at] for at in used))
        table.settle(usual_format=stamps.order or table.options.usual_format)
    else:
        return
    zone = zones.stated_zone(table.options.zone, "zone") if table.options.zone else zone
    local, ahead, _ = stamps
    if local.hasnans:
        row = local.isna().argmax() + 1
        raise InputError(f"Data row {row} of {table.origin} has no date. Date it, or delete it.")
    unstated = np.isnan(ahead)
    zoned = [(own, rows) for own, rows in _zones(table, unstated, label, zone) if own]
    if zoned or not unstated.all():
        _index_in_utc(table, local, np.where(unstated, 0, ahead), zoned, gaps)
    else:
        table.frame = table.frame.set_axis(local.rename(None))


def _index_in_utc(
    table: Table,
    local: pd.DatetimeIndex,
    ahead: Array,
    zoned: list[tuple[tzinfo, Array]],
    gaps: bool,
) -> None:
    for zone, rows in zoned:
        owners = partial(_owners, table, local, rows) if gaps else None
        ahead[rows] = zones.ahead_of_utc(zones.in_zone(local[rows], zone, table.origin, owners))
    if (unsettled := np.isnan(ahead)).any():
        table.notes.append(
            f"The clocks repeat {local[unsettled][0]}, and the order of the rows does not say "
            f"which is meant, so {unsettled.sum()} rows of {table.name} count as gaps."
        )
        table.frame = table.frame[~unsettled]
        local = local[~unsettled]
        ahead = ahead[~unsettled]
    table.frame = table.frame.set_axis(zones.as_utc(local, ahead))


def _zones(
    table: Table, unstated: Array, label: str, zone: tzinfo | None
) -> Iterator[tuple[tzinfo | None, Array]]:
    """Yield each zone, with those of its rows whose times state no offset."""
    names = None
    for at in named_like(table.frame, _ZONE_NAME):
        column = table.frame.iloc[:, at]
        numeric = column.dtype.kind in "iuf"
        if not (numeric and column.name == "tz"):
            names = column.map("{:+g}".format, na_action="ignore") if numeric else column
            table.take_out([at], "zone")
            break
    if not unstated.any():
        return
    if named := _or_stated(zones.zone_in, label, table.origin, zone):
        yield named, unstated
        return
    codes = np.zeros(1, int)
    distinct = [""]
    if names is not None:
        codes, distinct = pd.factorize(names.astype("string").fillna("").str.strip())
    for code, name in enumerate(distinct):
        if (rows := unstated & (codes == code)).any():
            find = zones.stated_zone if name else zones.zone_in_titles
            yield _or_stated(find, name or table.titles, table.origin, zone) or zone, rows


def _or_stated(
    find: Callable[[str, str], tzinfo | None], words: str, origin: str, stated: tzinfo | None
) -> tzinfo | None:
    """The user's zone settles words such as `EST` and `local time`."""
    try:
        return find(words, origin)
    except InputError:
        if stated is None:
            raise
        return stated


def _owners(table: Table, local: pd.DatetimeIndex, rows: Array) -> Array:
    roles = Roles(table.frame.set_axis(local), table.options, samples="")
    keys = [table.frame.iloc[:, at] for at in roles.station + roles.samples]
    return codes_of(keys or [np.zeros(len(local))])[rows]


def _without_index(table: pd.DataFrame) -> pd.DataFrame:
    """An index of dates stays. Any other that says something becomes a column."""
    index = table.index
    if isinstance(index, pd.PeriodIndex | pd.DatetimeIndex):
        return table if index.dtype.kind == "M" else table.to_timestamp()
    dated = any(dates.DATE.match(str(label)) for label in index[:1])
    if isinstance(index, pd.TimedeltaIndex):
        index = index.total_seconds().rename("time [s]")
    elif index.name is None and (index.dtype.kind == "f" or dated):
        index = index.rename("time")
    labels = set(index.names) - {None}
    return table.set_axis(index).reset_index(drop=not labels or bool(labels & set(table.columns)))


def _stamps(table: Table, taken: Collection[str]) -> tuple[dates.Stamps, list[int]] | None:
    """The times in a column of dates or in their parts, with a clock if those are midnights."""
    frame = table.frame
    stated = positions_of(frame, table.options.time.split(","))
    timely = stated + named_like(frame, TIMELY)
    firsts = [first_cell(column) for _, column in frame.items()]
    matched = [at for at, first in enumerate(firsts) if dates.CLOCK.fullmatch(first)]
    clocks = [at for at in matched if ":" in firsts[at]]
    parts = _parts(frame)
    candidates = [at for at in stated if at not in (*clocks, *parts.values())]
    candidates = candidates or _likeliest(frame, firsts, timely, taken)
    found = ((_dates_in(table, at, firsts[at], at in timely), [at]) for at in candidates)
    stamps, used = next((pair for pair in found if pair[0]), (None, []))
    if len(stated) > 1:
        loose = [at for at in stated if at not in (*used, *clocks, *parts.values())]
        parts |= _next_parts(table, loose, parts, dated=bool(stamps) or "doy" in parts)
    in_parts = {"month", "doy"} & set(parts) and set(stated) <= {*parts.values(), *clocks}
    if not (stamps or in_parts):
        return None
    numbers = {part: pd.Series(numbers_of(frame.iloc[:, at], part)) for part, at in parts.items()}
    local, ahead, order = stamps or dates.Stamps.of(_day_of(numbers))
    asked = set(positions_of(frame, taken)) - set(stated)
    for part in ("s", "min", "h"):
        # An input is part of the time only if the rows would otherwise share theirs.
        if parts.get(part) in asked:
            others = {name: own for name, own in numbers.items() if name != part}
            if (local + pd.to_timedelta(_time_of_day(others), "s")).is_unique:
                del parts[part], numbers[part]
    if local.is_normalized:
        clocks += [at for at in timely if at not in used and _DOTTED_CLOCK.fullmatch(firsts[at])]
        clocks.sort(key=lambda at: (at not in stated, at < min(used, default=0)))
        if clocks:
            seconds, ahead = dates.clock_times(frame.iloc[:, clocks[0]], table.origin)
            used.append(clocks[0])
        else:
            seconds = _time_of_day(numbers)
        local += pd.to_timedelta(np.round(seconds, 6), "s")
    return dates.Stamps(local, ahead, order), [*used, *parts.values()]


def _likeliest(
    frame: pd.DataFrame, firsts: list[str], timely: list[int], taken: Collection[str]
) -> list[int]:
    """The columns that may hold dates: those that start with one, then by their names."""
    plain = named_like(frame, _PLAIN_NAME)
    readings = positions_of(frame, taken)
    dated = [at for at, first in enumerate(firsts) if dates.DATE.match(first)]
    free = (at for at in range(len(firsts)) if at in dated or at not in readings)
    return sorted(free, key=lambda at: (at not in dated, at not in timely, at not in plain))


def _dates_in(table: Table, at: int, first: str, timely: bool) -> dates.Stamps | None:
    """Numbers are dates if their column is named so, or if many all have a date's digits."""
    column = table.frame.iloc[:, at]
    form = table.options.date_format
    if column.dtype.kind == "M":
        return dates.Stamps.of(column)
    if "%" in form and (timely or is_text(column)):
        with suppress(ValueError, re.error):
            datetime.strptime(first, form)
            return dates.stamps_in_text(column.astype("string"), table.options, table.origin)
    if dates.DATE.match(first):
        return dates.stamps_in_text(column, table.options, table.origin)
    if column.dtype.kind not in "iuf" or form == "number" or not first or np.isinf(column).any():
        return None
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if timely and (form or is_like_a_clock(numbers)):
        return dates.stamps_in_numbers(numbers, form)
    if timely or (re.fullmatch(r"\d{8,14}", first) and column.nunique() >= 10):
        times = dates.stamps_in_digits(numbers)
        return None if times is None else dates.Stamps.of(times)
    return None


def _parts(table: pd.DataFrame) -> dict[str, int]:
    """The position of the column that holds each part of a time."""
    found: dict[str, int] = {}
    for part, (pattern, needed) in _PARTS.items():
        unsure = named_like(table, _MAYBE_HOUR) if part == "h" else []
        named = named_like(table, re.compile(pattern, re.I)) + unsure
        for at in (at for at in named if not _DATE_OR_CLOCK.match(first_cell(table.iloc[:, at]))):
            numbers = pd.to_numeric(table.iloc[:, at], errors="coerce").astype(float)
            whole = numbers.abs().max() < 1e5 and (part == "s" or not (numbers % 1).any())
            free = at not in found.values() and (not needed or needed in found)
            if (
                whole
                and free
                and (at not in unsure or "day" in found or _runs_through_a_day(numbers))
            ):
                found.setdefault(part, at)
    if not {"month", "doy"} & set(found):
        found.pop("year", None)
    return found


def _next_parts(
    table: Table, loose: list[int], known: Collection[str], dated: bool
) -> dict[str, int]:
    """Stated columns under other names are the parts that are still lacking, in their order."""
    lacking = ["h", "min", "s"] if dated else ["year", "month", "day", "h", "min", "s"]
    parts = dict(zip([part for part in lacking if part not in known], loose, strict=False))
    for part, at in parts.items():
        name = column_names(table.frame)[at]
        if _ANY_PART.fullmatch(name) and not re.fullmatch(_PARTS[part][0], name, re.I):
            raise InputError(
                f"time is {table.options.time}, but {name} cannot stand for the {part}. Name a "
                "date or its year, month and day, and then the clock. Or keep the rows of "
                f"{table.origin} in their order, with --set time=row."
            )
    return parts


def _runs_through_a_day(numbers: pd.Series) -> bool:
    """Whether they are evenly spaced hours such as 0 to 23, or times such as 0030 to 2400."""
    distinct = np.unique(numbers)
    minutes = 60 * distinct if distinct[-1] <= 24 else distinct - 40 * (distinct // 100)
    steps = set(np.diff(minutes))
    return len(steps) == 1 and len(distinct) * steps.pop() == 1440 and len(numbers) > len(distinct)


def _day_of(parts: dict[str, pd.Series]) -> pd.Series:
    """Years of two digits run from 1969 to 2068."""
    year = parts["year"].mask(parts["year"] < 100, 1969 + (parts["year"] - 69) % 100)
    day = {"year": year, "month": parts.get("month", 1), "day": parts.get("day", 1)}
    later = 0 if "month" in parts else parts["doy"] - 1
    return pd.to_datetime(pd.DataFrame(day), errors="coerce") + pd.to_timedelta(later, unit="D")


def _time_of_day(parts: dict[str, pd.Series]) -> Array:
    """In seconds. An hour such as 1430 holds its minutes too."""
    hours = parts.get("h", pd.Series([0]))
    hours = hours if hours.max() <= 24 else hours // 100 + hours % 100 / 60
    return np.squeeze(np.asarray(3600 * hours + 60 * parts.get("min", 0) + parts.get("s", 0)))
