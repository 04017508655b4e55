"""Damaged solver files give a clear refusal or the right values."""

import gzip
import re
import sys
import zlib

import meshio
import numpy as np
import pytest

from uq_core.errors import InputError
from uq_files.formats.guards import reading
from uq_files.formats.solver_files.openfoam import check_case
from uq_files.sources.catalogue import open_data

ROUNDS = 150
SQUARE = np.array([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]])
TRIANGLES = [("triangle", np.array([[0, 1, 2], [0, 2, 3]]))]
VALUES = np.array([1.5, 2.5, 3.5, 4.5])


def damaged(data, seed):
    """Truncations, flipped bits, and the values of two unlike attributes swapped."""
    rng = np.random.default_rng(seed)
    quoted = list(re.finditer(rb'(\w+)[= ]"([^"]*)"', data))
    for _ in range(ROUNDS // 3):
        yield data[: rng.integers(len(data))]
        at = rng.integers(len(data))
        yield data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]
        a, b = (quoted[at] for at in sorted(rng.choice(len(quoted), 2, replace=False)))
        if a[1] != b[1]:  # or else the file is as valid as before, and means something else
            between = data[a.end(2) : b.start(2)]
            yield data[: a.start(2)] + b[2] + between + a[2] + data[b.end(2) :]


def raw_vtu(path, shift=0):
    """Compressed, so that the numbers have checksums."""
    arrays = {"xyz": SQUARE, "connectivity": TRIANGLES[0][1], "offsets": [3, 6], "types": [5, 5]}
    data, tags = b"", []
    for name, values in (arrays | {"p": VALUES + 10 * shift}).items():
        block, kind = np.array(values).tobytes(), np.array(values).dtype.name.title()
        about = f'Name="{name}" type="{kind}" format="appended" offset="{len(data)}"'
        tags.append(f'<DataArray {about} NumberOfComponents="{3 if name == "xyz" else 1}"/>')
        packed = zlib.compress(block)
        data += np.array([1, len(block), len(block), len(packed)], "<u4").tobytes() + packed
    head = (
        '<VTKFile type="UnstructuredGrid" byte_order="LittleEndian" '
        'compressor="vtkZLibDataCompressor"><UnstructuredGrid>'
        f'<Piece NumberOfPoints="4" NumberOfCells="2"><Points>{tags[0]}</Points>'
        f"<Cells>{''.join(tags[1:4])}</Cells><PointData>{tags[4]}</PointData></Piece>"
        '</UnstructuredGrid><AppendedData encoding="raw">\n _'
    )
    path.write_bytes(head.encode() + data + b"\n </AppendedData></VTKFile>")
    return VALUES + 10 * shift


def base64_vtu(path):
    meshio.Mesh(SQUARE, TRIANGLES, {"p": VALUES}).write(path)
    return VALUES


def xdmf(path):
    return base64_vtu(path)  # meshio goes by the suffix


def pieces(path, entry):
    names = ["first", "second", "third"]
    values = [raw_vtu(path.with_name(f"{name}.vtu"), at) for at, name in enumerate(names)]
    rows = "".join(entry.format(at=111 * at, name=name) for at, name in enumerate(names))
    path.write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')
    return np.concatenate(values)


def pvd(path):
    return pieces(path, '<DataSet timestep="{at}" file="{name}.vtu"/>')


def pvtu(path):
    return pieces(path, '<Piece Source="{name}.vtu"/>')


@pytest.mark.parametrize(
    ("make", "with_vtk"),
    [(make, False) for make in (raw_vtu, base64_vtu, xdmf, pvd)]
    + [(make, True) for make in (raw_vtu, base64_vtu, pvtu)],
)
def test_a_damaged_file_is_refused_or_read_right(tmp_path, monkeypatch, make, with_vtk):
    if with_vtk:
        pytest.importorskip("vtk")
    else:
        monkeypatch.setitem(sys.modules, "vtkmodules", None)
    truth = make(path := tmp_path / f"d.{make.__name__.split('_')[-1]}")
    np.testing.assert_array_equal(open_data(path).array("p").values.ravel(), truth)
    refusals = []
    for data in damaged(path.read_bytes(), seed=0):
        path.write_bytes(data)
        try:
            found = open_data(path)
            values = found.array("p").values.ravel()
        except InputError as error:
            refusals.append(str(error))
            continue
        values = np.sort(values) if make is pvd else values  # a changed time is a valid one
        np.testing.assert_array_equal(values, truth, err_msg=repr(data))
        area = found.meshes["point"].weights.sum()
        assert area == pytest.approx(6 if make is pvtu else 2), data
    assert len(refusals) > ROUNDS / 3
    assert not [text for text in refusals if not re.search(r"\.(vtu|xdmf|pvd|pvtu)", text)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_no_damage_lets_an_include_out_of_its_case(tmp_path, pack):
    (tmp_path / "constant" / "polyMesh").mkdir(parents=True)
    text = b'#include "<constant>/a"\n#sinclude "$FOAM_CASE/b"\n#include "<system>/../../out"\n'
    for data in damaged(text, seed=0):
        (tmp_path / "U").write_bytes(pack(data))
        try:
            with reading(tmp_path):
                check_case(tmp_path)
        except InputError:
            continue
        assert not re.search(rb'#s?include "[^"/]*/\.\./\.\./', data), data
