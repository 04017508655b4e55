"""What the names of axes, vectors and columns say about their roles."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from uq_core.data.geometry import EAST, NORTH, Quantity
from uq_core.io import units_of
from uq_readers import TIME_NAME

if TYPE_CHECKING:  # predicting from a table needs no xarray
    import xarray as xr

FILE_AXIS = "file"
COLUMN = "uq_column"  # the attribute that holds a column's name, in which a slash parts no groups
UNNAMED = re.compile(r"(phony_)?dim_?\d+")
TIME_AXIS = re.compile(
    TIME_NAME.pattern + r"|(?i:t.?coord\w*|(date|datetime|timestamp|year|month|day|hour|frame)s?)"
)
CHANNEL_NAME = re.compile(r"(?i)(channel|component|variable|feature|parameter|sensor|station)s?")


def dims(array: xr.DataArray) -> list[str]:
    return list(map(str, array.dims))


def leaf(name: object) -> str:
    return str(name).rpartition("/")[2]


def quantity(array: xr.DataArray) -> Quantity:
    return Quantity(array.attrs.get(COLUMN) or leaf(array.name), units_of(array))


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


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts run2 before run10."""
    return [(int(n), "") if n else (-1, word) for n, word in re.findall(r"(\d+)|(\D+)", text)]
