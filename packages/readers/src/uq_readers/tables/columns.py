"""Finding a table's columns by name, and taking their numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_core.io import convert
from uq_readers.names import match_names, plain_axis, split_units

# A capital T is a temperature.
TIME_NAME = re.compile(r"tt?|(?i:times?(_\w{1,7})?|time.?steps?|steps?|increment)")
SAMPLE_NAME = re.compile(
    r"(?i)(sample|simulation|sim|run|case|file|history|realization|realisation|member|id)s?"
    r"(.?(id|no|number|name|index))?"
)


def column_quantities(table: pd.DataFrame) -> list[Quantity]:
    """Each column's name and units. In `T (inlet)` beside `T (outlet)`, all of it is the name."""
    split = {str(label).strip(): split_units(label) for label in table.columns}
    uses = Counter(name for name, _ in split.values())
    own = {label: Quantity(*parts) for label, parts in split.items() if uses[parts[0]] == 1}
    return [own.get(label, Quantity(label)) for label in map(str.strip, map(str, table.columns))]


def column_names(table: pd.DataFrame) -> list[str]:
    """The columns' names, without their units."""
    return [quantity.name for quantity in column_quantities(table)]


def find_columns(table: pd.DataFrame, names: Iterable[str]) -> dict[str, tuple[int, str]]:
    """The position and units of each name that a column has, exactly or else in any letter case."""
    wanted = dict.fromkeys(names)
    columns = column_quantities(table)
    whole = {plain_axis(name) for name in wanted}
    for at, label in enumerate(str(label).strip() for label in table.columns):
        if plain_axis(label) in whole:  # its brackets are part of the name that is looked for
            columns[at] = Quantity(label)
    timed = isinstance(table.index, pd.DatetimeIndex)
    timed |= any(column.name.casefold() == "time" for column in columns)
    t_is_time = not timed and "t" not in wanted  # it then stands in for no `T`
    offered = [at for at, column in enumerate(columns) if not (t_is_time and column.name == "t")]
    found = match_names(wanted, (columns[at].name for at in offered), plain_axis)
    return {name: (offered[at], columns[offered[at]].units) for name, at in found.items()}


def named_like(table: pd.DataFrame, pattern: re.Pattern, taken: Iterable[str] = ()) -> list[int]:
    """The positions of the columns whose names match, other than those that are taken."""
    others = {at for at, _ in find_columns(table, taken).values()}
    names = enumerate(column_names(table))
    return [at for at, name in names if pattern.fullmatch(name) and at not in others]


def columns_of(
    table: pd.DataFrame, wanted: Sequence[Quantity], missing: float | None = None, units: str = ""
) -> pd.DataFrame:
    """Pick columns by name, in any letter case, as floats in the wanted units. Gaps are NaN."""
    found = find_columns(table, (quantity.name for quantity in wanted))
    columns = {}
    for quantity in wanted:
        if (name := quantity.name) not in found:
            listed = ", ".join(column_names(table)[:50]) + (", ..." if table.shape[1] > 50 else "")
            raise InputError(f"The readings have no column {name}. They have: {listed}.")
        position, declared = found[name]
        values = without(missing, numbers_of(table.iloc[:, position], name))
        columns[name] = convert(values, declared or units, quantity.units, name)
    return pd.DataFrame(columns, index=table.index)


def sensor_columns(table: pd.DataFrame, sensors: Histories, units: str = "") -> pd.DataFrame:
    """The sensors' readings, with NaN at gaps. `units` applies to the columns that declare none."""
    readings = columns_of(table, sensors.channels, sensors.missing, units)
    return readings.mask(readings == 0) if sensors.zero_is_gap else readings


def coordinate_columns(table: pd.DataFrame, axes: Sequence[Quantity]) -> Array:
    """The (rows, axes) coordinates of a table that has a column for each axis, in their units."""
    return columns_of(table, [Quantity(axis.name, axis.standard_units) for axis in axes]).to_numpy()


def numbers_of(column: pd.Series, name: str) -> Array:
    """A column's finite numbers, with NaN at its gaps."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    bad = column.notna().to_numpy() & ~np.isfinite(values)
    if bad.any():
        at = int(np.argmax(bad))
        dated = isinstance(column.index, pd.DatetimeIndex)
        raise InputError(
            f"{name} holds '{str(column.iloc[at])[:40]}' "
            f"{f'at {column.index[at]}' if dated else f'in data row {at + 1}'}, which is not a "
            "finite number. Correct it, or leave the cell empty to mark a gap."
        )
    return values


def in_time_order(readings: pd.DataFrame) -> pd.DataFrame:
    """Sort by time. Rows that repeat a time must agree, and then count once."""
    if not readings.index.has_duplicates:
        return readings.sort_index()
    groups = readings.groupby(level=0)
    clashes = groups.max() > groups.min()
    if clashes.any(axis=None):
        time = clashes.any(axis=1).idxmax()
        raise InputError(
            f"The time {time} appears more than once, with different readings of "
            f"{clashes.loc[time].idxmax()}. "
            "Keep one row for each time; around a clock change, give the UTC offsets."
        )
    return groups.first()
