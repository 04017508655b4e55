"""HDF5 files, and MATLAB's v7.3, which is one."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.io import PACKING, unpacked
from uq_files.formats.contents import Contents, lazy_array
from uq_files.formats.guards import MOST_ARRAYS, MOST_LOADED_BYTES, check_count, check_size
from uq_files.formats.plain import MATLAB_NUMBERS, old_matlab_contents

_ATTRIBUTES = (*PACKING, "units", "unit", "calendar", "cell_methods")


def own_datasets(file: h5py.File, most: int = MOST_ARRAYS) -> dict[str, h5py.Dataset]:
    """Return every dataset, having made sure that none takes its values from another file."""
    origin = Path(file.filename).name
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, about: links.append((name, about.type)), info=True)
    check_count(f"entries in {origin}", len(links), most)
    datasets = {}
    for key, kind in links:
        name = key.decode(errors="replace")
        item = file[key] if kind == h5py.h5l.TYPE_HARD else None
        borrowed = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
        if borrowed or kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            raise InputError(
                f"{name} in {origin} refers to another file, and such references are not "
                "followed. Save the data itself in one file."
            )
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            chunk = item.chunks or ()
            check_size(f"A chunk of {name}", chunk, item.dtype.itemsize, MOST_LOADED_BYTES)
            datasets[name] = item
    return datasets


def hdf5_contents(path: Path) -> Contents:
    contents = Contents()
    with h5py.File(path, "r") as file:
        for name, dataset in own_datasets(file).items():
            labels = [
                axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else f"dim_{at}")
                for at, axis in enumerate(dataset.dims)
            ]
            dims = labels if len(set(labels)) == len(labels) else None
            dtype = object if h5py.check_string_dtype(dataset.dtype) else dataset.dtype
            array = lazy_array(path, dataset.shape, dtype, partial(_read, path, name), dims)
            about = {key: dataset.attrs[key] for key in _ATTRIBUTES if key in dataset.attrs}
            about = {k: _text(v) if isinstance(v, bytes) else v for k, v in about.items()}
            about["units"] = str(about.get("units", about.get("unit", "")))
            contents.arrays[name] = xr.DataArray(unpacked(array.assign_attrs(about).variable))
    return contents


def matlab_contents(path: Path) -> Contents:
    if not h5py.is_hdf5(path):
        return old_matlab_contents(path)

    def read(name: str, at: Any) -> Array:  # MATLAB stores its axes in reverse
        return _read(path, name, at[::-1]).T

    contents = Contents()
    with h5py.File(path, "r") as file:
        for name, dataset in own_datasets(file).items():
            kind = _text(dataset.attrs.get("MATLAB_class", "double"))
            if name.startswith("#"):  # MATLAB's own bookkeeping
                continue
            if kind in MATLAB_NUMBERS and "MATLAB_empty" not in dataset.attrs:
                shape = dataset.shape[::-1]
                contents.arrays[name] = lazy_array(path, shape, dataset.dtype, partial(read, name))
            else:
                contents.skipped[name] = f"a MATLAB {kind}; save its numbers as plain arrays"
    return contents


def _read(path: Path, name: str, at: Any) -> Array:
    """The file is open only while it is read, so that its owner can write it again."""
    with h5py.File(path, "r") as file:
        dataset = file[name]
        return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[at]


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
