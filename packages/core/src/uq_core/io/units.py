"""Converting between units, as loggers and the CF conventions spell them."""

import re
from functools import cache, lru_cache
from typing import Any

import numpy as np

from uq_core.data.geometry import standard_spelling
from uq_core.errors import InputError

# From the spellings of loggers and of UDUNITS to those of pint.
_SPELLINGS = {
    r"(?i:(?:°|º|deg(?:rees?)?)[ _]?)?([CF])(?:elsius|ahrenheit)?$": r"deg\1",
    r"(?i)(?:cp(s)|cp(h)|(?:counts?|cts|c|imp)(?: per |/)(\w+))$": r"count/\1\2\3",
    r"(?i)cpm$": "count/min",
    r"mb$": "mbar",
    r"(?i:(?:°|deg(?:rees?)?)[ _]?)K(?:elvin)?$": "K",
}
# pint gives each of these one size, but trades, countries and calendars give it others. Before
# Btu, M is a thousand to some; and mt is a metric ton to most.
_AMBIGUOUS = re.compile(
    "(?:micro|milli|centi|deci|hecto|kilo|mega|giga|tera)?"
    "(?:barrel|ton|force_ton|hundredweight|gallon|quart|pint|cup|fluid_ounce|ounce"
    "|bushel|horsepower|month|year)|m(?:ega|illi)british_thermal_unit|millimetric_ton"
)
# Each direction's line, and which way it counts along it.
_BEARINGS = {
    "degrees_east": ("lon", 1),
    "degrees_west": ("lon", -1),
    "degrees_north": ("lat", 1),
    "degrees_south": ("lat", -1),
}


def convert(values: Any, declared: str, wanted: str, name: str, difference: bool = False) -> Any:
    """Convert the values of `name` between two units. Empty units stand for any.

    Args:
        difference: whether they are differences, such as errors, of which 1 K is 1 degC.
    """
    if not declared or not wanted or standard_spelling(declared) == standard_spelling(wanted):
        return values
    line = _line(standard_spelling(declared), standard_spelling(wanted))
    if isinstance(line, str):
        raise InputError(
            f"{name} is declared in '{declared}', which cannot be converted to '{wanted}'{line}. "
            f"Give it in {wanted}."
        )
    factor, shift = line
    return values * factor if difference else values * factor + shift


@lru_cache(maxsize=256)
def _line(declared: str, wanted: str) -> tuple[float, float] | str:
    """The factor and the shift, or why there are none. Only this loads pint, which takes 0.3 s."""
    (ours, way), (theirs, other_way) = (_BEARINGS.get(text, ("", 1)) for text in (declared, wanted))
    if ours and theirs and ours != theirs:
        return ""
    try:
        given = _parsed("degree" if ours else declared)
        needed = _parsed("degree" if theirs else wanted)
        with np.errstate(all="ignore"):
            shift, one, far = _registry().convert(np.array([0, 1, 2.0**20]), given, needed).tolist()
    except Exception:  # pint's parser meets odd text with every kind of exception
        return ""
    factor = (far - shift) / 2**20
    if not np.isfinite(factor) or not np.isclose(one, shift + factor, rtol=1e-6, atol=0):
        return ", since the scale is not linear"
    if _kind(given) != _kind(needed):
        return ""
    # A unit of doubtful size does no harm where it cancels, as from bbl/d to bbl/h.
    powers = [dict(_registry().Quantity(1, unit).unit_items()) for unit in (given, needed)]
    for unit in sorted({unit for unit, _ in powers[0].items() ^ powers[1].items()}):
        if _AMBIGUOUS.fullmatch(unit):
            return f", since there is more than one size of {unit.replace('_', ' ')}"
    return factor * way * other_way, shift


def _kind(unit: Any) -> tuple[bool, bool]:
    """To pint, a turn a second is 6.28 Hz and a sievert is a gray."""
    turning = "radian" in str(_registry().get_root_units(unit)[1])
    return turning, bool(re.search("sievert|rem", str(unit)))


def _parsed(text: str) -> Any:
    for pattern, spelling in _SPELLINGS.items():
        text = found.expand(spelling) if (found := re.match(pattern, text)) else text
    text = re.sub(r"\^|\*\*", "", text.replace("\u03bc", "u"))
    if len(text) > 60 or re.search(r"\d\d|\^|\* *\*", text):  # pint would work out any power
        raise ValueError(text)
    if re.fullmatch("[A-Za-z]{5,}", text) and text not in _registry():
        text = text.lower()  # CF takes whole words in any case, such as Meters or Kelvin
    return _registry().parse_units(re.sub(r"(?<=[A-Za-z])(-?\d)\b", r"**\1", text))


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
