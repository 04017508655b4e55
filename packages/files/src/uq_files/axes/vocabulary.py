"""What the names of axes, vectors and columns say about their roles."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from uq_core.data.geometry import EAST, NORTH, Quantity
from uq_core.io import units_of
from uq_readers import TIME_NAME

if TYPE_CHECKING:  # predicting from a table needs no xarray
    import xarray as xr

FILE_AXIS = "file"
UNNAMED = re.compile(r"(phony_)?dim_?\d+")
TIME_AXIS = re.compile(
    TIME_NAME.pattern + r"|(?i:t.?coord\w*|(date|datetime|timestamp|year|month|day|hour|frame)s?)"
)
CHANNEL_NAME = re.compile(r"(?i)(channel|component|variable|feature|parameter|sensor|station)s?")
# Rank in a grid's order of axes: the last runs across a map, and the one before it upward.
_SPACE_RANKS = {
    re.compile(r"(?i)x|xx|x.?(coord\w*|grid)|r?lon(gitude)?s?|points.?0"): 2,
    re.compile(r"(?i)y|yy|y.?(coord\w*|grid)|r?lat(itude)?s?|points.?1"): 1,
    re.compile(r"(?i)z|zz|z.?(coord\w*|grid)|depth|height|lev(el)?|points.?2"): 0,
}


def dims(array: xr.DataArray) -> list[str]:
    return list(map(str, array.dims))


def leaf(name: object) -> str:
    return str(name).rpartition("/")[2]


def quantity(array: xr.DataArray) -> Quantity:
    return Quantity(leaf(array.name), units_of(array))


def space_rank(name: str) -> int | None:
    return next((rank for words, rank in _SPACE_RANKS.items() if words.fullmatch(name)), None)


def is_latitude(axis: Quantity) -> bool:
    return axis.standard_units == NORTH


def is_longitude(axis: Quantity) -> bool:
    return axis.standard_units == EAST


def is_time(array: xr.DataArray, dim: str) -> bool:
    named = bool(TIME_AXIS.fullmatch(dim))
    if named or dim not in array.coords:
        return named
    ticks = array.coords.variables[dim]
    return " since " in units_of(ticks) or ticks.attrs.get("axis") == "T" or ticks.dtype.kind == "M"


def listing(names: Iterable[object], most: int = 20) -> str:
    words = list(map(str, names))
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more if words else "none"


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts run2 before run10."""
    return [(int(n), "") if n else (-1, word) for n, word in re.findall(r"(\d+)|(\D+)", text)]
