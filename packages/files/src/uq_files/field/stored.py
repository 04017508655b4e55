"""The field to predict, as rows that are read on demand."""

from dataclasses import dataclass
from functools import cache, cached_property
from math import prod

import numpy as np
import xarray as xr

from uq_core.arrays import Array, row_blocks
from uq_core.data.fields import Fields
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Inputs, Layout
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_files.axes.vocabulary import quantity
from uq_files.field.roles import AxisRoles
from uq_files.field.space import grid_of, map_order, mesh_of
from uq_files.formats.guards import MOST_STREAMED_BYTES, check_count, check_size
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_readers import text_of, texts_of

KEPT_BYTES = 2**28  # a smaller field is read once and kept in memory
MOST_CHANNELS = 1000


@dataclass(frozen=True, eq=False)
class StoredField:
    fields: Fields
    geometry: Geometry
    channels: tuple[Quantity, ...]
    bounds: tuple[float | None, float | None]

    @cached_property
    def _reported(self) -> tuple[Array, Array]:
        rows = np.zeros(len(self.fields), bool)
        points = np.zeros(self.fields.points)
        for batch in self.fields.batches():
            known = ~np.isnan(self.fields.read(batch))
            rows[batch] = known.any(axis=(1, 2))
            points += len(known) if known.all() else known.all(axis=2).sum(axis=0)
        if not rows.any():
            raise InputError(f"Every value of {self.channels[0].name} is missing.")
        return rows, points / rows.sum()

    @property
    def filled(self) -> Array:
        """(rows,) whether a field has any value. One that has none is a gap."""
        return self._reported[0]

    @property
    def reporting(self) -> Array:
        """(points,) the share of the filled fields in which each point has its values."""
        return self._reported[1]

    def layout(self, inputs: Inputs) -> Layout:
        return Layout(inputs, self.geometry, self.channels, *self.bounds)


def open_field(
    axes: AxisRoles,
    rows: tuple[str, ...],
    catalogue: Catalogue,
    options: FilesOptions,
    input_axes: tuple[str, ...] = (),
) -> StoredField:
    """Time that is not among the `rows` becomes an axis of the grid, or else channels.

    Args:
        rows: one or two axes, whose combinations in C order are the rows.
        input_axes: those of the input fields. The grid keeps their order, so that new inputs go
            in as they are saved: a square array that is transposed could not be noticed.
    """
    field = axes.first
    dtype = np.result_type(np.float32, *(array.dtype for array in axes.arrays))
    values = sum(array.size for array in axes.arrays)
    check_size(str(field.name), [values], dtype.itemsize, MOST_STREAMED_BYTES)
    count = prod(field.sizes[dim] for dim in rows)
    check_count(f"samples or steps in {field.name}", count)
    check_count(f"values in one field of {field.name}", values // count)

    inner = (axes.time,) if axes.time and axes.time not in rows else ()
    geometry = mesh_of(axes, catalogue, options)
    space = axes.space
    if geometry is None:
        space = input_axes or (inner if len(space) < 3 else ()) + map_order(axes)
        geometry = grid_of(field, space)
    across = tuple(dim for dim in (axes.channel, *inner) if dim and dim not in space)
    check_count("channels", values // count // geometry.points, MOST_CHANNELS)
    channels = tuple(c for array in axes.arrays for c in channel_names(array, across, axes.time))
    shape = (geometry.points, len(channels))

    def read(at: dict[str, slice]) -> Array:
        parts = [array.variable.isel(at).compute() for array in axes.arrays]
        length = prod(parts[0].sizes[dim] for dim in rows)
        ordered = [part.transpose(*rows, *space, *across, missing_dims="ignore") for part in parts]
        blocks = [part.values.reshape(length, geometry.points, -1) for part in ordered]
        block = np.concatenate(blocks, axis=2) if len(blocks) > 1 else blocks[0]
        return without(options.missing, block.astype(dtype, copy=False))

    everything = cache(lambda: read({}).copy())  # the caller may change arrays that it gave
    length = field.sizes[rows[-1]]

    def stream(wanted: Array, points: slice) -> Array:
        """Files read ranges much faster than lists of rows."""
        result = np.empty((len(wanted), len(range(shape[0])[points]), shape[1]), dtype)
        for batch in row_blocks(len(wanted), prod(shape)):
            order = batch.start + np.argsort(wanted[batch])
            breaks = (np.diff(wanted[order]) != 1) | (wanted[order][1:] % length == 0)
            for run in np.split(order, np.flatnonzero(breaks) + 1):
                outer, start = divmod(int(wanted[run[0]]), length)
                at = {rows[0]: slice(outer, outer + 1)} | {rows[-1]: slice(start, start + len(run))}
                result[run] = read(at)[:, points]
        return result

    small = values * dtype.itemsize <= KEPT_BYTES
    source = (lambda wanted, points: everything()[wanted, points]) if small else stream
    fields = Fields(source, np.arange(count), *shape, dtype)
    return StoredField(fields, geometry, channels, (options.lower_bound, options.upper_bound))


def at_points(fields: Fields, points: Array) -> Array:
    """(samples, points, channels) at a few points, without holding all of the fields."""
    return np.concatenate([fields.read(batch)[:, points] for batch in fields.batches()])


def channel_names(
    array: xr.DataArray, across: tuple[str, ...], time: str | None = None
) -> tuple[Quantity, ...]:
    own = quantity(array)
    names = [own.name]
    for dim in (dim for dim in across if dim in array.dims):
        link = f" at {dim} " if dim == time else "_"
        words = [
            f"{t:.9g}" if isinstance(t, np.floating) else text_of(t) for t in array[dim].values
        ]
        words = _station_words(array, dim) or words
        names = [name + link + word for name in names for word in words]
    return tuple(Quantity(name, own.units) for name in names)


def _station_words(array: xr.DataArray, dim: str) -> list[str]:
    """Stations go by their labels, since a later file may hold them in another order."""
    own = [c for c in array.coords.values() if c.dims == (dim,)]
    labels = [c for c in own if c.attrs.get("cf_role") == "timeseries_id"]
    words = texts_of(labels[0]) if labels and dim not in array.coords else []
    counts = list(map(str, range(MOST_CHANNELS)))
    if words == counts[: len(words)] or len(set(words)) < len(words):
        return []
    # Stations without labels are numbered from 0, and a label must not be taken for a number.
    return [f"station_{word}" if word in counts else word for word in words]
