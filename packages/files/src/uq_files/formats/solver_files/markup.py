"""Checks on an XML mesh file before meshio or VTK, which trust what they read, open it."""

from math import prod
from pathlib import Path
from xml.parsers import expat

from uq_core.errors import InputError
from uq_files.formats.guards import check_count, check_file_size, check_inside, check_size
from uq_files.formats.hdf5 import own_datasets
from uq_files.formats.solver_files.array_headers import StoredArray, value_counts

XDMF_SUFFIXES = (".xdmf", ".xmf")
_MOST_HEAVY_ARRAYS = 1_000_000
PARALLEL_SUFFIXES = (".pvtu", ".pvti", ".pvtr", ".pvts", ".pvtp")
_ENTRIES = {".pvd": "DataSet"} | dict.fromkeys(PARALLEL_SUFFIXES, "Piece")


class Markup:
    """One pass over the XML. `temporal` says whether it holds a time series."""

    def __init__(self, path: Path) -> None:
        check_file_size(path)
        self.path = path
        self.temporal = False
        self.raw = False
        self.needs_vtk = False  # for what meshio does not read
        self.field_data = False
        self.cells = 0
        self.results = 0  # arrays on points and cells
        self.members: list[tuple[Path, dict[str, str]]] = []  # the files that a collection lists
        self.root: dict[str, str] = {}
        self._is_vtk = path.suffix.lower() not in XDMF_SUFFIXES
        self._rows = 0
        self._section = ""
        self._values = 0
        self._text: list[str] | None = None
        self._heavy_files: set[Path] = set()
        self._arrays: list[StoredArray] = []
        self._open: StoredArray | None = None
        self._appended = 0
        parser = self._parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._doctype
        parser.EntityDeclHandler = self._entity
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._characters
        try:
            with path.open("rb") as file:
                parser.ParseFile(file)
        except expat.ExpatError:
            if not self.raw:  # raw bytes are not XML
                raise
        del self._parser  # which refers back to this object
        counts = value_counts(path, self.root, self._arrays, self._appended, self.raw)
        pairs = zip(self._arrays, counts, strict=True)
        self.stored_cells = sum(count for array, count in pairs if array.lists_cells)
        for heavy in self._heavy_files:
            with own_datasets(heavy, _MOST_HEAVY_ARRAYS) as datasets:
                for name, dataset in datasets.items():
                    check_size(name, dataset.shape, dataset.dtype.itemsize)

    def _refuse(self, what: str, fix: str) -> None:
        raise InputError(f"{self.path.name} holds {what}, which is not read. {fix}.")

    def _doctype(self, name: str, system: str | None, public: str | None, own: int) -> None:
        # XDMF writers often add `<!DOCTYPE Xdmf SYSTEM "Xdmf.dtd" []>`, which nothing fetches.
        if self._is_vtk:
            self._entity()

    def _entity(self, *declaration: object) -> None:
        self._refuse("an XML entity or DOCTYPE", "Write the values out in the file")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.root = self.root or attributes
        self.raw |= self._is_vtk and tag == "AppendedData" and attributes.get("encoding") == "raw"
        self.temporal |= attributes.get("CollectionType") == "Temporal"
        if tag.rpartition(":")[2] == "include" and attributes.get("href"):
            self._refuse(f"an include of {attributes['href']}", "Write the mesh as one file")
        if self._is_vtk and (name := attributes.get("file", attributes.get("Source"))):
            member = self.path.parent / name.replace("\\", "/")
            check_inside(member, self.path.parent, self.path)
            if ("\\" in name and self.path.suffix.lower() != ".pvd") or not member.is_file():
                raise InputError(f"{self.path.name} needs {member}, which is missing.")
            self.members.append((member, attributes))
        elif tag == _ENTRIES.get(self.path.suffix.lower()):
            self._refuse(f"a {tag} that names no file", "Name its file, or delete it")
        if tag == "Piece" or "WholeExtent" in attributes:
            self.needs_vtk |= bool(self._rows)
            extent = attributes.get("Extent", attributes.get("WholeExtent", ""))
            ends = list(map(int, extent.split()))
            spanned = prod(abs(b - a) + 1 for a, b in zip(ends[::2], ends[1::2], strict=True))
            counts = (int(count) for key, count in attributes.items() if key.startswith("NumberOf"))
            self._rows = max([spanned, *counts])
            self.cells += int(attributes.get("NumberOfCells", 0))
            check_count(f"points or cells in {self.path.name}", self._rows)
        self.needs_vtk |= attributes.get("Name") in ("faces", "face_connectivity")  # polyhedra
        self.field_data |= tag == "FieldData"
        self._note_arrays(tag, attributes)
        if tag == "DataArray":
            self._values += self._rows * abs(int(attributes.get("NumberOfComponents") or 1))
            check_size(self.path.name, [self._values])
        if tag == "DataItem":
            shape = [int(size) for size in attributes.get("Dimensions", "").split()]
            check_size(f"An array of {self.path.name}", shape)
        if attributes.get("Format") == "Binary":
            self._refuse("a reference to raw binary data", "Write it with HDF5 or XML data")
        if self._text is not None:
            self._refuse("markup inside a reference", "Write it as file.h5:/name")
        if attributes.get("Format") == "HDF":
            self._text = []

    def _note_arrays(self, tag: str, attributes: dict[str, str]) -> None:
        self._open = None
        if tag in ("PointData", "CellData", "FieldData", "Points", "Cells"):
            self._section = tag
        elif tag == "AppendedData":
            self._appended = self._parser.CurrentByteIndex
        elif tag in ("DataArray", "Array"):
            self.results += self._section in ("PointData", "CellData")
            lists_cells = self._section == "Cells" and attributes.get("Name") == "types"
            self._open = StoredArray(attributes, lists_cells)
            self._arrays.append(self._open)

    def _characters(self, text: str) -> None:
        if self._open is not None:
            self._open.add(text)
        elif "/>" in text and self._is_vtk and not self._appended:  # it may have named a piece
            self._refuse("a broken tag", "Write the file again")
        if self._text is not None:
            self._text.append(text)
        elif "<!ENTITY" in text and not self.raw:  # meshio parses some text as XML again
            self._entity()

    def _end(self, tag: str) -> None:
        self._open = None
        if self._text is not None:
            folder = self.path.resolve().parent
            heavy = folder / "".join(self._text).strip().split(":")[0]
            if heavy not in self._heavy_files:
                check_inside(heavy, folder, self.path)
                if not heavy.is_file():
                    raise InputError(f"{self.path.name} needs {heavy}, which is missing.")
                self._heavy_files.add(heavy)
            self._text = None
