"""Times that a logger spreads over columns of numbers: year, month, day, hour and so on."""

import re

import pandas as pd

from uq_readers.names import split_units

# Each part's names, and the part that it needs. Alone, `min` or `mm` is a reading.
_PARTS = {
    "year": ("year|yyyy|yy|yr", ""),
    "month": ("month|mon?|mm", "year"),
    "day": ("day|dd|dy", "month"),
    "doy": ("doy|day.?of.?year", "year"),
    "h": ("hour|hh", ""),
    "min": ("minute|min|mi|mn|mm", "h"),
    "s": ("second|sec|ss", "min"),
}


def time_parts(table: pd.DataFrame) -> dict[str, int]:
    """The position of the column that holds each part."""
    found: dict[str, int] = {}
    names = [split_units(label)[0] for label in table.columns]
    for part, (pattern, needed) in _PARTS.items():
        if part == "h" and "day" in found:
            pattern += "|hr"
        for at in (at for at, name in enumerate(names) if re.fullmatch(pattern, name, re.I)):
            column = table.iloc[:, at]
            whole = column.dtype.kind in "iuf" and (part == "s" or not (column % 1).any())
            if whole and at not in found.values() and (not needed or needed in found):
                found.setdefault(part, at)
    if not {"month", "doy"} & set(found):
        found.pop("year", None)
    return found


def day_of(parts: dict[str, pd.Series]) -> pd.Series:
    """Years of two digits run from 1969 to 2068."""
    year = parts["year"].mask(parts["year"] < 100, 1969 + (parts["year"] - 69) % 100)
    day = {"year": year, "month": parts.get("month", 1), "day": parts.get("day", 1)}
    later = 0 if "month" in parts else parts["doy"] - 1
    return pd.to_datetime(pd.DataFrame(day), errors="coerce") + pd.to_timedelta(later, unit="D")


def time_of_day(parts: dict[str, pd.Series]) -> pd.Series:
    """An hour such as 1430 holds its minutes too."""
    hours = parts["h"] if parts["h"].max() <= 24 else parts["h"] // 100 + parts["h"] % 100 / 60
    seconds = 3600 * hours + 60 * parts.get("min", 0) + parts.get("s", 0)
    return pd.to_timedelta(seconds.round(6), unit="s")
