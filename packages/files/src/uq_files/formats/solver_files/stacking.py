"""Solver files: one, or a folder of them with the same cells."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.runtime import Scratch, scratch
from uq_files.axes.vocabulary import FILE_AXIS
from uq_files.formats.contents import STACKED, Contents, lazy_array
from uq_files.formats.guards import MOST_STREAMED_BYTES, check_size
from uq_files.formats.solver_files.mesh_files import steps_of
from uq_files.formats.solver_files.mesh_values import MeshValues, Step
from uq_files.formats.solver_files.openfoam_times import early_ends
from uq_files.formats.solver_files.vtk_readers import DECOMPOSED
from uq_files.options import FilesOptions


def mesh_contents(paths: list[Path], options: FilesOptions, morphed_from: list[str]) -> Contents:
    """Arrays have the axes ([file], [time], point or cell, [component]). Only one file is read.

    Once the others are, `morphed_from` gets the first one's name if their nodes differ from its.
    """
    notes: list[str] = []
    with steps_of(paths[0], notes) as steps:
        steps = steps[-1:] if options.final else steps
        first = _read(steps[0])
        # The initial conditions often lack arrays that the solver adds.
        variables = first.variables() | (_read(steps[-1]).variables() if steps[1:] else {})
        notes += [f"In {steps[0].name}: {note}" for note in first.notes]
        cases = [path.parent if path.suffix.lower() == ".foam" else path for path in paths]
        notes += early_ends([case for case in cases if case.is_dir()])
        contents = Contents(meshes=first.geometries(), notes=notes)
    ticks: dict[str, Array] = {}
    if len(paths) > 1:
        ticks[FILE_AXIS] = np.array([path.name for path in paths])
    if len(steps) > 1:
        ticks["time"] = np.array([step.time for step in steps])
    stack = _Stack(paths, first, steps[0].name, ticks, options, morphed_from)
    for name, (place, values) in variables.items():
        contents.arrays[name] = stack.array(name, place, values)
    return contents


@dataclass(frozen=True, eq=False)
class _Stack:
    paths: list[Path]
    first: MeshValues
    origin: str  # the name of the first step
    ticks: dict[str, Array]
    options: FilesOptions
    morphed_from: list[str]

    def array(self, name: str, place: str, example: Array) -> xr.DataArray:
        lead = len(self.ticks)
        vector = example.shape[1] > 1
        inner = [place, "component"] if vector else [place]
        shape = (*map(len, self.ticks.values()), *example.shape[: len(inner)])
        dtype = np.dtype(np.float32 if example.dtype == np.float32 else np.float64)
        # Parsing is slow and a run reads the fields many times, so it is done once.
        gathered = cache(lambda: self._gather(name, example.shape, dtype))

        def read(at: tuple[Any, ...]) -> Array:
            rows = np.arange(np.prod(shape[:lead], dtype=int)).reshape(shape[:lead])[at[:lead]]
            return gathered()[rows][(..., *at[lead:]) if vector else (..., at[lead], 0)]

        array = lazy_array(self.paths[0], shape, dtype, read, [*self.ticks, *inner])
        about = {"cell_methods": "time: point"} | ({STACKED: FILE_AXIS} if self.paths[1:] else {})
        return array.assign_coords(self.ticks).assign_attrs(about)

    def _gather(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Scratch:
        origin = self.paths[0].name
        times = self.ticks.get("time")
        length = 1 if times is None else len(times)
        check_size(name, (len(self.paths), length, *shape), dtype.itemsize, MOST_STREAMED_BYTES)
        stack = scratch((len(self.paths) * length, *shape), dtype.type)
        before = self.first.points
        moves = []
        for file, path in enumerate(self.paths):
            with steps_of(path, []) as steps:
                steps = steps[-1:] if self.options.final else steps
                own: list[Any] = [step.time for step in steps]
                if len(own) != length or not (times is None or np.allclose(own, times, atol=0)):
                    raise InputError(
                        f"{path.name} holds other times than {origin}. Save every simulation at "
                        "the same times, or read only their last with --set final=true."
                    )
                found = False
                for row, step in enumerate(steps, start=file * length):
                    mesh = _read(step)
                    _check_same_cells(mesh, self.first, step.name, self.origin)
                    if has_moved(mesh.points, before):
                        moves.append(step.name)
                    values = mesh.variables().get(name, ("", np.empty(0)))[1]
                    fits = values.shape == shape
                    found |= fits
                    stack[row : row + 1] = values[None] if fits else np.full((1, *shape), np.nan)
                    before = mesh.points
                if not found:
                    raise InputError(f"{path.name} has no {name} like that of {origin}.")
        if moves:
            self._accept(moves)
        return stack

    def _accept(self, moves: list[str]) -> None:
        """Designs differ throughout. A file or two that differ are more likely a mistake."""
        usual = len(moves) >= max(3, len(self.paths) / 4) and len(self.first.connectivity)
        if not (usual if self.options.morphed is None else self.options.morphed):
            raise InputError(
                f"{moves[0]} has another mesh than {self.origin}: its points have moved. Save "
                "every result on one mesh, or if the mesh is morphed on purpose, "
                "--set morphed=true."
            )
        self.morphed_from[:] = [self.paths[0].name]


def _read(step: Step) -> MeshValues:
    try:
        return step.read()
    except Exception as error:
        if isinstance(error, InputError) or step.time is None:
            raise
        raise ValueError(f"at time {step.time:g}: {error}") from error


def has_same_cells(one: MeshValues, other: MeshValues) -> bool:
    alike = one.points.shape == other.points.shape
    return alike and np.array_equal(one.connectivity, other.connectivity)


def _check_same_cells(other: MeshValues, first: MeshValues, name: str, origin: str) -> None:
    if not has_same_cells(other, first):
        fix = "Save every result on the same cells"
        if DECOMPOSED in name + origin:
            fix = "A decomposed case has its own order of cells, so run reconstructPar in each"
        raise InputError(
            f"{name} has another mesh than {origin}: {len(other.points):,} points against "
            f"{len(first.points):,}, or other cells. {fix}."
        )


def has_moved(points: Array, before: Array) -> bool:
    rounding = np.finfo(np.float32).eps if np.float32 in (points.dtype, before.dtype) else 0
    return not np.allclose(points, before, rounding, 1e-5 * np.ptp(before, axis=0).max())
