"""Stations keep their names and places, whatever the table calls them."""

import numpy as np
import pandas as pd
import pytest

from uq_core.errors import InputError

from .plant_logs import (
    FIELD,
    LONG,
    RNG,
    WIDE,
    advice,
    dataset,
    readings,
    saved,
)

SITES = pd.DataFrame({"tag": list("abc"), "lat": [50.0, 51, 52], "lon": [8.0, 7, 9]})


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


def test_tags_that_take_turns_are_sensors_under_any_name(tmp_path):
    log = LONG.assign(time=LONG.time + pd.to_timedelta(np.tile([0, 1, 2], 200), "s"))
    np.testing.assert_array_equal(readings(tmp_path, log.rename(columns={"tag": "PI Point"})), WIDE)
    swapped = WIDE.reset_index().assign(device=np.repeat(["A", "B"], 100))
    np.testing.assert_array_equal(readings(tmp_path, swapped), WIDE)


def test_the_nodes_of_designs_may_move(tmp_path):
    for at, values in enumerate(FIELD[:80]):
        table = pd.DataFrame({"node": range(6), "x": [0, 1] * 3, "u": values})
        table["y"] = np.arange(6) * (1 + at % 3)
        saved(tmp_path, table, f"run{at}.csv")
    assert (
        dataset(tmp_path, field="u", sensors=2, samples="file").samples.layout.geometry.points == 6
    )


def test_two_stations_of_a_wide_table_cannot_share_a_name(tmp_path):
    table = WIDE.set_axis(list("aab"), axis=1).reset_index()
    with pytest.raises(InputError, match=r"Two columns of log\.csv are named a"):
        dataset(saved(tmp_path, table), sensors=1)


def test_a_coordinate_under_an_unknown_name_becomes_no_field(tmp_path):
    table = LONG.merge(SITES.set_axis(["tag", "r", "z"], axis=1)).drop(columns="tag")
    path = saved(tmp_path, table.rename(columns={"value": "T"}))
    options = advice(lambda: dataset(path, sensors=1), "coordinates")
    layout = dataset(path, sensors=1, **options).samples.layout
    assert [channel.name for channel in layout.channels] == ["T"]
    assert {axis.name for axis in layout.geometry.axes} == {"r", "z"}
