"""VTU and XDMF files: one, or a folder of them on the same mesh."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import meshio
import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.runtime import Scratch, scratch
from uq_files.cells import cell_mesh, point_mesh
from uq_files.formats.contents import Contents, on_demand
from uq_files.formats.guards import MOST_STREAMED_BYTES, check_size, reading
from uq_files.formats.markup import Markup
from uq_files.formats.raw_vtu import read_raw_vtu

MESH_SUFFIXES = (".vtu", ".xdmf", ".xmf")
FILE_AXIS = "file"


def read_meshes(paths: Sequence[Path]) -> Contents:
    """Arrays have the axes ([file], [time], point or cell, [component]). Only one file is read."""
    snapshots = _snapshots(paths[0])
    start, first = next(snapshots)
    ticks: dict[str, Array] = {}
    if len(paths) > 1:
        ticks[FILE_AXIS] = np.array([path.name for path in paths])
    if start is not None:
        ticks["time"] = np.array([start, *(time for time, _ in snapshots)])
    with reading(paths[0]):
        contents = Contents(meshes={"point": point_mesh(first), "cell": cell_mesh(first)})
        for name, (place, values) in _variables(first).items():
            contents.arrays[name] = _stacked(paths, first, ticks, name, place, values)
    return contents


def _snapshots(path: Path) -> Iterator[tuple[float | None, meshio.Mesh]]:
    with reading(path):
        markup = Markup(path)
        if path.suffix.lower() == ".vtu":
            yield (
                None,
                read_raw_vtu(path, markup.root) if markup.raw else meshio.vtu.read(str(path)),
            )
            return
        if not markup.temporal:
            yield None, meshio.xdmf.read(str(path))
            return
        with meshio.xdmf.TimeSeriesReader(path) as series:
            points, cells = series.read_points_cells()
            for step in range(series.num_steps):
                time, on_points, on_cells = series.read_data(step)
                yield time, meshio.Mesh(points, cells, on_points, on_cells)


def _variables(mesh: meshio.Mesh) -> dict[str, tuple[str, Array]]:
    found = {name: ("point", values) for name, values in mesh.point_data.items()}
    for name, blocks in mesh.cell_data.items():
        found[f"cell/{name}" if name in found else name] = ("cell", np.concatenate(blocks))
    return {name: (at, values.reshape(len(values), -1)) for name, (at, values) in found.items()}


def _stacked(
    paths: Sequence[Path],
    first: meshio.Mesh,
    ticks: dict[str, Array],
    name: str,
    place: str,
    example: Array,
) -> xr.DataArray:
    vector = example.shape[1] > 1
    shape = (*map(len, ticks.values()), *example.shape[: 1 + vector])
    dtype = np.float32 if example.dtype == np.float32 else np.float64
    times = ticks.get("time", np.array([np.nan]))

    @cache
    def gathered() -> Scratch:
        """Parsing is slow and a run reads the fields many times, so it is done once."""
        check_size(name, shape, np.dtype(dtype).itemsize, MOST_STREAMED_BYTES)
        stack = scratch((len(paths) * len(times), *example.shape), dtype)
        for file, path in enumerate(paths):
            seen: list[float] = []
            for row, (time, mesh) in enumerate(_snapshots(path), start=file * len(times)):
                _check_same_mesh(mesh, first, path, paths[0])
                values = _variables(mesh).get(name, ("", np.empty(0)))[1]
                if values.shape != example.shape:
                    raise InputError(f"{path.name} has no {name} like that of {paths[0].name}.")
                if len(seen) < len(times):
                    stack[row : row + 1] = values[None]
                seen.append(np.nan if time is None else time)
            if len(seen) != len(times) or not np.allclose(seen, times, atol=0, equal_nan=True):
                raise InputError(
                    f"{path.name} holds other times than {paths[0].name}. Save every simulation "
                    "at the same times."
                )
        return stack

    def read(at: tuple[Any, ...]) -> Array:
        rows = np.arange(len(paths) * len(times)).reshape(shape[: len(ticks)])[at[: len(ticks)]]
        return gathered()[rows][(..., *at[len(ticks) :], *[0] * (not vector))]

    dims = [*ticks, place, *["component"] * vector]
    return on_demand(paths[0], shape, dtype, read, dims).assign_coords(ticks)


def _check_same_mesh(mesh: meshio.Mesh, first: meshio.Mesh, path: Path, origin: Path) -> None:
    tolerance = 1e-5 * np.ptp(first.points, axis=0).max()
    if not (
        mesh.points.shape == first.points.shape
        and np.allclose(mesh.points, first.points, rtol=1e-7, atol=tolerance)
        and len(mesh.cells) == len(first.cells)
        and all(
            np.array_equal(a.data, b.data) for a, b in zip(mesh.cells, first.cells, strict=True)
        )
    ):
        raise InputError(
            f"{path.name} has another mesh than {origin.name}: {len(mesh.points):,} points against "
            f"{len(first.points):,}, or moved or renumbered ones. Save every result on one "
            "undeformed mesh."
        )
