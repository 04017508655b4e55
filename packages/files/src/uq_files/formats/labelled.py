"""NetCDF and Zarr, through xarray."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_files.formats.contents import Contents, lazy_array
from uq_files.formats.guards import check_count, check_size, checked_files, optional
from uq_files.formats.hdf5 import add_array, own_datasets
from uq_files.formats.places import stated_rank
from uq_files.formats.ugrid import MESH_FAULT, mesh_variables, meshes_of, topologies
from uq_readers import AS_STORED, arranged, decoded, open_netcdf, unpacked

# A store names its own codecs, and one of those on offer is pickle.
_CODECS = {
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("adler32", "crc32", "crc32c", "fletcher32"),
    *("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "shuffle"),
    *("bytes", "sharding_indexed", "transpose", "vlen-utf8"),
}
_MOST_METADATA_BYTES = 2**24


def netcdf_contents(path: Path) -> Contents:
    groups = {""}
    if h5py.is_hdf5(path):
        with own_datasets(path) as datasets:
            for name, dataset in datasets.items():
                _check_axes(name, dataset.shape)
                groups.add(name.rpartition("/")[0])
    contents = Contents()
    for group in sorted(groups):
        add_group(contents, path, group, open_netcdf(path, group or None, dates=False))
    return contents


def zarr_contents(path: Path) -> Contents:
    zarr = optional("zarr", "zarr", path)
    labelled = _check_store(path)
    contents = Contents()
    store = zarr.storage.LocalStore(path, read_only=True)
    if (path / ".zarray").exists() or "shape" in _metadata(path / "zarr.json"):
        arrays = {path.stem: zarr.open_array(store, mode="r")}
    elif labelled:
        groups = xr.open_groups(store, engine="zarr", consolidated=False, **AS_STORED)
        for name, group in groups.items():
            add_group(contents, path, name, decoded(_without_zero_fill(group), {}))
        return contents
    else:
        members = zarr.open_group(store, mode="r", use_consolidated=False).members(max_depth=None)
        arrays = {name: item for name, item in members if isinstance(item, zarr.Array)}
    for name, array in sorted(arrays.items()):
        stored = lazy_array(path, array.shape, array.dtype, array.__getitem__)
        variable = unpacked(stored.assign_attrs(array.attrs).variable, name=name)
        add_array(contents, name, xr.DataArray(variable), variable)
    return contents


def _without_zero_fill(dataset: xr.Dataset) -> xr.Dataset:
    """Zarr 2 fills with 0 by default, which xarray takes for the mark of a missing value."""
    for variable in dataset.variables.values():
        if variable.attrs.get("_FillValue") == 0 and "scale_factor" not in variable.attrs:
            del variable.attrs["_FillValue"]
    return dataset


def add_group(contents: Contents, path: Path, group: str, dataset: xr.Dataset) -> None:
    def read(variable: xr.Variable, at: Any) -> Array:
        return variable[at].values

    faults: dict[str, str] = {}
    dataset = arranged(dataset, contents.notes)
    # Heights may be a field, or a log, so they are coordinates only where they are declared.
    placing = [
        name for name, own in dataset.data_vars.items() if own.ndim == 1 and stated_rank(own)
    ]
    dataset = dataset.set_coords([*placing, *mesh_variables(dataset)])
    for topology in topologies(dataset):
        for dim, mesh in meshes_of(dataset, topology).items():
            if isinstance(mesh, str):
                faults[dim] = mesh
            else:
                contents.meshes[dim] = mesh
    bounds = {str(own.attrs.get("bounds")) for own in dataset.variables.values()}
    for name, variable in dataset.variables.items():
        dims = list(map(str, variable.dims))
        array = lazy_array(path, variable.shape, variable.dtype, partial(read, variable), dims)
        array = array.assign_coords(dataset[name].coords).assign_attrs(variable.attrs)
        array.encoding["coordinate"] = name in dataset.coords or name in bounds
        for dim in faults.keys() & dims:
            array.attrs[MESH_FAULT] = faults[dim]
        add_array(contents, f"{group}/{name}".lstrip("/"), array, variable)


def _check_axes(name: str, shape: list[int]) -> None:
    """xarray reads the ticks of every axis when it opens a file."""
    check_count(f"values along one axis of {name}", max(shape, default=0))


def _check_store(path: Path) -> bool:
    """Refuse what is unsafe to open, and return whether every array names its axes."""
    labelled = True
    for file in checked_files(path):
        if file.name.lower() not in (".zarray", "zarr.json"):
            continue
        about = _metadata(file)
        name = file.parent.name
        # Consolidated copies count too, in case the library prefers them.
        for codec in set(_codecs(about)) - _CODECS:
            raise InputError(
                f"{name} in {path.name} uses the codec '{codec}', which is not known to be safe. "
                "Save it as plain numbers, compressed with zstd or blosc."
            )
        if "shape" in about:
            _check_axes(name, about["shape"])
            grid = about.get("chunk_grid", {}).get("configuration", {})
            chunk = about.get("chunks") or grid.get("chunk_shape", ())
            check_size(f"A chunk of {name}", chunk, 4)
            old = _metadata(file.with_name(".zattrs")).get("_ARRAY_DIMENSIONS")
            labelled &= bool(about.get("dimension_names") or old or not about["shape"])
    return labelled


def _metadata(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    check_size(str(file), [file.stat().st_size], 1, _MOST_METADATA_BYTES)
    return json.loads(file.read_bytes())


def _codecs(entry: Any, listed: bool = False) -> Iterator[str]:
    """The names of all codecs in an array's metadata, however they are nested."""
    if isinstance(entry, list):
        for item in entry:
            yield from _codecs(item, listed)
    elif isinstance(entry, dict):
        for key, value in entry.items():
            if listed and key in ("id", "name"):
                yield str(value).removeprefix("numcodecs.")
            elif key != "attributes":
                holds_codecs = key in ("codecs", "index_codecs", "filters", "compressor")
                yield from _codecs(value, holds_codecs)
    elif listed and isinstance(entry, str):
        yield entry.removeprefix("numcodecs.")
