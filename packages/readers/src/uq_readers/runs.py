"""A long log repeats a time for each sensor, or a sensor's name for each time."""

import numpy as np
import pandas as pd

from uq_core.arrays import Array

_SURVEYED = 10_000


def in_runs(column: pd.Series) -> tuple[pd.Series, Array] | None:
    """The first cell of each run of equal ones, and the runs' lengths, if most cells repeat."""
    if len(column) <= _SURVEYED or _changes(column.iloc[:_SURVEYED]).mean() > 0.2:
        return None
    starts = np.append(0, np.flatnonzero(_changes(column)) + 1)
    return column.iloc[starts], np.diff(starts, append=len(column))


def factorized(column: pd.Series) -> tuple[Array, pd.Index]:
    """As `pandas.factorize`, but comparing neighbours is quicker than hashing them."""
    if (runs := in_runs(column)) is None:
        return pd.factorize(column)
    codes, distinct = pd.factorize(runs[0])
    return np.repeat(codes, runs[1]), distinct


def _changes(column: pd.Series) -> Array:
    differs = column.array[1:] != column.array[:-1]
    return pd.Series(differs).to_numpy(bool, na_value=True)
