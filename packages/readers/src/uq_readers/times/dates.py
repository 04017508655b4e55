"""Timestamps in any common spelling, with no silent guess between day and month."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError
from uq_readers.runs import factorized, repeats_of
from uq_readers.times.zones import ahead_of_utc

DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d$|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    r"|\d\d \d\d \d{4}(?= |$)|(?:19|20)\d{6}(?=[T _:]\d)"
    r"|\d\d?[- ]?[A-Za-z]{3,9}\.?[- ]?(?:\d{4}|\d\d)|[A-Za-z]{3,9}\.?[- ]\d\d?,?[- ]\d{4}"
)
CLOCK = re.compile(
    r"(?i)(\d\d?)(?:[:.]?([0-5]\d)(?:[:.]?([0-6]\d(?:[.,]\d+)?))?)? *(?:([AP])\.?M\.?)?"
    r" *(Z|UTC|GMT)? ?(?:([-+])(\d\d?)(?::?(\d\d))?)?"
)
# A date and its clock. Of an interval such as 2024-01-31/2024-02-01, the start counts.
_STAMP = re.compile(rf"\s*({DATE.pattern})(?::|[ ,T_]*)((?:[^/]+|/(?!\d{{4}}-))*)")
# With single spaces between the parts. Of those that could both fit, the likelier come first.
_ORDERS = ["%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"]
_PLAIN = ["%Y %m %d", "%Y%m%d", "%Y %m"]
_PLAIN += [f"%d %{m} %{y}" for m in "bB" for y in "Yy"] + ["%b %d %Y", "%B %d %Y"]
_UNIX_YEARS = 6e8, 4.2e9  # from 1989 to 2103, in seconds
_FIX = "State the format, as in --set 'date_format=%d/%m/%Y %H:%M', or write 2024-01-31 23:00."


class Stamps(NamedTuple):
    """Times as the clock on the wall showed them."""

    local: pd.DatetimeIndex
    ahead: Array  # of UTC, in seconds, and NaN where a time does not say
    order: str = ""  # of the day and the month, where there was a choice

    @classmethod
    def of(cls, times: object) -> "Stamps":
        index = pd.DatetimeIndex(times, copy=False)
        return cls(index if index.tz is None else index.tz_localize(None), ahead_of_utc(index))


def stamps_in_digits(numbers: Array) -> pd.DatetimeIndex | None:
    """Numbers such as 20000131 or 2000013123, if all are dates. Hour 24 ends its day."""
    digits = len(f"{np.floor(np.nanmax(numbers)):.0f}")
    century = 10.0 ** (digits - 2)
    within = 18 * century <= np.nanmin(numbers) and np.nanmax(numbers) < 22 * century
    if digits not in (6, 8, 10, 12, 14) or not within:
        return None
    codes, whole = pd.factorize(np.floor(numbers))
    days, clock = np.divmod(whole.astype(np.int64), 10 ** max(0, digits - 8))
    hours, rest = np.divmod(clock * 10 ** min(6, 14 - digits), 10_000)
    minutes, seconds = np.divmod(rest, 100)
    dates = pd.to_datetime(
        days.astype(str), format="%Y%m" if digits == 6 else "%Y%m%d", errors="coerce"
    )
    if dates.hasnans or hours.max() > 24 or max(minutes.max(), seconds.max()) > 59:
        return None
    times = dates.as_unit("us") + (3600 * hours + 60 * minutes + seconds).astype("m8[s]")
    fractions = np.round(np.nan_to_num(numbers) % 1 * 86400).astype("m8[s]")  # of a day, from CDO
    return _at(codes, times) + fractions


def stamps_in_numbers(numbers: Array, stated: str = "") -> Stamps | None:
    """Digits of a date, or Unix times in seconds or a thousandth of that, and so on."""
    if stated == "excel":
        return Stamps.of(pd.Timestamp("1899-12-30") + pd.to_timedelta(numbers, "D").round("ms"))
    if stated != "unix" and (times := stamps_in_digits(numbers)) is not None:
        return Stamps.of(times)
    least, most = (0, _UNIX_YEARS[1]) if stated == "unix" else _UNIX_YEARS
    for size in (1, 1e3, 1e6, 1e9):
        if least * size <= np.nanmin(numbers) and np.nanmax(numbers) < most * size:
            times = pd.DatetimeIndex(np.round(numbers * (1e6 / size)).astype("M8[us]"))
            return Stamps(times, np.zeros(len(times)))
    return None


def stamps_in_text(text: pd.Series, options: TableOptions, origin: str) -> Stamps:
    """Read each distinct text once. Empty cells give NaT."""
    if repeats := repeats_of(text):
        local, ahead, order = stamps_in_text(repeats.cells, options, origin)
        every = Stamps.of(repeats.spread(local.to_numpy()))._replace(order=order)
        return every if np.isnan(ahead).all() else every._replace(ahead=repeats.spread(ahead))
    for form in filter(None, [options.date_format, "ISO8601"]):
        with suppress(ValueError, re.error):
            pd.to_datetime(text[:10], format=form)  # which fails sooner than the whole would
            if (times := _parsed(text, form)).dtype.kind == "M":  # or else their offsets differ
                return Stamps.of(times)
    codes, distinct = pd.factorize(text)
    found = [(own := _STAMP.match(str(cell))) and own.groups() for cell in distinct.tolist()]
    if None in found:
        raise _not_a_date(distinct[found.index(None)], origin)
    parts = pd.DataFrame(found, columns=["day", "clock"], dtype=object)
    seconds, ahead = clock_times(parts.clock, origin)
    local, order = _on_days(parts.day, pd.to_timedelta(seconds.round(6), "s"), options, origin)
    return Stamps(_at(codes, local), ahead[codes], order)


def _parsed(text: pd.Series, form: str) -> pd.Series:
    if form == "ISO8601" and getattr(text.dtype, "storage", "") == "pyarrow":
        universal = text[:1].str.endswith("Z").any()
        with suppress(ValueError):  # it is ten times as fast, but keeps no offsets
            cells = text.astype("timestamp[us, UTC][pyarrow]") if universal else text
            times = cells.astype("timestamp[us][pyarrow]").astype("M8[us]")
            return times.dt.tz_localize("UTC") if universal else times
    return pd.to_datetime(text, format=form, cache=False)


def clock_times(text: pd.Series, origin: str) -> tuple[Array, Array]:
    """The seconds since midnight, and those by which each clock is ahead of UTC, or NaN."""
    codes, distinct = factorized(text)
    known = [_clock(str(own).strip(), origin) for own in distinct.tolist()]
    found = np.array([*known, (np.nan, np.nan)])  # a gap's code picks the last
    return found[codes, 0], found[codes, 1]


def _clock(text: str, origin: str) -> tuple[float, float]:
    found = CLOCK.fullmatch(text or "0")
    if found is None and re.search(r"(?i)\d:\d\d.*[a-z]{2}", text):
        raise InputError(
            f"In {origin}, '{text[:60]}' names a zone after its time. Give an offset there, as in "
            "2024-01-31 23:00+01:00, or name the column like `time [Europe/Berlin]`."
        )
    if found is None or int(found[1]) > 24:
        raise _not_a_date(text, origin)
    hour, minute, second, half, universal, sign, *offset = found.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half in "pP")
    seconds = 3600 * hours + 60 * int(minute) + float(second.replace(",", "."))
    ahead = (3600 * int(offset[0]) + 60 * int(offset[1])) * (-1 if sign == "-" else 1)
    return seconds, np.nan if universal == sign == "0" else ahead


def _on_days(
    text: pd.Series, clocks: pd.TimedeltaIndex, options: TableOptions, origin: str
) -> tuple[pd.DatetimeIndex, str]:
    """Of the orders that fit every date, take the stated one or the only one that is plausible."""
    codes, spelt = pd.factorize(text)
    parts = spelt.str.findall(r"\d+|[A-Za-z]+").str.join(" ")
    stated = " ".join(re.findall("%[dmyY]", options.date_format)[:3])
    orders = [stated] if stated in _ORDERS else _ORDERS
    readings = {
        form: pd.to_datetime(parts, format=form, errors="coerce") for form in orders + _PLAIN
    }
    whole = {form: days[codes] + clocks for form, days in readings.items() if not days.hasnans}
    if not whole:
        best = min(readings.values(), key=lambda days: days.isna().sum())
        raise _not_a_date(spelt[best.isna().argmax()], origin)
    # Days that are taken for years spread a record over hundreds of times its span.
    spans = {form: times.max() - times.min() for form, times in whole.items()}
    likely = [form for form in whole if spans[form] / 100 <= min(spans.values())]
    likely = [form for form in likely if _is_unbroken(whole[form])] or likely
    if (usual := options.usual_format) in whole:  # evidence against it makes a doubt
        likely = [usual] if usual in likely else [usual, *likely]
    likely = [form for form in likely if form != _ORDERS[-1]] or likely
    # With dots, the day comes first unless the dates themselves say otherwise.
    if "." not in spelt[0] and not whole[likely[0]].equals(whole[likely[-1]]):
        forms = (f"--set date_format={form.replace(' ', '/')}" for form in likely)
        raise InputError(
            f"In {origin}, dates such as '{spelt[0]}' may have the day or the month first. Say "
            f"which, with {' or '.join(forms)}, or write them like 2024-01-31."
        )
    return whole[likely[0]], likely[0] if len(likely) == 1 and likely[0] in _ORDERS else ""


def _is_unbroken(times: pd.DatetimeIndex) -> bool:
    """The wrong order turns each night into a gap of a month. A long weekend is no break."""
    gaps = np.diff(np.unique(times)) / np.timedelta64(1, "D")
    return len(gaps) == 0 or gaps.max() <= max(4, 1.5 * np.median(gaps))


def _at(codes: Array, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return times.take(codes, allow_fill=True, fill_value=pd.NaT)


def _not_a_date(text: object, origin: str) -> InputError:
    return InputError(
        f"In {origin}, '{str(text)[:60]}' stands where a time like those of the other rows should. "
        f"Delete that row if it is not data. {_FIX}"
    )
