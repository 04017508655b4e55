"""Simulated readings, laid out as historians export them."""

import numpy as np
import pandas as pd
import pytest

from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError
from uq_readers import cells_in, interpreted, numbers_of, widened

TIMES = pd.date_range("2024-03-13", periods=30, freq="2min")
VALUES = np.random.default_rng(0).normal(50, 5, (30, 2)).round(3)
ROWS = [(time, tag, row[tag]) for tag in range(2) for time, row in zip(TIMES, VALUES, strict=True)]
INFLUX = "#datatype,string,long,dateTime:RFC3339,{},string,string\n,result,table,_time,_value,"
INFLUX += "_field,sensor_id\n"


def read(text, **options):
    return interpreted(cells_in(text, "log.csv", TableOptions(**options)))


def lines(form, rows=ROWS):
    return "".join(form.format(*row) + "\n" for row in rows)


def assert_holds_the_readings(frame):
    np.testing.assert_array_equal(frame.index, TIMES)
    np.testing.assert_array_equal(frame, VALUES)


@pytest.mark.parametrize("count", ['"$RT_COUNT$";61;;;;', '"$RT_COUNT$";61;4aGU5x;;;ZZ'])
def test_wincc_ends_with_a_count_of_its_rows(count):
    rows = lines('"T{1}";"{0:%d/%m/%Y %H:%M:%S}";{2};1;45364000000.0').replace(".", ",")
    table = read(f'"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n{rows}{count}\n')
    assert_holds_the_readings(widened(table))
    assert table.notes == ["The last 1 lines of log.csv are not data, and were left out."]
    assert table.unused == ["Time_ms"]


def test_factorytalk_numbers_its_tags():
    rows = lines("{0:%m/%d/%Y,%H:%M:%S},711,{1:5},{2:12}, ")
    assert_holds_the_readings(widened(read(f";Date,Time,Millitm,TagIndex,Value,Status\n{rows}")))


def test_influxdb_gives_each_type_of_field_a_block_and_each_series_a_number():
    form = ",,{1},{0:%Y-%m-%dT%H:%M:%SZ},{2},f{1},north"
    text = INFLUX.format("double") + lines(form, ROWS[:30])
    text += "\n" + INFLUX.format("long") + lines(form, ROWS[30:])
    with pytest.raises(InputError, match="station=sensor_id,_field"):
        widened(read(text, station="sensor_id"))
    assert_holds_the_readings(widened(read(text, station="sensor_id,_field")))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_exports_may_be_joined_but_not_in_other_units(mark):
    rows = [(time, *row) for time, row in zip(TIMES, VALUES, strict=True)]
    first, second = (
        "Plant 4\ntime,a,b\n,K,K\n" + lines("{},{},{}", part) for part in (rows[:9], rows[9:])
    )
    table = read(first + mark + second)
    assert_holds_the_readings(table.frame)
    assert table.notes == ["log.csv repeats its column names. Its parts were read as one."]
    with pytest.raises(InputError, match="Data row 10"):
        read(first + second.replace("K", "degC"))


@pytest.mark.parametrize("later", ["2024-03-13T02:00:00Z", "2024-03-13T03:00:00+01:00"])
def test_times_in_utc_are_not_moved_by_a_stated_zone(later):
    frame = read(f"time,a\n2024-03-13T01:00:00Z,1\n{later},2\n", zone="Asia/Tokyo").frame
    assert frame.index.hour.tolist() == [1, 2]


def test_a_row_that_equals_numbered_names_is_data():
    assert len(read("1,2,3\n4,5,6\n1,2,3\n7,8,9\n", header=1).frame) == 3


def test_all_of_pi_s_states_in_a_column_are_named_at_once():
    column = pd.Series(["1.5", "I/O Timeout", "Bad Input", "I/O Timeout"])
    with pytest.raises(InputError, match="--set 'missing=I/O Timeout,Bad Input'"):
        numbers_of(column, "a")
