"""Cells that repeat in runs or in turns, against pandas."""

import numpy as np
import pandas as pd
import pytest

from uq_core.data.table_options import TableOptions
from uq_readers import Roles, Stations
from uq_readers.runs import factorized, ranked, repeats_of
from uq_readers.tables.time_columns import index_by_time


@pytest.mark.parametrize("dtype", [object, "str", "string[python]", "string"])
@pytest.mark.parametrize("length", [1, 40])
def test_runs_are_factorized_as_pandas_does(dtype, length):
    words = np.random.default_rng(0).choice(np.array(["a", "b", "c", None]), 12_000 // length)
    words[words == None] = "d" if length > 1 else None  # noqa: E711
    column = pd.Series(words.repeat(length), dtype=dtype).mask(lambda own: own.index % 997 == 5)
    assert (repeats_of(column) is not None) == (length > 1)
    codes, distinct = factorized(column)
    theirs = pd.factorize(column)
    np.testing.assert_array_equal(codes, theirs[0])
    assert list(distinct) == list(theirs[1])


@pytest.mark.parametrize("dtype", [object, "str", "string[python]", "string"])
@pytest.mark.parametrize("words", [["a", "b", None], ["a", "a", "b"], [None, "a", "b"]])
@pytest.mark.parametrize("odd", [None, 5, 12_000])
def test_turns_are_factorized_as_pandas_does(dtype, words, odd):
    column = pd.Series([*words * 4000, words[0]], dtype=dtype)
    column = column.mask(column.index == odd, "d")
    if words[1] == "b":
        assert (repeats_of(column) is not None) == (odd is None)
    for ours, theirs in zip(factorized(column), pd.factorize(column), strict=True):
        assert list(ours) == list(theirs)


@pytest.mark.parametrize("repeat", [np.repeat, np.tile])
def test_repeated_times_keep_their_rows_and_offsets(repeat):
    hours = pd.date_range("2024-03-30", periods=400, freq="h", tz="Europe/Berlin")
    times = hours[repeat(np.arange(400), 30)]
    table = pd.DataFrame({"time": times.astype(str), "value": range(len(times))})
    np.testing.assert_array_equal(index_by_time(table, "the table").index, times.tz_convert(None))


def test_times_are_ranked_as_pandas_does():
    hours = pd.date_range("2024-01-01", periods=50, freq="h")
    some = np.random.default_rng(0).integers(50, size=200)
    for times in (hours.repeat(300), hours[some], hours[np.tile(np.arange(50)[::-1], 300)]):
        for ours, theirs in zip(ranked(times), pd.factorize(times, sort=True), strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_sensors_on_their_own_clocks_are_averaged_where_a_step_holds_two():
    table = pd.DataFrame({"tag": list("abab"), "value": [1.0, np.nan, 3, 5]})
    stations = Stations(Roles(table, TableOptions(station="tag")), "the log")
    means = stations.table_of(np.array([0, 0, 0, 1]), table.value.to_numpy(), 1, averaged=True)
    np.testing.assert_array_equal(means, [[2, np.nan], [np.nan, 5]])
