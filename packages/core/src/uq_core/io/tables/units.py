"""Units that are declared beside a column's name."""

import re

from uq_core.errors import InputError

_DECLARED = re.compile(r"(.*?)\s*(?:\[([^\[]*)\]|\(([^(]*)\))")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
}
_COUNT_RATES = {"cps": "counts/s", "hz": "counts/s", "cpm": "counts/min", "cph": "counts/h"}
_COUNTS = ("counts", "count", "cts", "c", "imp", "1")


def split_units(label: object) -> tuple[str, str]:
    """Split `OULU [counts/min]` or `OULU (counts/min)` into a name and units."""
    text = str(label).strip()
    match = _DECLARED.fullmatch(text) if len(text) < 200 else None
    return (match[1], (match[2] or match[3] or "").strip()) if match and match[1] else (text, "")


def _as_rate(units: str) -> tuple[str, int] | None:
    units = _COUNT_RATES.get(units.lower(), units)
    amount, _, period = re.sub(r"(?i) per ", "/", units).replace(" ", "").rpartition("/")
    if period.lower() not in _SECONDS or not amount:
        return None
    return "counts" if amount.lower() in _COUNTS else amount, _SECONDS[period.lower()]


def seconds_in(units: str) -> float | None:
    """The length of a unit of time such as `min` or `days since 2000-01-01`, or None."""
    word = units.partition(" since ")[0].strip().lower()
    return {**_SECONDS, "ms": 1e-3}.get(word) or _SECONDS.get(word.removesuffix("s"))


def conversion(declared: str, wanted: str, name: str) -> float:
    """The factor from `declared` to `wanted`. Rates convert between periods; nothing else does."""
    micro = str.maketrans("\u00b5\u03bc", "uu")
    if not declared or not wanted or declared.translate(micro) == wanted.translate(micro):
        return 1.0
    given, needed = _as_rate(declared), _as_rate(wanted)
    if given is None or needed is None or given[0] != needed[0]:
        raise InputError(
            f"{name} is declared in '{declared}', which cannot be converted to '{wanted}'. "
            f"Give it in {wanted}."
        )
    return needed[1] / given[1]
