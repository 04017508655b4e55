"""What every reader returns: arrays that are read on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from uq_core.arrays import Array
from uq_core.data.geometry import Mesh
from uq_files.formats.guards import reading

Reader = Callable[[tuple[Any, ...]], Array]  # takes an integer or a slice for each axis


@dataclass
class Contents:
    arrays: dict[str, xr.DataArray] = field(default_factory=dict)
    meshes: dict[str, Mesh] = field(default_factory=dict)  # by the axis that runs over each
    skipped: dict[str, str] = field(default_factory=dict)  # name -> why it cannot be used


class _OnDemand(BackendArray):
    def __init__(self, path: Path, shape: Sequence[int], dtype: Any, read: Reader) -> None:
        self.path, self.shape, self.dtype, self.read = path, tuple(shape), np.dtype(dtype), read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        with reading(self.path):
            basic = indexing.IndexingSupport.BASIC
            return indexing.explicit_indexing_adapter(
                key, self.shape, basic, lambda at: np.asarray(self.read(at))
            )


def on_demand(
    path: Path, shape: Sequence[int], dtype: Any, read: Reader, dims: Sequence[str] | None = None
) -> xr.DataArray:
    """Axes without names are called dim_0, dim_1 and so on."""
    dims = dims or [f"dim_{axis}" for axis in range(len(shape))]
    values = indexing.LazilyIndexedArray(_OnDemand(path, shape, dtype, read))
    return xr.DataArray(xr.Variable(dims, values))
