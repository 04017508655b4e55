"""Bringing true fields from xarray onto a run's grid or its stations."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Grid, Mesh
from uq_core.data.layout import Layout
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_core.io import convert, units_of
from uq_readers.labelled.axes import dates_of, on_ticks, texts_of, ticks_in, with_names
from uq_readers.names import match_names
from uq_readers.steps.numbered import in_time_units

ALONG = "uq_field"
_STATION = "uq_station"
_VALUES_READ = 2**17  # at once, since each read opens the file anew


def on_layout(truth: Any, layout: Layout) -> tuple[Any, Callable[[int], Array]]:
    """Return a Dataset with the fields along `ALONG`, and what reads one in the run's units."""
    geometry = layout.geometry
    wanted = [channel.name for channel in layout.channels]
    given = truth if hasattr(truth, "data_vars") else truth.to_dataset(name=wanted[0])
    given = _plain(given, wanted)
    axes = [axis.name for axis in geometry.axes]
    dataset = with_names(given, [*axes, *wanted])
    if (stations := _at_stations(dataset, geometry.names or ())) is not None:
        dataset = stations
        axes = [_STATION]
    elif not isinstance(geometry, Grid):
        axes = [_mesh_axis(dataset, geometry, wanted[0])]
    others = [name for name in dataset.get(wanted[0], dataset).dims if name not in axes]
    if others[1:]:  # training drops axes of length 1, such as a lone level
        lone = [name for name in others if dataset.sizes[name] == 1]
        dataset = dataset.squeeze(lone)
        others = [name for name in others if name not in lone]
    held = set(wanted) <= set(dataset.data_vars) and set(axes) <= set(dataset[wanted].dims)
    if not held or others[1:]:
        raise InputError(
            f"The truth must hold {', '.join(wanted)} on the run's "
            f"{'stations' if geometry.names else 'axes ' + ', '.join(axes)} and time, but has "
            f"{', '.join(map(str, given.data_vars))} on {', '.join(map(str, given.dims))}."
        )
    dataset = dataset[wanted]
    if stations is None and isinstance(geometry, Grid):
        dataset = on_ticks(dataset, geometry, "The truth")
    dataset = dataset.rename_dims({others[0]: ALONG}) if others else dataset.expand_dims(ALONG)
    points = slice(None) if stations is None else dataset[_STATION].values
    together = max(1, _VALUES_READ // (geometry.points * len(wanted)))

    @lru_cache(maxsize=1)
    def block(number: int) -> Array:
        part = dataset.isel({ALONG: slice(number * together, (number + 1) * together)})
        fields = np.full((part.sizes[ALONG], geometry.points, len(wanted)), np.nan)
        for place, channel in enumerate(layout.channels):
            variable = part[channel.name]
            values = variable.transpose(ALONG, *axes).values.astype(np.float64)
            values = without(layout.inputs.missing, values.reshape(len(fields), -1))
            values = convert(values, units_of(variable), channel.units, channel.name)
            fields[:, points, place] = values
        return fields

    return dataset, lambda at: block(at // together)[at % together].copy()


def _plain(dataset: Any, wanted: list[str]) -> Any:
    # xarray is slow to load, and a table of truths needs none.
    from uq_readers.labelled.arranging import arranged
    from uq_readers.labelled.netcdf import FAULT, with_dates

    plain = arranged(dataset, [])
    for name, variable in with_names(plain, wanted).data_vars.items():
        if name in wanted and FAULT in variable.encoding:
            variable.load()  # which raises, and says why
    return plain if plain.sizes == dataset.sizes else with_dates(plain)


def _mesh_axis(dataset: Any, mesh: Mesh, field: str) -> str:
    """The axis of the mesh's points, if the truth's coordinates show that they are the run's."""
    sizes = dataset.get(field, dataset).sizes
    fitting = [dim for dim, size in sizes.items() if size == mesh.points]
    if all(axis.name in dataset.variables and dataset[axis.name].ndim == 1 for axis in mesh.axes):
        own = [dataset[axis.name] for axis in mesh.axes]
        fitting = [dim for dim in fitting if dim in own[0].dims] or fitting
        given = [ticks_in(c, axis.units) for c, axis in zip(own, mesh.axes, strict=True)]
        for places in (mesh.coordinates, mesh.vertices):
            if places is not None and all(len(values) == len(places) for values in given):
                close = np.allclose(
                    np.column_stack(given), places, 2e-7, 1e-6 * places.std(0).max()
                )
                if close and len(fitting) == 1:
                    return fitting[0]
    raise InputError(
        "This run's field is on a mesh. Give its truth as an array or a table, or with the run's "
        f"own {', '.join(axis.name for axis in mesh.axes)}, in the same order."
    )


def _at_stations(dataset: Any, names: tuple[str, ...]) -> Any:
    """Those of the run's stations that the truth names, with their numbers in the run, or None."""
    known = {name.casefold() for name in names}

    def share(labels: Any) -> float:
        return sum(text.casefold() in known for text in texts_of(labels)) / labels.size

    candidates = [own for own in dataset.coords.values() if known and own.ndim == 1 and own.size]
    best = max(filter(share, candidates), key=share, default=None)
    if best is None:
        return None
    found = match_names(names, texts_of(best))
    numbers = {name: at for at, name in enumerate(names)}
    chosen = dataset.rename_dims({best.dims[0]: _STATION}).isel({_STATION: list(found.values())})
    return chosen.assign_coords({_STATION: [numbers[name] for name in found]})


def times_of(dataset: Any) -> pd.DatetimeIndex | None:
    """The fields' dates, in whichever coordinate and calendar they stand, or None."""
    for coordinate in dataset.coords.values():
        lone = coordinate.ndim == 0 and dataset.sizes[ALONG] == 1
        name = str(coordinate.name).casefold()
        timely = coordinate.dtype.kind == "M" or name.partition(" ")[0] in ("time", "date")
        if timely and (coordinate.dims == (ALONG,) or lone):
            times = dates_of(coordinate)
            if times is None or times.hasnans:
                raise InputError(
                    f"The truth's {coordinate.name} holds values such as "
                    f"'{texts_of(coordinate)[0]}', which are not all dates. Give it dates such as "
                    "2024-01-31."
                )
            return times
    return None


def ticks_of(dataset: Any, units: str) -> Array | None:
    """The fields' times in these units, where they are plain numbers or durations, or None."""
    for name, coordinate in dataset.coords.items():
        lone = coordinate.ndim == 0 and dataset.sizes[ALONG] == 1
        if str(name).casefold() in ("time", "t") and (coordinate.dims == (ALONG,) or lone):
            values = np.atleast_1d(coordinate.values)
            given = units_of(coordinate)
            if values.dtype.kind == "m":
                values, given = values / np.timedelta64(1, "s"), "s"
            if values.dtype.kind in "iuf":
                return in_time_units(values.astype(np.float64), given, units)
    return None
