"""Finding a table's columns by name, and taking their numbers."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_core.io import convert
from uq_readers.names import listing, match_names, plain_axis, spellings, split_units

# A capital T is a temperature.
TIME_NAME = re.compile(r"tt?|(?i:times?(_\w{1,7})?|time.?steps?|steps?|increment)")
TIMELY = re.compile(r"(?i).*(dat(e|um)|time|stamp|epoch|unix|zeit|fecha|yyyy).*|utc|ts|day|month")
SAMPLE_NAME = re.compile(
    r"(?i)(sample|simulation|sim|run|case|file|history|realization|realisation|member|id)s?"
    r"(.?(id|no|number|name|index))?"
)
LABEL_NAME = re.compile(
    r"(?i)(sensor|station|stn|site|tag|channel|variable|parameter|probe|device|signal|metric|point"
    r"|node|location)s?(.?(id|name|code|no|num|number|path|index))?|(var.?)?name|id"
)
_MOST_WORDS = 8


def setting(option: str, values: Iterable[object]) -> str:
    """The option as it is typed on a command line."""
    return f"--set {shlex.quote(option + '=' + ','.join(map(str, values)))}"


def column_quantities(table: pd.DataFrame) -> list[Quantity]:
    """Each column's name and units. In `T (inlet)` beside `T (outlet)`, all of it is the name."""
    return list(_quantities(_labels(table)))


def _labels(table: pd.DataFrame) -> tuple[str, ...]:
    return tuple(map(str, table.columns.tolist()))


@lru_cache(16)  # each role asks again
def _quantities(labels: tuple[str, ...]) -> list[Quantity]:
    split = {label.strip(): split_units(label) for label in labels}
    uses = Counter(name for name, _ in split.values())
    own = {label: Quantity(*parts) for label, parts in split.items() if uses[parts[0]] == 1}
    return [own.get(label, Quantity(label)) for label in map(str.strip, labels)]


def column_names(table: pd.DataFrame) -> list[str]:
    """The columns' names, without their units."""
    return [quantity.name for quantity in column_quantities(table)]


def find_columns(table: pd.DataFrame, names: Iterable[str]) -> dict[str, tuple[int, str]]:
    """The position and units of each name that a column has, exactly or else in any letter case."""
    dated = isinstance(table.index, pd.DatetimeIndex)
    return dict(_found(_labels(table), tuple(names), dated))


@lru_cache(16)  # a running twin sends the same columns with every window
def _found(
    labels: tuple[str, ...], names: tuple[str, ...], dated: bool
) -> dict[str, tuple[int, str]]:
    wanted = dict.fromkeys(names)
    columns = list(_quantities(labels))
    whole = {plain_axis(name) for name in wanted}
    for at, label in enumerate(labels):
        for name, units in spellings(label)[1:]:
            if plain_axis(name) in whole:  # what looks like units is part of the name looked for
                columns[at] = Quantity(name, units)
    timed = dated or any(column.name.casefold() == "time" for column in columns)
    t_is_time = not timed and "t" not in wanted  # it then stands in for no `T`
    offered = [at for at, column in enumerate(columns) if not (t_is_time and column.name == "t")]
    found = match_names(wanted, (columns[at].name for at in offered), plain_axis)
    return {name: (offered[at], columns[offered[at]].units) for name, at in found.items()}


def positions_of(table: pd.DataFrame, names: Iterable[str]) -> list[int]:
    """Where those of the names stand that the table has. An empty name stands nowhere."""
    wanted = [name.strip() for name in names if name.strip()]
    return [at for at, _ in find_columns(table, wanted).values()] if wanted else []


def is_text(column: pd.Series) -> bool:
    """Whether it holds anything but numbers, truth values and dates."""
    return column.dtype.kind in "OU"


def first_cell(column: pd.Series) -> str:
    """The text of the first that is filled."""
    start = column.iloc[:1] if len(column) and pd.notna(column.iloc[0]) else column.dropna()
    return str(start.iloc[0]).strip() if len(start) else ""


def named_like(table: pd.DataFrame, pattern: re.Pattern, taken: Iterable[str] = ()) -> list[int]:
    """The positions of the columns whose names match, other than those that are taken."""
    others = positions_of(table, taken)
    names = enumerate(column_names(table))
    return [at for at, name in names if pattern.fullmatch(name) and at not in others]


def time_columns(table: pd.DataFrame, stated: str = "", taken: Iterable[str] = ()) -> list[int]:
    """The columns that count time in plain numbers. `time` comes before `step`."""
    found = positions_of(table, [stated]) or named_like(table, TIME_NAME, taken)
    return sorted(found, key=lambda at: not str(table.columns[at]).lower().startswith("time"))


def columns_of(
    table: pd.DataFrame, wanted: Sequence[Quantity], missing: float | None = None, units: str = ""
) -> pd.DataFrame:
    """Pick columns by name, in any letter case, as floats in the wanted units. Gaps are NaN."""
    found = find_columns(table, (quantity.name for quantity in wanted))
    named = {quantity.name: quantity for quantity in wanted}
    if absent := [name for name in named if name not in found]:
        listed = listing(column_names(table), 50)
        raise InputError(f"The readings have no column {absent[0]}. They have: {listed}.")
    values = without(missing, _numbers_at(table, {name: found[name][0] for name in named}))
    for at, (name, quantity) in enumerate(named.items()):
        values[:, at] = convert(values[:, at], found[name][1] or units, quantity.units, name)
    return pd.DataFrame(values, table.index, list(named), copy=False)


def _numbers_at(table: pd.DataFrame, positions: dict[str, int]) -> Array:
    """A new (rows, columns) array. Taking sound floats column by column would cost far more."""
    chosen = table.take(list(positions.values()), axis=1)
    if all(kind == np.float64 for kind in chosen.dtypes):
        values = chosen.to_numpy(np.float64, copy=True)
        if not np.isinf(values).any():
            return values
    return np.array([numbers_of(table.iloc[:, at], name) for name, at in positions.items()]).T


def sensor_columns(table: pd.DataFrame, sensors: Histories, units: str = "") -> pd.DataFrame:
    """The sensors' readings, with NaN at gaps. `units` applies to the columns that declare none."""
    readings = columns_of(table, sensors.channels, sensors.missing, units)
    return readings.mask(readings == 0) if sensors.zero_is_gap else readings


def coordinate_columns(table: pd.DataFrame, axes: Sequence[Quantity]) -> Array:
    """The (rows, axes) coordinates of a table that has a column for each axis, in their units."""
    return columns_of(table, [Quantity(axis.name, axis.standard_units) for axis in axes]).to_numpy()


def numbers_of(column: pd.Series, name: str) -> Array:
    """A column's finite numbers, with NaN at its gaps."""
    if column.dtype in (np.float64, np.float32):
        values = column.to_numpy(np.float64)
        bad = np.isinf(values)
    else:
        cells = column.astype(object) if is_text(column) else column
        values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        bad = column.notna().to_numpy() & ~np.isfinite(values)
    if bad.any():
        at = int(np.argmax(bad))
        dated = isinstance(column.index, pd.DatetimeIndex)
        words = [str(word)[:40] for word in column[bad].unique()[:_MOST_WORDS]]
        raise InputError(
            f"{name} holds '{words[0]}' "
            f"{f'at {column.index[at]}' if dated else f'in data row {at + 1}'}, which is not a "
            "finite number. Correct it, or if it marks a gap, list all such marks of the table, "
            f"as in {setting('missing', words)}."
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
            "Keep one row for each time, or name the column of sensors with --set station=COLUMN. "
            "If the clocks went back then, name their zone, as in --set zone=Europe/Berlin."
        )
    return groups.first()
