"""Timestamps in any common spelling, with no silent guess between day and month."""

import re
import warnings
from datetime import timedelta, timezone

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from uq_core.errors import InputError
from uq_core.io.tables.units import split_units

DATE = re.compile(
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{4}-\d\d$|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}"
    r"|\d{1,2}[- ][A-Za-z]{3,9}\.?[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
)
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?"
_TIME_NAME = re.compile(r"date|time|day|date.?time|timestamp", re.IGNORECASE)
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+])([01]?\d)(?::?([0-5]\d))?")
_STATED_ZONE = r"\d:\d\d(?::[\d.]+)?\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
_FIX = "Write dates as 2024-01-31 or 2024-01-31 23:00."


def index_by_time(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Move a table's timestamps, if it has any, to its index, in UTC without a zone."""
    if isinstance(table.index, pd.PeriodIndex):
        table = table.to_timestamp()
    if len(table) and table.index.dtype.kind == "O" and DATE.match(str(table.index[0])):
        table = table.reset_index(allow_duplicates=True)
    if isinstance(table.index, pd.TimedeltaIndex):
        table = table.set_axis(table.index.total_seconds().rename("time [s]"))
    if table.index.dtype.kind == "f" and table.index.name is None:  # row numbers are integers
        table = table.rename_axis("time")
    labels = set(table.index.names) - {None}
    if labels and not labels & set(table.columns) and table.index.dtype.kind != "M":
        table = table.reset_index()
    if isinstance(table.index, pd.DatetimeIndex):
        stamps = table.index.to_series()
    else:
        position = _time_column(table)
        if position is None:
            return table
        stamps = table.iloc[:, position]
        others = [at for at in range(table.shape[1]) if at != position]
        if not pd.api.types.is_datetime64_any_dtype(stamps):
            clocks = [at for at in others if _is_clock(table.iloc[:, at])]
            text = stamps.astype("string").str.strip()
            if clocks and not text.str.contains(":").any():
                text = text + " " + table.iloc[:, clocks[0]].astype("string")
                others.remove(clocks[0])
            stamps = _parse(text, origin)
            if not text.str.contains(_STATED_ZONE).any():
                stamps = stamps.dt.tz_localize(None)
        if stamps.dt.tz is None:
            stamps = _in_zone(stamps, split_units(table.columns[position])[1], origin)
        table = table.iloc[:, others]
    if stamps.isna().any():
        raise InputError(f"{origin} has a row of values with no date. Date it, or delete it.")
    return table.set_axis(pd.DatetimeIndex(pd.to_datetime(stamps, utc=True)).tz_localize(None))


def _in_zone(stamps: pd.Series, zone: str, origin: str) -> pd.Series:
    """Apply a zone from the column's name, as in `time [Europe/Berlin]` or `time (UTC+1)`."""
    if offset := _OFFSET.fullmatch(zone):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return stamps.dt.tz_localize(timezone(span if offset[1] == "+" else -span))
    if re.fullmatch(r"[A-Z][a-z]+(/[A-Z][a-z][\w-]*)+", zone):
        try:
            return stamps.dt.tz_localize(zone, ambiguous="infer")
        except Exception as error:  # the class depends on the version of pandas
            raise InputError(
                f"The times in {origin} cannot be read in the zone {zone}: {error}. Give them in "
                "UTC, or with offsets, as in 2024-01-31 23:00+01:00."
            ) from None
    if zone != "GMT" and re.fullmatch(r"[A-Z]{2,4}T|ME[S]?Z|(?i:local.*)", zone):
        raise InputError(
            f"The times in {origin} are in '{zone}', which does not settle the offset from UTC. "
            "Name the column like `time [Europe/Berlin]` or `time [UTC+1]`."
        )
    return stamps


def _first(column: pd.Series) -> str:
    filled = column.dropna()
    return str(filled.iloc[0]).strip() if len(filled) else ""


def _is_clock(column: pd.Series) -> bool:
    return re.fullmatch(_CLOCK, _first(column)) is not None


def _time_column(table: pd.DataFrame) -> int | None:
    found = []
    for position, name in enumerate(table.columns):
        first = _first(table.iloc[:, position])
        named = _TIME_NAME.fullmatch(split_units(name)[0]) is not None
        if DATE.match(first) or (named and re.fullmatch(r"(19|20)\d{6}", first)):
            found.append((not named, position))
    return min(found)[1] if found else None


def _in_format(text: pd.Series, form: str) -> pd.Series:
    stamps = pd.to_datetime(text, format=form, utc=True, errors="coerce")
    day = re.sub(r"[ ,T]+%[HI].*", "", form)
    if day == form or stamps.count() == text.count():
        return stamps
    return stamps.fillna(pd.to_datetime(text, format=day, utc=True, errors="coerce"))


def _parse(text: pd.Series, origin: str) -> pd.Series:
    # Spreadsheets leave out the clock at midnight.
    first = _first(text[text.str.contains(":").fillna(False)]) or _first(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks on day-first dates; both orders are tried
        guesses = [guess_datetime_format(first, dayfirst=order) for order in (True, False)]
    if re.match(r"\d{4}", first):
        formats = ["ISO8601"]
    else:
        # Dates written with dots are always day first.
        dotted = re.match(r"\d+\.", first) is not None
        formats = [form for form in dict.fromkeys(guesses[: 1 if dotted else 2]) if form]
    readings = [_in_format(text, form) for form in formats]
    whole = [stamps for stamps in readings if stamps.count() == text.count()]
    if not whole:
        bad = text[max(readings, key=pd.Series.count).isna()] if readings else text
        raise InputError(
            f"In {origin}, '{_first(bad)[:60]}' stands where a date like those of the other rows "
            f"should. Delete that row if it is not data. {_FIX}"
        )
    if len(whole) == 2 and not whole[0].equals(whole[1]):
        raise InputError(
            f"In {origin}, dates such as '{first}' may have the day or the month first. {_FIX}"
        )
    return whole[0]
