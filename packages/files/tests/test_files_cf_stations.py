"""Each of CF's layouts of stations gives what the same numbers in a plain file give."""

import numpy as np
import pytest
import xarray as xr

import uq_core as uq
from uq_core.errors import InputError
from uq_files.sources.catalogue import open_data
from uq_readers.labelled import ragged

from .netcdf_records import (
    DATES,
    FULL,
    GAPPY,
    HOURS,
    RNG,
    SINCE,
    field_of,
    line,
    loaded,
    new_readings,
    saved,
    truths,
)

NAMES = ["007", "010", "A", "Bb", "Ccc", "0"]
LAT = 50 + np.array([0.0, 1, 2, 0, 1, 2])
LON = 8 + np.array([0.0, 0, 0, 2, 2, 2])
ROLE = {"cf_role": "timeseries_id"}


def stations(layout, names=NAMES, values=GAPPY, lat=LAT, lon=LON):
    step, site = np.nonzero(~np.isnan(values))
    sites = {
        "code": ("site", np.array(names), ROLE),
        "phi": ("site", lat, {"standard_name": "latitude"}),
        "lam": ("site", lon, {"units": "degrees_east"}),
    }
    if layout in ("time first", "site first", "along obs"):
        dim = "obs" if layout == "along obs" else "time"
        own = {"u": ((dim, "site"), values), "time": (dim, HOURS, SINCE)}
    elif layout.startswith("incomplete"):
        order = np.argsort(np.isnan(values), axis=0, kind="stable")
        packed = np.take_along_axis(values, order, 0)
        times = np.where(np.isnan(packed), np.nan, HOURS[order])
        own = {"u": (("obs", "site"), packed), "time": (("obs", "site"), times, SINCE)}
    else:
        order = (
            np.argsort(site, kind="stable")
            if layout == "contiguous"
            else RNG.permutation(len(site))
        )
        step, site = step[order], site[order]
        own = {"u": ("obs", values[step, site]), "time": ("obs", HOURS[step], SINCE)}
        if layout == "contiguous":
            own["count"] = ("site", np.bincount(site).astype("i4"), {"sample_dimension": "obs"})
        elif layout == "indexed":
            own["index"] = ("obs", site.astype("i4"), {"instance_dimension": "site"})
        else:
            rows = np.lexsort((step, site))
            own = {name: ("obs", v[1][rows], *v[2:]) for name, v in own.items()}
            sites = {name: ("obs", v[1][site[rows]], v[2]) for name, v in sites.items()}
    dataset = xr.Dataset(own | sites, attrs={"featureType": "timeSeries"})
    return dataset.transpose("site", ...) if layout.endswith("site first") else dataset


LAYOUTS = ["time first", "site first", "along obs", "incomplete", "incomplete, site first"]
LAYOUTS += ["contiguous", "indexed", "rows"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("names", "engine"),
    [
        (NAMES, "h5netcdf"),
        (np.array(NAMES, "S8"), "scipy"),
        (np.int32([9, 7, 5, 10637, 3, 1]), "scipy"),
    ],
)
def test_every_layout_of_stations_is_one_field(tmp_path, layout, names, engine):
    path = saved(tmp_path, stations(layout, names), engine=engine)
    assert list(open_data(path).variables()) == ["u"]
    data = loaded(path)
    geometry = data.samples.layout.geometry
    assert geometry.names == tuple(np.array(names).astype(str))
    np.testing.assert_array_equal(geometry.coordinates, np.c_[LON, LAT])
    np.testing.assert_array_equal(field_of(data), GAPPY)
    assert (data.samples.times == DATES).all()
    turned = stations(layout, names[::-1], GAPPY[:, ::-1], LAT[::-1], LON[::-1])
    later = saved(tmp_path, turned, "later.nc", engine)
    np.testing.assert_array_equal(truths(later, data.samples.layout), GAPPY)


@pytest.mark.parametrize("layout", ["site first", "contiguous"])
def test_a_log_of_stations_is_matched_by_label_in_a_later_file(tmp_path, layout):
    folder = tmp_path / "data"
    folder.mkdir()
    saved(folder, line().rename(u="field"), "field.nc")
    first = saved(folder, stations(layout, values=FULL))
    options = {"field": "field", "inputs": "u"}
    np.testing.assert_array_equal(loaded(folder, **options).samples.inputs[:, 0], FULL)
    sensor = uq.run("pod", "files", data=folder, options=options, out=tmp_path / "run")
    later = saved(tmp_path, stations(layout, NAMES[::-1], FULL[:, ::-1]))
    bands = [sensor.predict(path).mean for path in (first, later)]
    np.testing.assert_array_equal(*bands)


def test_runs_that_numbered_their_stations_still_find_them(tmp_path):
    path = saved(tmp_path, stations("time first", list("abcdef")))
    for name in ("u_1", "u_b", "b"):
        np.testing.assert_array_equal(new_readings(path, name)[f"{name} []"], GAPPY[:, 1])


@pytest.mark.parametrize("layout", ["time first", "indexed", "rows"])
def test_namesakes_stay_two_points(tmp_path, layout):
    names = list("ABCADE")
    data = loaded(saved(tmp_path, stations(layout, names)))
    own = data.samples.layout.geometry.names
    assert (own[0], own[3]) == ("A@50.0000_8.0000", "A@50.0000_10.0000")
    assert any("share their code" in note for note in data.source.notes)
    later = saved(tmp_path, stations(layout, names[::-1], GAPPY[:, ::-1], LAT[::-1], LON[::-1]))
    np.testing.assert_array_equal(truths(later, data.samples.layout), GAPPY)


def test_altitude_places_only_the_stations_that_need_it(tmp_path):
    alt = {"alt": ("site", np.arange(6.0), {"standard_name": "height"})}
    data = loaded(saved(tmp_path, stations("indexed").assign_coords(alt)))
    assert any("without alt" in note for note in data.source.notes)
    data = loaded(saved(tmp_path, stations("indexed", lon=0 * LON).assign_coords(alt)))
    assert [axis.name for axis in data.samples.layout.geometry.axes] == ["lam", "phi", "alt"]


@pytest.mark.parametrize(
    ("layout", "change", "message"),
    [
        ("contiguous", lambda d: d["count"].values.__isub__(1), "counts in count that add up"),
        ("indexed", lambda d: d["index"].values.__iadd__(1), "the index 6 in index"),
        ("indexed", lambda d: d["time"].values.__ifloordiv__(2), "two different values"),
    ],
)
def test_broken_reports_are_refused(tmp_path, layout, change, message):
    dataset = stations(layout)
    change(dataset)
    with pytest.raises(InputError, match=message):
        loaded(saved(tmp_path, dataset))


def test_the_table_of_reports_is_guarded(tmp_path, monkeypatch):
    monkeypatch.setattr(ragged, "MOST_VALUES", 1000)
    with pytest.raises(InputError, match="240 different times at 6 stations"):
        loaded(saved(tmp_path, stations("contiguous")))


def test_clocks_that_differ_by_seconds_are_one(tmp_path):
    dataset = stations("indexed")
    dataset["time"].values[dataset["index"].values == 1] += 5 / 3600
    dataset["time"].values[dataset["index"].values == 2] -= 3 / 3600
    data = loaded(saved(tmp_path, dataset))
    np.testing.assert_array_equal(field_of(data), GAPPY)
    assert (data.samples.times == DATES).all()


def test_room_for_stations_to_come_is_left_out(tmp_path):
    unwritten = 9.969209968386869e36
    lat, lon = (np.append(axis[:5], unwritten) for axis in (LAT, LON))
    dataset = stations("time first", [*NAMES[:5], ""], lat=lat, lon=lon).set_coords(["phi", "lam"])
    dataset["phi"].encoding = dataset["lam"].encoding = {"_FillValue": None}
    np.testing.assert_array_equal(field_of(loaded(saved(tmp_path, dataset))), GAPPY[:, :5])


def test_moving_platforms_are_refused(tmp_path):
    path = saved(tmp_path, stations("indexed").assign_attrs(featureType="trajectory"))
    with pytest.raises(InputError, match="featureType trajectory"):
        loaded(path, field="u", sensors=2)


def test_sensors_at_stations_read_the_variable_of_their_run(tmp_path):
    dataset = stations("contiguous", values=FULL)
    path = saved(tmp_path, dataset.assign(v=dataset["u"] + 1))
    options = {"field": "v", "sensors": 3}
    sensor = uq.run("pod", "files", data=path, options=options, out=tmp_path / "run")
    np.testing.assert_allclose(sensor.predict(path).mean.reshape(FULL.shape), FULL + 1, atol=0.1)
