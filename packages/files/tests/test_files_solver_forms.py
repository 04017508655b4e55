"""Masks, ghosts, rare forms of VTU and restarts, against known volumes and means."""

import sys

import meshio
import numpy as np
import pytest

from uq_core.errors import InputError
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import open_data

SQUARE = np.array([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]])
TRIANGLES = [("triangle", np.array([[0, 1, 2], [0, 2, 3]]))]
KINDS = {
    "vti": "ImageData",
    "vtr": "RectilinearGrid",
    "vts": "StructuredGrid",
    "vtu": "UnstructuredGrid",
    "vtp": "PolyData",
}


@pytest.fixture
def vtk():
    return pytest.importorskip("vtk")


@pytest.fixture(params=["with vtk", "without vtk"])
def either(request, monkeypatch):
    if request.param == "without vtk":
        hide_vtk(monkeypatch)


def hide_vtk(monkeypatch):
    for name in ["vtkmodules", *(name for name in sys.modules if name.startswith("vtkmodules."))]:
        monkeypatch.setitem(sys.modules, name, None)


def through(step, data):
    step.SetInputDataObject(data)
    step.Update()
    return step.GetOutputDataObject(0)


def attach(owner, name, values):
    from vtkmodules.util.numpy_support import numpy_to_vtk

    array = numpy_to_vtk(np.asarray(values), deep=True)
    array.SetName(name)
    owner.AddArray(array)


def strip(vtk, kind, first=0, last=4):
    """Unit squares from x = first to last, two high. Points hold p = 300 + x, and cells c too."""
    data = vtk.vtkImageData()
    data.SetExtent(first, last, 0, 2, 0, 0)
    if kind == "vtr":
        data = vtk.vtkRectilinearGrid()
        data.SetExtent(first, last, 0, 2, 0, 0)
        for axis, ticks in zip("XYZ", (range(first, last + 1), range(3), [0]), strict=True):
            attach(holder := vtk.vtkFieldData(), axis, np.array(ticks, float))
            getattr(data, f"Set{axis}Coordinates")(holder.GetArray(0))
    elif kind != "vti":
        data = through(vtk.vtkImageDataToPointSet(), data)
        steps = {"vtu": vtk.vtkAppendFilter, "vtp": vtk.vtkDataSetSurfaceFilter}
        data = through(steps[kind](), data) if kind in steps else data
    attach(data.GetPointData(), "p", 300 + xs(data, "point"))
    attach(data.GetCellData(), "c", 300 + xs(data, "cell"))
    return data


def xs(data, place):
    if place == "point":
        return np.array([data.GetPoint(at)[0] for at in range(data.GetNumberOfPoints())])
    cells = range(data.GetNumberOfCells())
    return np.array([np.mean(data.GetCell(at).GetBounds()[:2]) for at in cells])


def write(vtk, data, path, *settings):
    writer = vtk.vtkDataSetWriter()
    if path.suffix != ".vtk":
        writer = getattr(vtk, f"vtkXML{KINDS.get(path.suffix[1:], 'MultiBlockData')}Writer")()
    for setting in settings:
        getattr(writer, setting)()
    writer.SetFileName(str(path)), writer.SetInputData(data), writer.Write()
    return path


def listing(path, entries):
    rows = "".join(f"<DataSet {entry}/>" for entry in entries)
    path.write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')
    return path


def x_of(geometry):
    return geometry.coordinates[:, [axis.name for axis in geometry.axes].index("x")]


@pytest.mark.parametrize("suffix", ["vti", "vtk"])
def test_a_resampled_image_has_values_only_inside_the_mesh(tmp_path, vtk, suffix):
    step = vtk.vtkResampleToImage()
    step.UseInputBoundsOff()
    step.SetSamplingBounds(-2, 6, 0, 2, 0, 0), step.SetSamplingDimensions(9, 3, 1)
    found = open_data(write(vtk, through(step, strip(vtk, "vtu")), tmp_path / f"d.{suffix}"))
    assert np.nanmean(found.array("p").values) == pytest.approx(302)
    assert np.isnan(found.array("p").values).sum() == 12
    assert "12 of 27 points" in found.notes[0]


@pytest.mark.parametrize("suffix", ["vtu", "xdmf"])
def test_masks_need_no_extra(tmp_path, either, suffix):
    on_points = {"u": np.ones((4, 2), int), "vtkValidPointMask": np.int8([1, 0, 1, 1])}
    on_cells = {"c": [np.float32([1, 2])], "vtkGhostType": [np.uint8([16, 32])]}
    meshio.Mesh(SQUARE, TRIANGLES, on_points, on_cells).write(tmp_path / f"d.{suffix}")
    found = open_data(tmp_path)
    assert set(found.arrays) == {"u", "c"}
    np.testing.assert_array_equal(found.array("u").values[:, 1], [1, np.nan, 1, 1])
    np.testing.assert_array_equal(found.array("c"), [1, np.nan])


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("place", "bit"), [("cell", 32), ("point", 2)])
def test_blanked_values_are_missing(tmp_path, vtk, kind, legacy, place, bit):
    data = strip(vtk, kind)
    owner = data.GetCellData() if place == "cell" else data.GetPointData()
    attach(owner, "vtkGhostType", np.uint8(bit * (xs(data, place) > 3)))
    found = open_data(write(vtk, data, tmp_path / f"d.{'vtk' if legacy else kind}"))
    for name, at in (("p", "point"), ("c", "cell")):
        x = x_of(found.meshes[at])
        np.testing.assert_allclose(found.array(name), np.where(x > 3, np.nan, 300 + x))


def halves(vtk, kind, mark):
    """Two pieces with a layer of ghosts whose values are stale. The left one owns x = 2."""
    pieces = [strip(vtk, kind, 0, 3), strip(vtk, kind, 1, 4)]
    for piece, is_ghost in zip(pieces, (np.greater, np.less_equal), strict=True):
        for owner, place in ((piece.GetPointData(), "point"), (piece.GetCellData(), "cell")):
            ghost = is_ghost(xs(piece, place), 2)
            attach(owner, place[0], np.where(ghost, -1, 300 + xs(piece, place)))
            attach(owner, mark, np.uint8(ghost))
    return pieces


@pytest.mark.parametrize("mark", ["vtkGhostType", "vtkGhostLevels"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("route", ["pvd", "vtm", "parallel", "one file", "legacy"])
def test_ghosts_count_once(tmp_path, vtk, route, kind, mark):
    pieces = halves(vtk, kind, mark)
    if route == "vtm":
        blocks = vtk.vtkMultiBlockDataSet()
        blocks.SetBlock(0, pieces[0]), blocks.SetBlock(1, pieces[1])
        write(vtk, blocks, tmp_path / "d.vtm")
    elif route in ("one file", "legacy"):
        (append := vtk.vtkAppendFilter()).AddInputData(pieces[0]), append.AddInputData(pieces[1])
        append.Update()
        write(vtk, append.GetOutput(), tmp_path / ("d.vtk" if route == "legacy" else "d.vtu"))
    else:
        names = [write(vtk, p, tmp_path / f"{at}.{kind}").name for at, p in enumerate(pieces)]
        if route == "pvd":
            listing(tmp_path / "d.pvd", [f'part="{name[0]}" file="{name}"' for name in names])
        else:
            rows = "".join(f'<Piece Source="{name}"/>' for name in names)
            (tmp_path / f"d.p{kind}").write_text(f"<VTKFile>{rows}</VTKFile>")
    found = open_data(tmp_path)
    for name, place, count in (("p", "point", 15), ("c", "cell", 8)):
        mesh = found.meshes[place]
        assert (mesh.points, mesh.weights.sum()) == (count, pytest.approx(8))
        np.testing.assert_allclose(found.array(name), 300 + x_of(mesh))
    assert "4 ghost cells" in found.notes[0]


@pytest.mark.parametrize("kind", ["vtu", "vti", "vts"])
def test_a_parallel_file_from_vtk_keeps_its_volume(tmp_path, vtk, kind):
    last = source = vtk.vtkRTAnalyticSource()
    source.SetWholeExtent(0, 4, 0, 3, 0, 2)
    if kind != "vti":
        last = vtk.vtkDataSetTriangleFilter() if kind == "vtu" else vtk.vtkImageDataToPointSet()
        last.SetInputConnection(source.GetOutputPort())
    writer = getattr(vtk, f"vtkXMLP{KINDS[kind]}Writer")()
    writer.SetInputConnection(last.GetOutputPort())
    writer.SetNumberOfPieces(4), writer.SetEndPiece(3), writer.SetGhostLevel(1)
    writer.SetFileName(str(tmp_path / f"d.p{kind}")), writer.Write()
    found = open_data(tmp_path)
    assert [mesh.weights.sum() for mesh in found.meshes.values()] == pytest.approx([24, 24])
    assert np.isfinite(found.array("RTData")).all()


def test_an_array_that_a_part_lacks_is_named(tmp_path, vtk):
    (right := strip(vtk, "vtu", 2, 4)).GetCellData().RemoveArray("c")
    write(vtk, strip(vtk, "vtu", 0, 2), tmp_path / "a.vtu"), write(vtk, right, tmp_path / "b.vtu")
    found = open_data(listing(tmp_path / "d.pvd", ['file="a.vtu"', 'file="b.vtu"']))
    assert found.meshes["cell"].weights.sum() == pytest.approx(8)
    assert "Not every part holds c" in found.notes[0]


def reference_cell(vtk, name):
    cell = getattr(vtk, f"vtk{name}")()
    count = cell.GetNumberOfPoints()
    data, points = vtk.vtkUnstructuredGrid(), vtk.vtkPoints()
    for place in np.reshape(cell.GetParametricCoords(), (count, 3)):
        points.InsertNextPoint(place)
    data.SetPoints(points)
    data.InsertNextCell(cell.GetCellType(), count, range(count))
    attach(data.GetCellData(), "c", [7.0])
    return data


@pytest.mark.parametrize(
    ("name", "size"),
    [("Pixel", 1), ("Voxel", 1), ("QuadraticWedge", 1 / 2), ("BiQuadraticQuadraticWedge", 1 / 2)],
)
def test_rare_cells_are_read_by_vtk_or_name_it(tmp_path, vtk, monkeypatch, capfd, name, size):
    path = write(vtk, reference_cell(vtk, name), tmp_path / "d.vtu")
    found = open_data(path)
    assert found.array("c").values.tolist() == [7]
    assert found.meshes["cell"].weights == pytest.approx([size])
    assert not capfd.readouterr().err
    if name != "BiQuadraticQuadraticWedge":
        hide_vtk(monkeypatch)
        with pytest.raises(InputError, match=r"d\.vtu cannot be read without vtk.*\[vtk\]"):
            open_data(path)


@pytest.mark.parametrize("name", ["Wedge", "QuadraticTetra", "Hexahedron"])
def test_both_libraries_give_one_mesh(tmp_path, vtk, monkeypatch, name):
    data = reference_cell(vtk, name)
    plain = write(vtk, data, tmp_path / "0.vtu")
    packed = write(vtk, data, tmp_path / "1.vtu", "SetCompressorTypeToLZ4")
    newer = write(vtk, data, tmp_path / "2.vtu")
    newer.write_text(newer.read_text().replace('version="0.1"', 'version="2.2"'))
    assert open_data(tmp_path).array("c").values.tolist() == [[7]] * 3
    theirs = open_data(packed).meshes["point"]
    hide_vtk(monkeypatch)
    ours = open_data(plain).meshes["point"]
    np.testing.assert_array_equal(ours.coordinates, theirs.coordinates)
    np.testing.assert_array_equal(ours.cells[0][1], theirs.cells[0][1])
    for path in (packed, newer):
        with pytest.raises(InputError, match=r"\[vtk\]"):
            open_data(path)


@pytest.mark.parametrize("node", [-1, 4])
def test_a_cell_needs_points_that_exist(tmp_path, either, node):
    meshio.Mesh(SQUARE, [("triangle", [[0, 1, node]])]).write(tmp_path / "d.vtu")
    with pytest.raises(InputError, match=r"d\.vtu cannot be read"):
        open_data(tmp_path)


@pytest.mark.parametrize("mode", ["Ascii", "Binary", "Appended"])
@pytest.mark.parametrize("packing", ["None", "LZ4"])
@pytest.mark.parametrize("word", ["UInt32", "UInt64"])
@pytest.mark.parametrize("order", ["BigEndian", "LittleEndian"])
@pytest.mark.parametrize("encoded", ["On", "Off"])
def test_cells_are_counted_in_every_encoding(tmp_path, vtk, mode, packing, word, order, encoded):
    settings = [f"SetDataModeTo{mode}", f"SetCompressorTypeTo{packing}", f"SetHeaderTypeTo{word}"]
    settings += [f"SetByteOrderTo{order}", f"EncodeAppendedData{encoded}"]
    pixels = through(vtk.vtkAppendFilter(), strip(vtk, "vti"))
    found = open_data(path := write(vtk, pixels, tmp_path / "d.vtu", *settings))
    np.testing.assert_array_equal(found.array("c"), 300 + x_of(found.meshes["cell"]))
    path.write_bytes(path.read_bytes().replace(b'NumberOfCells="8"', b'NumberOfCells="6"'))
    with pytest.raises(InputError, match="declares 6 cells, and holds 8"):
        open_data(path)


def steps(folder, count):
    for at in range(count):
        meshio.Mesh(SQUARE, TRIANGLES, {"p": np.full(4, 1.0 * at)}).write(folder / f"{at}.vtu")


@pytest.mark.parametrize("part", ["", 'part="0"'])
@pytest.mark.parametrize("files", [[0, 1, 2, 1, 2, 3], [0, 1, 2, 3, 4, 5]])
def test_a_restart_replaces_the_steps_that_it_repeats(tmp_path, either, part, files):
    steps(tmp_path, 6)
    pairs = zip([0, 1, 2, 1, 2, 3], files, strict=True)
    listing(tmp_path / "d.pvd", [f'timestep="{t}" {part} file="{at}.vtu"' for t, at in pairs])
    found = open_data(tmp_path)
    assert found.array("p").time.values.tolist() == [0, 1, 2, 3]
    assert found.array("p").values[:, 0].tolist() == [0, *files[3:]]
    assert "2 of its times again, from 1 on" in found.notes[0]
    assert open_data(tmp_path, FilesOptions(final=True)).array("p").values[0] == files[-1]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('timestep="1"', "names no file"),
        ('file="1.vtu"', r"gives 1\.vtu no finite timestep"),
        ('timestep="1" file="1.vtu"/> DataSet timestep="2" file="2.vtu"', "a broken tag"),
    ],
)
def test_no_entry_of_a_collection_is_lost(tmp_path, entry, message):
    steps(tmp_path, 3)
    with pytest.raises(InputError, match=message):
        open_data(listing(tmp_path / "d.pvd", ['timestep="0" file="0.vtu"', entry]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (meshio.Mesh(SQUARE, [("quad", [range(4)])]).write, r"1\.vtu \(time 0.5 of d\.pvd\) has"),
        (meshio.Mesh(2 * SQUARE, TRIANGLES).write, r"1\.vtu \(time 0.5 .* than 0\.vtu \(time 0 "),
        (lambda path: path.write_text(path.read_text()[:300]), r"1\.vtu cannot be read"),
    ],
)
def test_a_bad_step_is_named(tmp_path, spoil, message):
    steps(tmp_path, 3)
    spoil(tmp_path / "1.vtu")
    listing(tmp_path / "d.pvd", [f'timestep="{at / 2}" file="{at}.vtu"' for at in range(3)])
    with pytest.raises(InputError, match=message):
        open_data(tmp_path).array("p").load()
