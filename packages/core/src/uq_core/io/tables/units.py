"""Units that are declared beside a column's name."""

import re
from functools import cache, lru_cache
from typing import Any

from uq_core.data.layout import seconds_in as seconds_in
from uq_core.errors import InputError

_DECLARED = re.compile(r"(.*?)\s*(?:\[([^\[]*)\]|\(([^(]*)\))")
# From the spellings of loggers and of UDUNITS to those of pint.
_SPELLINGS = {
    r"(?i:(?:°|º|deg(?:rees?)?)[ _]?)?([CF])(?:elsius|ahrenheit)?$": r"deg\1",
    r"(?i)(?:cp(s)|cp(h)|(?:counts?|cts|c|imp)(?: per |/)(\w+))$": r"count/\1\2\3",
    r"(?i)cpm$": "count/min",
    r"mb$": "mbar",
}


def split_units(label: object) -> tuple[str, str]:
    """Split `OULU [counts/min]` or `OULU (counts/min)` into a name and units."""
    text = str(label).strip()
    match = _DECLARED.fullmatch(text) if len(text) < 200 else None
    return (match[1], (match[2] or match[3] or "").strip()) if match and match[1] else (text, "")


def convert(values: Any, declared: str, wanted: str, name: str) -> Any:
    """Convert the values of `name` between two units. Empty units stand for any."""
    if not declared or not wanted or declared == wanted:
        return values
    line = _line(declared, wanted)
    if line is None:
        raise InputError(
            f"{name} is declared in '{declared}', which cannot be converted to '{wanted}'. "
            f"Give it in {wanted}."
        )
    return values * line[0] + line[1]


@lru_cache(maxsize=256)
def _line(declared: str, wanted: str) -> tuple[float, float] | None:
    """The factor and the shift. pint takes 0.3 s to load, so only a conversion loads it."""
    try:
        given, needed = _parsed(declared), _parsed(wanted)
        shift, far = (_registry().convert(value, given, needed) for value in (0.0, 2.0**20))
    except Exception:  # pint's parser meets odd text with every kind of exception
        return None
    # To pint, a turn a second is 6.28 Hz and a sievert is a gray.
    kinds = [
        (
            "radian" in str(_registry().get_root_units(unit)[1]),
            bool(re.search("sievert|rem", str(unit))),
        )
        for unit in (given, needed)
    ]
    return ((far - shift) / 2**20, shift) if kinds[0] == kinds[1] else None


def _parsed(text: str) -> Any:
    for pattern, spelling in _SPELLINGS.items():
        text = found.expand(spelling) if (found := re.match(pattern, text)) else text
    text = re.sub(r"\^|\*\*", "", text.replace("\u03bc", "u"))
    if len(text) > 60 or re.search(r"\d\d|\^|\* *\*", text):  # pint would work out any power
        raise ValueError(text)
    return _registry().parse_units(re.sub(r"(?<=[A-Za-z])(-?\d)\b", r"**\1", text))


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
