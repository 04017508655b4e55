"""Timestamps in any common spelling, with no silent guess between day and month."""

import re
from datetime import tzinfo
from functools import partial

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_readers.names import split_units
from uq_readers.times.parts import day_of, time_of_day, time_parts
from uq_readers.times.zones import LocalDays, as_utc, in_zone, stated_zone, zone_in, zone_in_titles

DATE = re.compile(
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{4}-\d\d$|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}"
    r"|\d{1,2}[- ]?[A-Za-z]{3,9}\.?[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
)
CLOCK = re.compile(r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?")
_ZONED_CLOCK = re.compile(CLOCK.pattern + r" ?(?:[A-Z][\w/]*)?(?:[-+]\d\d?(?::?\d\d)?)?")
_TIME_NAME = re.compile(r"date|time|day|month|date.?time|timestamp", re.IGNORECASE)
_COMPACT = re.compile(r"(19|20)\d{6}(T?\d{4}(\d\d)?Z?)?")
# The offset that ends a time of day. In `GMT+1` the name is dropped, or pandas would turn the sign.
_STATED_ZONE = re.compile(
    r"(?i)(\d:\d\d(?::[\d.,]+)?(?: ?[AP]M)?|T\d{2,6}) *"
    r"(?:Z|UTC|GMT|(?:UTC|GMT)? ?([-+])(\d\d?)(?::?(\d\d))?)$"
)
_NAMED_ZONE = re.compile(r"(?i)\d:\d\d[\d:.,+-]*+(?: ?[AP]\.?M\.?)?+ *+[\[(]?[a-z]")
_ZONE_NAME = re.compile(r"(?i:time.?zone|utc.?offset)|tz")
_to_utc = partial(pd.to_datetime, utc=True, errors="coerce")
_FIX = "Write dates as 2024-01-31 or 2024-01-31 23:00."

# Times; the seconds by which each is ahead of UTC, or NaN where it does not say; the names of their
# columns; and the table without its columns of text times.
_Stamps = tuple[pd.DatetimeIndex, Array, str, pd.DataFrame]


def index_by_time(
    table: pd.DataFrame, origin: str, zone: tzinfo | None = None, titles: str = ""
) -> pd.DataFrame:
    """Move a table's timestamps, if it has any, to its index, in UTC without a zone.

    Args:
        zone: that of times which state none, and whose column names none.
        titles: the lines above the table, which may name that zone.
    """
    table = _without_index(table)
    if isinstance(table.index.name, LocalDays):
        return table
    if isinstance(table.index, pd.DatetimeIndex):
        times = table.index
        label = str(times.name or "")
        ahead = _ahead_of_utc(times)
    elif found := _stamps(table, origin):
        times, ahead, label, table = found
    else:
        return table
    local = times.tz_localize(None)
    if local.hasnans:
        raise InputError(
            f"Data row {local.isna().argmax() + 1} of {origin} has no date. Date it, or delete it."
        )
    stated, table = _without_zone_column(table)
    if (unstated := np.isnan(ahead)).any():
        named = zone_in(label, origin) or zone
        for name in [""] if named else np.unique(stated[unstated]).tolist():
            rows = unstated if named else unstated & (stated == name)
            own = named or (stated_zone(name, origin) if name else zone_in_titles(titles, origin))
            ahead[rows] = 0 if own is None else _ahead_of_utc(in_zone(local[rows], own, origin))
    return table.set_axis(as_utc(local, ahead))


def _ahead_of_utc(times: pd.DatetimeIndex) -> Array:
    """Each time's offset in seconds, or NaN where they have no zone."""
    if times.tz is None:
        return np.full(len(times), np.nan)
    return np.array((times.tz_localize(None) - times.tz_convert(None)).total_seconds())


def _without_zone_column(table: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
    """Each row's zone, or no text. Its column goes, so that it is applied only once."""
    for at, label in enumerate(table.columns):
        if _ZONE_NAME.fullmatch(str(label)):
            column = table.iloc[:, at]
            if column.dtype.kind in "iuf":
                if label == "tz":  # such as a torque about z
                    continue
                column = column.map("{:+g}".format, na_action="ignore")
            names = column.astype("string").fillna("").str.strip().to_numpy(str)
            return names, table.iloc[:, np.arange(table.shape[1]) != at]
    return np.full(len(table), ""), table


def _without_index(table: pd.DataFrame) -> pd.DataFrame:
    """An index of dates stays. Any other that says something becomes a column."""
    index = table.index
    if isinstance(index, pd.PeriodIndex | pd.DatetimeIndex):
        return table if index.dtype.kind == "M" else table.to_timestamp()
    if isinstance(index, pd.TimedeltaIndex):
        index = index.total_seconds().rename("time [s]")
    elif index.name is None and (
        index.dtype.kind == "f" or any(DATE.match(str(x)) for x in index[:1])
    ):
        index = index.rename("time")
    labels = set(index.names) - {None}
    return table.set_axis(index).reset_index(drop=not labels or bool(labels & set(table.columns)))


def _stamps(table: pd.DataFrame, origin: str) -> _Stamps | None:
    firsts = [_first(column) for _, column in table.items()]
    names = [split_units(label)[0] for label in table.columns]
    parts = {part: table.iloc[:, at] for part, at in time_parts(table).items()}
    named = [bool(_TIME_NAME.fullmatch(name)) for name in names]
    dates = [
        at for at, x in enumerate(firsts) if DATE.match(x) or (named[at] and _COMPACT.fullmatch(x))
    ]
    clocks = [at for at, first in enumerate(firsts) if _ZONED_CLOCK.fullmatch(first)][:1]
    used = sorted(dates, key=lambda at: not named[at])[:1]
    if not used and "year" not in parts:
        return None
    stamps = table.iloc[:, used[0]] if used else day_of(parts)
    if stamps.dtype.kind != "M" or clocks:
        text = stamps.astype("string").str.strip()
        if clocks and not text.str.contains(":").any():
            text = text + " " + table.iloc[:, clocks[0]].astype("string")
            used += clocks
        text, ahead = _without_offsets(text, origin)
        stamps = _parse(text, origin)
    else:
        ahead = _ahead_of_utc(pd.DatetimeIndex(stamps))
    stamps = stamps.dt.tz_localize(None)
    if "h" in parts and (stamps == stamps.dt.normalize()).all():
        stamps += time_of_day(parts)
    label = " ".join(map(str, [*table.columns[used], *(part.name for part in parts.values())]))
    rest = table.iloc[:, [at for at in range(len(names)) if at not in used]]
    return pd.DatetimeIndex(stamps), ahead, label, rest


def _without_offsets(text: pd.Series, origin: str) -> tuple[pd.Series, Array]:
    """The local times, and their offsets in seconds. A zone's name within a cell is refused."""
    if not text.str.contains(r"(?i)[a-z\])]$|[:T]\d\d.*[-+]").any():
        return text, np.full(len(text), np.nan)
    # A long record has few distinct ends, and only those need a close look.
    codes, ends = pd.factorize(text.fillna("").str.replace(r"^[^ T]*", "", regex=True))
    clocks, ahead = zip(*(_split_offset(end, origin) for end in ends), strict=True)
    starts = text.str.replace(r"[ T].*", "", regex=True)
    return starts + pd.array(clocks, "string")[codes], np.array(ahead)[codes]


def _split_offset(text: str, origin: str) -> tuple[str, float]:
    seconds = np.nan
    if found := _STATED_ZONE.search(text):
        sign = -1 if found[2] == "-" else 1
        seconds = sign * (3600.0 * int(found[3] or 0) + 60 * int(found[4] or 0))
        text = text[: found.end(1)]
    if _NAMED_ZONE.search(text):
        raise InputError(
            f"In {origin}, '{text.strip()[:60]}' names a zone after its time. Give an offset "
            "there, as in 2024-01-31 23:00+01:00, or name the column like `time [Europe/Berlin]`."
        )
    return text, seconds


def _first(column: pd.Series) -> str:
    filled = column.notna().to_numpy()
    return str(column.iloc[filled.argmax()]).strip() if filled.any() else ""


def _parse(text: pd.Series, origin: str) -> pd.Series:
    if _COMPACT.fullmatch(_first(text)):
        text = text.str.replace(r"^(\d{8})(\d)", r"\1T\2", regex=True)
    readings = [_to_utc(text, format="ISO8601")]
    if readings[0].count() < text.count():
        day, clock = (part for _, part in text.str.extract(r"^(.*?)(?:[ ,T]+(\d+:.*))?$").items())
        hours = _to_utc("2000-01-01 " + clock.fillna("0:00"), format="mixed")
        readings = [days + (hours - pd.Timestamp("2000", tz="UTC")) for days in _days(day)]
    whole = [stamps for stamps in readings if stamps.count() == text.count()]
    if not whole:
        raise InputError(
            f"In {origin}, '{_first(text[max(readings, key=pd.Series.count).isna()])[:60]}' stands "
            "where a date like those of the other rows should. Delete that row if it is not data. "
            f"{_FIX}"
        )
    # Days that are taken for years spread a record over hundreds of times its span.
    spans = [stamps.max() - stamps.min() for stamps in whole]
    likely = [stamps for stamps, span in zip(whole, spans, strict=True) if span / 100 <= min(spans)]
    year_last = [stamps for stamps in likely if all(stamps is not other for other in readings[2:])]
    likely = year_last or likely
    if not likely[0].equals(likely[-1]):
        raise InputError(
            f"In {origin}, dates such as '{_first(text)}' may have the day or the month first. "
            f"{_FIX}"
        )
    return likely[0]


def _days(text: pd.Series) -> list[pd.Series]:
    """Each way to read the dates: day first, month first, and a year of two digits first."""
    first = re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d\d|\d{4})", _first(text))
    if first is None:
        return [_to_utc(text.where(text.str.fullmatch(DATE.pattern).fillna(False)), format="mixed")]
    mark = first[1]
    orders = ["dmY", "dmY" if mark == "." else "mdY"]  # with dots, the month is never first
    orders = [*(order.lower() for order in orders), "ymd"] if len(first[2]) == 2 else orders
    return [_to_utc(text, format=mark.join(f"%{part}" for part in order)) for order in orders]
