"""Every column has one role. A doubt stops the run, and the option that it prints settles it."""

import numpy as np
import pandas as pd
import pytest

import uq_core as uq
from uq_core.errors import InputError

from .plant_logs import (
    GAPPY,
    HOURS,
    LONG,
    RNG,
    WIDE,
    advice,
    beside_field,
    dataset,
    marked,
    readings,
    run,
    saved,
)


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


@pytest.mark.parametrize(
    "below", ["\nNotes:\nValues are provisional.\n", "Total,1,2,3\nAverage,4,5,6\n", "# 200 rows\n"]
)
def test_notes_around_a_table_change_nothing(tmp_path, below):
    beside_field(tmp_path, LONG)
    (tmp_path / "log.csv").write_text("Plant 4\nExported, 2021-05-01\n\n" + WIDE.to_csv() + below)
    np.testing.assert_array_equal(dataset(tmp_path).samples.inputs[:, 0], WIDE)


def test_units_apply_to_each_column_of_values(tmp_path):
    log = LONG.rename(columns={"value": "avg"}).assign(
        max=LONG.value + RNG.random(600), unit="degC"
    )
    sensor = run(tmp_path, log)
    later = log.assign(avg=log.avg + 273.15, max=log["max"] + 273.15, unit="K")
    np.testing.assert_allclose(sensor.query(later).inputs, sensor.query(log).inputs, 1e-6)


def test_the_field_of_a_long_table_is_never_its_own_input(tmp_path):
    with pytest.raises(InputError, match="sensors=N"):
        dataset(saved(tmp_path, LONG), field="value")
    table = LONG.rename(columns={"value": "T"}).assign(rh=RNG.normal(size=600))
    inputs = dataset(saved(tmp_path, table), field="T").samples.layout.inputs
    assert [sensor.name for sensor in inputs.channels] == ["rh_a", "rh_b", "rh_c"]


def test_a_slash_is_part_of_a_column_s_name(tmp_path):
    table = WIDE.set_axis(["A/Flow [l/s]", "B/Flow [m3/h]", "c"], axis=1).reset_index()
    layout = dataset(saved(tmp_path, table), field="A/Flow,B/Flow").samples.layout
    assert [channel.name for channel in layout.channels] == ["A/Flow", "B/Flow"]
