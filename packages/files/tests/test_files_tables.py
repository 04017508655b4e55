"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.io.tables.histories import numbered_record, table_histories
from uq_core.io.tables.records import sensor_columns
from uq_core.io.tables.text import parse_table
from uq_files.formats.tables import read_any_table
from uq_files.readings import read_readings

TIMES = pd.to_datetime(["2024-01-13 00:00", "2024-01-13 12:00"])
CLEAN = pd.DataFrame({"flow": [950.5, 1200.0], "=1+1": [1000.25, 2.0]}, TIMES)
SENSORS = Histories(tuple(map(Quantity, CLEAN.columns)), 1)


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
    table = read_readings(tmp_path / "log.nc")
    assert list(table.index) == list(TIMES)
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
