"""VTU files through meshio where it reads them whole, so that they need no extra. Else by VTK.

Raw appended data, as ParaView writes it, needs care.
meshio renumbers such a file's offsets in place, and swaps two arrays whenever a new offset happens
to equal an old one. So the data goes to meshio in base64, which it reads correctly.
"""

import io
import re
import tempfile
from base64 import b64encode
from collections.abc import Mapping
from contextlib import redirect_stderr
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Literal

import meshio
import numpy as np

from uq_core.errors import InputError
from uq_core.plugins import install_command
from uq_files.formats.solver_files import masks, vtk_readers
from uq_files.formats.solver_files.markup import Markup
from uq_files.formats.solver_files.mesh_values import MeshValues, from_meshio

_OFFSET = re.compile(rb"""\boffset\s*=\s*["']\s*(\d+)\s*["']""")
_STDERR = Lock()


def read_vtu(path: Path, markup: Markup) -> MeshValues:
    try:
        return from_meshio(_whole(path, markup))
    except Exception as error:  # meshio fails alike on damage and on forms that it does not know
        if not find_spec("vtkmodules"):
            raise InputError(
                f"{path.name} cannot be read without vtk ({str(error)[:200] or 'unknown form'}). "
                f"Run {install_command('vtk')}, or if the file is damaged, write it again."
            ) from error
    if markup.stored_cells != markup.cells:  # VTK would read as many as are declared
        raise ValueError(f"it declares {markup.cells:,} cells, and holds {markup.stored_cells:,}")
    return vtk_readers.merged([path])


def _whole(path: Path, markup: Markup) -> meshio.Mesh:
    if markup.needs_vtk:
        raise ValueError("it has polyhedra or several pieces")
    with _STDERR, redirect_stderr(io.StringIO()):  # meshio warns of what it skips, and carries on
        mesh = _by_meshio(path, markup)
    if sum(map(len, mesh.cells)) != markup.cells:
        raise ValueError("it has cells of a rare kind")
    if len(mesh.point_data) + len(mesh.cell_data) != markup.results:
        raise ValueError("an array does not fit the mesh")
    on_cells = {name: np.concatenate(blocks) for name, blocks in mesh.cell_data.items()}
    for arrays, count in ((mesh.point_data, len(mesh.points)), (on_cells, markup.cells)):
        if masks.duplicates(arrays, count).any():
            raise ValueError("it has ghost cells or points")
    return mesh


def _by_meshio(path: Path, markup: Markup) -> meshio.Mesh:
    if not (markup.raw or markup.field_data):
        return meshio.vtu.read(str(path))
    head, mark, tail = path.read_bytes().partition(b"<AppendedData")
    text = _in_base64(head, tail, markup.root) if markup.raw else head + mark + tail
    # meshio fails on FieldData that is empty or holds text, and nothing here needs any.
    before, _, inside = text.partition(b"<FieldData>")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "plain.vtu")
        copy.write_bytes(before + inside.partition(b"</FieldData>")[2])
        return meshio.vtu.read(str(copy))


def _in_base64(head: bytes, tail: bytes, root: Mapping[str, str]) -> bytes:
    """`root` holds the attributes of the VTKFile element."""
    data = tail.partition(b"_")[2].rpartition(b"</AppendedData>")[0]
    word = 8 if root.get("header_type") == "UInt64" else 4
    order: Literal["big", "little"] = "big" if root.get("byte_order") == "BigEndian" else "little"
    starts = sorted(set(map(int, _OFFSET.findall(head))))
    encoded = bytearray()
    moved = {}
    for start, end in pairwise([*starts, len(data)]):
        count = int.from_bytes(data[start : start + word], order)  # of blocks, or else of bytes
        cut = min(end, start + word * (3 + count if "compressor" in root else 1))
        moved[start] = len(encoded)
        encoded += b64encode(data[start:cut]) + b64encode(data[cut:end])
    head = _OFFSET.sub(lambda match: b'offset="%d"' % moved[int(match[1])], head)
    return head + b'<AppendedData encoding="base64">_' + encoded + b"</AppendedData></VTKFile>"
