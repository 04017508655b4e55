"""Which of a file's coordinates place its points, by their attributes or else by their names."""

import re
from collections.abc import Iterable

import numpy as np
import xarray as xr

from uq_core.errors import InputError
from uq_files.axes.vocabulary import is_latitude, is_longitude, leaf, quantity
from uq_readers import listing, space_rank

_STANDARD = {
    2: re.compile(r"(grid_)?longitude|projection_x_coordinate"),
    1: re.compile(r"(grid_)?latitude|projection_y_coordinate"),
    0: re.compile(r"altitude|height(_above_\w+)?|depth"),
}


def stated_rank(array: xr.DataArray) -> int | None:
    """2 for eastward or x, 1 for northward or y and 0 for upward, where the attributes say so."""
    if _is_geographic(array):
        return 2 if is_longitude(quantity(array)) else 1
    standard = str(array.attrs.get("standard_name"))
    named = next((rank for rank, words in _STANDARD.items() if words.fullmatch(standard)), None)
    lettered = {"X": 2, "Y": 1, "Z": 0}.get(str(array.attrs.get("axis")).upper())
    return named if lettered is None else lettered


def rank_of(array: xr.DataArray) -> int | None:
    stated = stated_rank(array)
    return space_rank(leaf(array.name)) if stated is None else stated


def _is_geographic(array: xr.DataArray) -> bool:
    return is_latitude(quantity(array)) or is_longitude(quantity(array))


def horizontal(arrays: Iterable[xr.DataArray]) -> list[xr.DataArray]:
    """At most one coordinate for x and one for y. Of two systems, the geographic one is taken."""
    flat = [array for array in arrays if rank_of(array)]
    if len(flat) > 2:
        # Ocean models write both systems, and leave zeros in the one that they do not use.
        flat = [array for array in flat if np.ptp(array.values) != 0] or flat
    if len(flat) > 2 and sum(map(_is_geographic, flat)) > 1:
        flat = list(filter(_is_geographic, flat))
    if len({rank_of(array) for array in flat}) < len(flat):
        names = {rank_of(array): leaf(array.name) for array in reversed(flat)}
        raise InputError(
            f"Any of {listing(array.name for array in flat)} may place the points. Choose, as in "
            f"--set coordinates={','.join(names.values())}."
        )
    return sorted(flat, key=lambda array: -(rank_of(array) or 0))
