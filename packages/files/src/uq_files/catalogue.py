"""All that a file or a folder holds, by name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import xarray as xr

from uq_core.errors import InputError, suggestion
from uq_files.formats import hdf5, labelled, plain
from uq_files.formats.contents import Contents
from uq_files.formats.guards import check_count, reading
from uq_files.formats.meshes import MESH_SUFFIXES, read_meshes
from uq_files.formats.tables import read_any_table
from uq_files.options import TABLE_SUFFIXES, is_table

READERS: dict[str, Callable[[Path], Contents]] = {
    **dict.fromkeys((".nc", ".nc4", ".cdf"), labelled.read_netcdf),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), hdf5.read_hdf5),
    ".zarr": labelled.read_zarr,
    ".npy": plain.read_npy,
    ".npz": plain.read_npz,
    ".mat": hdf5.read_matlab,
    **dict.fromkeys((".pt", ".pth"), plain.read_pt),
}
MOST_ARRAY_FILES = 64
MOST_MESH_FILES = 100_000


def listing(names: Iterable[object], most: int = 20) -> str:
    words = list(map(str, names))
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more if words else "none"


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts run2 before run10."""
    return [(int(n), "") if n else (-1, word) for n, word in re.findall(r"(\d+)|(\D+)", text)]


@dataclass
class Catalogue(Contents):
    path: Path = Path()
    tables: dict[str, Path] = field(default_factory=dict)

    def find(self, name: str) -> xr.DataArray | None:
        """Look up by exact name, or else in any letter case and without the group."""
        found = [name] if name in self.arrays else []
        found = found or [
            known
            for known in self.arrays
            if name.casefold() in (known.casefold(), known.rpartition("/")[2].casefold())
        ]
        if len(found) > 1:
            raise InputError(f"{name} may be any of {listing(found)}. Give its full name.")
        if not found and name in self.skipped:
            raise InputError(f"{name} cannot be read. It is {self.skipped[name]}.")
        return self.arrays[found[0]].rename(found[0]) if found else None

    def array(self, name: str) -> xr.DataArray:
        array = self.find(name)
        if array is None:
            raise InputError(
                f"{self.path.name} has no array {name}.{suggestion(name, self.arrays)} It has: "
                f"{listing(self.arrays)}."
            )
        return array

    def table(self, name: str, sheet: str = "") -> pd.DataFrame:
        """Read a table of the data's folder, or else the one at that path."""
        folder = self.path if self.path.is_dir() else self.path.parent
        given = Path(name).expanduser()
        return read_any_table(folder / given if (folder / given).is_file() else given, sheet)


def open_data(path: Path) -> Catalogue:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    path = path if path.name not in ("", "..") else path.resolve()
    files = [path]
    if path.is_dir() and not _is_zarr(path):
        files = [file for file in path.iterdir() if not file.name.startswith((".", "~$"))]
        files = [file for file in files if file.is_file() or _is_zarr(file)]
        files.sort(key=lambda file: natural_order(file.name))
    elif not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is neither a file nor a folder.")

    catalogue = Catalogue(path=path)
    for file in files:
        if is_table(file.name) and (file == path or file.suffix.lower() != ".txt"):
            catalogue.tables[file.name] = file
    parts = _read_arrays(files)
    counts = Counter(name for contents in parts.values() for name in contents.arrays)
    for origin, contents in parts.items():
        for name, array in contents.arrays.items():
            catalogue.arrays[f"{origin}/{name}" if counts[name] > 1 else name] = array
        catalogue.meshes |= contents.meshes
        catalogue.skipped |= contents.skipped
    if not parts and not catalogue.tables:
        suffixes = ", ".join([*READERS, *MESH_SUFFIXES, *TABLE_SUFFIXES])
        raise InputError(f"{path} holds no data of a known format. Those are: {suffixes}.")
    return catalogue


def _is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _read_arrays(files: list[Path]) -> dict[str, Contents]:
    meshes = [file for file in files if file.suffix.lower() in MESH_SUFFIXES]
    check_count("mesh files", len(meshes), MOST_MESH_FILES)
    readers = {
        file: reader
        for file in files
        if (reader := labelled.read_zarr if file.is_dir() else READERS.get(file.suffix.lower()))
    }
    if any(file.suffix.lower() != ".vtu" for file in meshes):  # XDMF keeps its numbers in HDF5
        readers = {file: read for file, read in readers.items() if read is not hdf5.read_hdf5}
    if len(readers) > MOST_ARRAY_FILES:
        raise InputError(
            f"The folder has {len(readers)} array files, and the limit is {MOST_ARRAY_FILES}. Only "
            "mesh files are stacked: join these along their sample or time axis."
        )
    parts = {"mesh": read_meshes(meshes)} if meshes else {}
    for file, reader in readers.items():
        with reading(file):
            parts[file.name] = reader(file)
    return parts
