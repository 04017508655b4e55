"""UGRID's meshes and other coordinates place a field, and none is dropped in silence."""

import numpy as np
import pytest
import xarray as xr

from uq_core.errors import InputError
from uq_files.sources.catalogue import open_data

from .netcdf_records import (
    FULL,
    TIME,
    field_of,
    line,
    loaded,
    saved,
    truths,
)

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
