"""Readings that a column marks as bad are gaps, and marks that are not known are asked about."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.errors import InputError

from .plant_logs import (
    BAD,
    FIELD,
    GAPPY,
    HOURS,
    LONG,
    WIDE,
    advice,
    dataset,
    marked,
    readings,
    run,
    saved,
)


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


def test_daily_files_settle_their_dates_and_their_marks_together(tmp_path):
    log = marked(192, 0).assign(time=LONG.time.dt.strftime("%d/%m/%Y %H:%M"))
    for day, rows in log.groupby(LONG.time.dt.day):
        saved(tmp_path, rows, f"day{day}.csv")
    xr.DataArray(FIELD, {"time": HOURS}, ("time", "x"), name="u").to_netcdf(tmp_path / "u.nc")
    np.testing.assert_array_equal(dataset(tmp_path).samples.inputs[:, 0], GAPPY)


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
