"""What ocean models, observing systems and solvers write beside a field."""

import meshio
import numpy as np
import pytest
import xarray as xr
from scipy.io import netcdf_file

from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times
from uq_files.field.roles import find_axes
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import open_data


def test_files_are_joined_by_the_dates_beside_an_axis_that_only_counts(tmp_path):
    dated = {"units": "days since 2015-01-01", "standard_name": "time"}
    for day in range(3):
        coords = {
            "counter": ("counter", [0.0], {"axis": "T"}),
            "centred": ("counter", [float(day)], dated),
            "lat": ("x", [1.0, 2], {"units": "degrees_north", "bounds": "corners"}),
        }
        variables = {"tos": (("counter", "x"), [[day, 5.0]]), "corners": (("x", "v"), np.eye(2))}
        xr.Dataset(variables, coords).to_netcdf(tmp_path / f"day{day}.nc")
    catalogue = open_data(tmp_path)
    assert catalogue.field_candidates(()) == ["tos"]
    days = np.arange("2015-01-01", "2015-01-04", dtype="M8[D]")
    np.testing.assert_array_equal(axis_times(catalogue.array("tos"), "counter"), days)


def test_a_label_may_have_the_name_of_an_axis(tmp_path):
    with netcdf_file(tmp_path / "buoy.nc", "w") as file:
        for name, size in {"time": 2, "instance": 1, "text": 2}.items():
            file.createDimension(name, size)
        file.createVariable("instance", "c", ("text",))[:] = [b"a", b"b"]
        file.createVariable("level", "d", ("time", "instance"))[:] = [[1], [2]]
    assert open_data(tmp_path).array("level").values.ravel().tolist() == [1, 2]


def test_the_nodes_of_a_single_result_are_not_offered_as_times(tmp_path):
    mesh = meshio.Mesh(np.eye(3), [("triangle", [[0, 1, 2]])], {"u": np.eye(3)})
    mesh.write(tmp_path / "one.vtu")
    with pytest.raises(InputError, match="u is a single result on a mesh"):
        find_axes(open_data(tmp_path / "one.vtu"), FilesOptions(field="u"))
