"""What every reader returns: arrays that are read on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry
from uq_files.formats.guards import reading
from uq_readers import on_demand

# The attribute that names an axis of files, groups or rows, which may be samples or steps in time.
STACKED = "stacked"
AT_ONE_POINT = "at_one_point"  # the attribute of a column that is predicted by itself


@dataclass
class Contents:
    arrays: dict[str, xr.DataArray] = field(default_factory=dict)
    meshes: dict[str, Geometry] = field(default_factory=dict)  # by the axis that runs over each
    skipped: dict[str, str] = field(default_factory=dict)  # name -> why it cannot be used
    notes: list[str] = field(default_factory=list)  # what the user must know of how it was read


def lazy_array(
    path: Path, shape: Any, dtype: Any, read: Callable[[Any], Array], dims: Sequence[str] = ()
) -> xr.DataArray:
    """`read` takes an integer or a slice for each axis. Axes without names are dim_0, dim_1, ..."""

    def guarded(at: tuple[Any, ...]) -> Array:
        with reading(path):
            return read(at)

    dims = dims or [f"dim_{axis}" for axis in range(len(shape))]
    return xr.DataArray(on_demand(dims, shape, dtype, guarded))
