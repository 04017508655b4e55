"""VTU files through meshio, including those with raw appended data, as ParaView writes them.

meshio renumbers such a file's offsets in place, and swaps two arrays whenever a new offset happens
to equal an old one. So the data goes to meshio in base64, which it reads correctly.
"""

import re
import tempfile
from base64 import b64encode
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Literal

import meshio

from uq_files.formats.solver_files.markup import Markup

_OFFSET = re.compile(rb"""\boffset\s*=\s*["']\s*(\d+)\s*["']""")


def read_vtu(path: Path, markup: Markup) -> meshio.Mesh:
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
