"""Each output format, read back by the tools that people open it with."""

import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from uq_core.conformal.band import Band
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.dataset import Source
from uq_core.data.geometry import Grid, Mesh, Quantity, latitude_longitude_grid
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_core.io.outputs import Output, writer_for
from uq_core.workflows import parse_points

PROMISE = "Each point is covered with probability at least 95%."
EARTH = latitude_longitude_grid(np.array([-30.0, 0, 30]), np.arange(4) * 90.0)
PLACES = np.random.default_rng(0).uniform(0, 50, (12, 2))
PLATE = Grid((Quantity("y", "m"), Quantity("x", "m")), (np.arange(3.0), np.arange(4.0)))
NAMES = ("=1+1", "Zürich", *"abcdefghij")
GEOMETRIES = {
    "earth": EARTH,
    "plate": PLATE,
    "stations": Mesh(EARTH.axes, PLACES, names=NAMES),
    "curvilinear": Grid((Quantity("j"), Quantity("i")), PLATE.ticks, geographic=PLACES),
}
ONE, TWO = (Quantity("dose", "µSv/h"),), (Quantity("T", "K"), Quantity("wind speed", "m s-1"))
TIMES = np.datetime64("2024-02-28T12", "us") + np.array([0, 1, 3]) * np.timedelta64(1, "D")
DECIDED = np.array([-1] * 4 + [0] * 3 + [1] * 4 + [np.nan])  # of the values 0 to 11, against 5


def written(path, geometry=EARTH, channels=ONE, times=TIMES, within=(False, True, True)):
    """Three windows, each a batch. Point 11 is outside the domain, and point 0 is assumed."""
    layout = Layout(Histories((Quantity("a"),), 1), geometry, channels)
    point = np.repeat(np.arange(12), len(channels)).reshape(layout.field_shape)
    mean = np.where(point == 11, np.nan, point).astype(np.float32)[None]
    sound = Band(mean, mean - 1, mean + 1, PROMISE, masked=point == 11, assumed=point == 0)
    bands = [
        replace(
            sound,
            times=None if times is None else times[at : at + 1],
            within_promise=[inside],
            status=("ok" if inside else "suspect",),
            reasons=("" if inside else "Föhn is stuck",),
            causes=(() if inside else (Reason(Cause.STUCK, ("Föhn",)),),),
            faulty_sensors=(() if inside else ("Föhn",),),
            p_value=(0.5,),
            multipliers=(1.0 + at,),
        )
        for at, inside in enumerate(within)
    ]
    source = Source("Simulated at 20 °C.", simulated=True)
    writer_for(path)(Output(layout, source, 3, times, bands, limit=5))
    return path


def cdo(*words):
    if shutil.which("cdo") is None:
        pytest.skip("cdo is not installed")
    done = subprocess.run(["cdo", "-s", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_by_vtk(path):
    reader = pytest.importorskip("vtkmodules.vtkIOXML").vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    reader.Update()
    grid = reader.GetOutput()

    def arrays(data):
        found = map(data.GetAbstractArray, range(data.GetNumberOfArrays()))
        return {a.GetName(): [a.GetValue(i) for i in range(a.GetNumberOfValues())] for a in found}

    return arrays(grid.GetPointData()), arrays(grid.GetFieldData())


def test_netcdf_marks_each_window_and_point(tmp_path):
    with xr.open_dataset(written(tmp_path / "a.nc")) as file:
        assert file.guarantee.startswith("NO GUARANTEE for 1 of the 3 windows")
        assert (file.source, file["mean"].units) == ("Simulated at 20 °C.", "µSv/h")
        np.testing.assert_array_equal(file["time"], TIMES)
        assert file["within_promise"].values.tolist() == [0, 1, 1]
        assert file["multiplier"].values.tolist() == [1, 2, 3]
        meanings = file["status"].flag_meanings.split()
        assert [meanings[code] for code in file["status"].values] == ["suspect", "ok", "ok"]
        assert file["reason"].values.tolist() == ["Föhn is stuck", "", ""]
        decisions = file["decision"].values.reshape(3, 12)
        np.testing.assert_array_equal(decisions, [0 * DECIDED, DECIDED, DECIDED])
        assert np.flatnonzero(file["assumed"]).tolist() == [0]


def test_the_archive_marks_each_window_and_point(tmp_path):
    with np.load(written(tmp_path / "a.npz")) as file:
        assert str(file["guarantee"]).startswith("NO GUARANTEE for 1 of the 3 windows")
        assert file["within_promise"].tolist() == [False, True, True]
        assert file["multiplier"].tolist() == [1, 2, 3]
        expected = np.nan_to_num([0 * DECIDED, DECIDED, DECIDED], nan=-128)
        np.testing.assert_array_equal(file["decision"].reshape(3, 12), expected)
        assert np.flatnonzero(file["assumed"]).tolist() == [0]


def test_each_row_of_a_table_says_whether_it_is_promised(tmp_path):
    table = pd.read_csv(written(tmp_path / "a.csv"))
    outside, inside = table[:12], table[12:24]
    assert table["within_promise"].tolist() == [False] * 12 + [True] * 24
    assert table["note"].str.contains("NO GUARANTEE").tolist() == [True] * 12 + [False] * 24
    assert outside["decision"].fillna("").tolist() == ["undecided"] * 11 + [""]
    words = ["under"] * 4 + ["undecided"] * 3 + ["over"] * 4 + [""]
    assert inside["decision"].fillna("").tolist() == words
    assert inside["assumed"].tolist() == [True] + [False] * 11
    assert table["multiplier"].unique().tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", ["nc", "npz", "csv", "vtu", "pvd"])
def test_no_file_holds_the_promise_when_no_window_is_within_it(tmp_path, suffix):
    written(tmp_path / f"a.{suffix}", within=(False,) * 3)
    if suffix == "pvd":
        found = str([read_by_vtk(step)[1] for step in tmp_path.rglob("*.vtu")])
    else:
        found = (tmp_path / f"a.{suffix}").read_bytes().replace(b"\0", b"").decode("latin-1")
    assert ("NO GUARANTEE" in found, "at least 95%" in found) == (True, False)


def test_each_channel_has_its_own_variables_and_units(tmp_path):
    alike = (*TWO, Quantity("wind-speed", "km h-1"))
    with xr.open_dataset(written(tmp_path / "a.nc", channels=alike)) as file:
        units = {name: file[name].units for name in file if name.startswith("upper")}
        assert units == {"upper_T": "K", "upper_wind_speed": "m s-1", "upper_wind_speed_": "km h-1"}
        assert file["upper_T"].dims == ("time", "lat", "lon")


@pytest.mark.parametrize("times", [TIMES, None], ids=["dated", "numbered"])
@pytest.mark.parametrize("channels", [ONE, TWO], ids=["one", "two"])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_cdo_reads_the_fields_and_leaves_out_masked_points(tmp_path, geometry, channels, times):
    path = written(tmp_path / "a.nc", GEOMETRIES[geometry], channels, times)
    name = "mean" if channels is ONE else "mean_wind_speed"
    assert name in cdo("sinfon", path)
    assert cdo("output", "-fldsum", f"-selname,{name}", path).split() == ["55"] * 3


def test_cdo_finds_the_dates_and_the_areas(tmp_path):
    path = written(tmp_path / "a.nc")
    assert cdo("showdate", path).split() == ["2024-02-28", "2024-02-29", "2024-03-02"]
    heights = np.diff(np.sin(np.radians([-45, -15, 15, 45])))
    expected = np.average(np.arange(11), weights=np.repeat(heights, 4)[:11])
    means = cdo("output", "-fldmean", "-selname,mean", path).split()
    np.testing.assert_allclose(np.array(means, float), expected, rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_cf_checker_finds_no_error(tmp_path, geometry):
    if shutil.which("compliance-checker") is None:
        pytest.skip("the IOOS compliance-checker is not installed")
    path = written(tmp_path / "a.nc", GEOMETRIES[geometry], TWO)
    command = ["compliance-checker", "--test", "cf:1.11", "--criteria", "lenient", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_points_keep_their_names_and_their_places_on_earth(tmp_path):
    for suffix in ("nc", "npz", "csv", "pvd"):
        written(tmp_path / f"a.{suffix}", GEOMETRIES["stations"], TWO)
        written(tmp_path / f"b.{suffix}", GEOMETRIES["curvilinear"])
    with xr.open_dataset(tmp_path / "a.nc") as file, np.load(tmp_path / "a.npz") as archive:
        assert tuple(file["mean_T"]["name"].values) == tuple(archive["name"]) == NAMES
    assert pd.read_csv(tmp_path / "a.csv")["name"][1:4].tolist() == ["'=1+1", "Zürich", "Zürich"]
    with xr.open_dataset(tmp_path / "b.nc") as file:
        np.testing.assert_array_equal(file["mean"]["longitude"], PLACES[:, 1].reshape(3, 4))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "b.csv")["latitude"][:12], PLACES[:, 0])
    assert tuple(read_by_vtk(min(tmp_path.glob("a-*/*.vtu")))[1]["name"]) == NAMES
    assert read_by_vtk(min(tmp_path.glob("b-*/*.vtu")))[0]["latitude"] == PLACES[:, 0].tolist()
    assert "curvilinear" in cdo("griddes", tmp_path / "b.nc")


def test_a_point_can_be_chosen_by_its_name():
    stations = GEOMETRIES["stations"]
    np.testing.assert_array_equal(parse_points(["Zürich", "1,2"], stations), [PLACES[1], [1, 2]])


def test_a_vtu_file_marks_its_windows_for_vtk_and_meshio(tmp_path):
    mesh = meshio.read(written(tmp_path / "a.vtu"))
    np.testing.assert_array_equal(mesh.point_data["decision"].T, [0 * DECIDED, DECIDED, DECIDED])
    assert "NO GUARANTEE for 1 of the 3" in (tmp_path / "a.vtu").read_text()
    fields = read_by_vtk(tmp_path / "a.vtu")[1]
    assert (fields["within_promise"], fields["status"]) == ([0, 1, 1], [2, 0, 0])


def test_a_series_has_a_step_for_each_window_with_its_own_guarantee(tmp_path):
    steps = list(ElementTree.parse(written(tmp_path / "a.pvd", channels=TWO)).iter("DataSet"))
    assert [float(step.get("timestep")) / 86400 for step in steps] == [0, 1, 3]
    (_, outside), (points, inside) = (read_by_vtk(tmp_path / s.get("file")) for s in steps[:2])
    assert (outside["status"], outside["reason"]) == (["suspect"], ["Föhn is stuck"])
    assert outside["guarantee"][0].startswith("NO GUARANTEE")
    assert (inside["guarantee"], inside["status"], inside["reason"]) == ([PROMISE], ["ok"], [""])
    assert inside["time"][0].startswith("2024-02-29")
    assert inside["channels"] == ["T (K)", "wind speed (m s-1)"]
    np.testing.assert_array_equal(points["upper_T"], [*range(1, 12), np.nan])
    np.testing.assert_array_equal(points["decision_wind_speed"], DECIDED)


def test_a_series_replaces_only_its_own_steps(tmp_path):
    written(tmp_path / "a.pvd").rename(tmp_path / "kept.pvd")
    for _ in range(2):
        written(tmp_path / "a.pvd")
    listed = {
        tmp_path / step.get("file")
        for name in ("a.pvd", "kept.pvd")
        for step in ElementTree.parse(tmp_path / name).iter("DataSet")
    }
    assert (len(listed), len(list(tmp_path.iterdir()))) == (6, 4)
    assert set(tmp_path.rglob("*.vtu")) == listed
    (tmp_path / "solver.pvd").write_text('<VTKFile type="Collection"><Collection/></VTKFile>')
    with pytest.raises(InputError, match="not an earlier prediction"):
        written(tmp_path / "solver.pvd")
