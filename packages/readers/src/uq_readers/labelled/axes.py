"""What the axes of an xarray object say: their names, units and zones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import EAST, Grid
from uq_core.errors import InputError
from uq_core.io import convert, locate, units_of
from uq_readers.names import match_names, plain_axis, text_of
from uq_readers.tables.time_columns import index_by_time
from uq_readers.times.cf import reference_zone
from uq_readers.times.zones import zone_of_axis


def texts_of(coordinate: Any) -> list[str]:
    """A coordinate's labels, without the spaces or the NULs that pad them."""
    return [text_of(label).partition("\0")[0].strip() for label in np.ravel(coordinate.values)]


def with_names(source: Any, names: Sequence[str], plain: Callable[[str], str] = plain_axis) -> Any:
    """Give the axes and variables these names, where they are spelt otherwise."""
    own = list(dict.fromkeys([*source.dims, *getattr(source, "variables", source.coords)]))
    found = match_names(names, own, plain)
    return source.rename({own[at]: name for name, at in found.items() if own[at] != name})


def on_ticks(source: Any, grid: Grid, what: str) -> Any:
    """Select the grid's own points, in its order, whatever units the coordinates are in."""
    for axis, ticks in zip(grid.axes, grid.ticks, strict=True):
        if axis.name in source.coords:
            given = ticks_in(source[axis.name], axis.standard_units)
            found = locate(ticks, given, around=axis.standard_units == EAST)
            if (found < 0).any():
                raise InputError(
                    f"{what}'s {axis.name} lacks some of the run's coordinates, such as "
                    f"{f'{ticks[found < 0][0]:g} {axis.units}'.strip()}. Give it on the run's grid."
                )
            source = source.isel({axis.name: found})
        elif source.sizes[axis.name] != len(ticks):
            raise InputError(f"{what} needs {len(ticks)} values along {axis.name}.")
    return source


def ticks_in(coordinate: Any, units: str) -> Array:
    """A coordinate's values in these units. Times may count from different dates."""
    own, wanted = (text.partition(" since ")[0] for text in (units_of(coordinate), units))
    values = coordinate.values
    if values.dtype.kind not in "iuf":
        return values
    return convert(values, own, wanted, str(getattr(coordinate, "name", "A coordinate")))


def same_ticks(first: Any, second: Any) -> bool:
    """Compare two coordinates in one unit, allowing for single precision."""
    ours = ticks_in(first, units_of(second))
    theirs = second.values
    if ours.shape != theirs.shape:
        return False
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    if "f" not in kinds or not kinds <= set("iuf") or not theirs.size:
        return np.array_equal(ours, theirs)
    spacing = np.ptp(np.nan_to_num(theirs)) / theirs.size
    return np.allclose(ours, theirs, 2e-7, 1e-4 * spacing, equal_nan=True)


def dates_of(coordinate: Any) -> pd.DatetimeIndex | None:
    """A coordinate of dates or their texts in UTC, by whichever zone it states, or None."""
    if coordinate.dtype.kind not in "MOSU":
        return None
    zone = zone_of_axis(coordinate.name, coordinate.attrs)
    if coordinate.dtype.kind == "M":
        stamps = coordinate.to_index() if coordinate.ndim else [coordinate.values[()]]
        times = pd.DatetimeIndex(stamps).rename(None)
        decoded = reference_zone(str(coordinate.encoding.get("units", "")))
        if decoded is not None and times.tz is None:  # they are in UTC by now
            times = times.tz_localize("UTC").tz_convert(decoded)
        table = pd.DataFrame(index=times)
    else:
        table = pd.DataFrame({"time": texts_of(coordinate)})
    index = index_by_time(table, f"the axis {coordinate.name}", zone).index
    return index if isinstance(index, pd.DatetimeIndex) else None
