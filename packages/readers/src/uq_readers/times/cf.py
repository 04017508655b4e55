"""The dates that a numeric axis of time stands for."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_readers.times.dates import stamps_in_numbers
from uq_readers.times.zones import in_zone, zone_in, zone_of_axis

_BY_MONTH = re.compile(r"(?i)(month|year)s? since +(\d{1,4})-(\d\d?)(?:-(\d\d?))?.*")
_REFERENCE = re.compile(r"(.* since +-?\d++(?:-\d++){0,2}+(?:[ T_]+\d[\d:.]*+)?+) *(\S.*)")


def is_snapshot(attributes: Mapping[Any, Any]) -> bool:
    """Whether a variable's `cell_methods` say that it holds instants, and not means over time."""
    methods = str(attributes.get("cell_methods"))
    return bool(re.search(r"(?i)\b\w*(time|t): *(\w+: *)*point", methods))


def cf_dates(ticks: Array, attributes: Mapping[Any, Any]) -> Array | None:
    """Dates in UTC, or None for plain numbers.

    A model calendar's days keep their names, and those such as 30 February become NaT.
    """
    stated = str(attributes.get("units", ""))
    units = found[1] if (found := _REFERENCE.fullmatch(stated.strip())) else stated
    dates = _local_dates(ticks, units, str(attributes.get("calendar", "standard")))
    if dates is None or _BY_MONTH.fullmatch(units):  # a month is the same in every zone
        return dates
    zone = reference_zone(stated) or zone_of_axis("time", attributes)
    if zone is None:
        return dates
    return in_zone(pd.DatetimeIndex(dates), zone, f"'{stated}'").tz_convert(None).to_numpy()


def reference_zone(units: str) -> tzinfo | None:
    """The zone that ends units such as `hours since 2024-01-31 00:00 -6:00`, if one does."""
    if (found := _REFERENCE.fullmatch(units.strip())) is None:
        return None
    text = re.sub(r"^(?=\d)", "+", re.sub(r"(?i)^(Z|UT)$", "UTC", found[2]))
    zone = zone_in(f"[{text}]", f"'{units}'")
    # CF has only numbers here. Libraries drop a name, or turn the sign of `UTC+1`.
    if zone is None or (text[0].isalpha() and zone.utcoffset(None) != timedelta(0)):
        raise InputError(
            f"The times in '{units}' do not state their offset from UTC as CF asks. Give it as a "
            "number, as in 'hours since 2024-01-31 00:00 +01:00'."
        )
    return zone


def _local_dates(ticks: Array, units: str, calendar: str) -> Array | None:
    if ticks.dtype.kind not in "iuf" or not ticks.size or not np.isfinite(ticks).all():
        return None
    if start := _BY_MONTH.fullmatch(units):  # whole months count, whatever their length
        months = ticks.astype(float) * (12 if start[1].lower() == "year" else 1) + 1e-4
        whole = np.floor(months) + 12 * (int(start[2]) - 1970) + int(start[3]) - 1
        if abs(whole).max() >= 1e5:
            return None
        days = np.minimum(np.floor(30 * (months % 1)) + int(start[4] or 1) - 1, 27)
        return (whole.astype("M8[M]") + days.astype("m8[D]")).astype("M8[us]")
    if " since " not in units:
        plain = re.fullmatch(r"(?i)|.*(%Y|yyyy).*|date", units)
        stamps = stamps_in_numbers(ticks.astype(np.float64)) if plain else None
        return stamps and stamps.local.to_numpy("M8[us]")
    import xarray as xr

    variable = xr.Variable("time", ticks, {"units": units, "calendar": calendar.lower()})
    with suppress(ValueError, OverflowError):
        coder = xr.coders.CFDatetimeCoder(use_cftime=False, time_unit="us")
        return coder.decode(variable).values.astype("M8[us]")
    with suppress(ValueError, OverflowError):
        return _on_real_calendar(xr.coders.CFDatetimeCoder(use_cftime=True).decode(variable).values)
    return None


def _on_real_calendar(dates: Array) -> Array | None:
    parts = [(d.year, d.month, d.day, d.hour * 3600 + d.minute * 60 + d.second) for d in dates]
    year, month, day, second = np.array(parts).T
    if not 1 <= year.min() <= year.max() <= 9999:
        return None
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = months + (day - 1).astype("m8[D]")
    last = months + 1 - np.timedelta64(1, "D")
    monthly = len(np.unique(months)) == len(months)
    days = np.where(days <= last, days, last if monthly else np.datetime64("NaT"))
    return (days + second.astype("m8[s]")).astype("M8[us]")
