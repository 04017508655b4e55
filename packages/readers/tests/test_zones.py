"""Times in any zone, wherever it is named, are the same instants or are refused."""

from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from uq_core.data.layout import Step
from uq_core.errors import InputError
from uq_readers import (
    Table,
    at_steps,
    cells_in,
    cf_dates,
    dates_of,
    index_by_time,
    interpreted,
    open_netcdf,
    widened,
)

NOONS = pd.DatetimeIndex(["2021-01-15 12:10", "2021-07-15 12:10"])
AUTUMN = pd.date_range("2021-10-30 20:00", periods=12, freq="h")
ZONES = ["Europe/Berlin", "Asia/Kolkata", "Pacific/Auckland", "Pacific/Kiritimati", "US/Hawaii"]


def local(times, zone):
    return times.tz_localize("UTC").tz_convert(zone).tz_localize(None)


def log_of(times, label):
    return pd.DataFrame({"a": np.arange(len(times), dtype=float)}, times.rename(label))


def parse_table(text, origin):
    return interpreted(cells_in(text, origin)).frame


def read(table):
    return parse_table(table.to_csv(), "the log")


def test_every_name_that_zoneinfo_knows_is_applied_or_refused():
    refused = set()
    for at, zone in enumerate(sorted(available_timezones() - {"Factory", "localtime"})):
        spelt = (zone, zone.lower(), zone.upper())[at % 3]
        try:
            table = index_by_time(log_of(local(NOONS, zone), f"time [{spelt}]"), "the log")
        except InputError:
            refused.add(zone)
        else:
            assert table.index.equals(NOONS), zone
    assert refused <= {"CET", "EET", "MET", "WET", "EST", "MST", "HST", "UCT"}


@pytest.mark.parametrize(
    ("label", "zone"),
    [
        ("time_europe/berlin", "Europe/Berlin"),
        ("Date (America/New York)", "America/New_York"),
        ("time [Etc/GMT+5]", "-05:00"),
        ("Date Time, GMT+5", "+05:00"),
        ("time_utc-3", "-03:00"),
        ("time [UTC \u2212 3]", "-03:00"),
        ("time (+0530)", "+05:30"),
        ("time Japan", "+09:00"),
        ("time [yyyy-mm-dd hh:mm]", "UTC"),
        ("Time (start)", "UTC"),
    ],
)
def test_a_label_gives_its_zone_in_a_file_an_index_and_a_column(label, zone):
    log = log_of(local(NOONS, zone), label)
    for table in (read(log), log, log.reset_index()):
        assert index_by_time(table, "the log").index.equals(NOONS)


@pytest.mark.parametrize(
    "zone",
    [
        "cet",
        "Factory",
        "localtime",
        "AEDT",
        "msk",
        "Berlin",
        "Pacific Time",
        "Europe/Berln",
        "local",
        "UTC+5.5",
        "UTC+25",
    ],
)
def test_a_zone_that_settles_no_offset_is_refused(zone):
    with pytest.raises(InputError, match="does not settle"):
        read(log_of(NOONS, f"time [{zone}]"))


@pytest.mark.parametrize(
    "text",
    [
        "time,a\nAsia/Tokyo,degC\n2021-01-15 21:10,1\n",
        "# Time zone: Asia/Tokyo\ntime,a\n2021-01-15 21:10,1\n",
        "All times are in UTC+9\ntime,a\n2021-01-15 21:10,1\n",
        "Site in Asia/Tokyo\ntime [UTC],a\n2021-01-15 12:10,1\n",
        "time,timezone,a\n2021-01-15 21:10,Asia/Tokyo,1\n",
        "time_utc,timezone,a\n2021-01-15 12:10,Asia/Tokyo,1\n",
        "time,utc_offset,a\n2021-01-15 21:10,9,1\n",
        "date,time,a\n2021-01-15,21:10+09:00,1\n",
        "time,a\n2021-01-15 21:10 GMT+9,1\n",
        "time [Asia/Tokyo],a\n01/15/2021 1:10 PM +01:00,1\n",
        "time [Asia/Tokyo],a\n2021-01-15 21:10,1\n2021-01-15 13:10Z,2\n",
        "year,month,day [Asia/Tokyo],hour,minute,a\n2021,1,15,21,10,1\n",
    ],
)
def test_a_zone_counts_wherever_a_file_names_it_and_only_once(text):
    assert index_by_time(parse_table(text, "the log"), "the log").index[0] == NOONS[0]


@pytest.mark.parametrize(
    "cell", ["21:10 JST", "21:10 JST+9", "21:10:00 Asia/Tokyo", "21:10+09:00[Asia/Tokyo]"]
)
def test_a_name_within_a_cell_is_refused(cell):
    with pytest.raises(InputError, match="names a zone"):
        parse_table(f"time,a\n2021-01-15 {cell},1\n", "the log")


def test_a_clock_change_is_read_in_either_direction_and_never_wrongly_when_shuffled():
    log, rng = (
        log_of(local(AUTUMN, "Europe/Berlin"), "time [Europe/Berlin]"),
        np.random.default_rng(0),
    )
    for table in (log, log[::-1]):
        assert read(table).sort_values("a").index.equals(AUTUMN)
    for _ in range(100):
        with pytest.raises(InputError, match="order of the rows"):
            index_by_time(log.sample(frac=1, random_state=rng), "the log")


def test_a_long_log_passes_a_clock_change_sensor_by_sensor():
    log = log_of(local(AUTUMN, "Europe/Berlin"), "time [Europe/Berlin]")
    long = pd.concat([log.assign(sensor=name) for name in "pq"])
    assert widened(Table(read(long), "")).q.sort_values().index.equals(AUTUMN)
    # It ends within the hour, so those rows are gaps.
    short = read(pd.concat([log[:5].assign(sensor=name) for name in "pq"]).sort_index())
    assert short.index.unique().equals(AUTUMN[:4])


def test_local_midnights_stay_instants_for_an_hourly_run():
    days = pd.date_range("2021-01-01", periods=3, tz="Europe/Berlin")
    record = at_steps(index_by_time(log_of(days, "time"), "the log"), Step(3600), slow=True)
    assert list(record.dropna().index) == list(days.tz_convert(None))


def test_months_that_lost_their_zone_are_refused():
    months = pd.date_range("2021-01-01", periods=3, freq="MS", tz="Europe/Berlin")
    with pytest.raises(InputError, match="end of that month"):
        at_steps(log_of(months.tz_convert(None), "time"), Step(months=1))


@pytest.mark.parametrize(
    "about",
    [
        *({"units": f"hours since 2021-01-15 06:10 {z}"} for z in ("-6:00", "-6", "-0600")),
        {"units": "hours since 2021-01-15T12:10:00Z"},
        {"units": "hours since 2021-01-15 13:10:00.0 +01:00", "calendar": "noleap"},
        {"units": "hours since 2021-01-15 13:10", "time_zone": "Europe/Berlin"},
    ],
)
def test_the_zone_of_cf_times_is_applied(about, tmp_path):
    xr.Dataset(coords={"time": ("time", [0.0], about)}).to_netcdf(tmp_path / "times.nc")
    assert dates_of(open_netcdf(tmp_path / "times.nc").time)[0] == NOONS[0]


@pytest.mark.parametrize("zone", ["CET", "Europe/Berlin", "UTC+1", "somewhere"])
def test_cf_times_without_an_offset_in_numbers_are_refused(zone):
    with pytest.raises(InputError, match="offset from UTC"):
        cf_dates(np.zeros(1), {"units": f"hours since 2021-01-15 00:00 {zone}"})


def test_the_zone_of_an_xarray_coordinate_is_applied():
    clock, aware = local(NOONS, "US/Eastern"), NOONS.tz_localize("UTC").tz_convert("US/Eastern")
    for name, ticks, about in [
        ("time", aware, {}),
        ("time", aware.astype(str), {}),
        ("time", clock, {"timezone": "us/eastern"}),
        ("time [US/Eastern]", clock, {}),
    ]:
        assert dates_of(xr.Dataset(coords={name: (name, ticks, about)})[name]).equals(NOONS)
