"""Tables of coordinates."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_readers.tables.columns import find_columns, sensor_columns
from uq_readers.tables.text import read_table


def match_points(points: pd.DataFrame | Path, axes: Sequence[Quantity]) -> Array:
    """A DataFrame that names none of the axes is in their order and units already."""
    if isinstance(points, Path):
        points = read_table(points)
    elif not find_columns(points, (axis.name for axis in axes)) and points.shape[1] == len(axes):
        return points
    return coordinate_columns(points, axes)


def coordinate_columns(table: pd.DataFrame, axes: Sequence[Quantity]) -> Array:
    """The (rows, axes) coordinates of a table that has a column for each axis, in their units."""
    wanted = tuple(Quantity(axis.name, axis.standard_units) for axis in axes)
    return sensor_columns(table, Histories(wanted, steps=1)).to_numpy()
