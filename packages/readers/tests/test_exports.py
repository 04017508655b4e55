"""Forms that loggers, weather services and solvers really write."""

import warnings

import numpy as np
import pandas as pd
import pytest

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Step
from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError
from uq_readers import cells_in, interpreted
from uq_readers.matching.readings import table_observations

SENSORS = Histories((Quantity("a"), Quantity("b")), 1, Step(3600))


def read(text, **options):
    return interpreted(cells_in(text, "log.csv", TableOptions(**options))).frame


@pytest.mark.parametrize(
    ("line", "separator", "names"),
    [
        ("% x,y,f(x, y) (m^2)", ",", ["x", "y", "f(x, y) (m^2)"]),
        ("% x     y     Mean wall heat (W)", " ", ["x", "y", "Mean wall heat (W)"]),
        ("% x     y     Heat at probe 1", " ", ["x", "y", "Heat at probe 1"]),
    ],
)
def test_a_name_may_hold_the_separator(line, separator, names):
    rows = [separator.join(map(str, [at, 0.5, at + 0.25])) for at in range(4)]
    table = read("\n".join(["% Table: Probe table of the wall", line, *rows]))
    assert list(table.columns) == names
    assert table.iloc[:, 2].tolist() == [0.25, 1.25, 2.25, 3.25]


@pytest.mark.parametrize("text", ["x wall heat T\n0 1.5 2\n1 2.5 3\n", "x, a,b,c\n0,1,2\n1,3,4\n"])
def test_more_names_than_values_are_not_shared_out_from_the_left(text):
    with pytest.raises(InputError, match="4 column names in line 1, but only 3 values"):
        read(text)


def test_a_last_sensor_may_start_late():
    table = read("t,a,b\n" + "".join(f"{at},1\n" for at in range(2100)) + "2100,1,2\n")
    assert table.b.dropna().tolist() == [2]


def test_a_sweep_of_comsol_has_runs_times_and_a_unit_of_length():
    names = [f"T (K) @ t={time}, k={k}" for k in (1, 2) for time in (0, 0.5)]
    table = read(f"% Length unit,mm\n% x,{','.join(names)}\n0,1,2,3,4\n7,5,6,7,8\n")
    assert list(table.columns) == ["x [mm]", "run", "t", "T (K)"]
    values = table.set_index(["x [mm]", "run", "t"])["T (K)"]
    assert values[7, "k=2", 0] == 7
    assert values[0, "k=1", 0.5] == 2


@pytest.mark.parametrize(
    "cell", ["20200131:0810", "Jan-31-2020 08:10", "2020-01-31T08:10:00.0/2020-01-31T08:11:00.0"]
)
def test_dates_of_weather_services(cell):
    assert read(f"time,a\n{cell},1\n").index[0] == pd.Timestamp("2020-01-31 08:10")


def test_a_stated_column_after_the_day_of_the_year_is_the_clock():
    table = read("Year,DOY,Uhr,a\n2020,32,0,1\n2020,32,1159,2\n", time="Year,DOY,Uhr")
    assert table.index[1] == pd.Timestamp("2020-02-01 11:59")


@pytest.mark.parametrize("time", ["year,quarter", "month,day,hour"])
def test_one_part_of_a_time_never_stands_for_another(time):
    row = ",".join(["2"] * (time.count(",") + 2))
    with pytest.raises(InputError, match="cannot stand for the"):
        read(f"{time},a\n{row}\n", time=time)


@pytest.mark.parametrize(
    "text",
    [
        "time,a,b,c,who,quality\n2024-01-13 00:00,1,2,3,me,Good\n2024-01-13 01:00,1,2,3,me,Bad\n",
        "time,tag,value,who,quality\n2024-01-13 00:00,a,1,me,Good\n2024-01-13 00:00,b,2,me,Good\n"
        "2024-01-13 00:00,c,3,me,Bad\n",
    ],
)
def test_a_file_of_new_readings_loses_nothing_in_silence(text):
    with pytest.warns(UserWarning, match="log.csv") as told:
        observed = table_observations(cells_in(text, "log.csv"), SENSORS, "")
    assert [str(note.message) for note in told] == [
        "quality marks 1 rows of log.csv as gaps.",
        "Of log.csv, the run leaves out: c, who.",
    ]
    np.testing.assert_array_equal(observed.inputs[0], [[1, 2]])


def test_a_file_that_is_wholly_read_gives_no_warning():
    with warnings.catch_warnings(action="error"):
        table_observations(cells_in("time,a,b\n2024-01-13 00:00,1,2\n", "log.csv"), SENSORS, "")


def test_the_line_of_the_names_can_be_stated():
    table = read("Gauges\n101,102\n1,2\n3,4\n", header=2)
    assert table.to_dict("list") == {"101": [1, 3], "102": [2, 4]}
