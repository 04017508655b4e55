"""A long log repeats a time for each sensor, or a sensor's name for each time."""

from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array

_SURVEYED = 10_000


def in_runs(column: pd.Series) -> tuple[pd.Series, Array] | None:
    """The first cell of each run of equal ones, and the runs' lengths, if most cells repeat."""
    if len(column) <= _SURVEYED or _changes(column.iloc[:_SURVEYED]).mean() > 0.2:
        return None
    starts = np.append(True, _changes(column))
    # A mask spares Arrow joining its chunks, which numbers of rows would not.
    return column[starts], np.diff(np.flatnonzero(starts), append=len(column))


def factorized(column: pd.Series) -> tuple[Array, Any]:
    """As `pandas.factorize`, but comparing neighbours is quicker than hashing them."""
    if (runs := in_runs(column)) is None:
        return pd.factorize(_cells(column))
    codes, distinct = pd.factorize(runs[0])
    return np.repeat(codes, runs[1]), distinct


def _changes(column: pd.Series) -> Array:
    cells = _cells(column)
    return pd.Series(cells[1:] != cells[:-1]).to_numpy(bool, na_value=True)


def _cells(column: pd.Series) -> Any:
    """Texts that are Python's objects are quicker in NumPy, which looks for no gaps first."""
    kind = column.dtype
    plain = getattr(kind, "storage", "") == "python" and kind.na_value is not pd.NA
    return np.asarray(column.array) if plain else column.array
