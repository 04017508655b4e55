"""VTU files with raw appended data, as ParaView writes them.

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

_OFFSET = re.compile(rb"""\boffset\s*=\s*["']\s*(\d+)\s*["']""")


def read_raw_vtu(path: Path, root: Mapping[str, str]) -> meshio.Mesh:
    """`root` holds the attributes of the VTKFile element."""
    head, _, tail = path.read_bytes().partition(b"<AppendedData")
    data = tail.partition(b"_")[2].rpartition(b"</AppendedData>")[0]
    word = 8 if root.get("header_type") == "UInt64" else 4
    order: Literal["big", "little"] = "big" if root.get("byte_order") == "BigEndian" else "little"
    starts = sorted(set(map(int, _OFFSET.findall(head))))
    encoded, moved = bytearray(), {}
    for start, end in pairwise([*starts, len(data)]):
        count = int.from_bytes(data[start : start + word], order)  # of blocks, or else of bytes
        cut = min(end, start + word * (3 + count if "compressor" in root else 1))
        moved[start] = len(encoded)
        encoded += b64encode(data[start:cut]) + b64encode(data[cut:end])
    head = _OFFSET.sub(lambda match: b'offset="%d"' % moved[int(match[1])], head)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "base64.vtu")
        copy.write_bytes(
            head + b'<AppendedData encoding="base64">_' + encoded + b"</AppendedData></VTKFile>"
        )
        return meshio.vtu.read(str(copy))
