"""NetCDF as archives and models write it must give what the same numbers in a plain file give."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions
from uq_files.predicting.readings import read_readings
from uq_files.sources.catalogue import open_data
from uq_readers.labelled import ragged
from uq_readers.labelled.netcdf import open_netcdf
from uq_readers.labelled.truths import on_layout, times_of

RNG = np.random.default_rng(0)
STEPS = 240
HOURS = np.arange(float(STEPS))
SINCE = {"units": "hours since 2024-01-01"}
DATES = pd.date_range("2024", periods=STEPS, freq="h")
TIME = {"time": ("time", HOURS, SINCE)}
FULL = (RNG.normal(size=(STEPS, 2)) @ RNG.normal(size=(2, 6)) + 10).round(2)
GAPPY = np.where((RNG.random(FULL.shape) < 0.1) & (np.arange(6) > 2), np.nan, FULL)
NAMES = ["007", "010", "A", "Bb", "Ccc", "0"]
LAT = 50 + np.array([0.0, 1, 2, 0, 1, 2])
LON = 8 + np.array([0.0, 0, 0, 2, 2, 2])
ROLE = {"cf_role": "timeseries_id"}


def new_readings(path, sensor="u_0"):
    layout = Layout(Histories((Quantity(sensor),), 1), None, (Quantity("u"),))
    read = read_readings(path)(layout)
    return getattr(read, "frame", read)


def saved(folder, dataset, name="d.nc", engine="h5netcdf"):
    dataset.to_netcdf(folder / name, engine=engine)
    return folder / name


def loaded(path, **options):
    return load(FilesOptions(**(options or {"sensors": 2})), CaseContext(path))


def field_of(data):
    return data.samples.targets.read()[..., 0]


def truths(path, layout):
    dataset, read = on_layout(open_netcdf(path), layout)
    assert (times_of(dataset) == DATES).all()
    return np.array([read(at)[:, 0] for at in range(STEPS)])


def line(values=FULL, **about):
    return xr.Dataset({"u": (("time", "x"), values, about)}, TIME)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize(
    ("mark", "own", "shared"),
    [
        (-999, {"missing_value": "-999"}, {}),
        (-9999, {"missing_value": "-9999.f"}, {}),
        (-999.9, {"missing_value": "-888, -999.9"}, {}),
        (1e20, {"missing_value": "1.0D+20"}, {}),
        (np.finfo("f4").min, {"missing_value": "-3.40282e+38f"}, {}),
        (np.nan, {"missing_value": "NaNf"}, {}),
        (101, {"valid_range": "0, 100"}, {}),
        (-1, {"valid_min": "0"}, {}),
        (-99, {"FillValue": -99.0}, {}),
        (-99, {"Missing_Value": "-99"}, {}),
        (-99, {}, {"missing_value": "-99"}),
        (-99, {}, {"FillValue": -99}),
    ],
)
def test_marks_are_read_however_they_are_written(tmp_path, engine, mark, own, shared):
    values = np.where(np.isnan(GAPPY), mark, GAPPY).astype("f4")
    path = saved(tmp_path, line(values, **own).assign_attrs(shared), engine=engine)
    np.testing.assert_array_equal(open_data(path).array("u"), GAPPY.astype("f4"))


def test_text_unpacks_hdf5(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["u"] = np.int16([[-9, 0, 200, -8]])
        file["u"].attrs.update(scale_factor=np.bytes_("0.005"), add_offset="2", FillValue="-9s")
        file.attrs["missing_value"] = -8
    catalogue = open_data(tmp_path / "d.h5")
    np.testing.assert_allclose(catalogue.array("u"), [[np.nan, 2, 3, np.nan]])
    assert "FillValue or global missing_value" in catalogue.notes[0]


@pytest.mark.parametrize(
    "about",
    [
        {"scale_factor": "0,005"},
        {"missing_value": "see the manual"},
        {"missing_value": "-999,9"},
        {"valid_range": "0"},
        {"valid_range": "0, 100", "scale_factor": 0.5},
    ],
)
def test_a_bad_attribute_refuses_only_its_variable(tmp_path, about):
    path = saved(tmp_path, line(**about).assign(good=(("time", "x"), FULL)))
    message = f"u cannot be read. It is stored with {next(iter(about))} = "
    with pytest.raises(InputError, match=message):
        loaded(path, field="u", sensors=2)
    np.testing.assert_array_equal(field_of(loaded(path, field="good", sensors=2)), FULL)
    with pytest.warns(UserWarning, match=message):
        assert new_readings(path).shape == FULL.shape


def test_a_record_is_not_joined_without_its_bad_piece(tmp_path):
    for at in range(3):
        about = {"add_offset": "?"} if at == 1 else {}
        saved(tmp_path, line(**about).isel(time=slice(80 * at, 80 * at + 80)), f"{at}.nc")
    with pytest.raises(InputError, match="add_offset"):
        loaded(tmp_path, field="u", sensors=2)


def era5(layout):
    grid = {"latitude": [51.0, 50.0], "longitude": [8.0, 9.0, 10.0]}
    values = FULL.reshape(-1, 2, 3)
    if layout == "old":
        both = np.stack([values, values], axis=1)
        both[200:, 1] = np.nan
        both[:200, 0] += 5  # preliminary values that have been replaced
        both[:150, 0] = np.nan
        return xr.Dataset(
            {"u": (("time", "expver", *grid), both)}, TIME | grid | {"expver": [5, 1]}
        )
    versions = ("valid_time", np.where(HOURS < 200, "0001", "0005").astype(object))
    extra = {"valid_time": DATES, "expver": versions, "number": 0, "pressure_level": [850.0]}
    return xr.Dataset(
        {"u": (("valid_time", "pressure_level", *grid), values[:, None])}, grid | extra
    )


@pytest.mark.parametrize("layout", ["old", "new"])
def test_versions_of_era5_are_one_record(tmp_path, layout):
    path = saved(tmp_path, era5(layout))
    data = loaded(path)
    np.testing.assert_array_equal(field_of(data), FULL)
    assert any("expver" in note for note in data.source.notes)
    np.testing.assert_array_equal(truths(path, data.samples.layout), FULL)
    np.testing.assert_array_equal(new_readings(path).values.reshape(FULL.shape), FULL)
    cell = saved(tmp_path, era5(layout).isel(latitude=[0], longitude=[0]), "cell.nc")
    np.testing.assert_array_equal(new_readings(cell), FULL[:, :1])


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


X = np.array([0.0, 2, 3, 0, 2, 3])
Y = np.array([0.0, 0, 0, 1, 1, 1])
FACES = np.array([[1, 2, 5, -1], [0, 1, 4, 3], [1, 5, 4, -1]])
EDGES = np.array([[0, 1], [1, 2], [2, 5], [0, 3]])


def ugrid(place, start=0, fill=-1, turned=False, x=X, units=("m", "m")):
    faces = np.where(FACES < 0, fill, FACES + start).astype("i4")
    about = {"cf_role": "mesh_topology", "topology_dimension": 2, "node_coordinates": "east north"}
    about |= {"face_node_connectivity": "faces", "edge_node_connectivity": "edges"}
    count = {"node": 6, "face": 3, "edge": 4}[place]
    variables = {
        "u": (("time", place), FULL[:, :count], {"mesh": "mesh", "location": place}),
        "mesh": ((), 0, about),
        "east": ("node", x, {"units": units[0]}),
        "north": ("node", Y, {"units": units[1]}),
        "faces": (("face", "corner"), faces, {"start_index": start, "_FillValue": np.int32(fill)}),
        "edges": (("edge", "two"), EDGES),
    }
    dataset = xr.Dataset(variables, TIME)
    return dataset.transpose("corner", ...) if turned else dataset


@pytest.mark.parametrize("form", [{}, {"start": 1, "fill": 999}, {"start": 1, "fill": 0}])
@pytest.mark.parametrize(
    ("place", "points", "weights"),
    [
        ("node", np.c_[X, Y], [1 / 2, 5 / 6, 1 / 6, 1 / 2, 2 / 3, 1 / 3]),
        ("face", [[8 / 3, 1 / 3], [1, 0.5], [7 / 3, 2 / 3]], [0.5, 2, 0.5]),
        ("edge", [[1, 0], [2.5, 0], [3, 0.5], [0, 0.5]], None),
    ],
)
def test_ugrid_gives_positions_and_areas(tmp_path, form, place, points, weights):
    path = saved(tmp_path, ugrid(place, **form))
    assert list(open_data(path).variables()) == ["u"]
    data = loaded(path)
    mesh = data.samples.layout.geometry
    np.testing.assert_allclose(mesh.coordinates, points)
    assert mesh.weights is None if weights is None else np.allclose(mesh.weights, weights)
    np.testing.assert_array_equal(field_of(data), FULL[:, : mesh.points])
    if place != "edge":
        np.testing.assert_array_equal(truths(path, data.samples.layout), field_of(data))
    with pytest.raises(InputError, match="on a mesh"):
        truths(saved(tmp_path, ugrid(place, x=X + 1)), data.samples.layout)


def test_ugrid_may_list_corners_first_and_cross_the_date_line(tmp_path):
    east = (X + 179 + 180) % 360 - 180
    dataset = ugrid("face", turned=True, x=east, units=("degrees_east", "degrees_north"))
    mesh = loaded(saved(tmp_path, dataset)).samples.layout.geometry
    np.testing.assert_allclose(mesh.weights / mesh.weights[0], [1, 4, 1], rtol=1e-3)
    np.testing.assert_allclose(mesh.coordinates[:, 0] % 360, 179 + np.array([8, 3, 7]) / 3)


def test_a_broken_or_foreign_mesh_is_refused(tmp_path):
    dataset = ugrid("node", start=1)
    dataset["faces"].attrs["start_index"] = 0
    with pytest.raises(InputError, match=r"faces holds numbers .* start_index 0"):
        loaded(saved(tmp_path, dataset))
    saved(tmp_path, ugrid("node"))
    saved(tmp_path, ugrid("node", x=2 * X).rename(u="v"), "e.nc")
    with pytest.raises(InputError, match="not those of the mesh"):
        loaded(tmp_path, field="u", sensors=2)


@pytest.mark.parametrize("names", [("a", "b"), ("node_x", "node_y")])
def test_coordinates_are_never_dropped_in_silence(tmp_path, names):
    places = dict(zip(names, [("node", X), ("node", Y)], strict=True))
    dataset = line().rename(x="node").assign(places)
    path = saved(tmp_path, dataset.set_coords(names) if "a" in names else dataset)
    with pytest.raises(InputError, match=f"--set coordinates={','.join(names)}"):
        loaded(path)
    mesh = loaded(path, sensors=2, coordinates=",".join(names)).samples.layout.geometry
    np.testing.assert_array_equal(mesh.coordinates, np.c_[X, Y])


def test_layers_on_a_mesh_are_channels_or_heights(tmp_path):
    dataset = ugrid("node")
    dataset["u"] = dataset["u"] + xr.DataArray([0.0, 1], {"layer": [-5.0, -1]})
    path = saved(tmp_path, dataset)
    with pytest.raises(InputError, match=r"axes=time,node,channel.*coordinates=east,north,layer"):
        loaded(path)
    assert loaded(path, sensors=2, axes="time,node,channel").samples.layout.geometry.cells
    mesh = loaded(path, sensors=2, coordinates="east,north,layer").samples.layout.geometry
    np.testing.assert_array_equal(mesh.coordinates[2:4], [[2, 0, -5], [2, 0, -1]])


def test_a_system_that_holds_only_zeros_places_nothing(tmp_path):
    places = {"x": ("node", X), "y": ("node", Y), "lon": ("node", 0 * X), "lat": ("node", 0 * X)}
    with pytest.raises(InputError, match=r"--set coordinates=x,y\."):
        loaded(saved(tmp_path, line().rename(x="node").assign(places)))


def test_a_grid_says_which_coordinates_it_leaves_out(tmp_path):
    places = {"a": (("j", "i"), X.reshape(2, 3)), "b": (("j", "i"), Y.reshape(2, 3))}
    dataset = xr.Dataset({"u": (("time", "j", "i"), FULL.reshape(-1, 2, 3))}, TIME | places)
    assert any("without a, b" in note for note in loaded(saved(tmp_path, dataset)).source.notes)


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
