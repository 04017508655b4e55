"""Every column has one role. A doubt stops the run, and the option that it prints settles it."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions

HOURS = pd.date_range("2021-04-01", periods=200, freq="h")
RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(RNG.normal(20, 3, (200, 3)).round(3), HOURS.rename("time"), list("abc"))
LONG = WIDE.rename_axis(columns="tag").stack().rename("value").reset_index()
FIELD = WIDE.to_numpy() @ RNG.normal(size=(3, 6)) + RNG.normal(0, 0.05, (200, 6))
BAD = RNG.random(len(LONG)) < 0.03
GAPPY = np.where(BAD.reshape(200, 3), np.nan, WIDE)
SITES = pd.DataFrame({"tag": list("abc"), "lat": [50.0, 51, 52], "lon": [8.0, 7, 9]})


def dataset(path, **options):
    return load(FilesOptions(**options), CaseContext(path))


def saved(folder, table, name="log.csv"):
    table.to_csv(folder / name, index=False)
    return folder / name


def beside_field(folder, log):
    field = xr.DataArray(FIELD, {"time": HOURS}, ("time", "x"), name="u")
    field.to_netcdf(folder / "u.nc")
    saved(folder, log)
    return folder


def readings(folder, log, **options):
    return dataset(beside_field(folder, log), **options).samples.inputs[:, 0]


def run(folder, log, **options):
    data = beside_field(folder, log)
    return uq.run("pod", "files", data=data, options=options, out=folder / "run")


def advice(action, start):
    """The first option that a refusal prints, of those that start so."""
    with pytest.raises(InputError) as refusal:
        action()
    words = re.search(rf"--set ('?{start}\S*?)[.,]?( |$)", str(refusal.value))[1]
    return dict([shlex.split(words)[0].split("=", 1)])


def marked(good, bad, name="quality"):
    return LONG.assign(value=LONG.value.mask(BAD, 0), **{name: np.where(BAD, bad, good)})


@pytest.mark.parametrize(
    "log",
    [
        marked("Good", "Bad"),
        marked("Good_LocalOverride", "Uncertain_SensorCal", "Status"),
        marked(192, 0, "OPC Quality"),
        marked("Good", "Bad_Stale", "Zustand"),
        WIDE.add_suffix(".Value")
        .reset_index()
        .assign(
            **{
                f"{n}.Quality": np.where(np.isnan(own), 0, 192)
                for n, own in zip("abc", GAPPY.T, strict=True)
            }
        ),
        marked(192, 0, "dataintegrity").assign(status=0),
        marked(216, 24, "QualityCode").replace({"QualityCode": {216: 192}}),
        WIDE.reset_index().assign(
            **{
                f"{name}_flag": np.where(np.isnan(own), "bad", "")
                for name, own in zip("abc", GAPPY.T, strict=True)
            }
        ),
    ],
)
def test_readings_that_are_marked_as_bad_are_gaps(tmp_path, log):
    np.testing.assert_array_equal(readings(tmp_path, log), GAPPY)


@pytest.mark.parametrize("marks", [(100, 0), (0, 1), ("A:e", "X"), ("", "M"), (True, False)])
def test_unknown_marks_are_asked_about(tmp_path, marks):
    log = marked(*marks)
    options = advice(lambda: readings(tmp_path, log), "good")
    np.testing.assert_array_equal(readings(tmp_path, log, **options), GAPPY)
    assert not np.isnan(readings(tmp_path, log, quality="none")).any()


def test_a_log_that_is_bad_throughout_is_not_taken_for_a_good_one(tmp_path):
    sensor = run(tmp_path, LONG)
    assert np.isnan(sensor.query(LONG.assign(OPCQuality=24)).inputs).all()
    with pytest.raises(InputError, match="may mark bad readings"):
        sensor.query(LONG.assign(quality=24))


def test_each_column_of_marks_has_its_own(tmp_path):
    log = marked(192, 0).assign(flag=(LONG.index == 7).astype(int))
    options = advice(lambda: readings(tmp_path, log), "good")
    assert options == {"good": "flag=0"}
    inputs = run(tmp_path, log, **options).query(log).inputs.ravel()
    np.testing.assert_array_equal(np.isnan(inputs), BAD | (LONG.index == 7))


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


def test_a_later_log_is_read_as_the_first_was(tmp_path):
    log = marked(7, 3, "Q").set_axis(["Zeit", "Punkt", "Wert", "Q"], axis=1)
    log["Zeit"] = (log.Zeit + pd.Timedelta(hours=9)).dt.strftime("%Y-%j %H")
    log["Spannung"] = RNG.normal(size=len(log))
    options = {"time": "Zeit", "date_format": "%Y-%j %H", "zone": "Asia/Tokyo", "station": "Punkt"}
    run(tmp_path, log, **options, value="Wert", quality="Q", good="7")
    sensor = uq.load(tmp_path / "run")
    for later in (tmp_path / "log.csv", log):
        observed = sensor.query(later)
        np.testing.assert_array_equal(observed.inputs[:, 0], GAPPY)
        np.testing.assert_array_equal(observed.times, HOURS)


def test_what_training_has_shown_settles_a_log_that_is_too_short_to_show_it(tmp_path):
    log = marked(192, 0).assign(time=LONG.time.dt.strftime("%m/%d/%Y %H:%M"))
    sensor = run(tmp_path, log)
    observed = sensor.query(saved(tmp_path, log[:3].assign(quality=0), "new.csv"))
    assert observed.times[0] == HOURS[0]
    assert np.isnan(observed.inputs).all()


def test_a_new_log_may_be_given_its_own_options(tmp_path):
    run(tmp_path, LONG)
    later = marked("y", "n")
    options = advice(lambda: uq.load(tmp_path / "run").query(later), "good")
    observed = uq.load(tmp_path / "run", options=options).query(later)
    np.testing.assert_array_equal(observed.inputs[:, 0], GAPPY)
    with pytest.raises(InputError, match="window is no option of tables"):
        uq.load(tmp_path / "run", options={"window": 3})


def test_every_column_is_named_with_its_role(tmp_path):
    log = marked("Good", "Bad").assign(unit="K", operator="x", battery=3.3)
    notes = dataset(beside_field(tmp_path, log)).source.notes
    roles = "Time: time. Quality: quality. Station: tag. Unit: unit. Value: value."
    roles += " Left out: operator, battery."
    assert f"The columns of log.csv have these roles. {roles}" in notes


@pytest.mark.parametrize("role", ["time", "station", "value", "unit", "quality"])
def test_a_role_needs_a_column_that_exists(tmp_path, role):
    with pytest.raises(InputError, match=f"{role} is typo, which is not a column"):
        readings(tmp_path, LONG, **{role: "typo"})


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


def stations(folder, table, **options):
    samples = dataset(saved(folder, table), field="value", sensors=1, **options).samples
    return samples.layout.geometry, samples.targets.read()[..., 0]


@pytest.mark.parametrize("names", [("007", "010", "120"), ("7", "10", "120"), ("1.10", "1.1", "x")])
def test_stations_keep_their_names(tmp_path, names):
    geometry, values = stations(
        tmp_path, LONG.replace({"tag": dict(zip("abc", names, strict=True))})
    )
    assert geometry.names == names
    np.testing.assert_allclose(values, WIDE, 1e-6)


def test_two_sites_under_one_label_stay_two_and_a_track_is_asked_about(tmp_path):
    placed = LONG.merge(SITES)
    geometry, values = stations(tmp_path, placed.replace({"tag": {"c": "a"}}))
    assert geometry.names == ("a_8_50", "b", "a_9_52")
    np.testing.assert_allclose(values, WIDE, 1e-6)
    track = placed.assign(lat=placed.lat + np.linspace(0, 1, len(placed)))
    options = advice(lambda: stations(tmp_path, track), "station")
    assert stations(tmp_path, track, **options)[0].names == tuple("abc")


def test_two_instruments_at_one_site_are_told_apart_by_the_option(tmp_path):
    table = LONG.assign(POC=np.where(LONG.tag == "c", 2, 1)).replace({"tag": {"c": "a"}})
    options = advice(lambda: stations(tmp_path, table), "station")
    geometry, values = stations(tmp_path, table, **options)
    assert geometry.names == ("a_1", "b_1", "a_2")
    np.testing.assert_allclose(values, WIDE, 1e-6)


def test_clocks_that_differ_a_little_agree_and_others_need_a_step(tmp_path):
    def late(least, most):
        return LONG.assign(
            time=LONG.time + pd.to_timedelta(RNG.integers(least, most, len(LONG)), "s")
        )

    np.testing.assert_allclose(stations(tmp_path, late(-20, 20))[1], WIDE, 1e-6)
    table = LONG.assign(time=LONG.time + pd.to_timedelta(np.tile([0, 20, 53], 200), "min"))
    options = advice(lambda: stations(tmp_path, table), "step")
    np.testing.assert_allclose(stations(tmp_path, table, **options)[1], WIDE, 1e-6)


def test_a_latitude_is_never_left_without_its_longitude(tmp_path):
    table = LONG.merge(SITES).rename(columns={"lon": "Laenge"})
    with pytest.raises(InputError, match="coordinates=OTHER,lat"):
        stations(tmp_path, table)
    geometry, _ = stations(tmp_path, table, coordinates="Laenge,lat")
    np.testing.assert_array_equal(geometry.coordinates, SITES[["lat", "lon"]])


def test_a_table_of_sites_may_name_its_axes_and_lose_its_zeros(tmp_path):
    sites = pd.DataFrame({"code": [7, 10, 120], "R": [1, 2, 3], "H": [6, 4, 5]})
    path = saved(tmp_path, sites, "sites.csv")
    table = LONG.replace({"tag": {"a": "007", "b": "010", "c": "120"}})
    with pytest.raises(InputError, match=r"Which columns of .* are the coordinates"):
        stations(tmp_path, table, coordinates=str(path))
    geometry, _ = stations(tmp_path, table, coordinates=f"{path},R,H")
    np.testing.assert_array_equal(geometry.coordinates, sites[["R", "H"]])


def test_daily_files_settle_their_dates_and_their_marks_together(tmp_path):
    log = marked(192, 0).assign(time=LONG.time.dt.strftime("%d/%m/%Y %H:%M"))
    for day, rows in log.groupby(LONG.time.dt.day):
        saved(tmp_path, rows, f"day{day}.csv")
    xr.DataArray(FIELD, {"time": HOURS}, ("time", "x"), name="u").to_netcdf(tmp_path / "u.nc")
    np.testing.assert_array_equal(dataset(tmp_path).samples.inputs[:, 0], GAPPY)


@pytest.mark.parametrize("name", ["step{:.0f}", "t_{:g}_v2", "T{:06.2f}"])
def test_files_are_steps_in_the_order_of_their_numbers(tmp_path, name):
    for at, values in enumerate(FIELD[:80]):
        stem = name.format(at if "step" in name else at / 4)
        saved(tmp_path, pd.DataFrame({"x": range(6), "u": values}), f"{stem}.csv")
    samples = dataset(tmp_path, field="u", sensors=2, time="file").samples
    np.testing.assert_allclose(samples.targets.read()[..., 0], FIELD[:80], 1e-6)


@pytest.mark.parametrize(
    "below", ["\nNotes:\nValues are provisional.\n", "Total,1,2,3\nAverage,4,5,6\n", "# 200 rows\n"]
)
def test_notes_around_a_table_change_nothing(tmp_path, below):
    beside_field(tmp_path, LONG)
    (tmp_path / "log.csv").write_text("Plant 4\nExported, 2021-05-01\n\n" + WIDE.to_csv() + below)
    np.testing.assert_array_equal(dataset(tmp_path).samples.inputs[:, 0], WIDE)


def test_a_word_among_numbers_is_a_gap_once_the_user_says_so(tmp_path):
    log = LONG.assign(value=LONG.value.astype(str).mask(BAD, "Shutdown"))
    options = advice(lambda: readings(tmp_path, log), "missing")
    np.testing.assert_array_equal(readings(tmp_path, log, **options), GAPPY)


@pytest.mark.parametrize(("name", "good", "bad"), [("Zustand", "Good", "Bad"), ("flag", "", "M")])
def test_a_later_log_may_be_bad_throughout(tmp_path, name, good, bad):
    sensor = run(tmp_path, LONG.assign(**{name: good}))
    assert np.isnan(sensor.query(LONG[:9].assign(**{name: bad})).inputs).all()


def test_marks_blank_only_readings(tmp_path):
    table = WIDE.reset_index().assign(batch=np.arange(200) // 2, quality="Good")
    table.loc[7, "quality"] = "Bad"
    assert len(dataset(saved(tmp_path, table), field="c", group="batch").samples) == 199
    probes = pd.DataFrame({"time": HOURS[-3:], "x": 1, "value": FIELD[-3:, 1]})
    probes = probes.assign(quality=["Good", "Bad", "Good"])
    sensor = run(tmp_path, LONG)
    sensor.update(LONG, probes)
    assert sensor.drift.updates == 2


def test_a_design_s_status_is_ignored_later_too(tmp_path):
    table = WIDE.reset_index(drop=True).assign(status=["ok", "failed"] * 100)
    options = {"field": "c"}
    sensor = uq.run(
        "pod", "files", data=saved(tmp_path, table), options=options, out=tmp_path / "r"
    )
    np.testing.assert_array_equal(
        sensor.query(table.assign(date=HOURS)).inputs[:, 0], WIDE[["a", "b"]]
    )


def test_units_apply_to_each_column_of_values(tmp_path):
    log = LONG.rename(columns={"value": "avg"}).assign(
        max=LONG.value + RNG.random(600), unit="degC"
    )
    sensor = run(tmp_path, log)
    later = log.assign(avg=log.avg + 273.15, max=log["max"] + 273.15, unit="K")
    np.testing.assert_allclose(sensor.query(later).inputs, sensor.query(log).inputs, 1e-6)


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


def test_tags_that_take_turns_are_sensors_under_any_name(tmp_path):
    log = LONG.assign(time=LONG.time + pd.to_timedelta(np.tile([0, 1, 2], 200), "s"))
    np.testing.assert_array_equal(readings(tmp_path, log.rename(columns={"tag": "PI Point"})), WIDE)
    swapped = WIDE.reset_index().assign(device=np.repeat(["A", "B"], 100))
    np.testing.assert_array_equal(readings(tmp_path, swapped), WIDE)


def test_the_field_of_a_long_table_is_never_its_own_input(tmp_path):
    with pytest.raises(InputError, match="sensors=N"):
        dataset(saved(tmp_path, LONG), field="value")
    table = LONG.rename(columns={"value": "T"}).assign(rh=RNG.normal(size=600))
    inputs = dataset(saved(tmp_path, table), field="T").samples.layout.inputs
    assert [sensor.name for sensor in inputs.channels] == ["rh_a", "rh_b", "rh_c"]


def test_the_nodes_of_designs_may_move(tmp_path):
    for at, values in enumerate(FIELD[:80]):
        table = pd.DataFrame({"node": range(6), "x": [0, 1] * 3, "u": values})
        table["y"] = np.arange(6) * (1 + at % 3)
        saved(tmp_path, table, f"run{at}.csv")
    assert (
        dataset(tmp_path, field="u", sensors=2, samples="file").samples.layout.geometry.points == 6
    )


def test_a_slash_is_part_of_a_column_s_name(tmp_path):
    table = WIDE.set_axis(["A/Flow [l/s]", "B/Flow [m3/h]", "c"], axis=1).reset_index()
    layout = dataset(saved(tmp_path, table), field="A/Flow,B/Flow").samples.layout
    assert [channel.name for channel in layout.channels] == ["A/Flow", "B/Flow"]


def test_two_stations_of_a_wide_table_cannot_share_a_name(tmp_path):
    table = WIDE.set_axis(list("aab"), axis=1).reset_index()
    with pytest.raises(InputError, match=r"Two columns of log\.csv are named a"):
        dataset(saved(tmp_path, table), sensors=1)


@pytest.mark.parametrize("cell", [None, "2021w07"])
def test_a_field_s_time_that_is_no_number_is_named(tmp_path, cell):
    table = WIDE.assign(time=[*range(199), cell])
    with pytest.raises(InputError, match=r"in data row 200\. Give each row a number, or a date"):
        dataset(saved(tmp_path, table), sensors=1)


def test_a_coordinate_under_an_unknown_name_becomes_no_field(tmp_path):
    table = LONG.merge(SITES.set_axis(["tag", "r", "z"], axis=1)).drop(columns="tag")
    path = saved(tmp_path, table.rename(columns={"value": "T"}))
    options = advice(lambda: dataset(path, sensors=1), "coordinates")
    layout = dataset(path, sensors=1, **options).samples.layout
    assert [channel.name for channel in layout.channels] == ["T"]
    assert {axis.name for axis in layout.geometry.axes} == {"r", "z"}
