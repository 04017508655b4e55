"""The shapes of new designs: meshes, or grids with NaN outside the shape."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import meshio
import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.designs import Design, DesignForm, DesignSource
from uq_core.data.geometry import Geometry, Grid
from uq_core.data.in_memory import InMemory
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_core.io import units_of
from uq_files.designs.meshes import columns_of, in_cells, last_mesh, place_of, side_by_side
from uq_files.field.space import grid_of
from uq_files.formats.solver_files.mesh_files import mesh_files
from uq_files.formats.solver_files.mesh_values import from_meshio
from uq_files.sources.catalogue import Catalogue, open_data
from uq_readers import listing

_NO_PARAMETERS = np.empty(0)


def shapes_in(
    given: Any, layout: Layout, form: DesignForm, folder: Path | None = None
) -> list[DesignSource]:
    """Designs without their parameters. A mesh is one, and an array may be a stack of them.

    A mesh within the `folder` is named by its path from there.
    """
    if isinstance(given, str | PathLike):
        given = Path(given).expanduser()
        if not given.exists():
            raise InputError(f"The mesh {given} does not exist.")
    if isinstance(given, meshio.Mesh):
        return [partial(_of_mesh, given, "the mesh", form)]
    if isinstance(given, Path) and mesh_files([given]):
        name = (
            given.relative_to(folder).as_posix()
            if folder and given.is_relative_to(folder)
            else given.name
        )
        return [partial(_of_mesh, given, name, form)]
    if not form.cut_out:
        what = given.name if isinstance(given, Path) else f"a {type(given).__name__}"
        raise InputError(
            f"A design's mesh is {what}, but must be a solver's file or a meshio.Mesh."
        )
    return _of_arrays(_opened(given), layout, form)


def parameters_beside(given: Path | xr.Dataset, kind: Histories) -> pd.DataFrame | None:
    """Those that are saved as arrays in the file of the shapes."""
    if not kind.channels or (isinstance(given, Path) and mesh_files([given])):
        return None
    arrays = _opened(given).among(own.name for own in kind.channels)
    labels = (
        f"{name} [{units}]" if (units := units_of(own)) else name for name, own in arrays.items()
    )
    return pd.DataFrame(
        dict(zip(labels, (own.values.ravel() for own in arrays.values()), strict=True))
    )


def _opened(given: Any) -> Catalogue:
    return open_data(given if isinstance(given, Path) else InMemory.of(given))


def _of_mesh(given: Path | meshio.Mesh, name: str, form: DesignForm) -> Design:
    mesh = last_mesh(given) if isinstance(given, Path) else from_meshio(given)
    place = place_of(form.on_cells)
    geometry = mesh.geometries()[place]
    covariates = side_by_side(columns_of(mesh, form.arrays, form.on_cells, name), geometry.points)
    solid = in_cells(geometry, form.on_cells)
    if form.cut_out:
        arrays = [values for at, values in mesh.variables().values() if at == place]
        solid = _solid(side_by_side(arrays, geometry.points))
    return Design(name, geometry, _NO_PARAMETERS, covariates, None, solid)


def _solid(values: Array) -> Array:
    """From (points, arrays). A mask of only 0 and 1 has 0 outside, and any other array has NaN."""
    masks = np.isin(values, (0, 1)).all(axis=0) & values.any(axis=0)
    if np.isnan(values).any() or not masks.any():
        return ~np.any(np.isnan(values), axis=1)
    return np.all(values[:, masks], axis=1)


def _of_arrays(catalogue: Catalogue, layout: Layout, form: DesignForm) -> list[DesignSource]:
    known = layout.geometry
    arrays = {name: _on_grid(own, known) for name, own in catalogue.variables().items()}
    fitting = {name: own for name, own in arrays.items() if own is not None}
    given = [str(catalogue.array(name).name) for name in form.arrays]
    if not fitting or not set(given) <= set(fitting):
        raise InputError(
            f"{catalogue.path.name} must hold {listing(given) if given else 'an array'} on the "
            f"study's grid of {known.shape} points, with NaN outside each design's shape."
        )
    first = next(iter(fitting.values()))
    space = tuple(map(str, first.dims[1:]))
    labelled = isinstance(known, Grid) and set(space) <= set(first.coords)
    geometry = grid_of(first, space) if labelled else known

    def read(at: int) -> Design:
        columns = {name: own[at].values.reshape(-1, 1) for name, own in fitting.items()}
        covariates = side_by_side([columns[name] for name in given], geometry.points)
        solid = _solid(side_by_side(list(columns.values()), geometry.points))
        label = first[first.dims[0]].values[at]
        name = f"{catalogue.path.stem}-{label}" if len(first) > 1 else catalogue.path.name
        name = label if isinstance(label, str) else name
        return Design(name, geometry, _NO_PARAMETERS, covariates, None, solid)

    return [partial(read, at) for at in range(min(map(len, fitting.values())))]


def _on_grid(array: xr.DataArray, geometry: Geometry) -> xr.DataArray | None:
    """With the axes (designs, *grid), or None if it does not lie on such a grid."""
    names = [axis.name for axis in geometry.axes]
    named = isinstance(geometry, Grid) and set(names) <= set(array.dims)
    array = array.transpose(..., *names) if named else array
    axes = len(geometry.shape)
    fits = array.shape[-axes:] == geometry.shape or (named and set(names) <= set(array.coords))
    if not fits or array.ndim > axes + 1:
        return None
    return array if array.ndim > axes else array.expand_dims("design")
