"""Arrays whose axes have no names: NumPy, MATLAB v5 and PyTorch files."""

import pickle
import zipfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.lib.format as npy
import scipy.io
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_files.formats import guards
from uq_files.formats.contents import Contents, lazy_array

MATLAB_NUMBERS = {"double": "f8", "single": "f4", "logical": "u1"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_DEEPEST = 4


def _whole(
    path: Path, name: str, shape: Any, dtype: Any, load: Callable[[], Array]
) -> xr.DataArray:
    """For formats that cannot read part of an array."""

    @cache
    def values() -> Array:
        guards.check_size(f"{name} in {path.name}", shape, np.dtype(dtype).itemsize)
        return load()

    return lazy_array(path, shape, dtype, lambda at: values()[at])


def npy_contents(path: Path) -> Contents:
    def mapped() -> Array:  # anew for each read, to release pages
        return npy.open_memmap(path, mode="r")

    array = lazy_array(path, mapped().shape, mapped().dtype, lambda at: mapped()[at])
    return Contents({path.stem: array})


def npz_contents(path: Path) -> Contents:
    def load(member: str) -> Array:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return npy.read_array(file, allow_pickle=False)

    contents = Contents()
    with zipfile.ZipFile(path) as archive:
        guards.check_count(f"arrays in {path.name}", len(archive.namelist()), guards.MOST_ARRAYS)
        for member in archive.namelist():
            with archive.open(member) as file:
                old = npy.read_magic(file) == (1, 0)
                header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, _, dtype = header(file)
            name = member.removesuffix(".npy")
            if dtype.hasobject:
                contents.skipped[name] = "Python objects, which could run code; save plain arrays"
            else:
                contents.arrays[name] = _whole(path, name, shape, dtype, partial(load, member))
    return contents


def old_matlab_contents(path: Path) -> Contents:
    def load(name: str) -> Array:
        values = scipy.io.loadmat(path, variable_names=[name], appendmat=False)[name]
        if np.iscomplexobj(values):  # the list of contents does not show it
            raise InputError(
                f"{name} holds complex values, but must hold real numbers. Save its real and "
                "imaginary parts as two arrays."
            )
        return values

    contents = Contents()
    with path.open("rb") as file:
        listed = scipy.io.whosmat(file)
    for name, shape, kind in listed:
        if kind in MATLAB_NUMBERS:
            dtype = MATLAB_NUMBERS[kind]
            contents.arrays[name] = _whole(path, name, shape, dtype, partial(load, name))
        else:
            contents.skipped[name] = f"a MATLAB {kind}; save its numbers as plain arrays"
    return contents


def pt_contents(path: Path) -> Contents:
    torch = guards.optional("torch", "pt", path)
    guards.check_file_size(path)
    if zipfile.is_zipfile(path):
        guards.check_archive(path)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged or holds more than tensors, and other objects could run code. "
            "Save a dict of tensors, as in torch.save({'x': x, 'y': y}, path)."
        ) from None

    contents = Contents()
    for count, (name, value) in enumerate(_leaves(saved, ())):
        guards.check_count(f"entries in {path.name}", count, guards.MOST_ARRAYS)
        name = name or path.stem
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            contents.skipped[name] = "not a dense tensor"
            continue
        # A broadcast tensor is far larger than its file.
        guards.check_size(f"{name} in {path.name}", value.shape, value.element_size())
        values = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        contents.arrays[name] = xr.DataArray(values)
    return contents


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple) and len(value) <= 16:
        value = dict(enumerate(value))
    if isinstance(value, dict) and value and len(keys) < _DEEPEST:
        for key, item in value.items():
            yield from _leaves(item, (*keys, str(key)))
    else:
        yield "/".join(keys), value
