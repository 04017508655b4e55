"""From the ways in which archives lay out their data, to a plain axis for each thing."""

from typing import Any

import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import EAST, NORTH, Quantity, standard_spelling
from uq_core.io import units_of
from uq_readers.labelled.axes import texts_of
from uq_readers.labelled.netcdf import FAULT, on_demand
from uq_readers.labelled.ragged import on_one_clock
from uq_readers.labelled.stations import station_labels, with_station_names

_VERSION = "expver"
_BEARINGS = {"latitude": NORTH, "longitude": EAST}


def arranged(dataset: xr.Dataset, notes: list[str]) -> xr.Dataset:
    """Merge ERA5's versions, and put stations side by side under distinct names."""
    dataset = _with_places(versions_merged(dataset, notes))
    gathered = on_one_clock(dataset, notes)
    named = with_station_names(gathered, notes)
    for name in station_labels(named) if gathered.sizes != dataset.sizes else ():
        if (dim := named[name].dims[0]) not in named.coords:  # as a plain file would have it
            named = named.assign_coords({dim: named.variables[name]})
    return named


def _with_places(dataset: xr.Dataset) -> xr.Dataset:
    """Many files do not declare their latitudes, longitudes and names as coordinates."""
    dataset = dataset.copy()
    found = []
    for name, variable in dataset.variables.items():
        bearing = _BEARINGS.get(str(variable.attrs.get("standard_name")))
        if bearing and standard_spelling(units_of(variable)) in ("", "degree"):
            variable.attrs["units"] = bearing
        placing = Quantity(str(name), units_of(variable)).standard_units in (NORTH, EAST)
        if (placing and variable.ndim <= 2) or (
            variable.ndim == 1 and variable.dtype.kind in "OSU"
        ):
            found.append(name)
    return dataset.set_coords(found)


def versions_merged(dataset: xr.Dataset, notes: list[str]) -> xr.Dataset:
    """ERA5 has final values as version 1, and preliminary ones for the last months as version 5."""
    if _VERSION not in dataset.variables or dataset[_VERSION].ndim > 1:
        return dataset
    labels = [text.removesuffix(".0").zfill(4) for text in texts_of(dataset[_VERSION])]
    if _VERSION not in dataset.dims:
        if "0005" in labels:
            notes.append("Some of the values are preliminary (expver 5), and may yet be revised.")
        return dataset.drop_vars(_VERSION)
    if len(labels) > 1:
        notes.append(
            "The versions along expver were merged: final values (1) are used where there are "
            "any, and preliminary ones (5) elsewhere."
        )
    order = np.argsort(labels)
    merged = {
        name: _first_known([array.variable.isel({_VERSION: at}) for at in order])
        for name, array in dataset.data_vars.items()
        if _VERSION in array.dims
    }
    return dataset.drop_dims(_VERSION).assign(merged)


def _first_known(versions: list[xr.Variable]) -> xr.Variable:
    first = versions[0]

    def read(at: Any) -> Array:
        values = first[at].values
        for version in versions[1:]:
            if (absent := np.isnan(values)).any():
                values = np.where(absent, version[at].values, values)
        return values

    if first.dtype.kind != "f" or FAULT in first.encoding:
        return first
    merged = on_demand(first.dims, first.shape, first.dtype, read)
    merged.attrs = first.attrs
    merged.encoding = first.encoding
    return merged
