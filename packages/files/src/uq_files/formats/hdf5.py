"""HDF5 files, and MATLAB's v7.3, which is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_files.axes.vocabulary import leaf
from uq_files.formats.contents import Contents, lazy_array
from uq_files.formats.guards import MOST_ARRAYS, check_count, check_size
from uq_files.formats.plain import MATLAB_NUMBERS, old_matlab_contents
from uq_readers import FAULT, NOTE, PACKING, stray_marks, text_of, unpacked

_ATTRIBUTES = (*PACKING, "units", "unit", "calendar", "cell_methods")


@contextmanager
def own_datasets(path: Path, most: int = MOST_ARRAYS) -> Iterator[dict[str, h5py.Dataset]]:
    """Open every dataset, having made sure that none takes its values from another file."""
    with h5py.File(path, "r") as file:
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, about: links.append((name, about.type)), info=True)
        check_count(f"entries in {path.name}", len(links), most)
        datasets = {}
        for key, kind in links:
            name = text_of(key)
            item = file[key] if kind == h5py.h5l.TYPE_HARD else None
            borrowed = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
            if borrowed or kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
                raise InputError(
                    f"{name} in {path.name} refers to another file, and such references are not "
                    "followed. Save the data itself in one file."
                )
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                check_size(f"A chunk of {name}", item.chunks or (), item.dtype.itemsize)
                datasets[name] = item
        yield datasets


def hdf5_contents(path: Path) -> Contents:
    contents = Contents()
    with own_datasets(path) as datasets:
        for name, dataset in datasets.items():
            labels = [
                axis.label or (leaf(axis[0].name) if len(axis) else f"dim_{at}")
                for at, axis in enumerate(dataset.dims)
            ]
            dims = labels if len(set(labels)) == len(labels) else ()
            dtype = object if h5py.check_string_dtype(dataset.dtype) else dataset.dtype
            array = lazy_array(path, dataset.shape, dtype, partial(_read, path, name), dims)
            about = _attributes(dataset)
            about = {k: text_of(v) if isinstance(v, bytes) else v for k, v in about.items()}
            about["units"] = str(about.get("units", about.get("unit", "")))
            shared = {} if dataset.is_scale else _attributes(dataset.file)
            variable = unpacked(array.assign_attrs(about).variable, name=name, shared=shared)
            add_array(contents, name, xr.DataArray(variable), variable)
    return contents


def _attributes(item: h5py.HLObject) -> dict[str, Any]:
    """Those that bear on the values. The rest may be large, or of types that cannot be read."""
    marks = stray_marks(dict.fromkeys(item.attrs, 0))
    return {key: item.attrs[key] for key in item.attrs if key in _ATTRIBUTES or key in marks}


def add_array(contents: Contents, name: str, array: xr.DataArray, source: xr.Variable) -> None:
    """An array that cannot be read stays, so that no record is joined without one of its pieces."""
    contents.arrays[name] = array
    if fault := source.encoding.get(FAULT):
        contents.skipped[name] = fault
    if (note := source.encoding.get(NOTE)) and note not in contents.notes:
        contents.notes.append(note)


def matlab_contents(path: Path) -> Contents:
    if not h5py.is_hdf5(path):
        return old_matlab_contents(path)

    def read(name: str, at: Any) -> Array:  # MATLAB stores its axes in reverse
        return _read(path, name, at[::-1]).T

    contents = Contents()
    with own_datasets(path) as datasets:
        for name, dataset in datasets.items():
            kind = text_of(dataset.attrs.get("MATLAB_class", "double"))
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
