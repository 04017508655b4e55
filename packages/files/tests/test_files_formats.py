"""Every format gives back what was saved, and no file does more than hold data."""

import json
import sys
import zipfile
import zlib
from pathlib import Path

import h5py
import meshio
import numpy as np
import pytest
import scipy.io
import xarray as xr

from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.field import stored
from uq_files.formats.solver_files.mesh_values import cell_mesh, point_mesh
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import open_data

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

RNG = np.random.default_rng(0)
INPUTS, FIELD = RNG.random((20, 3)), RNG.random((20, 5, 6))
SQUARE = np.array([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]])
TRIANGLES = [("triangle", np.array([[0, 1, 2], [0, 2, 3]]))]


def read(path, **options):
    return load(FilesOptions(**options), CaseContext(path)).samples


def labelled():
    return xr.Dataset({"a": (("sample", "p"), INPUTS), "u": (("sample", "y", "x"), FIELD)})


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["data/a"], file["data/u"] = INPUTS, FIELD


def save_new_matlab(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in {"a": INPUTS, "u": FIELD}.items():
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")


def save_folder(path):
    path.mkdir()
    np.save(path / "a.npy", INPUTS)
    np.save(path / "u.npy", np.asfortranarray(FIELD))


def save_pt(path):
    torch = pytest.importorskip("torch")
    torch.save({"a": torch.tensor(INPUTS), "u": torch.tensor(FIELD), "note": "hello"}, path)


def save_zarr(path, version=3):
    pytest.importorskip("zarr")
    labelled().to_zarr(path, zarr_format=version)


def save_bare_zarr(path):
    pytest.importorskip("zarr").save_group(str(path), a=INPUTS, u=FIELD)


SAVERS = {
    "3.nc": lambda path: labelled().to_netcdf(path, engine="scipy"),
    "4.nc": lambda path: labelled().to_netcdf(path, engine="h5netcdf"),
    "d.h5": save_hdf5,
    "d.npz": lambda path: np.savez_compressed(path, a=INPUTS, u=FIELD),
    "5.mat": lambda path: scipy.io.savemat(path, {"a": INPUTS, "u": FIELD}, do_compression=True),
    "73.mat": save_new_matlab,
    "folder": save_folder,
    "d.pt": save_pt,
    "2.zarr": lambda path: save_zarr(path, 2),
    "3.zarr": save_zarr,
    "bare.zarr": save_bare_zarr,
}


@pytest.mark.parametrize("kept", [2**28, 0], ids=["in memory", "streamed"])
@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.torch
def test_each_format_keeps_inputs_with_their_fields(tmp_path, monkeypatch, name, kept):
    monkeypatch.setattr(stored, "KEPT_BYTES", kept)
    SAVERS[name](tmp_path / name)
    samples = read(tmp_path / name, inputs="a", field="u")
    rows = samples.targets.rows
    assert sorted(rows) == list(range(20))
    assert samples.layout.geometry.shape == (5, 6)
    np.testing.assert_array_equal(samples.inputs[:, 0], INPUTS[rows])
    some = samples.targets.read(points=slice(4, 9))[..., 0]
    np.testing.assert_array_equal(some, FIELD.reshape(20, -1)[rows, 4:9])


@pytest.mark.parametrize("name", [name for name in SAVERS if "." in name and "zarr" not in name])
@pytest.mark.torch
def test_a_truncated_file_is_an_input_error(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read(path, inputs="a", field="u").targets.read()


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("d.pt", "torch", "pt"),
        ("d.xlsx", "openpyxl", "excel"),
        ("d.parquet", "pyarrow.parquet", "parquet"),
        ("d.zarr", "zarr", "zarr"),
    ],
)
def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        open_data(tmp_path / name).table(name)


def test_an_xdmf_series_gives_its_times_and_its_mesh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # meshio writes the heavy data to the current folder
    values = RNG.random((30, 4))
    with meshio.xdmf.TimeSeriesWriter("flow.xdmf") as writer:
        writer.write_points_cells(SQUARE, TRIANGLES)
        for step, row in enumerate(values):
            writer.write_data(0.1 * step, point_data={"p": row})
    samples = read(tmp_path, sensors=2)
    np.testing.assert_allclose(samples.times, 0.1 * np.arange(30))
    np.testing.assert_array_equal(samples.targets.read()[..., 0], values)
    np.testing.assert_allclose(samples.layout.geometry.weights, [2 / 3, 1 / 3, 2 / 3, 1 / 3])


@pytest.mark.parametrize("compressed", [False, True])
def test_raw_appended_arrays_keep_their_places(tmp_path, compressed):
    """Uncompressed, these sizes make an offset in base64 equal a later raw one."""
    arrays = {"xyz": SQUARE[:3], "connectivity": [0, 1, 2], "offsets": [3], "types": [5]}
    data, tags = b"", []
    for name, values in (arrays | {"p": [1.0, 2, 3]}).items():
        block, kind = np.array(values).tobytes(), np.array(values).dtype.name.title()
        about = f'Name="{name}" type="{kind}" format="appended" offset="{len(data)}"'
        tags.append(f'<DataArray {about} NumberOfComponents="{3 if name == "xyz" else 1}"/>')
        packed = zlib.compress(block)
        header = [1, len(block), len(block), len(packed)] if compressed else [len(block)]
        data += np.array(header, "<u4").tobytes() + (packed if compressed else block)
    compressor = 'compressor="vtkZLibDataCompressor"' * compressed
    head = (
        f'<VTKFile type="UnstructuredGrid" byte_order="LittleEndian" {compressor}>'
        f'<UnstructuredGrid><Piece NumberOfPoints="3" NumberOfCells="1"><Points>{tags[0]}</Points>'
        f"<Cells>{''.join(tags[1:4])}</Cells><PointData>{tags[4]}</PointData></Piece>"
        '</UnstructuredGrid><AppendedData encoding="raw">\n _'
    )
    (tmp_path / "d.vtu").write_bytes(head.encode() + data + b"\n </AppendedData></VTKFile>")
    catalogue = open_data(tmp_path / "d.vtu")
    assert catalogue.array("p").values.tolist() == [1, 2, 3]
    assert catalogue.meshes["cell"].weights == pytest.approx([1])


CUBE = np.array([[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], float)


@pytest.mark.parametrize(
    ("kind", "nodes", "volume"),
    [
        ("hexahedron", range(8), 1),
        ("wedge", (0, 1, 2, 4, 5, 6), 1 / 2),
        ("pyramid", range(5), 1 / 3),
        ("tetra", (0, 1, 3, 4), 1 / 6),
    ],
)
def test_cell_weights_are_volumes_and_faces_weigh_nothing(kind, nodes, volume):
    shear = np.array([[2, 1, 0], [0, 3, 1], [1, 0, 1.0]])
    mesh = meshio.Mesh(CUBE @ shear, [(kind, [list(nodes)]), ("triangle", [[0, 1, 3]])])
    volume *= np.linalg.det(shear)
    np.testing.assert_allclose(cell_mesh(mesh).weights, [volume, 0])
    assert point_mesh(mesh).weights.sum() == pytest.approx(volume)


class Marker:
    """Unpickling this would create a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["u.npy", "u.npz", pytest.param("u.pt", marks=pytest.mark.torch)])
def test_pickled_objects_are_never_loaded(tmp_path, name):
    objects = np.full((20, 5), Marker(tmp_path / "ran"))
    if name == "u.pt":
        pytest.importorskip("torch").save({"u": objects[0, 0]}, tmp_path / name)
    elif name == "u.npz":
        np.savez(tmp_path / name, u=objects)
    else:
        np.save(tmp_path / name, objects)
    with pytest.raises(InputError, match="objects"):
        read(tmp_path / name, field="u", sensors=2, axes="time,x")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_store_cannot_choose_pickle(tmp_path, version):
    save_zarr(tmp_path / "d.zarr", version)
    path = tmp_path / "d.zarr/u" / (".zarray" if version == 2 else "zarr.json")
    nested = {
        "name": "sharding_indexed",
        "configuration": {"codecs": [{"name": "numcodecs.pickle"}]},
    }
    change = {"filters": [{"id": "pickle"}]} if version == 2 else {"codecs": [nested]}
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match="codec 'pickle'"):
        open_data(tmp_path / "d.zarr")


def test_a_zarr_store_cannot_link_out_of_itself(tmp_path):
    save_zarr(tmp_path / "d.zarr")
    (tmp_path / "other").touch()
    (tmp_path / "d.zarr/u/link").symlink_to(tmp_path / "other")
    with pytest.raises(InputError, match="outside its folder"):
        open_data(tmp_path / "d.zarr")


@pytest.mark.parametrize("suffix", [".h5", ".nc", ".mat"])
@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_hdf5_takes_nothing_from_other_files(tmp_path, suffix, way):
    other = str(tmp_path / "other.h5")
    save_hdf5(other)
    with h5py.File(tmp_path / f"d{suffix}", "w") as file:
        if way == "link":
            file.create_group("deep")["u"] = h5py.ExternalLink(other, "data/u")
        elif way == "storage":
            file.create_dataset("u", (20, 5), "u1", external=[(other, 0, 100)])
        else:
            layout = h5py.VirtualLayout(FIELD.shape, "f8")
            layout[:] = h5py.VirtualSource(other, "data/u", FIELD.shape)
            file.create_virtual_dataset("u", layout)
    with pytest.raises(InputError, match="refers to another file"):
        open_data(tmp_path / f"d{suffix}")


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".xdmf", "d.h5:", "../d.h5:", "outside its folder"),
        (".xdmf", 'Format="HDF"', 'Format="Binary"', "raw binary"),
        (".xdmf", "<Domain>", '<Domain><xi:include href="more.xdmf"/>', "include"),
        (".xdmf", "<Xdmf", '<!DOCTYPE Xdmf [<!ENTITY a "b">]><Xdmf', "entity"),
        (".vtu", "<VTKFile", '<!DOCTYPE VTKFile [<!ENTITY a "b">]><VTKFile', "entity"),
        (".vtu", 'NumberOfPoints="4"', 'NumberOfPoints="4000000000"', "limit"),
        (".vtu", "UnstructuredGrid", "Nonsense", "cannot be read"),
    ],
)
def test_mesh_markup_is_checked_before_it_is_read(tmp_path, suffix, old, new, message):
    path = tmp_path / f"d{suffix}"
    meshio.Mesh(SQUARE, TRIANGLES, {"p": np.arange(4.0)}).write(path)
    assert open_data(path).array("p").values.tolist() == [0, 1, 2, 3]
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        open_data(path)


@pytest.mark.parametrize("suffix", [".h5", ".nc", ".npz"])
@pytest.mark.parametrize("shape", [(10**5, 10**6), (10**11, 10)])
def test_a_small_file_that_declares_a_huge_array_is_refused(tmp_path, suffix, shape):
    path = tmp_path / f"d{suffix}"
    if suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive, archive.open("u.npy", "w") as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("u", shape, "f4", chunks=(1, 10), compression="gzip")
    with pytest.raises(InputError, match="the limit is"):
        read(path, sensors=2, axes="time,x")
