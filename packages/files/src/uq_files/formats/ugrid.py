"""The meshes of a NetCDF file that follows UGRID, as those of ocean and river models do."""

import hashlib
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import meshio
import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Mesh, Quantity
from uq_core.errors import InputError
from uq_files.axes.vocabulary import is_latitude, is_longitude, quantity
from uq_files.formats.guards import check_size
from uq_files.formats.places import horizontal
from uq_files.formats.solver_files.mesh_values import cell_mesh, point_mesh

MESH_FAULT = "mesh_fault"  # the attribute of an array on a mesh that cannot be read
_KINDS = {2: "line", 3: "triangle", 4: "quad"}
_MOST_BLOCKS = 100
# Every file of a long record repeats the mesh.
_BUILT = WeakValueDictionary[bytes, Mesh]()


def topologies(dataset: xr.Dataset) -> list[xr.DataArray]:
    roles = {name: str(own.attrs.get("cf_role")) for name, own in dataset.variables.items()}
    return [dataset[name] for name, role in roles.items() if role == "mesh_topology"]


def mesh_variables(dataset: xr.Dataset) -> list[Any]:
    """The variables that describe a mesh, and so are no fields."""
    names = [
        name
        for name, own in dataset.variables.items()
        if str(own.attrs.get("cf_role")).endswith(("_connectivity", "_topology", "_index_set"))
    ]
    for topology in topologies(dataset):
        for key in topology.attrs:
            if key.endswith(("_connectivity", "_coordinates")):
                names += [array.name for array in _listed(dataset, topology, key)]
    bounds = [str(dataset[name].attrs.get("bounds")) for name in names]
    return [*names, *(name for name in bounds if name in dataset.variables)]


def meshes_of(dataset: xr.Dataset, topology: xr.DataArray) -> dict[str, Mesh | str]:
    """By the axis of its nodes, faces or edges: the mesh, or else what is wrong with it."""
    found: dict[str, Mesh | str] = {}
    nodes = _listed(dataset, topology, "node_coordinates")
    if len(nodes) < 2:
        return found
    joining = "edge" if str(topology.attrs.get("topology_dimension")) == "1" else "face"
    for place in ("node", "face", "edge"):
        cell = joining if place == "node" else place
        tables = _listed(dataset, topology, f"{cell}_node_connectivity")
        table = _by_cell(dataset, topology, cell, tables[0]) if tables else None
        owner = nodes[0] if place == "node" else table
        if owner is None:
            continue
        centres = _listed(dataset, topology, f"{place}_coordinates")
        try:
            mesh = _mesh(_placing(nodes), table, _placing(centres) if centres[1:] else [], place)
            # The edges of a surface have no area.
            found[str(owner.dims[0])] = (
                mesh if cell == joining else Mesh(mesh.axes, mesh.coordinates)
            )
        except InputError as error:
            found[str(owner.dims[0])] = f"The mesh {topology.name} cannot be read. {error}"
    return found


def _listed(dataset: xr.Dataset, topology: xr.DataArray, key: str) -> list[xr.DataArray]:
    """Subsets of a model's output often lack some of the variables that the topology names."""
    names = str(topology.attrs.get(key, "")).replace(",", " ").split()
    rank = 2 if key.endswith("_connectivity") else 1
    return [
        dataset[name] for name in names if name in dataset.variables and dataset[name].ndim == rank
    ]


def _placing(arrays: list[xr.DataArray]) -> list[xr.DataArray]:
    flat = horizontal(arrays)
    return flat if len(flat) == 2 else arrays[:2]


def _by_cell(
    dataset: xr.Dataset, topology: xr.DataArray, cell: str, table: xr.DataArray
) -> xr.DataArray:
    """Put the axis of the cells first. Writers that put it last often fail to say so."""
    stated = [str(topology.attrs.get(f"{cell}_dimension"))]
    for own in dataset.variables.values():
        stated += map(str, own.dims) if str(own.attrs.get("location")) == cell else ()
    likely = table.dims[table.shape[0] <= 4 < table.shape[1]]
    return table.transpose(next((dim for dim in stated if dim in table.dims), likely), ...)


def _mesh(
    nodes: list[xr.DataArray], table: xr.DataArray | None, centres: list[xr.DataArray], place: str
) -> Mesh:
    points = _positions(nodes)
    if table is None:
        return Mesh(tuple(map(quantity, nodes)), points)
    corners = _corners(table, len(points))
    axes = tuple(map(quantity, nodes))
    # Centres in another system than the nodes would not lie in their cells.
    alike = [quantity(c).standard_units for c in centres] == [a.standard_units for a in axes]
    given = _positions(centres) if alike and place != "node" else None
    axes = axes if given is None else tuple(map(quantity, centres))
    digest = hashlib.sha256(repr((place, axes, corners.shape)).encode())
    for part in (points, corners, given):
        digest.update(b"" if part is None else part.tobytes())
    mesh = _BUILT.get(digest.digest()) or _built(axes, points, corners, given, place)
    _BUILT[digest.digest()] = mesh
    return mesh


def _positions(arrays: list[xr.DataArray]) -> Array:
    check_size(str(arrays[0].name), [arrays[0].size, 2])
    if arrays[0].dims != arrays[1].dims or not all(np.isfinite(a.values).all() for a in arrays):
        raise InputError(f"{arrays[0].name} and {arrays[1].name} must give every point a position.")
    return np.column_stack([array.values for array in arrays]).astype(np.float64)


def _corners(table: xr.DataArray, nodes: int) -> Array:
    """(cells, corners), counted from 0, with -1 after the last corner of a smaller cell."""
    check_size(str(table.name), table.shape)
    stored = np.nan_to_num(table.values.astype(np.float64), nan=-1)
    # Counted from 0, no node has the number `nodes`.
    implied = stored.max(initial=0) == nodes and not (stored == 0).any()
    stated = str(np.ravel(table.attrs.get("start_index", int(implied)))[0])
    start = {"0": 0, "1": 1}.get(stated.removesuffix(".0"), nodes)
    used = stored >= start
    gapped = (used[:, 1:] & ~used[:, :-1]).any() or not used[:, :3].all()
    if gapped or not stored.size or stored.max() >= nodes + start:
        raise InputError(
            f"{table.name} holds numbers from {stored.min(initial=nodes):g} to "
            f"{stored.max(initial=0):g}, with start_index {stated}, but each cell must list its "
            f"corners among the {nodes} nodes. Mend its start_index or its _FillValue."
        )
    return np.where(used, stored - start, -1).astype(np.int64)


def _built(
    axes: tuple[Quantity, ...], points: Array, corners: Array, given: Array | None, place: str
) -> Mesh:
    round_earth = is_longitude(axes[0]) and is_latitude(axes[1])
    counts = (corners >= 0).sum(axis=1)
    blocks = _blocks(corners, counts, in_order=place != "node")
    solid = meshio.Mesh(_on_sphere(points) if round_earth else points, blocks)
    if place == "node":
        return replace(point_mesh(solid), axes=axes, coordinates=points)
    if given is None:
        first = points[corners[:, 0]]
        away = points[corners] - first[:, None]
        if round_earth:  # a cell may cross the date line
            away[..., 0] = (away[..., 0] + 180) % 360 - 180
        given = first + (away * (corners >= 0)[..., None]).sum(axis=1) / counts[:, None]
    return replace(cell_mesh(solid), axes=axes, coordinates=given, vertices=points)


def _blocks(corners: Array, counts: Array, in_order: bool) -> list[tuple[str, Array]]:
    """Cells that hold values must keep their order, so each change of shape starts a block."""
    if not in_order:
        parts = [corners[counts == count, :count] for count in np.unique(counts)]
    elif len(changes := np.flatnonzero(np.diff(counts)) + 1) < _MOST_BLOCKS:
        parts = [part[:, : (part[0] >= 0).sum()] for part in np.split(corners, changes)]
    else:  # a triangle is a quad that repeats a corner
        parts = [np.where(corners < 0, corners[:, :1], corners)[:, : counts.max()]]
    return [(_KINDS.get(part.shape[1], "polygon"), part) for part in parts]


def _on_sphere(points: Array) -> Array:
    longitude, latitude = np.radians(points).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
