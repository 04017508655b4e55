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
from uq_files.formats.solver_files.markup import Markup
from uq_files.formats.solver_files.mesh_values import MeshSteps, MeshValues, from_meshio
from uq_files.formats.solver_files.openfoam import check_case
from uq_files.formats.solver_files.vtk_data import from_vtk
from uq_readers import open_netcdf

_XML_READERS = {
    ".vtu": "UnstructuredGrid",
    ".vts": "StructuredGrid",
    ".vti": "ImageData",
    ".vtr": "RectilinearGrid",
    ".vtp": "PolyData",
    ".pvtu": "PUnstructuredGrid",
    ".vtm": "MultiBlockData",
}
XML_SUFFIXES = tuple(_XML_READERS)[1:]
_EXODUS = (".e", ".exo", ".ex2")
SUFFIXES = (*XML_SUFFIXES, ".vtk", *_EXODUS, ".foam")
# Some failures are only warnings, after which an array holds whatever was in memory.
_FAILURE = re.compile(
    r"(?im)^(?:ERROR.*\n(?:.*?\): )?(.*)|.*?((?:error|could not|unable to|failed to) read.*))"
)
_LEGACY_COUNTS = re.compile(
    rb"(?im)^(POINTS|CELLS|POINT_DATA|CELL_DATA|DIMENSIONS)((?: +\d+){1,3})"
)


def vtk_steps(path: Path) -> MeshSteps:
    if path.suffix.lower() in _EXODUS and _is_from_meshio(path):
        guards.optional("netCDF4", "vtk", path)
        return [(None, lambda: from_meshio(meshio.exodus.read(str(path))))]
    reader, times = _open(path)
    return [(time, partial(lambda at: from_vtk([_read(path, reader, at)]), time)) for time in times]


def merged(paths: list[Path]) -> MeshValues:
    """Several parts of one time, as one mesh."""
    return from_vtk([_read(path, _open(path)[0], None) for path in paths])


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


def _open(path: Path) -> tuple[Any, list[float | None]]:
    suffix = path.suffix.lower()
    with _messages(path):
        if suffix in _XML_READERS and path.is_file():
            _check_xml(path)
            module = guards.optional("vtkmodules.vtkIOXML", "vtk", path)
            reader = getattr(module, f"vtkXML{_XML_READERS[suffix]}Reader")()
            reader.SetFileName(str(path))
            return reader, [None]
        if suffix == ".vtk":
            return _legacy(path), [None]
        reader = _exodus(path) if suffix in _EXODUS else _openfoam(path)
        pipeline = guards.optional("vtkmodules.vtkCommonExecutionModel", "vtk", path)
        key = pipeline.vtkStreamingDemandDrivenPipeline.TIME_STEPS()
        return reader, list(reader.GetOutputInformation(0).Get(key) or [None])


def _read(path: Path, reader: Any, time: float | None) -> Any:
    with _messages(path):
        if time is None:
            reader.Update()
        else:
            reader.UpdateTimeStep(time)
    return reader.GetOutputDataObject(0)


def _check_xml(path: Path) -> None:
    for member, _ in Markup(path).members:
        if member.suffix.lower() not in _XML_READERS or Markup(member).members:
            raise InputError(f"{path.name} lists {member.name}, which is no plain VTK XML file.")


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


def _openfoam(path: Path) -> Any:
    folder = path if path.is_dir() else path.parent
    check_case(folder)
    reader = guards.optional("vtkmodules.vtkIOGeometry", "vtk", path).vtkOpenFOAMReader()
    reader.SetFileName(str(folder.resolve() / "case.foam"))  # only its folder matters
    reader.CreateCellToPointOff()
    reader.SkipZeroTimeOn()  # initial conditions are no result, and use directives that VTK lacks
    reader.UpdateInformation()
    reader.DisableAllPatchArrays()
    reader.SetPatchArrayStatus("internalMesh", 1)
    reader.EnableAllCellArrays()
    return reader
