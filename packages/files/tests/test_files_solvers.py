"""Solver formats, as VTK and meshio write them."""

import meshio
import numpy as np
import pytest

import uq_core as uq
from uq_core.data.geometry import Grid
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_core.runtime import Progress
from uq_core.workflows.prediction import predict_file
from uq_files.case import load
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import open_data

RNG = np.random.default_rng(4)
SQUARE = np.array([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]])
TRIANGLES = [("triangle", np.array([[0, 1, 2], [0, 2, 3]]))]
WRITERS = {
    ".vti": "vtkXMLImageDataWriter",
    ".vts": "vtkXMLStructuredGridWriter",
    ".vtk": "vtkDataSetWriter",
    ".vtu": "vtkXMLUnstructuredGridWriter",
}


def save(path, shift=0.0):
    """A box of 2 x 3 x 1 cells of volume 3, with p = x + 10 y + shift and c = its number."""
    vtk = pytest.importorskip("vtk")
    from vtkmodules.util.numpy_support import numpy_to_vtk

    data = vtk.vtkImageData()
    data.SetDimensions(3, 4, 2), data.SetSpacing(0.5, 2, 3)
    places = np.array([data.GetPoint(at) for at in range(24)])
    for owner, name, values in (
        (data.GetPointData(), "p", places @ [1, 10, 0] + shift),
        (data.GetCellData(), "c", np.arange(6.0)),
    ):
        array = numpy_to_vtk(values, deep=True)
        array.SetName(name)
        owner.AddArray(array)
    if path.suffix != ".vti":
        step = vtk.vtkImageDataToPointSet()
        step.SetInputData(data)
        if path.suffix != ".vts":
            step, before = vtk.vtkAppendFilter(), step
            step.SetInputConnection(before.GetOutputPort())
        step.Update()
        data = step.GetOutput()
    writer = getattr(vtk, WRITERS[path.suffix])()
    writer.SetFileName(str(path)), writer.SetInputData(data), writer.Write()


@pytest.mark.parametrize("suffix", WRITERS)
def test_values_stay_at_their_points(tmp_path, suffix):
    save(tmp_path / f"d{suffix}")
    found = open_data(tmp_path)
    points, cells = found.meshes["point"], found.meshes["cell"]
    x, y = (points.coordinates[:, [a.name for a in points.axes].index(name)] for name in "xy")
    np.testing.assert_allclose(found.array("p"), x + 10 * y)
    assert found.array("c").values.tolist() == [0, 1, 2, 3, 4, 5]
    assert isinstance(cells, Grid) == (suffix == ".vti")
    assert cells.shape == (3, 2) if suffix == ".vti" else cells.weights == pytest.approx([3] * 6)


@pytest.mark.parametrize("suffix", [".vts", ".vtk"])
def test_a_truncated_file_is_an_input_error(tmp_path, suffix):
    save(path := tmp_path / f"d{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=path.name):
        open_data(path)


def collection(folder, names):
    entries = "".join(f'<DataSet timestep="{t}" file="{name}"/>' for t, name in names.items())
    (folder / "d.pvd").write_text(
        f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>'
    )


@pytest.mark.parametrize("suffix", [".vtu", ".vti"])
def test_a_collection_is_a_series_of_snapshots(tmp_path, suffix):
    names = {time: f"s{9 - time}{suffix}" for time in (4, 0, 2)}
    for time, name in names.items():
        save(tmp_path / name, time)
    collection(tmp_path, names)
    p = open_data(tmp_path).array("p")
    assert p.time.values.tolist() == p.values[:, 0].tolist() == [0, 2, 4]
    assert p.attrs["cell_methods"] == "time: point"
    assert open_data(tmp_path, FilesOptions(final=True)).array("p").values[0] == 4


def test_a_collection_reads_nothing_outside_its_folder(tmp_path):
    meshio.Mesh(SQUARE, TRIANGLES).write(tmp_path / "other.vtu")
    (tmp_path / "data").mkdir()
    collection(tmp_path / "data", {0: "../other.vtu"})
    with pytest.raises(InputError, match="outside its folder"):
        open_data(tmp_path / "data")


def test_exodus_blocks_share_their_nodes(tmp_path):
    pytest.importorskip("vtk")
    netcdf4 = pytest.importorskip("netCDF4")
    blocks = [("triangle", nodes[None]) for nodes in TRIANGLES[0][1][::-1]]
    meshio.write(tmp_path / "d.e", meshio.Mesh(SQUARE, blocks, {"p": np.arange(4.0)}))
    assert open_data(tmp_path / "d.e").array("p").values.tolist() == [0, 1, 2, 3]
    with netcdf4.Dataset(tmp_path / "d.e", "a") as file:
        file.file_size = np.int32(1)  # from here on, the layout that solvers write
        for name, values in zip("xyz", SQUARE.T, strict=True):
            file.createVariable(f"coord{name}", "f8", "num_nodes")[:] = values
        file["time_whole"][:2] = [0, 0.5]
        file["vals_nod_var1"][1] = [4, 5, 6, 7]
        file["eb_prop1"][:] = [1, 2]
    found = open_data(tmp_path / "d.e")
    assert found.array("p").values.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert found.array("p").time.values.tolist() == [0, 0.5]
    np.testing.assert_allclose(found.meshes["point"].weights, [2 / 3, 1 / 3, 2 / 3, 1 / 3])


def foam_case(folder, extra=""):
    """Two cubes in a row, at three times."""
    pytest.importorskip("vtk")

    def write(name, kind, body):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        about = f"version 2.0; format ascii; class {kind}; object {name.split('/')[-1]};"
        (folder / name).write_text(f"FoamFile {{ {about} }}\n{body}\n")

    def listed(rows, counted=""):
        return f"{len(rows)} ({' '.join(counted + str(tuple(r)).replace(',', '') for r in rows)})"

    points = [(x, y, z) for x in range(3) for y, z in ((0, 0), (1, 0), (1, 1), (0, 1))]
    sides = [
        (o + a, o + (a + 1) % 4, o + 4 + (a + 1) % 4, o + 4 + a) for o in (0, 4) for a in range(4)
    ]
    faces = [(4, 5, 6, 7), (3, 2, 1, 0), *sides, (8, 9, 10, 11)]
    write("constant/polyMesh/points", "vectorField", listed(points))
    write("constant/polyMesh/faces", "faceList", listed(faces, "4"))
    write("constant/polyMesh/owner", "labelList", "11 (0 0 0 0 0 0 1 1 1 1 1)")
    write("constant/polyMesh/neighbour", "labelList", "1 (1)")
    write(
        "constant/polyMesh/boundary",
        "polyBoundaryMesh",
        "1 (walls { type wall; nFaces 10; startFace 1; })",
    )
    write(
        "system/controlDict",
        "dictionary",
        "startTime 0; endTime 2; deltaT 1; writeControl timeStep; writeInterval 1;",
    )
    for time in range(3):
        values = f"internalField nonuniform List<scalar> 2 ({time} {time + 10});"
        walls = "boundaryField { walls { type zeroGradient; } }"
        write(
            f"{time}/T",
            "volScalarField",
            f"{extra * (not time)}\ndimensions [0 0 0 1 0 0 0]; {values} {walls}",
        )


def test_openfoam_cases_are_runs_in_time(tmp_path):
    foam_case(tmp_path / "a", '#includeEtc "caseDicts/setConstraintTypes"')
    foam_case(tmp_path / "b")
    found = open_data(tmp_path)
    assert found.array("T").values.tolist() == [[[1, 11], [2, 12]]] * 2
    np.testing.assert_allclose(found.meshes["cell"].coordinates[:, 0], [0.5, 1.5])
    np.testing.assert_allclose(found.meshes["cell"].weights, 1)


@pytest.mark.parametrize(
    "target",
    ["<constant>/v", "<case>/constant/v", "<system>/../constant/v", "$FOAM_CASE/constant/v"],
)
def test_openfoam_includes_files_of_its_case(tmp_path, target):
    foam_case(tmp_path, f'#include "{target}"')
    with (tmp_path / "system" / "controlDict").open("a") as control:
        control.write(f'#include "{target}"')
    assert open_data(tmp_path).array("T").values.tolist() == [[1, 11], [2, 12]]
    values = "internalField nonuniform List<scalar> 2 (2 12);"
    (tmp_path / "constant" / "v").write_text(values.replace("12", "13"))
    (last := tmp_path / "2" / "T").write_text(
        last.read_text().replace(values, f'\n#include "{target}"\n')
    )
    if target.startswith("<"):
        with pytest.raises(InputError, match="VTK cannot follow") as error:
            open_data(tmp_path)
        last.write_text(last.read_text().replace(target, str(error.value).split('"')[1]))
    assert open_data(tmp_path).array("T").values.tolist() == [[1, 11], [2, 13]]
    (tmp_path / "constant" / "v").unlink()
    with pytest.raises(InputError, match="at time 2"):
        open_data(tmp_path)


@pytest.mark.parametrize(
    "target",
    ["../../other", "$FOAM_CASE/../other", "<case>/../other", "<constant>/../../other", "<etc>/a"],
)
def test_openfoam_includes_nothing_outside_its_case(tmp_path, target):
    (tmp_path / "other").touch()
    foam_case(tmp_path / "a", f'#include "{target}"')
    with pytest.raises(InputError, match=r"outside its folder|no plain path"):
        open_data(tmp_path / "a")


@pytest.mark.parametrize("collections", [1, 2])
def test_every_function_of_an_xdmf_series_is_read(tmp_path, collections):
    path = tmp_path / "d.xdmf"
    with meshio.xdmf.TimeSeriesWriter(path, data_format="XML") as writer:
        writer.write_points_cells(SQUARE, TRIANGLES)
        for name, size in (("u", 1), ("p", 10)):
            for time in (1, 2):
                writer.write_data(time, point_data={name: np.full(4, size * time * 1.0)})
    if collections == 2:
        steps = path.read_text().split("<Grid>")
        steps[2] += '</Grid><Grid GridType="Collection" CollectionType="Temporal">'
        path.write_text("<Grid>".join(steps))
    found = open_data(path)
    assert [found.array(name).values[:, 0].tolist() for name in "up"] == [[1, 2], [10, 20]]


def designs(folder, moved):
    for run in range(20):
        points = 1e7 + SQUARE * [1 + 0.01 * run * (run in moved), 1, 0] - [0, 0, 1e7]
        meshio.Mesh(points, TRIANGLES, {"u": RNG.random(4)}).write(folder / f"run{run}.vtu")


def test_a_morphed_mesh_is_accepted_but_one_stray_file_is_not(tmp_path):
    def dataset(**options):
        return load(FilesOptions(sensors=1, samples="file", **options), CaseContext(tmp_path))

    designs(tmp_path, range(20))
    data = dataset()
    np.testing.assert_array_equal(data.samples.layout.geometry.coordinates, 1e7 + SQUARE[:, :2])
    assert "morphed" in data.source.notes[0]
    designs(tmp_path, [17])
    with pytest.raises(InputError, match=r"run17\.vtu has another mesh"):
        dataset()
    assert len(dataset(morphed=True).samples) == 20


def test_a_band_is_written_on_the_design_that_is_given(tmp_path):
    designs(tmp_path, range(20))
    options = {"sensors": 1, "samples": "file"}
    sensor = uq.run("pod", "files", data=tmp_path, options=options, alpha=0.3, out=tmp_path / "run")
    (new := tmp_path / "run" / "new.csv").write_text("u_1\n0.5\n")
    predict_file(sensor, new, out := tmp_path / "band.vtu", Progress(), mesh=tmp_path / "run7.vtu")
    written = open_data(out)
    np.testing.assert_array_equal(
        written.meshes["point"].coordinates, meshio.read(tmp_path / "run7.vtu").points[:, :2]
    )
    np.testing.assert_array_equal(written.array("upper"), sensor.predict(new).upper[0])
    meshio.Mesh(SQUARE, [("triangle", [[0, 1, 3], [1, 2, 3]])]).write(tmp_path / "other.vtu")
    with pytest.raises(InputError, match="other cells"):
        predict_file(sensor, new, out, Progress(), mesh=tmp_path / "other.vtu")
