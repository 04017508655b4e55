"""Solver formats that VTK reads: its own, Exodus and OpenFOAM."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import meshio

from uq_core.errors import InputError
from uq_files.formats import guards
from uq_files.formats.hdf5 import own_datasets
from uq_files.formats.solver_files.markup import PARALLEL_SUFFIXES, Markup
from uq_files.formats.solver_files.mesh_values import MeshValues, Step, from_meshio
from uq_files.formats.solver_files.openfoam import check_case
from uq_files.formats.solver_files.openfoam_times import is_decomposed
from uq_files.formats.solver_files.vtk_data import from_vtk
from uq_readers import open_netcdf

_XML_READERS = {
    ".vtu": "UnstructuredGrid",
    ".vts": "StructuredGrid",
    ".vti": "ImageData",
    ".vtr": "RectilinearGrid",
    ".vtp": "PolyData",
}
LIST_SUFFIXES = (*PARALLEL_SUFFIXES, ".vtm")  # of files that list the pieces of one mesh
XML_SUFFIXES = (*_XML_READERS, *LIST_SUFFIXES)
_EXODUS = (".e", ".exo", ".ex2")
SUFFIXES = (*XML_SUFFIXES, ".vtk", *_EXODUS, ".foam")
DECOMPOSED = " (decomposed)"
# Some failures are only warnings, after which an array holds whatever was in memory.
_FAILURE = re.compile(
    r"(?im)^(?:ERROR.*\n(?:.*?\): )?(.*)|.*?((?:error|could not|unable to|failed to) read.*))"
)
_LEGACY_COUNTS = re.compile(
    rb"(?im)^(POINTS|CELLS|POINT_DATA|CELL_DATA|DIMENSIONS)((?: +\d+){1,3})"
)


def vtk_steps(path: Path, notes: list[str]) -> list[Step]:
    """Of a legacy file, an Exodus file or an OpenFOAM case."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in _EXODUS and _is_from_meshio(path):
        guards.optional("netCDF4", "vtk", path)
        return [Step(None, lambda: from_meshio(meshio.exodus.read(str(path))), path.name)]
    with _messages(path):
        if suffix == ".vtk":
            reader = _legacy(path)
            return [Step(None, lambda: from_vtk([_read(path, reader, None)]), path.name)]
        reader = _exodus(path) if suffix in _EXODUS else _openfoam(path, notes)
        pipeline = guards.optional("vtkmodules.vtkCommonExecutionModel", "vtk", path)
        key = pipeline.vtkStreamingDemandDrivenPipeline.TIME_STEPS()
        times = reader.GetOutputInformation(0).Get(key) or [None]
    name = path.name + (DECOMPOSED if reader.IsA("vtkPOpenFOAMReader") else "")

    def read(time: float | None) -> MeshValues:
        return from_vtk([_read(path, reader, time)])

    return [
        Step(time, partial(read, time), name if time is None else f"time {time:g} of {name}")
        for time in times
    ]


def merged(paths: list[Path]) -> MeshValues:
    """XML files that are parts of one time, as one mesh.

    VTK's parallel readers are not used: they let a ghost overwrite its original, and drop the
    marks of ghosts unless the list declares them.
    """
    pieces = dict.fromkeys(piece for path in paths for piece in _pieces(path))
    outputs = list(map(_read_xml, pieces))
    with guards.reading(paths[0]):
        return from_vtk(outputs)


@contextmanager
def _messages(path: Path) -> Iterator[None]:
    """VTK prints its errors and carries on with part of the data, so they are caught here."""
    core = guards.optional("vtkmodules.vtkCommonCore", "vtk", path)
    window = core.vtkStringOutputWindow()
    before = core.vtkOutputWindow.GetInstance()
    level = core.vtkLogger.GetCurrentVerbosityCutoff()
    core.vtkOutputWindow.SetInstance(window)
    core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        core.vtkLogger.SetStderrVerbosity(level)
        core.vtkOutputWindow.SetInstance(before)
    if found := _FAILURE.search(window.GetOutput()):
        raise ValueError(found[1] or found[2])


def _read(path: Path, reader: Any, time: float | None) -> Any:
    with _messages(path):
        if time is None:
            reader.Update()
        else:
            reader.UpdateTimeStep(time)
    return reader.GetOutputDataObject(0)


def _pieces(path: Path) -> list[Path]:
    if path.suffix.lower() in _XML_READERS:
        return [path]
    with guards.reading(path):
        pieces = [member for member, _ in Markup(path).members]
    for piece in pieces:
        if piece.suffix.lower() not in _XML_READERS:
            raise InputError(f"{path.name} lists {piece.name}, which is no plain VTK XML file.")
    return pieces


def _read_xml(path: Path) -> Any:
    module = guards.optional("vtkmodules.vtkIOXML", "vtk", path)
    with guards.reading(path):
        Markup(path)  # for its checks
        reader = getattr(module, f"vtkXML{_XML_READERS[path.suffix.lower()]}Reader")()
        reader.SetFileName(str(path))
        return _read(path, reader, None)


def _legacy(path: Path) -> Any:
    guards.check_file_size(path)
    for word, numbers in _LEGACY_COUNTS.findall(path.read_bytes()):
        count, *others = map(int, numbers.split())
        if word.upper() == b"DIMENSIONS" and others:
            count *= others[0] * others[-1]
        guards.check_count(f"points or cells in {path.name}", count)
    reader = guards.optional("vtkmodules.vtkIOLegacy", "vtk", path).vtkDataSetReader()
    reader.SetFileName(str(path))
    for kind in ("Scalars", "Vectors", "Tensors", "Fields"):  # by default, only the first of each
        getattr(reader, f"ReadAll{kind}On")()
    return reader


def _is_from_meshio(path: Path) -> bool:
    """Check an Exodus file. meshio mixes two layouts, of which VTK returns stray memory."""
    if h5py.is_hdf5(path):
        with own_datasets(path) as datasets:
            for name, dataset in datasets.items():
                guards.check_size(name, dataset.shape[-1:], 8, 8 * guards.MOST_ENTRIES)
    stored = open_netcdf(path, dates=False)
    guards.check_count(f"values along one axis of {path.name}", max(stored.sizes.values()))
    mixed = "vals_nod_var1" in stored and not stored.attrs.get("file_size")
    if mixed and stored.sizes["time_step"] > 1:
        raise InputError(f"{path.name} has several times, but lacks Exodus's attribute file_size.")
    return mixed


def _exodus(path: Path) -> Any:
    # VTK reads the names of parts from an XML file beside the results.
    for companion in (f"{path.stem}.xml", f"{path.stem}.dart", "artifact.dta"):
        guards.check_inside(path.with_name(companion), path.parent, path)
    reader = guards.optional("vtkmodules.vtkIOExodus", "vtk", path).vtkExodusIIReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    reader.SetAllArrayStatus(reader.NODAL, 1)
    reader.SetAllArrayStatus(reader.ELEM_BLOCK, 1)
    reader.ApplyDisplacementsOff()
    reader.GenerateObjectIdCellArrayOff()
    reader.GenerateImplicitNodeIdArrayOn()  # so that blocks can share their nodes again
    return reader


def _openfoam(path: Path, notes: list[str]) -> Any:
    folder = path if path.is_dir() else path.parent
    check_case(folder)
    if is_decomposed(folder, notes):
        reader = guards.optional("vtkmodules.vtkIOParallel", "vtk", path).vtkPOpenFOAMReader()
        reader.SetCaseType(reader.DECOMPOSED_CASE)
    else:
        reader = guards.optional("vtkmodules.vtkIOGeometry", "vtk", path).vtkOpenFOAMReader()
    reader.SetFileName(str(folder.resolve() / "case.foam"))  # only its folder matters
    reader.CreateCellToPointOff()
    reader.SkipZeroTimeOn()  # initial conditions are no result, and use directives that VTK lacks
    reader.UpdateInformation()
    reader.DisableAllPatchArrays()
    reader.SetPatchArrayStatus("internalMesh", 1)
    reader.EnableAllCellArrays()
    return reader
