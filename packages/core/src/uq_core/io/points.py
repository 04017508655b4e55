"""Tables of coordinates."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.io.tables.records import find_columns, sensor_columns


def coordinates_in(points: Any, axes: Sequence[Quantity]) -> Any:
    """A table's (points, axes) coordinates, by name and in the axes' units.

    An array, or a table that names none of the axes, is in their order and units already.
    """
    if not isinstance(points, pd.DataFrame):
        return points
    if not find_columns(points, (axis.name for axis in axes)) and points.shape[1] == len(axes):
        return points
    return coordinate_columns(points, axes)


def coordinate_columns(table: pd.DataFrame, axes: Sequence[Quantity]) -> Array:
    """The (rows, axes) coordinates of a table that has a column for each axis, in their units."""
    wanted = tuple(Quantity(axis.name, axis.standard_units) for axis in axes)
    return sensor_columns(table, Histories(wanted, steps=1)).to_numpy()
