"""A time in any spelling orders the record, and is never taken for a sensor."""

import numpy as np
import pandas as pd
import pytest

from uq_core.errors import InputError

from .plant_logs import (
    FIELD,
    HOURS,
    LONG,
    RNG,
    WIDE,
    advice,
    dataset,
    readings,
    run,
    saved,
)


def test_a_stated_zone_settles_one_that_is_vague(tmp_path):
    log = LONG.assign(time=LONG.time + pd.Timedelta(hours=2), tz_cd="CEST")
    options = advice(lambda: readings(tmp_path, log), "zone")
    np.testing.assert_array_equal(readings(tmp_path, log, **options), WIDE)


def test_a_run_s_zone_applies_to_any_table_whose_times_state_none(tmp_path):
    local = WIDE.set_axis(WIDE.index + pd.Timedelta(hours=9))
    sensor = run(tmp_path, local.reset_index(), zone="Asia/Tokyo")
    WIDE.to_xarray().to_netcdf(tmp_path / "later.nc")
    for later in (local, WIDE.tz_localize("UTC"), tmp_path / "later.nc"):
        np.testing.assert_array_equal(sensor.query(later).times, HOURS)


def test_a_report_of_fluent_has_one_time(tmp_path):
    rows = "".join(f"{at} {a} {b} {at / 10}\n" for at, (a, b, _) in enumerate(WIDE.to_numpy()))
    path = tmp_path / "report.out"
    path.write_text(f'"report"\n"Time Step" "a etc.."\n("Time Step" "a" "b" "flow-time")\n{rows}')
    np.testing.assert_array_equal(dataset(path, field="b").samples.inputs[:, 0], WIDE[["a"]])


UNIX = HOURS.as_unit("s").asi8
ENDING = HOURS - pd.Timedelta(hours=1)
SERIALS = (HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    "times",
    [
        {"ts": UNIX},
        {"epoch_ns": UNIX * 10**9},
        {"TIMESTAMP_START": HOURS.strftime("%Y%m%d%H%M")},
        {"logged": HOURS.strftime("%Y%m%d%H")},
        {"Date": ENDING.strftime("%m/%d/%Y"), "Hour": ENDING.hour + 1},
        {"Date": ENDING.strftime("%d.%m.%Y"), "Time": [f"{h + 1}:00" for h in ENDING.hour]},
        {"when": HOURS.strftime("%m.%d.%y %H:%M")},
        {"time": HOURS, "unix_time": UNIX},
    ],
)
def test_a_time_in_any_spelling_orders_the_record(tmp_path, times):
    table = pd.DataFrame(times).join(WIDE.reset_index(drop=True)).sample(frac=1, random_state=0)
    table = table.sort_index() if "unix_time" in times else table
    samples = dataset(saved(tmp_path, table), field="c").samples
    np.testing.assert_array_equal(samples.times, HOURS)
    np.testing.assert_array_equal(samples.inputs[:, 0], WIDE[["a", "b"]])


def test_a_time_that_is_not_understood_becomes_no_sensor(tmp_path):
    log = WIDE.reset_index(drop=True).assign(Date=SERIALS)
    options = advice(lambda: readings(tmp_path, log), "date_format")
    np.testing.assert_array_equal(readings(tmp_path, log, **options), WIDE)


@pytest.mark.parametrize(
    "table",
    [
        WIDE.cumsum() - 20 * np.arange(200)[:, None],
        WIDE.assign(x7=SERIALS),
        (WIDE - 20).cumsum().assign(Sample=range(200)),
        (WIDE - 20).cumsum().assign(a=WIDE.a),
        WIDE.assign(Datum=SERIALS),
    ],
)
def test_a_table_that_looks_ordered_is_not_shuffled_unasked(tmp_path, table):
    path = saved(tmp_path, table)
    options = advice(lambda: dataset(path, field="c"), "ordered")
    assert (dataset(path, field="c", **options).samples.times is None) == (
        options["ordered"] == "false"
    )


def test_designs_are_shuffled_without_a_question(tmp_path):
    sweep = pd.MultiIndex.from_product([range(20), range(10)], names=list("ab")).to_frame(False)
    for table in (WIDE, WIDE.sort_values("a"), sweep.assign(c=sweep.a + 0.1 * sweep.b)):
        assert dataset(saved(tmp_path, table), field="c").samples.times is None


@pytest.mark.parametrize("name", ["step{:.0f}", "t_{:g}_v2", "T{:06.2f}"])
def test_files_are_steps_in_the_order_of_their_numbers(tmp_path, name):
    for at, values in enumerate(FIELD[:80]):
        stem = name.format(at if "step" in name else at / 4)
        saved(tmp_path, pd.DataFrame({"x": range(6), "u": values}), f"{stem}.csv")
    samples = dataset(tmp_path, field="u", sensors=2, time="file").samples
    np.testing.assert_allclose(samples.targets.read()[..., 0], FIELD[:80], 1e-6)


def test_a_parameter_in_the_range_of_unix_times_stays_one(tmp_path):
    table = WIDE.assign(TS=RNG.integers(7e8, 1.2e9, 200))
    assert dataset(saved(tmp_path, table), field="c").samples.inputs.shape == (200, 1, 3)


def test_the_plainest_name_is_the_time(tmp_path):
    log = WIDE.reset_index()
    log.insert(0, "last_updated", HOURS + pd.Timedelta(hours=3))
    np.testing.assert_array_equal(readings(tmp_path, log), WIDE)


def test_a_clock_in_digits_is_known_in_a_log_of_a_few_rows(tmp_path):
    log = WIDE.assign(UTC_DATE=HOURS.strftime("%Y%m%d"), UTC_TIME=HOURS.strftime("%H%M"))
    observed = run(tmp_path, log).query(saved(tmp_path, log[:5], "new.csv"))
    np.testing.assert_array_equal(observed.times, HOURS[:5])


def test_an_input_is_no_part_of_a_time_that_is_whole(tmp_path):
    days = pd.date_range("2020-01-01", periods=200)
    table = WIDE.assign(date=days, hour=RNG.integers(24, size=200))
    samples = dataset(saved(tmp_path, table), field="c", inputs="a,hour").samples
    np.testing.assert_array_equal(samples.times, days)


@pytest.mark.parametrize("cell", [None, "2021w07"])
def test_a_field_s_time_that_is_no_number_is_named(tmp_path, cell):
    table = WIDE.assign(time=[*range(199), cell])
    with pytest.raises(InputError, match=r"in data row 200\. Give each row a number, or a date"):
        dataset(saved(tmp_path, table), sensors=1)
