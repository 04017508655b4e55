"""Reading NetCDF on demand, by the CF conventions, without holding the file open."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.io import check_file, units_of
from uq_readers.labelled.attributes import NUMERIC, packing_of, stray_marks
from uq_readers.times.cf import cf_dates, is_snapshot

# What NetCDF stores where nothing was written. Bytes have no such value.
_DEFAULT_FILL = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767}
_DEFAULT_FILL |= {"i4": -2147483647, "u2": 65535, "u4": 4294967295}
PACKING = (*NUMERIC, "_Unsigned")
# In a variable's encoding: why it cannot be read, and what the user must know of how it is.
FAULT = "fault"
NOTE = "note"
_COUNTING = {"cf_role", "sample_dimension", "instance_dimension"}  # only variables that count
AS_STORED: dict[str, Any] = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta", "cache"), False
)


class _OnDemand(BackendArray):
    def __init__(self, shape: Sequence[int], dtype: Any, read: Callable[[Any], Any]) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.read = read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self.read)


def on_demand(
    dims: Sequence[Any], shape: Sequence[int], dtype: Any, read: Callable[[Any], Any]
) -> xr.Variable:
    """A variable that calls `read` with an integer or a slice for each axis."""
    array = _OnDemand(shape, dtype, lambda at: np.asarray(read(at)))
    return xr.Variable(dims, indexing.LazilyIndexedArray(array))


def refused(name: Any, variable: xr.Variable, fault: str) -> xr.Variable:
    """A variable that raises when it is read, so that the rest of its file can still be used."""
    reason = f"stored with {fault}"

    def read(_: Any) -> Array:
        raise InputError(f"{name} cannot be read. It is {reason}.")

    result = on_demand(variable.dims, variable.shape, variable.dtype, read)
    result.attrs = variable.attrs
    result.encoding[FAULT] = reason
    return result


def unpacked(
    stored: xr.Variable,
    fill: float | None = None,
    opened: Callable[[], AbstractContextManager] = nullcontext,
    name: Any = "A variable",
    shared: Mapping[Any, Any] | None = None,
) -> xr.Variable:
    """Apply CF's attributes of packing and missing values, on demand.

    Args:
        fill: the `_FillValue`, where the variable states none.
        opened: surrounds each read.
        shared: the file's own attributes, which may mark missing values too.
    """
    about = {}
    stray = stray_marks(stored.attrs) | stray_marks(shared or {}, own=False)
    if stored.dtype.kind in "iuf":
        try:
            about = packing_of(stored.attrs, stray, stored.dtype)
        except InputError as error:
            return refused(name, stored, str(error))
        about = {"_FillValue": np.ravel(fill)} | about if fill is not None else about
        about |= {key: np.ravel(stored.attrs[key]) for key in {"_Unsigned"} & {*stored.attrs}}
    floats = [about[key] for key in ("scale_factor", "add_offset") if key in about]
    dtype = np.result_type(np.float32, stored.dtype, *floats) if about else stored.dtype

    def read(at: Any) -> Array:
        with opened():
            values = stored[at].values
        return _unpack(values, about, dtype) if about else values

    variable = on_demand(stored.dims, stored.shape, dtype, read)
    variable.attrs = {key: value for key, value in stored.attrs.items() if key not in about}
    if stray and about:
        variable.encoding[NOTE] = f"Values that equal the {' or '.join(stray)} count as missing."
    return variable


def _unpack(stored: Array, about: Mapping[str, Array], dtype: np.dtype) -> Array:
    unsigned = str(about.get("_Unsigned", [""])[0]).lower() == "true" and stored.dtype.kind == "i"
    packed = stored.astype(f"u{stored.itemsize}") if unsigned else stored
    about = {name: value for name, value in about.items() if value.dtype.kind in "iuf"}
    values = packed.astype(dtype, copy=False)
    if "scale_factor" in about:
        values = values * about["scale_factor"][0]
    if "add_offset" in about:
        values = values + about["add_offset"][0]
    absent = np.zeros(stored.shape, bool)
    for fill in (*about.get("_FillValue", ()), *about.get("missing_value", ())):
        if stored.dtype.kind != "f":
            absent |= (stored == fill) | (packed == fill)
        elif 1e30 < abs(float(fill)) < np.inf:  # such marks are often stated with six digits
            absent |= np.isclose(stored, np.float64(fill), 1e-5)
        elif not np.isnan(fill):
            absent |= stored == fill.astype(stored.dtype)
    for at, (name, beyond) in enumerate({"valid_min": np.less, "valid_max": np.greater}.items()):
        for limit in about.get(name, about.get("valid_range", ())[at:])[:1]:
            # CF states limits as stored, but many packed files state them unpacked, as floats.
            real = limit.dtype.kind == "f" and stored.dtype.kind != "f"
            absent |= beyond(values, limit) if real else beyond(packed, limit.astype(packed.dtype))
    return np.where(absent, np.nan, values) if absent.any() else values


def decoded(
    stored: xr.Dataset,
    fills: Mapping[str, float],
    opened: Callable[[], AbstractContextManager] = nullcontext,
) -> xr.Dataset:
    """Unpack every variable, and stamp each period in time by its start.

    Times stay numbers, for `cf_dates`. An axis with bounds gets their length as its `period`.
    """
    variables = {}
    for name, variable in stored.variables.items():
        timely = " since " in units_of(variable) or name in stored.coords
        whole = timely and variable.ndim < 2
        placing = variable.dtype.kind == "f" and name not in stored.dims  # as a station's latitude
        fill = fills.get(variable.dtype.str[1:]) if placing or not whole else None
        shared = {} if whole or _COUNTING & {*variable.attrs} else stored.attrs
        variables[name] = unpacked(variable, fill, opened, name, shared)
    # xarray reads an axis's ticks at once, so their fault passes to all that lies along it.
    for axis in [dim for dim in stored.dims if dim in variables]:
        if fault := variables[axis].encoding.get(FAULT):
            del variables[axis]
            fault = f"an axis {axis} that is {fault}"
            variables |= {n: refused(n, v, fault) for n, v in variables.items() if axis in v.dims}
    variables |= _dated_axes(variables)
    snapshots = any(is_snapshot(variable.attrs) for variable in variables.values())
    for name, ticks in variables.items():
        bounds = variables.get(ticks.attrs.get("bounds"))
        timely = " since " in units_of(ticks) and not snapshots
        if timely and bounds is not None and bounds.shape == (*ticks.shape, 2):
            if FAULT in ticks.encoding | bounds.encoding:
                continue
            edges = np.sort(bounds.values, axis=-1)
            lengths = np.diff(edges)[~np.isnan(ticks.values)]  # short records are padded
            if lengths.size and np.isfinite(lengths).all() and lengths.all():
                about = ticks.attrs | {"period": float(np.median(lengths))}
                variables[name] = xr.Variable(ticks.dims, edges[..., 0], about)
    coords = {name: variables.pop(name) for name in stored.coords if name in variables}
    return xr.Dataset(variables, coords, stored.attrs)


def _dated_axes(variables: Mapping[Any, xr.Variable]) -> dict[Any, xr.Variable]:
    """An axis of time that only counts takes the dates along it, if there is one set of them."""
    found = {}
    for name, ticks in variables.items():
        if ticks.dims == (name,) and ticks.attrs.get("axis") == "T" and not units_of(ticks):
            along = [own for own in variables.values() if own.dims == (name,)]
            dated = [own for own in along if own.attrs.get("standard_name") == "time"]
            dated = [own for own in dated if " since " in units_of(own)]
            found[name] = dated[0] if len(dated) == 1 else ticks
    return found


def open_netcdf(path: Path, group: str | None = None, dates: bool = True) -> xr.Dataset:
    """One group of a file. The file is open only during a read, so its owner can write it again.

    Args:
        dates: whether to turn the axes of time into dates, where they can be.
    """
    check_file(path, 2**40)
    name = str(path.resolve())  # xarray reopens only a file given by name
    lock = threading.RLock()
    with path.open("rb") as file:
        classic = file.read(4) in (b"CDF\x01", b"CDF\x02")

    @contextmanager
    def opened() -> Any:
        with lock, store:
            yield

    try:
        store: Any = (
            xr.backends.ScipyDataStore(name)
            if classic
            else xr.backends.H5NetCDFStore.open(name, group=group, phony_dims="sort")
        )
        with opened():
            stored = xr.open_dataset(store, drop_variables=_namesakes(store.ds), **AS_STORED)
        dataset = decoded(stored, _DEFAULT_FILL, opened)
    except (ValueError, OSError, IndexError):
        raise InputError(
            f"{path} is not a complete NetCDF file of version 4 or classic 3. Write or copy it "
            "again, or if it is whole, convert it with `nccopy -k nc4`."
        ) from None
    return with_dates(dataset) if dates else dataset


def _namesakes(file: Any) -> list[str]:
    """A lone label may have the name of an axis that it is not along, which xarray refuses."""
    found = {name: file.variables[name] for name in file.dimensions if name in file.variables}
    return [
        name
        for name, own in found.items()
        if name not in own.dimensions and len(own.shape) < 2 and own[...].dtype.kind == "S"
    ]


def with_dates(dataset: xr.Dataset) -> xr.Dataset:
    """Turn the coordinates of time into dates, where they can be."""
    for key, ticks in dataset.coords.items():
        timely = " since " in units_of(ticks) or str(key).lower() in ("time", "date")
        found = cf_dates(np.ravel(ticks), ticks.attrs) if timely and ticks.ndim < 2 else None
        if found is not None:
            dataset = dataset.assign_coords({key: (ticks.dims, found.reshape(ticks.shape))})
            dataset[key].encoding["units"] = ticks.attrs.get("units", "")  # they may name a zone
    return dataset
