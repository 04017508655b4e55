"""A long log repeats a time for each sensor, or a sensor's name for each time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from uq_core.arrays import Array

_SURVEYED = 10_000
_LEAST_REPEATS = 5


class Repeats(NamedTuple):
    """The few cells that a column repeats."""

    cells: pd.Series
    spread: Callable[[Array], Array]  # from a value for each of them to one for each row


def repeats_of(column: pd.Series) -> Repeats | None:
    """The first cell of each run of equal ones, or the first round of cells that take turns."""
    if len(column) <= _SURVEYED:
        return None
    cells = _cells(column)
    if _differ(cells[1:_SURVEYED], cells[: _SURVEYED - 1]).mean() <= 1 / _LEAST_REPEATS:
        starts = np.append(True, _differ(cells[1:], cells[:-1]))
        lengths = np.diff(np.flatnonzero(starts), append=len(column))
        # A mask spares Arrow joining its chunks, which numbers of rows would not.
        return Repeats(column[starts], partial(np.repeat, repeats=lengths))
    period = _differ(cells[1 : len(cells) // _LEAST_REPEATS], cells[0]).argmin() + 1
    later = column.array[period:]
    if all(later[:count].equals(column.array[:count]) for count in (period, len(later))):
        return Repeats(column.iloc[:period], partial(_in_turns, count=len(column)))
    return None


def factorized(column: pd.Series) -> tuple[Array, Any]:
    """As `pandas.factorize`, but categories keep their order, and repeats are not hashed."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), column.cat.categories
    if (repeats := repeats_of(column)) is None:
        # A hash table that grows with the distinct cells stays in the cache.
        return pd.factorize(_cells(column), size_hint=1000)
    codes, distinct = pd.factorize(repeats.cells)
    return repeats.spread(codes.astype(np.min_scalar_type(-1 - len(distinct)))), distinct


def ranked(times: pd.Index) -> tuple[Array, pd.Index]:
    """The place of each among the distinct times in order, and those."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz:
        return pd.factorize(times, sort=True)
    codes, ticks = factorized(pd.Series(times.asi8, copy=False))
    found = pd.DatetimeIndex(np.asarray(ticks).view(times.dtype))
    distinct, order = found.sort_values(return_indexer=True)
    return (np.argsort(order)[codes] if (np.diff(order) < 0).any() else codes), distinct


def _in_turns(values: Array, count: int) -> Array:
    return np.tile(values, count // len(values) + 1)[:count]


def _differ(cells: Any, others: Any) -> Array:
    return pd.Series(cells != others, copy=False).to_numpy(bool, na_value=True)


def _cells(column: pd.Series) -> Any:
    """Numbers, and texts that are Python's objects, are quicker in NumPy, which seeks no gaps."""
    kind = column.dtype
    plain = getattr(kind, "storage", "") == "python" and kind.na_value is not pd.NA
    return np.asarray(column.array) if plain or kind == np.int64 else column.array
