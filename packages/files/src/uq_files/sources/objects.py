"""Data in memory, for training and for prediction."""

from typing import Any

import pandas as pd
import xarray as xr

from uq_core.data.in_memory import InMemory
from uq_core.data.layout import Layout
from uq_files.options import FilesOptions, TableName
from uq_files.predicting.array_readings import read_arrays

_NAMING = (
    "field",
    "inputs",
    "controls",
    "table",
    "coordinates",
    "parameters",
    "reads",
    "covariates",
)


def with_objects_named(options: FilesOptions, data: InMemory) -> FilesOptions:
    """The key of a DataFrame names a whole table, and that of a Dataset all its variables."""

    def meant(name: str) -> list[str]:
        given = data.objects.get(name)
        if isinstance(given, xr.Dataset) and name not in given.variables:
            return [
                str(own) for own in given.data_vars if not str(own).endswith(("bnds", "bounds"))
            ]
        return [TableName(name) if isinstance(given, pd.DataFrame | pd.Series) else name]

    lists = {
        key: tuple(n for name in getattr(options, key) for n in meant(name)) for key in _NAMING
    }
    single = {key: meant(getattr(options, key))[0] for key in ("positions", "candidates")}
    return options.model_copy(update=lists | single)


def read_objects(readings: InMemory, layout: Layout) -> Any:
    """New readings in an xarray object, as those in its file."""
    (given,) = readings.objects.values()
    names = [sensor.name for sensor in layout.inputs.channels]
    # Training named the sensors after the array's key, which the array itself does not know.
    words = names[0].split("_")
    stems = ("_".join(words[:count]) for count in range(len(words), 0, -1))
    stem = next((s for s in stems if all(f"{name}_".startswith(f"{s}_") for name in names)), "")
    if isinstance(given, xr.DataArray) and stem and stem not in given.dims:
        readings = InMemory({stem: given})
    return read_arrays(readings, layout)
