"""A long log repeats a time for each sensor, or a sensor's name for each time."""

from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array

_SURVEYED = 10_000
_FIRST_SLOTS = 1000  # of a hash table. One that grows with the distinct cells stays in the cache


def in_runs(column: pd.Series) -> tuple[pd.Series, Array] | None:
    """The first cell of each run of equal ones, and the runs' lengths, if most cells repeat."""
    if len(column) <= _SURVEYED or _changes(column.iloc[:_SURVEYED]).mean() > 0.2:
        return None
    starts = np.append(True, _changes(column))
    # A mask spares Arrow joining its chunks, which numbers of rows would not.
    return column[starts], np.diff(np.flatnonzero(starts), append=len(column))


def factorized(column: pd.Series) -> tuple[Array, Any]:
    """As `pandas.factorize`, but categories keep their order, and runs are spared the hashing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), column.cat.categories
    if (runs := in_runs(column)) is None:
        return pd.factorize(_cells(column))
    codes, distinct = pd.factorize(runs[0])
    return np.repeat(codes.astype(np.min_scalar_type(-1 - len(distinct))), runs[1]), distinct


def ranked(times: pd.Index) -> tuple[Array, pd.Index]:
    """The place of each among the distinct times in order, and those."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz:
        return pd.factorize(times, sort=True)
    codes, ticks = pd.factorize(times.asi8, size_hint=_FIRST_SLOTS)
    distinct, order = pd.DatetimeIndex(ticks.view(times.dtype)).sort_values(return_indexer=True)
    return (np.argsort(order)[codes] if (np.diff(order) < 0).any() else codes), distinct


def _changes(column: pd.Series) -> Array:
    cells = _cells(column)
    return pd.Series(cells[1:] != cells[:-1]).to_numpy(bool, na_value=True)


def _cells(column: pd.Series) -> Any:
    """Texts that are Python's objects are quicker in NumPy, which looks for no gaps first."""
    kind = column.dtype
    plain = getattr(kind, "storage", "") == "python" and kind.na_value is not pd.NA
    return np.asarray(column.array) if plain else column.array
