"""Runs of equal cells, against pandas."""

import numpy as np
import pandas as pd
import pytest

from uq_readers.runs import factorized, in_runs
from uq_readers.tables.time_columns import index_by_time


@pytest.mark.parametrize("dtype", [object, "str", "string[python]", "string"])
@pytest.mark.parametrize("length", [1, 40])
def test_runs_are_factorized_as_pandas_does(dtype, length):
    words = np.random.default_rng(0).choice(np.array(["a", "b", "c", None]), 12_000 // length)
    words[words == None] = "d" if length > 1 else None  # noqa: E711
    column = pd.Series(words.repeat(length), dtype=dtype).mask(lambda own: own.index % 997 == 5)
    assert (in_runs(column) is not None) == (length > 1)
    codes, distinct = factorized(column)
    theirs = pd.factorize(column)
    np.testing.assert_array_equal(codes, theirs[0])
    assert list(distinct) == list(theirs[1])


def test_repeated_times_keep_their_rows_and_offsets():
    times = pd.date_range("2024-03-30", periods=400, freq="h", tz="Europe/Berlin").repeat(30)
    table = pd.DataFrame({"time": times.astype(str), "value": range(len(times))})
    np.testing.assert_array_equal(index_by_time(table, "the table").index, times.tz_convert(None))
