"""The sizes that VTK's XML arrays declare in their data. VTK allocates whatever they say."""

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uq_files.formats.guards import check_size

_HEADER_LENGTH = 32  # three words of 8 bytes, in base64


@dataclass
class StoredArray:
    about: Mapping[str, str]  # the attributes of its element
    lists_cells: bool  # whether it has one value for each cell of the mesh
    text: str = ""

    def add(self, text: str) -> None:
        """Keep the header, or all of the text whose values will be counted."""
        if self.lists_cells or len(self.text) < _HEADER_LENGTH:
            self.text = (self.text + text).lstrip()


def value_counts(
    path: Path, root: Mapping[str, str], arrays: list[StoredArray], appended: int, raw: bool
) -> list[int]:
    """Check each array, and count its values. `appended` is where AppendedData starts."""
    counts = []
    with path.open("rb") as file:
        file.seek(appended)
        start = appended + file.read(4096).find(b"_") + 1
        for array in arrays:
            form = array.about.get("format", "ascii")
            if form == "appended":
                file.seek(start + int(array.about["offset"]))
                header = file.read(_HEADER_LENGTH)
            elif form == "binary":
                header = "".join(array.text[:256].split()).encode()
            elif form == "ascii":
                counts.append(len(array.text.split()))
                continue
            else:
                raise ValueError(f"an array has the format {form}, which VTK does not define")
            size = _unpacked_size(path, root, header, encoded=form == "binary" or not raw)
            bits = "".join(filter(str.isdigit, array.about.get("type", ""))) or 8
            counts.append(8 * size // int(bits))
    return counts


def _unpacked_size(path: Path, root: Mapping[str, str], header: bytes, encoded: bool) -> int:
    order = ">" if root.get("byte_order") == "BigEndian" else "<"
    word = np.dtype(order + ("u8" if root.get("header_type") == "UInt64" else "u4"))
    words = 3 if root.get("compressor") else 1
    length = words * word.itemsize
    if encoded:
        header = b64decode(header[: -(-length // 3) * 4])
    numbers: list[int] = np.frombuffer(header.ljust(length, b"\0"), word, words).tolist()
    if words == 1:
        return numbers[0]
    blocks, full, last = numbers
    if blocks * word.itemsize > path.stat().st_size:
        raise ValueError(f"an array declares {blocks:,} blocks, more than the file can hold")
    size = (blocks - 1) * full + (last or full) if blocks else 0
    check_size(f"An array of {path.name}", [size], 1)
    return size
