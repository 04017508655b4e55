"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError
from uq_core.io import convert
from uq_files.formats.tables import read_any_cells
from uq_files.predicting.readings import read_readings
from uq_readers import (
    cells_in,
    column_quantities,
    interpreted,
    numbered_record,
    read_text,
    reading_columns,
    sensor_columns,
    widened,
)
from uq_readers.steps.numbered import table_histories

TIMES = pd.to_datetime(["2024-01-13 00:00", "2024-01-13 12:00"])
CLEAN = pd.DataFrame({"flow": [950.5, 1200.0], "=1+1": [1000.25, 2.0]}, TIMES)
SENSORS = Histories(tuple(map(Quantity, CLEAN.columns)), 1)


def parse_table(text, origin):
    return interpreted(cells_in(text, origin)).frame


def read_any_table(path, sheet=""):
    return interpreted(read_any_cells(path, TableOptions(sheet=sheet))).frame


def assert_clean(table):
    readings = sensor_columns(table, SENSORS)
    np.testing.assert_array_equal(readings, CLEAN)
    assert list(readings.index) == list(TIMES)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffRig 4\n\nTime;FLOW;=1+1\n13.01.2024;950,5;1.000,25\n\n13.01.2024 12:00;1200;2\n",
        'time,flow,=1+1\n13 Jan 2024,950.5,"1,000.25"\n13 Jan 2024 12:00,1200,2\n',
        "time;flow;=1+1\n2024-01-13 00:00;950,5;1 000,25\n2024-01-13 12:00;1 200,0;2\n",
        "time,flow,=1+1\n-,kW,degC\n2024-01-13T01:00+01:00,950.5,1000.25\n2024-01-13T12:00Z,1200,2\n",
    ],
)
def test_untidy_text_equals_the_clean_table(tmp_path, text):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    assert_clean(read_any_table(tmp_path / "log.csv"))


def test_a_point_that_may_group_thousands_is_not_guessed():
    with pytest.raises(InputError, match=r"'1\.200' stands among numbers with commas"):
        parse_table("a;b\n950,5;1\n1.200;2\n", "the log")


def test_points_may_group_thousands_where_another_column_has_commas():
    with pytest.raises(InputError, match=r"'1\.934' stands among"):
        parse_table("a;b\n1.934;0,5\n800;1,5\n", "the log")
    table = parse_table("a;b\n1 934;0,5\n800;1,5\nTotal;2\n", "the log")
    assert table.to_numpy().tolist() == [[1934, 0.5], [800, 1.5]]


def test_names_that_look_like_units_stay_names_under_a_title():
    assert list(parse_table("Exported,2024-01-31\nK,m,V\n1,2,3\n4,5,6\n", "").columns) == list(
        "KmV"
    )


def test_parquet_keeps_its_zone(tmp_path):
    pytest.importorskip("pyarrow")
    CLEAN.tz_localize("UTC").tz_convert("Asia/Tokyo").to_parquet(tmp_path / "log.parquet")
    assert_clean(read_any_table(tmp_path / "log.parquet"))


def test_a_workbook_may_have_a_title_and_notes_but_two_tables_need_a_choice(tmp_path):
    book, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "log.xlsx"
    book.active.append(["Notes on the rig"])
    page = book.create_sheet("Log")
    for row in (
        ["Rig 4; May"],
        [],
        [None, "time", *CLEAN],
        *([None, *r] for r in CLEAN.itertuples()),
    ):
        page.append(row)
    page["D3"].data_type = "s"
    book.save(path)
    assert_clean(read_any_table(path))
    book.copy_worksheet(page)
    book.save(path)
    with pytest.raises(InputError, match="sheet=NAME"):
        read_any_table(path)
    assert_clean(read_any_table(path, "log"))


def test_new_readings_may_be_a_netcdf_log(tmp_path):
    flow = xr.DataArray(CLEAN["flow"].to_numpy(), {"time": TIMES}, attrs={"units": "l/s"})
    xr.Dataset({"flow": flow}).to_netcdf(tmp_path / "log.nc")
    table = read_readings(tmp_path / "log.nc")(Layout(SENSORS, None, (Quantity("T"),))).frame
    assert list(table.index) == list(TIMES.tz_localize("UTC"))
    per_minute = sensor_columns(table, Histories((Quantity("flow", "l/min"),), 1))
    np.testing.assert_allclose(per_minute["flow"], 60 * CLEAN["flow"])


def test_a_table_of_several_histories_is_stacked_in_time_order():
    table = parse_table("run,t,a\nb,1,4\nb,0,3\nc,0,5\nc,1,6\n", "")
    histories = table_histories(table, Histories((Quantity("a"),), 2))
    assert histories[..., 0].tolist() == [[3, 4], [5, 6]]
    with pytest.raises(InputError, match="2 rows a history, but this run takes 3"):
        table_histories(table, Histories((Quantity("a"),), 3))


def test_a_column_of_times_orders_the_rows_unless_it_is_an_input():
    table = parse_table("t,a\n4,40\n0,0\n1,10\n2,20\n", "")
    record = numbered_record(table, Histories((Quantity("a"),), 2))
    np.testing.assert_array_equal(record["a"], [0, 10, 20, np.nan, 40])
    both = numbered_record(table, Histories((Quantity("t"), Quantity("a")), 1))
    assert both["a"].tolist() == [40, 0, 10, 20]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_bytes_become_the_text_that_was_saved(tmp_path, encoding, ending):
    text = (
        "a\n" * 30
        + "\u22121\n" * (encoding != "cp1252")
        + "Süd [°C]\tÜ [°C]\tdébit [µm³/h]\n1\t2\t3\n"
    )
    (tmp_path / "log.txt").write_bytes(text.replace("\n", ending).encode(encoding))
    assert read_text(tmp_path / "log.txt") == text


@pytest.mark.parametrize(
    "text",
    [
        "date time flow =1+1\n2024.01.13 00:00   950.5  1000.25\n2024.01.13 12:00  1200  2\n",
        "# time flow [kW] =1+1\n 2024-01-13 00:00 950.5 1000.25\n 2024-01-13 12:00 1200 2\n",
        "time,flow,=1+1\n13/01/24 00:00,950.5,1000.25\n13/01/24 12:00,1200,2\n",
        '"Time, GMT-05:00",flow,=1+1\n01/12/24 7:00:00 PM,950.5,1000.25\n01/13/24 7:00 AM,1200,2\n',
        "#YY MM DD hh mm flow =1+1\n#yr mo dy hr mn kW degC\n24 1 13 0 0 950.5 1000.25\n"
        "24 1 13 12 0 1200 2\n",
        "year,doy,hour,flow,=1+1\n2024,12,2400,950.5,1000.25\n2024,13,1200,1200,2\n",
        "date,hour,flow,=1+1\n2024-01-13,0,950.5,1000.25\n2024-01-13,12,1200,2\n",
        'time,"flow\n[kW]",=1+1\n2024-01-13 00:00,950.5,1000.25\n2024-01-13 12:00,1200,2\n',
        "timestamp,flow,=1+1\n202401130000,950.5,1000.25\n202401131200,1200,2\n",
        '"TOA5","a","b"\n"TIMESTAMP","RECORD","flow","=1+1"\n"TS","RN","kW",""\n"","","Avg","Smp"\n'
        '"2024-01-13 00:00:00",7,950.5,1000.25\n"2024-01-13 12:00:00",8,1200,2\n',
        "Site,Oulu,north\nExported,2024-01-31,\ntime,flow,=1+1\n2024-01-13,950.5,1000.25\n"
        "2024-01-13 12:00,1200,2\n",
        "time,tag,value,unit\n2024-01-13,flow,950.5,kW\n2024-01-13,=1+1,1000.25,\n"
        "2024-01-13 12:00,=1+1,2,\n2024-01-13 12:00,flow,1.2,MW\n",
    ],
)
def test_loggers_forms_equal_the_clean_table(text):
    assert_clean(widened(interpreted(cells_in(text, "the log"))))


def test_tables_come_back_from_any_dialect_that_pandas_writes():
    rng = np.random.default_rng(0)
    forms = [
        "%Y-%m-%d %H:%M",
        "%d.%m.%y %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y %H:%M",
        "%y/%m/%d %H:%M",
    ]
    for _ in range(60):
        times = pd.date_range("2021-03-12", periods=rng.integers(6, 40), freq="11h", name="time")
        table = pd.DataFrame(rng.normal(0, 50, (len(times), rng.integers(1, 5))).round(2), times)
        table = table.mask(rng.random(table.shape) < 0.1).add_prefix("T")
        separator = rng.choice(list(",;\t|"))
        decimal = "." if separator == "," else rng.choice(list(".,"))
        text = table.to_csv(sep=separator, decimal=decimal, date_format=rng.choice(forms))
        read = parse_table("Rig 4\n\n" * rng.integers(2) + text, text)
        np.testing.assert_array_equal(read, table, text)
        assert (list(read.index), list(read)) == (list(times), list(table))


@pytest.mark.parametrize("row", ["1,err,2", "err,1,2", ",1,2"])
def test_a_faulty_first_row_stays_data(row):
    table = parse_table(f"a,b,c\n{row}\n3,4,5\n6,7,8\n", "")
    assert (list(table), len(table)) == (["a", "b", "c"], 3)


@pytest.mark.parametrize(
    ("declared", "wanted", "value"),
    [
        ("°C", "degC", 2),
        ("Deg C", "K", 275.15),
        ("degF", "degrees_Celsius", -50 / 3),
        ("kPa", "Pa", 2000),
        ("mb", "hPa", 2),
        ("km/h", "m s-1", 2 / 3.6),
        ("µg/m³", "mg m-3", 0.002),
        ("cpm", "counts/s", 1 / 30),
        ("%", "1", 0.02),
    ],
)
def test_units_convert(declared, wanted, value):
    assert convert(2.0, declared, wanted, "a") == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("declared", "wanted"),
    [("kg", "m"), ("rpm", "Hz"), ("uSv/h", "uGy/h"), ("psig", "Pa"), ("9**9**9", "m")],
)
def test_units_of_another_kind_are_refused(declared, wanted):
    with pytest.raises(InputError, match="cannot be converted"):
        convert(2.0, declared, wanted, "a")


def test_words_in_brackets_tell_sensors_apart():
    table = parse_table("T (inlet),T (outlet),p (kPa)\n1,2,3\n", "")
    assert [q.label for q in column_quantities(table)] == list(table)
    alone = Histories((Quantity("T (outlet)"), Quantity("p", "Pa")), 1)
    assert sensor_columns(table.iloc[:, 1:], alone).to_numpy().tolist() == [[2, 3000]]


def test_readings_that_are_named_like_parts_of_a_time_stay_readings():
    table = parse_table("date,HR,min,mm\n2024-01-13,20,3,0\n2024-01-14,22,4,7\n", "")
    assert list(table.index) == list(pd.to_datetime(["2024-01-13", "2024-01-14"]))
    assert reading_columns(table, range(3)) == [0, 1, 2]
    assert parse_table("yyyy,mm,dd,a\n2024,2,3,9\n", "").index[0] == pd.Timestamp("2024-02-03")


@pytest.mark.parametrize("labels", ["123", "xyz"])
def test_the_row_names_of_r_are_no_readings(labels):
    table = parse_table('"a","b"\n' + "".join(f'"{label}",4,5\n' for label in labels), "")
    assert table[["a", "b"]].to_numpy().tolist() == [[4, 5]] * 3


def test_names_in_digits_and_in_letters_may_share_a_column():
    table = parse_table("station,lat,\n007,1.5,\n010,2.5,\nA1,3.5,\nB2,4.5,\nC3,5.5,\n", "")
    assert list(table.station) == ["007", "010", "A1", "B2", "C3"]
