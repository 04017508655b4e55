"""Timestamps in any common spelling, with no silent guess between day and month."""

import re
from datetime import timedelta, timezone

import pandas as pd

from uq_core.errors import InputError
from uq_core.io.tables.time_parts import day_of, time_of_day, time_parts
from uq_core.io.tables.units import split_units

DATE = re.compile(
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{4}-\d\d$|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}"
    r"|\d{1,2}[- ]?[A-Za-z]{3,9}\.?[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
)
CLOCK = re.compile(r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?")
_TIME_NAME = re.compile(r"date|time|day|month|date.?time|timestamp", re.IGNORECASE)
_COMPACT = re.compile(r"(19|20)\d{6}(T?\d{4}(\d\d)?Z?)?")
_OFFSET = re.compile(r"(?:UTC|GMT|[\[(]) ?([-+])([01]?\d)(?::?([0-5]\d))?")
_STATED_ZONE = r"\d:\d\d(?::[\d.]+)?\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
_FIX = "Write dates as 2024-01-31 or 2024-01-31 23:00."


def index_by_time(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Move a table's timestamps, if it has any, to its index, in UTC without a zone."""
    table = _without_index(table)
    if isinstance(table.index, pd.DatetimeIndex):
        stamps = table.index.to_series()
    else:
        stamps, label, table = _stamps(table, origin)
        if stamps is None:
            return table
        stamps = _in_zone(stamps, label, origin) if stamps.dt.tz is None else stamps
    if stamps.isna().any():
        raise InputError(
            f"Data row {stamps.isna().argmax() + 1} of {origin} has no date. Date it, or delete it."
        )
    return table.set_axis(pd.DatetimeIndex(pd.to_datetime(stamps, utc=True)).tz_localize(None))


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


def _stamps(table: pd.DataFrame, origin: str) -> tuple[pd.Series | None, str, pd.DataFrame]:
    """The times, the names of their columns, and the table without its columns of text times."""
    firsts = [_first(column) for _, column in table.items()]
    names = [split_units(label)[0] for label in table.columns]
    parts = {part: table.iloc[:, at] for part, at in time_parts(table).items()}
    named = [bool(_TIME_NAME.fullmatch(name)) for name in names]
    dates = [
        at for at, x in enumerate(firsts) if DATE.match(x) or (named[at] and _COMPACT.fullmatch(x))
    ]
    clocks = [at for at, first in enumerate(firsts) if CLOCK.fullmatch(first)][:1]
    used = sorted(dates, key=lambda at: not named[at])[:1]
    if used:
        stamps = table.iloc[:, used[0]]
    elif "year" in parts:
        stamps = day_of(parts)
    else:
        return None, "", table
    text = stamps.astype("string").str.strip() if stamps.dtype.kind != "M" or clocks else None
    if text is not None:
        if clocks and not text.str.contains(":").any():
            text, used = text + " " + table.iloc[:, clocks[0]].astype("string"), used + clocks
        stamps = _parse(text, origin)
        stamps = stamps if text.str.contains(_STATED_ZONE).any() else stamps.dt.tz_localize(None)
    if "h" in parts and (stamps == stamps.dt.normalize()).all():
        stamps += time_of_day(parts)
    label = " ".join(
        str(name) for name in (*table.columns[used], getattr(parts.get("h"), "name", ""))
    )
    return stamps, label, table.iloc[:, [at for at in range(len(names)) if at not in used]]


def _in_zone(stamps: pd.Series, label: str, origin: str) -> pd.Series:
    """Apply a zone from the column's name, as in `time [Europe/Berlin]` or `Date, GMT-05:00`."""
    if offset := _OFFSET.search(label):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return stamps.dt.tz_localize(timezone(span if offset[1] == "+" else -span))
    if zone := re.search(r"(A[a-z]{3,9}|Europe|Indian|Pacific|US|Etc)(/[A-Z][\w+-]+)+", label):
        try:
            return stamps.dt.tz_localize(zone[0], ambiguous="infer")
        except Exception as error:  # the class depends on the version of pandas
            raise InputError(
                f"The times in {origin} cannot be read in the zone {zone[0]}: {error}. Give them "
                "in UTC, or with offsets, as in 2024-01-31 23:00+01:00."
            ) from None
    if zone := re.search(
        r"(?<=[\[(])([A-Z]{2,4}(?<!GM)T\b|MES?Z|(?i:local))|(?<=[ _])([CEW]ES?|[ECMPBIJ][SD])T\b",
        label,
    ):
        raise InputError(
            f"The times in {origin} are in '{zone[0]}', which does not settle the offset from UTC. "
            "Name the column like `time [Europe/Berlin]` or `time [UTC+1]`."
        )
    return stamps


def _first(column: pd.Series) -> str:
    filled = column.notna().to_numpy()
    return str(column.iloc[filled.argmax()]).strip() if filled.any() else ""


def _parse(text: pd.Series, origin: str) -> pd.Series:
    if _COMPACT.fullmatch(_first(text)):
        text = text.str.replace(r"^(\d{8})(\d)", r"\1T\2", regex=True)
    readings = [pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")]
    if readings[0].count() < text.count():
        day, clock = (part for _, part in text.str.extract(r"^(.*?)(?:[ ,T]+(\d+:.*))?$").items())
        hours = pd.to_datetime(
            "2000-01-01 " + clock.fillna("0:00"), format="mixed", utc=True, errors="coerce"
        )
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
    likely = [
        stamps for stamps in likely if all(stamps is not other for other in readings[2:])
    ] or likely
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
        known = text.where(text.str.fullmatch(DATE.pattern).fillna(False))
        return [pd.to_datetime(known, format="mixed", utc=True, errors="coerce")]
    mark, short = first[1], len(first[2]) == 2
    orders = ["dmY", "dmY" if mark == "." else "mdY"]  # with dots, the month is never first
    orders = [*(order.lower() for order in orders), "ymd"] if short else orders
    forms = [mark.join(f"%{part}" for part in order) for order in orders]
    return [pd.to_datetime(text, format=form, utc=True, errors="coerce") for form in forms]
