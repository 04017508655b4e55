"""xarray objects, DataFrames and arrays, brought to the form in which their files are read."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from uq_core.errors import InputError
from uq_core.runtime import numbers
from uq_files.formats.contents import Contents
from uq_files.formats.labelled import add_group
from uq_readers import decoded

_PACKED = {"scale_factor", "add_offset"}
_VALID = ("valid_min", "valid_max", "valid_range")


def object_contents(name: str, given: Any) -> Contents:
    """An array or a DataArray takes the name. The variables of a Dataset keep their own."""
    if isinstance(given, str | PathLike):
        raise InputError(
            f"{name} is the path {given}, among objects. Open it, as with xarray.open_dataset or "
            "pandas.read_csv, or give data= one path."
        )
    if not isinstance(given, xr.DataArray | xr.Dataset):
        return Contents({name: xr.DataArray(numbers(name, given))})
    if isinstance(given, xr.DataArray):
        if name in given.coords or name in given.dims:
            raise InputError(f"{name} is also one of its own coordinates. Give it another name.")
        given = given.to_dataset(name=name)
    contents = Contents()
    add_group(contents, Path(name), "", decoded(_as_stored(given), {}))
    return contents


def cells_of(table: pd.DataFrame | pd.Series, name: str) -> pd.DataFrame:
    """An index that has a name, and no dates, is a column."""
    frame = table.to_frame(name if table.name is None else table.name) if table.ndim == 1 else table
    if frame.empty:
        raise InputError(f"The table {name} has no rows, or no columns.")
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if not isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.rename(columns=str)


def _as_stored(dataset: xr.Dataset) -> xr.Dataset:
    """Undo those parts of xarray's decoding that the readers do in their own way."""
    stacked = [dim for dim in dataset.dims if isinstance(dataset.indexes.get(dim), pd.MultiIndex)]
    dataset = dataset.reset_index(stacked).copy()
    for variable in dataset.variables.values():
        if _PACKED & variable.encoding.keys():  # such limits are of the packed values
            variable.attrs = {k: v for k, v in variable.attrs.items() if k not in _VALID}
    for name, index in dict(dataset.indexes).items():
        ticks = dataset.variables[name]
        if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
            stamps = [time.isoformat() for time in index]
            dataset = dataset.assign_coords({name: (ticks.dims, stamps, ticks.attrs)})
        elif isinstance(index, pd.DatetimeIndex | xr.CFTimeIndex):
            dataset = _with_numeric_times(dataset, name)
    return dataset


def _with_numeric_times(dataset: xr.Dataset, name: Any) -> xr.Dataset:
    """A model's calendar, and the bounds of periods, are read from CF's numbers."""
    ticks = dataset.variables[name]
    bounds = ticks.attrs.get("bounds", ticks.encoding.get("bounds"))
    if ticks.dtype.kind == "M" and bounds not in dataset.variables:
        return dataset

    def encoded(dates: xr.Variable) -> xr.Variable:
        clock = {"units": "seconds since 1970-01-01", "dtype": "float64"}
        return xr.coders.CFDatetimeCoder().encode(
            xr.Variable(dates.dims, dates.values, dates.attrs, clock)
        )

    dataset = dataset.assign_coords({name: encoded(ticks)})
    if bounds in dataset.variables:
        dataset[bounds] = encoded(dataset.variables[bounds])
        dataset[name].attrs["bounds"] = bounds
    return dataset
