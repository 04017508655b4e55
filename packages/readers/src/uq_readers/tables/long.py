"""Long tables, which have a row for each time and sensor."""

import re

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_core.io import MOST_BYTES, convert
from uq_readers.names import split_units
from uq_readers.tables.columns import TIME_NAME, column_names, in_time_order, named_like, numbers_of
from uq_readers.tables.text import MOST_COLUMNS
from uq_readers.times.parts import time_parts

LABEL_NAME = re.compile(
    r"(?i)(sensor|station|site|tag|channel|variable|parameter|probe|device|signal|metric|point"
    r"|node|location)(.?(id|name|code|no))?|name|id"
)
_VALUE_NAME = re.compile(r"(?i)_?values?|reading|measurement")
_UNITS_NAME = re.compile(r"(?i)units?")


def label_column(table: pd.DataFrame, times: pd.Index) -> int | None:
    """The position of the column that says whose reading each row holds, if there is one."""
    named = named_like(table, LABEL_NAME)
    texts = [at for at, kind in enumerate(table.dtypes) if kind.kind == "O"]
    valued = bool(named_like(table, _VALUE_NAME))
    for at in (*named, *texts):
        labels = table.iloc[:, at]
        distinct = len(set(zip(times, labels, strict=True)))
        if labels.dtype.kind != "f" and distinct >= 1.5 * times.nunique():
            return at
        # Where the sensors take turns, only the column's name tells.
        if at in named and at in texts and (valued or 1 < labels.nunique() <= len(labels) / 2):
            return at
    return None


def in_one_unit(
    table: pd.DataFrame, at: int, name: str, missing: float | None = None
) -> tuple[Array, str]:
    """A column's numbers and their units, which a column `unit` may state for each row."""
    values = without(missing, numbers_of(table.iloc[:, at], name)).copy()
    declared = split_units(table.columns[at])[1]
    found = [c for c in named_like(table, _UNITS_NAME) if table.dtypes.iloc[c].kind == "O"]
    if not found:
        return values, declared
    stated = np.char.strip(table.iloc[:, found[0]].astype(object).fillna(declared).to_numpy(str))
    own = next(filter(None, stated.tolist()), declared)
    for unit in set(stated.tolist()):
        values[stated == unit] = convert(values[stated == unit], unit, own, name)
    return values, own


def widened(table: pd.DataFrame, missing: float | None = None) -> pd.DataFrame:
    """Give each sensor of a long log its own column. Any other table stays as it is."""
    dated = isinstance(table.index, pd.DatetimeIndex)
    clock = [] if dated else named_like(table, TIME_NAME)[:1]
    times = pd.Index(table.iloc[:, clock[0]]) if clock else table.index
    label = label_column(table, times) if dated or clock else None
    if label is None:
        return table
    names = column_names(table)
    others = {label, *clock, *time_parts(table).values()}
    values = named_like(table, _VALUE_NAME)[:1] or [
        at for at, kind in enumerate(table.dtypes) if kind.kind in "iuf" and at not in others
    ]
    owners = table.iloc[:, label]
    if owners.hasnans:
        row = owners.isna().argmax() + 1
        raise InputError(f"{names[label]} is empty in data row {row}. Name that reading's sensor.")
    labels = owners.astype(str).str.replace("[\\x00\xa0]", " ", regex=True).str.strip().to_numpy()
    count = len(set(labels)) * len(values)
    if count > MOST_COLUMNS or 8 * count * times.nunique() > MOST_BYTES:
        raise InputError(
            f"{names[label]} names {count:,} sensors at {times.nunique():,} times, which is over "
            "the limit of a table. Export fewer sensors, or round their times to one clock."
        )
    columns = {}
    for sensor, rows in pd.Series(labels).groupby(labels, sort=False).indices.items():
        for at in values:
            name = sensor if len(values) == 1 else f"{names[at]}_{sensor}"
            readings, own = in_one_unit(table.iloc[rows], at, name, missing)
            column = pd.DataFrame({name: readings}, times[rows])
            columns[f"{name} [{own}]" if own else name] = in_time_order(column)[name]
    wide = pd.concat(columns, axis=1, sort=True) if columns else table.iloc[:0, :0]
    return wide if dated else wide.reset_index()
