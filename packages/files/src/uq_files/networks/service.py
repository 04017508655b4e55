"""What a network's run is given in service: logs of stations, and places."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.data.geometry import Geometry
from uq_core.data.network import NetworkLayout, Places
from uq_core.data.table_options import TableOptions
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io import array_observations, read_npy
from uq_files.formats.tables import read_any_cells
from uq_files.networks.from_tables import table_sites
from uq_files.networks.geotiff import GEOTIFF_SUFFIXES, geotiff_sites
from uq_files.networks.logs import observations_of
from uq_files.networks.sites import Sites
from uq_files.networks.wanted import places_of, typed_places
from uq_files.options import is_table_file
from uq_readers import (
    Stations,
    Table,
    as_frame,
    common_steps,
    find_columns,
    interpreted,
    length_of,
    listing,
    match_names,
)

_UNNAMED = "field"


class NetworkFiles:
    """Takes tables, xarray objects, the paths of either, and plain arrays."""

    def observations(self, readings: Any, layout: NetworkLayout, units: str) -> Observations:
        """Windows of one step, with the run's own stations first and then any new ones."""
        if isinstance(readings, str | Path) and Path(readings).suffix.lower() == ".npy":
            readings = read_npy(Path(readings))
        if (cells := _cells(readings, layout)) is not None:
            sites = _log_in(cells, layout)
        elif isinstance(readings, str | Path) or hasattr(readings, "coords"):
            sites = _in_arrays(readings, layout, with_field=True)
        else:
            sites = _in_order(readings, layout)
        return observations_of(sites, layout, units)

    def places(self, at: Any, layout: NetworkLayout, log: Observations) -> tuple[Geometry, Places]:
        """The places of a table or a grid, with their covariates at the log's steps."""
        if isinstance(at, list | tuple) and at and all(isinstance(entry, str) for entry in at):
            at = at[0] if len(at) == 1 else typed_places(at, layout)
        if isinstance(at, str) and not Path(at).exists() and ("=" in at or not _has_suffix(at)):
            at = typed_places([at], layout)
        if isinstance(at, str | Path) and Path(at).suffix.lower() in GEOTIFF_SUFFIXES:
            sites = geotiff_sites(Path(at))
        elif (cells := _cells(at, layout, of_places=True)) is not None:
            sites = _places_in(cells, layout)
        elif isinstance(at, str | Path) or hasattr(at, "coords"):
            sites = _in_arrays(at, layout, with_field=False)
        else:
            sites = _places_in(Table(_as_columns(at, layout), "the places"), layout)
        return places_of(sites, layout, log)


def _has_suffix(text: str) -> bool:
    return Path(text).suffix[1:].isalpha()


def _options(layout: NetworkLayout) -> TableOptions:
    return layout.inputs.tables.model_copy(update={"missing": layout.inputs.missing})


def _cells(given: Any, layout: NetworkLayout, of_places: bool = False) -> Table | None:
    options = _options(layout).for_places if of_places else _options(layout)
    given = as_frame(given) if isinstance(given, dict) else given
    if isinstance(given, pd.DataFrame):
        if given.empty:
            raise InputError("The table has no rows, or no columns.")
        return Table(given, "the table", options)
    if isinstance(given, str | Path) and is_table_file(str(given)):
        return read_any_cells(Path(given), options)
    return None


def _names(layout: NetworkLayout) -> list[str]:
    return [own.name for own in (*layout.covariates.static, *layout.covariates.varying)]


def _axes(table: Table, layout: NetworkLayout) -> Sequence[str]:
    """The run's own coordinates where the table has them, and else any that it has."""
    names = [axis.name for axis in layout.covariates.axes]
    return names if len(find_columns(table.frame, names)) == len(names) else ()


def _log_in(cells: Table, layout: NetworkLayout) -> Sites:
    field = layout.channels[0].name
    stations = layout.inputs.channels if len(layout.columns) <= 10_000 else ()
    taken = [field, *_names(layout)]
    table = interpreted(cells, [*taken, *(own.name for own in stations)], _axes(cells, layout))
    table.warn()
    step = layout.inputs.step

    def clock(stations: Stations, tracks: bool) -> pd.DatetimeIndex | None:
        shared = step and step.seconds and (tracks or layout.covariates.own_clocks)
        return common_steps(table.frame.index, length_of(step)) if step and shared else None

    return table_sites(table, [field], _names(layout), _axes(table, layout), clock)


def _places_in(cells: Table, layout: NetworkLayout) -> Sites:
    """Dates matter only to varying covariates. Without those, each row is a place."""
    if layout.covariates.varying:
        cells = interpreted(cells, _names(layout), _axes(cells, layout))
    return table_sites(
        cells, None, _names(layout), _axes(cells, layout), timed=bool(layout.covariates.varying)
    )


def _in_arrays(given: Any, layout: NetworkLayout, with_field: bool) -> Sites:
    # These libraries are slow to load.
    from uq_files.networks.from_arrays import array_sites
    from uq_files.sources.catalogue import open_data

    origin = "the data"
    if isinstance(given, str | Path):
        origin = str(given)
        catalogue = open_data(Path(given))
        arrays = {n: a.rename(n) for n, a in catalogue.arrays.items() if n not in catalogue.skipped}
        variables = [name for name in catalogue.variables() if name in arrays]
    else:
        arrays = given.data_vars if hasattr(given, "data_vars") else {given.name or _UNNAMED: given}
        variables = list(arrays)
        arrays = {str(name): own.rename(name) for name, own in {**given.coords, **arrays}.items()}
    name = layout.channels[0].name
    options = _options(layout)
    found = list(
        map(variables.__getitem__, match_names([*options.value, name], variables).values())
    )
    found = found or [own for own in variables if own == _UNNAMED]
    if with_field and not found:
        raise InputError(
            f"{origin} has no readings of {name}, only {listing(variables)}. If one of those is "
            "the field, rename it or add --set value=NAME."
        )
    axes = [axis.name for axis in layout.covariates.axes]
    return array_sites(origin, arrays, arrays[found[0]] if with_field else None, axes, options)


def _in_order(readings: Any, layout: NetworkLayout) -> Sites:
    """An array has the run's stations along its last axis."""
    windows = readings[:, None] if getattr(readings, "ndim", 0) == 2 else readings
    values = array_observations(windows, layout.inputs, "").inputs[:, 0]
    field = replace(layout.channels[0], units="")
    names = tuple(own.name for own in layout.inputs.channels)
    return Sites("the array", len(names), None, names, [], {field: values.view}, field)


def _as_columns(at: Any, layout: NetworkLayout) -> pd.DataFrame:
    names = [own.name for own in layout.fixed]
    try:
        return pd.DataFrame(np.atleast_2d(np.asarray(at, dtype=float)), columns=names)
    except (ValueError, TypeError):
        raise InputError(
            f"The places must be a table, a grid, or an array whose columns are {listing(names)}."
        ) from None
