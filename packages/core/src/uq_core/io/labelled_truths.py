"""Bringing true fields from xarray onto a run's grid."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.io.labels import locate
from uq_core.io.tables.units import convert

ALONG = "uq_field"
_LONG_NAMES = {"latitude": "lat", "longitude": "lon"}


def _plain(name: object) -> str:
    return _LONG_NAMES.get(str(name).casefold(), str(name).casefold())


def on_layout(truth: Any, layout: Layout) -> tuple[Any, Callable[[Array], Array]]:
    """Return a Dataset of the channels on `ALONG` and the grid's axes, and a change of units."""
    grid = layout.geometry
    if not isinstance(grid, Grid):
        raise InputError("This run's field is on a mesh. Give its truth as an array or a table.")
    axes, wanted = ([part.name for part in parts] for parts in (grid.axes, layout.channels))
    dataset = truth if hasattr(truth, "data_vars") else truth.to_dataset(name=wanted[0])
    present = {*dataset.variables, *dataset.dims}
    ours = {_plain(name): name for name in (*axes, *wanted) if name not in present}
    dataset = dataset.rename(
        {name: ours.pop(_plain(name)) for name in present if _plain(name) in ours}
    )
    others = [name for name in dataset.get(wanted[0], dataset).dims if name not in axes]
    if (
        not set(wanted) <= set(dataset.data_vars)
        or not set(axes) <= set(dataset.dims)
        or others[1:]
    ):
        raise InputError(
            f"The truth must hold {', '.join(wanted)} on the axes {', '.join(axes)} and time, but "
            f"has {', '.join(map(str, dataset.data_vars))} on {', '.join(map(str, dataset.dims))}."
        )
    units = [str(dataset[name].attrs.get("units", "")) for name in wanted]
    shifts, far = (
        np.array(
            [
                convert(x, own, c.units, c.name)
                for own, c in zip(units, layout.channels, strict=True)
            ]
        )
        for x in (0.0, 1.0)
    )
    dataset = dataset[wanted]
    for axis, ticks in zip(grid.axes, grid.ticks, strict=True):
        if axis.name in dataset.coords:
            found = locate(ticks, dataset[axis.name].values, axis.units)
            if (found < 0).any():
                raise InputError(f"The truth's {axis.name} lacks some of the run's coordinates.")
            dataset = dataset.isel({axis.name: found})
        elif dataset.sizes[axis.name] != len(ticks):
            raise InputError(f"The truth needs {len(ticks)} values along {axis.name}.")
    dataset = dataset.rename_dims({others[0]: ALONG}) if others else dataset.expand_dims(ALONG)
    return dataset, lambda values: values * (far - shifts) + shifts


def by_station(truth: Any, layout: Layout) -> Any:
    """A table with a column for each station, if the truth names them. Otherwise, the truth."""
    known = set(layout.geometry.names or ())
    for name, labels in truth.coords.items() if len(layout.channels) == 1 else ():
        if labels.ndim == 1 and known & set(names := labels.values.astype(str).tolist()):
            field = truth.get(layout.channels[0].name) if hasattr(truth, "data_vars") else truth
            others = [dim for dim in getattr(field, "dims", ()) if dim not in labels.dims]
            if field is not None and name in field.coords and len(others) == 1:
                field = field.to_dataset(name="truth").rename_dims({others[0]: ALONG})
                columns = [f"{name} [{field.truth.attrs.get('units', '')}]" for name in names]
                return pd.DataFrame(
                    field.truth.transpose(ALONG, ...).values, times_of(field), columns
                )
    return truth


def times_of(dataset: Any) -> pd.DatetimeIndex | None:
    """The fields' dates, in whichever coordinate and calendar they stand, or None."""
    for coordinate in dataset.coords.values():
        lone = coordinate.ndim == 0 and dataset.sizes[ALONG] == 1
        timely = coordinate.dtype.kind == "M" or _plain(coordinate.name) in ("time", "date")
        if timely and (coordinate.dims == (ALONG,) or lone):
            text = np.atleast_1d(coordinate.values).astype(str)
            times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
            if times.hasnans or coordinate.dtype.kind in "iuf":
                raise InputError(
                    f"The truth's {coordinate.name} holds values such as '{text[0]}', which are "
                    "not all dates. Give it dates such as 2024-01-31."
                )
            return times.tz_localize(None)
    return None
