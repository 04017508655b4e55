import numpy as np
import pandas as pd
import pytest

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_dose.counts import read_counts
from uq_dose.stations import DAILY
from uq_readers import at_steps, sensor_columns

ROWS = [f"2020-03-{day} 00:00:00;10{day % 10}.5; 160.25" for day in (11, 12, 13)]
EXPECTED = [[101.5, 160.25], [102.5, 160.25], [103.5, 160.25]]


def daily(path, *codes):
    sensors = Histories(tuple(Quantity(code, "counts/s") for code in codes), 7, zero_is_gap=True)
    return at_steps(sensor_columns(read_counts(path), sensors), DAILY)


def saved(tmp_path, *lines):
    path = tmp_path / "counts.txt"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "lines",
    [
        ["          OULU    JUNG", *ROWS],
        ["Summary", "", "#  STATION: OULU, JUNG", "| terms of use |", "   OULU  JUNG", *ROWS],
        ["#  STATION: OULU, JUNG", "#", *ROWS],
        ["time;OULU;JUNG", *(row.replace("00:00:00", "23:59:00") for row in ROWS)],
        ["time;OULU;JUNG", *reversed(ROWS), ROWS[0]],
        ["\ufeffMy counts", "", "Date;oulu ;Jung", *(row.replace(".", ",") for row in ROWS), ";;"],
        ["JUNG\tday\tOULU", *(f"160.25\t1{day}.03.2020\t10{day}.5" for day in (1, 2, 3))],
        [
            "date,OULU [cts/min],JUNG (cps)",
            *(f"3/1{d}/2020,{6030 + 60 * d},160.25" for d in (1, 2, 3)),
        ],
        ["time,OULU,JUNG", *(f"2020-03-1{d - 1}T19:00-05:00,10{d}.5,160.25" for d in (1, 2, 3))],
    ],
)
def test_files_as_people_keep_them_read_alike(tmp_path, lines):
    counts = daily(saved(tmp_path, *lines), "OULU", "JUNG")
    np.testing.assert_allclose(counts, EXPECTED)
    assert counts.index[0] == pd.Timestamp("2020-03-11")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (ROWS, "no line names"),
        (["# DATA TYPE: uncorrected", "OULU JUNG", *ROWS], "corrected for"),
        (["date,OULU,JUNG", "01/02/2020,1,2", "02/02/2020,1,2"], "day or the month first"),
        (["date,OULU,JUNG", "43831,1,2", "43832,1,2"], "no column of dates"),
        (["OULU JUNG", *ROWS, "2020-03-13 00:00:00;99;1"], "more than once"),
        (["OULU JUNG", *ROWS, "2020-03-14 00:00:00;ca. 99;1"], "'ca. 99'"),
        (["date,OULU,JUNG", "2020-01-01,1,2", "2020-02-01,1,2"], "finer"),
        (["OULU KIEL", *ROWS], "no column JUNG"),
        ([], "no rows"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        daily(saved(tmp_path, *lines), "OULU", "JUNG")


def test_nulls_zeros_absent_rows_and_thin_days_are_gaps(tmp_path):
    hours = pd.date_range("2020-01-01", periods=96, freq="h")
    cells = ["100", "0"] * 12 + ["null"] * 13 + ["100"] * 11 + [None] * 24 + ["90", "110"] * 12
    rows = [f"{hour};{cell}" for hour, cell in zip(hours, cells, strict=True) if cell]
    counts = daily(saved(tmp_path, "# STATION: OULU", "  start_date_time   RCORR_E", *rows), "OULU")
    np.testing.assert_array_equal(counts["OULU"], [100, np.nan, np.nan, 100])


@pytest.mark.parametrize(
    ("name", "code", "days", "first_reading"),
    [
        ("22_stations_5min_no_header.txt", "OULU", 2, 98.992),
        ("2_stations_1min_no_header.txt", "OULU", 1, 105.306),
        ("one_station_3h.txt", "NAIN", 60, np.nan),
        ("oulu_own_hourly.csv", "OULU", 32, 5834 / 60),
    ],
)
def test_real_exports_are_read(shared_data, name, code, days, first_reading):
    path = shared_data / "nmdb_exports" / name
    readings = sensor_columns(read_counts(path), Histories((Quantity(code, "counts/s"),), 7))
    np.testing.assert_allclose(readings.iloc[0, 0], first_reading)
    assert len(daily(path, code)) == days
