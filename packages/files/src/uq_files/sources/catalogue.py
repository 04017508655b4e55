"""All that a file or a folder holds, by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from pathlib import Path

import pandas as pd
import xarray as xr

from uq_core.data.in_memory import InMemory
from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError, suggestion
from uq_files.axes.vocabulary import leaf, natural_order
from uq_files.formats import hdf5, labelled, memory, plain
from uq_files.formats.contents import Contents
from uq_files.formats.guards import check_count, reading
from uq_files.formats.solver_files.markup import XDMF_SUFFIXES
from uq_files.formats.solver_files.mesh_files import MESH_SUFFIXES, mesh_files
from uq_files.formats.solver_files.openfoam import is_foam_case
from uq_files.formats.solver_files.stacking import mesh_contents
from uq_files.formats.tables import read_any_cells, read_tables
from uq_files.options import TABLE_SUFFIXES, FilesOptions, TableName, is_table_file
from uq_files.sources.pieces import PIECE, with_pieces_joined
from uq_readers import Table, column_names, interpreted, listing

READERS: dict[str, Callable[[Path], Contents]] = {
    **dict.fromkeys((".nc", ".nc4", ".cdf"), labelled.netcdf_contents),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), hdf5.hdf5_contents),
    ".zarr": labelled.zarr_contents,
    ".npy": plain.npy_contents,
    ".npz": plain.npz_contents,
    ".mat": hdf5.matlab_contents,
    **dict.fromkeys((".pt", ".pth"), plain.pt_contents),
}
MOST_FILES = 100_000


@dataclass
class Catalogue(Contents):
    path: Path = Path()
    # Numbered tables with one header are one table, named like run*.csv.
    tables: dict[str, list[Path]] = field(default_factory=dict)
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)  # the tables that have no file
    # The file whose nodes stand for all, if they move. It is known once the values are read.
    morphed_from: list[str] = field(default_factory=list)
    options: FilesOptions = field(default_factory=FilesOptions)
    used: dict[str, Table] = field(default_factory=dict)  # the tables of the field and the inputs
    _read: dict[str, Table] = field(default_factory=dict)

    @property
    def has_field_table(self) -> bool:
        return any("field" in table.roles.values() for table in self.used.values())

    def hold(self, parts: dict[str, Contents]) -> None:
        """Take in what each file holds."""
        for contents in parts.values():
            self.meshes |= contents.meshes
            self.skipped |= contents.skipped
            self.notes += [note for note in contents.notes if note not in self.notes]
        by_file = {file: contents.arrays for file, contents in parts.items()}
        self.arrays = with_pieces_joined(by_file, self.skipped)

    def find(self, name: str) -> xr.DataArray | None:
        """Look up by exact name, or else in any letter case and without the group."""
        alike = (k for k in self.arrays if name.casefold() in (k.casefold(), leaf(k).casefold()))
        found = [name] if name in self.arrays else list(alike)
        if found and name not in (*found, *map(leaf, found)) and self.has_column(name):
            return None  # the column `t` is not the array `T`
        found = [known for known in found if leaf(known) == name] or found
        if len(found) != 1 and name in self.skipped:
            raise InputError(f"{name} cannot be read. It is {self.skipped[name]}.")
        if len(found) > 1:
            raise InputError(f"{name} may be any of {listing(found)}. Give its full name.")
        return self.arrays[found[0]].rename(found[0]) if found else None

    def among(self, names: Iterable[str]) -> dict[str, xr.DataArray]:
        """Those of the names that are arrays."""
        return {name: array for name in names if (array := self.find(name)) is not None}

    def variables(self, pieces: bool = False) -> dict[str, xr.DataArray]:
        """The arrays of numbers that are neither coordinates nor their bounds."""
        return {
            name: array
            for name, array in self.arrays.items()
            if array.dtype.kind in "biuf"
            and not (array.encoding.get("coordinate") or name.endswith(("bnds", "bounds")))
            and (pieces or not array.encoding.get(PIECE))
        }

    def field_candidates(self, inputs: tuple[str, ...]) -> list[str]:
        """The variables that have two axes or more, other than the inputs."""
        ranks = {name: sum(size > 1 for size in a.shape) for name, a in self.variables().items()}
        return [name for name, rank in ranks.items() if rank > 1 and name not in inputs]

    def has_column(self, name: str) -> bool:
        """Whether a table of the folder has a column of exactly this name."""
        for origin in self.tables:
            with suppress(InputError):  # a table that matters is read again, and refused then
                if name in column_names(self.table(origin).frame):
                    return True
        return False

    def array(self, name: str) -> xr.DataArray:
        array = self.find(name)
        if array is None:
            raise InputError(
                f"{self.path.name} has no array {name}.{suggestion(name, self.arrays)} It has: "
                f"{listing(self.arrays)}."
            )
        return array

    def table(self, name: str) -> Table:
        """Read a table of the data's folder, or else the one at that path. `*` joins several."""
        if name not in self._read:
            options = self.options
            asked = [*options.field, *options.inputs, *options.controls, *options.covariates]
            keys = [options.group, options.key, options.samples, *options.coordinates]
            if name in self.frames:
                cells = Table(self.frames[name].copy(), name, options.for_tables)
                self._read[name] = interpreted(cells, asked, keys)
            else:
                files = self.files(name)
                self._read[name] = read_tables(files, name, options.for_tables, asked, keys)
        return self._read[name]

    def places(self, name: str) -> pd.DataFrame:
        """Read a table of points. What is stated of the readings' columns does not apply to it."""
        if name in self.frames:
            return self.frames[name]
        return read_any_cells(self.files(name)[0], TableOptions(sheet=self.options.sheet)).frame

    def table_notes(self) -> list[str]:
        """How each table that was used has been read."""
        return [note for table in self.used.values() for note in (table.described(), *table.notes)]

    def settled(self) -> TableOptions:
        """What was stated, and what the tables have shown, for those that come later."""
        own = [table.options for table in self.used.values()]
        kept = {}
        for name in ("quality", "good"):
            entries = chain(*map(attrgetter(name), [self.options, *own]))
            kept[name] = tuple(dict.fromkeys(entries))
        for name in ("time", "usual_format", "station", "value"):
            if len(found := set(filter(None, map(attrgetter(name), own)))) == 1:
                kept[name] = found.pop()
        return self.options.for_tables.model_copy(update=kept | {"missing": None})

    def files(self, name: str) -> list[Path]:
        """Those that make up a table."""
        folder = self.path if self.path.is_dir() else self.path.parent
        given = Path(name).expanduser()
        return self.tables.get(name) or _matching(folder / given) or _matching(given) or [given]


def _matching(pattern: Path) -> list[Path]:
    if pattern.is_file() or "*" not in pattern.name:
        return [pattern] if pattern.is_file() else []
    return sorted(pattern.parent.glob(pattern.name), key=lambda file: natural_order(file.name))


def open_data(path: Path | InMemory, options: FilesOptions | None = None) -> Catalogue:
    if isinstance(path, InMemory):
        return _of_objects(path, options or FilesOptions())
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    path = path if path.name not in ("", "..") else path.resolve()
    files = [path]
    if path.is_dir() and not (_is_zarr(path) or is_foam_case(path)):
        files = [file for file in path.iterdir() if not file.name.startswith((".", "~$"))]
        files = [file for file in files if file.is_file() or _is_zarr(file) or is_foam_case(file)]
        check_count(f"files in {path.name}", len(files), MOST_FILES)
        files.sort(key=lambda file: natural_order(file.name))
    elif not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is neither a file nor a folder.")

    tables = [file for file in files if file == path or file.suffix.lower() not in (".txt", ".out")]
    numbered = _numbered([file for file in tables if is_table_file(file.name)])
    catalogue = Catalogue(path=path, tables=numbered, options=options or FilesOptions())
    parts = _read_arrays(files, catalogue.options, catalogue.morphed_from)
    catalogue.hold(parts)
    if not parts and not catalogue.tables:
        suffixes = ", ".join([*READERS, *MESH_SUFFIXES, *TABLE_SUFFIXES])
        raise InputError(f"{path} holds no data of a known format. Those are: {suffixes}.")
    return catalogue


def _of_objects(data: InMemory, options: FilesOptions) -> Catalogue:
    """Each object stands for one file of a folder."""
    catalogue = Catalogue(path=Path(data.name), options=options)
    parts = {}
    for name, given in data.objects.items():
        if isinstance(given, pd.DataFrame | pd.Series):
            catalogue.tables[TableName(name)] = []
            catalogue.frames[name] = memory.cells_of(given, name)
        else:
            parts[name] = memory.object_contents(name, given)
    catalogue.hold(parts)
    return catalogue


def _is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _numbered(files: list[Path]) -> dict[str, list[Path]]:
    alike = defaultdict(list)
    for file in files:
        binary = file.suffix.lower() in (".xlsx", ".xlsm", ".parquet")
        with file.open("rb") as opened:
            start = b"" if binary else opened.readline(4096)
        alike[re.sub(r"\d+([-_.]\d+)*", "*", file.name), re.sub(rb"\d", b"", start)].append(file)
    uses = Counter(pattern for pattern, _ in alike)
    tables: dict[str, list[Path]] = {}
    for (pattern, _), members in alike.items():
        joined = len(members) > 1 and uses[pattern] == 1
        tables |= {pattern: members} if joined else {file.name: [file] for file in members}
    return tables


def _read_arrays(
    files: list[Path], options: FilesOptions, morphed_from: list[str]
) -> dict[str, Contents]:
    meshes = mesh_files(files)
    parts = {"mesh": mesh_contents(meshes, options, morphed_from)} if meshes else {}
    # XDMF keeps its numbers in HDF5.
    xdmf = any(file.suffix.lower() in XDMF_SUFFIXES for file in meshes)
    for file in files:
        reader = labelled.zarr_contents if _is_zarr(file) else READERS.get(file.suffix.lower())
        if reader and not (xdmf and reader is hdf5.hdf5_contents):
            with reading(file):
                parts[file.name] = reader(file)
    return parts
