"""From the user's files to a network."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.geometry import EAST, NORTH, Mesh, Quantity
from uq_core.data.layout import Histories, Step
from uq_core.data.network import Covariates, Network, NetworkLayout, Places, Reports
from uq_core.errors import InputError
from uq_files.axes.timeline import on_calendar, step_seconds, usual_step
from uq_files.field.sites import site_rows
from uq_files.networks.columns import check_positions, with_gaps_filled
from uq_files.networks.from_arrays import array_sites
from uq_files.networks.from_tables import table_sites
from uq_files.networks.projections import is_geographic, parsed
from uq_files.networks.sites import HEIGHT, Sites, stacked, standing
from uq_files.options import FilesOptions, is_table_file
from uq_files.sources.catalogue import Catalogue
from uq_files.sources.table_fields import field_table, on_one_clock
from uq_readers import (
    SAME_TIME,
    Stations,
    Table,
    common_steps,
    length_of,
    listing,
    on_step_calendar,
    step_starts,
)

_MOST_COVARIATES = 100


def load_network(catalogue: Catalogue, options: FilesOptions) -> Network:
    """A station that never reports is kept if it has a place, since it may report later."""
    sites = _sites(catalogue, options)
    assert sites.readings is not None
    values = sites.variables[sites.readings]()
    notes = list(catalogue.notes)
    static, varying = _covariates(sites, options, len(values))
    axes = tuple(sites.axes)
    columns = stacked([standing(sites.variables[own]()) for own in (*axes, *static)], sites.count)
    changing = stacked([sites.variables[own]() for own in varying], sites.count)
    names = sites.names or tuple(map(str, range(sites.count)))
    stations = Places(columns, changing, np.arange(sites.count), names)
    check_positions(stations, ~np.isnan(values), axes, sites.origin)
    stations = with_gaps_filled(stations, axes, static, ~np.isnan(values), notes.append)
    if lacking := np.count_nonzero(~np.isnan(values) & ~stations.described()):
        notes.append(f"{lacking:,} readings lack a covariate at their time, and are left out.")
    reports = Reports(values, stations).without(~stations.described())
    if not reports.reporting.any():
        raise InputError(f"Every value of {sites.readings.name} is missing.")
    used = np.flatnonzero(reports.reporting | ~np.isnan(stations.first_columns().sum(axis=1)))
    names = tuple(names[at] for at in used)
    stations = replace(stations.only(used), numbers=np.arange(len(used)), names=names)
    first = stations.first_columns()
    step, times = _clock(sites)
    crs = str(parsed(options.crs).to_wkt()) if options.crs else sites.crs
    movers = tuple(stations.movers().tolist())
    crs = "" if is_geographic(axes) else crs
    covariates = Covariates(axes, static, varying, crs, movers, sites.own_clocks)
    kind = Histories((), 1, step, missing=options.missing, tables=catalogue.settled())
    mesh = Mesh(axes, first[:, : len(axes)], names=names)
    layout = NetworkLayout.of(kind, mesh, sites.readings, covariates, first[:, len(axes) :])
    layout = replace(layout, lower_bound=options.lower_bound, upper_bound=options.upper_bound)
    reports = Reports(reports.values[:, used], stations)
    if layout.beyond_bounds(values).any():
        raise InputError(
            f"The readings run from {np.nanmin(values):g} to {np.nanmax(values):g}, which passes "
            "the stated bound. Correct it, or if such a value marks a gap, --set missing=VALUE."
        )
    for table in catalogue.used.values():
        table.give(
            (at for at, label in enumerate(table.frame) if _is_among(label, static + varying)),
            "covariate",
        )
        notes += [table.described(), *table.notes]
    source = Source(_description(catalogue, layout, reports), False, notes=tuple(notes))
    return Network(layout, reports, times, source)


def _is_among(label: object, quantities: tuple[Quantity, ...]) -> bool:
    return any(str(label).startswith(own.name) for own in quantities)


def _sites(catalogue: Catalogue, options: FilesOptions) -> Sites:
    stated = [name for name in options.coordinates if not is_table_file(name)]
    listed = next(filter(is_table_file, options.coordinates), None)
    axes = [] if listed else stated
    arrays = list(catalogue.among(options.field)) or (
        [] if options.field else catalogue.field_candidates(options.covariates)
    )
    if len(arrays) > 1:
        raise InputError(
            f"A network has one field. Name it with --set field=NAME, among {listing(arrays)}."
        )
    if arrays:
        field = catalogue.array(arrays[0])
        if fault := catalogue.skipped.get(str(field.name)):
            raise InputError(f"{field.name} cannot be read. It is {fault}.")
        sound = {
            name: own for name, own in catalogue.arrays.items() if name not in catalogue.skipped
        }
        sites = array_sites(catalogue.path.name, sound, field, axes, options)
    elif origin := field_table(catalogue, options):
        table = catalogue.used[origin] = catalogue.table(origin)
        named = [name for name in options.field if not is_table_file(name)]

        def clock(stations: Stations, tracks: bool) -> pd.DatetimeIndex | None:
            return None if tracks and not options.step else on_one_clock(stations, table, options)

        sites = table_sites(table, named, options.covariates, axes, clock)
    elif options.field:
        catalogue.array(options.field[0])  # which says what there is instead
    else:
        raise InputError(
            f"Name the field with --set field=NAME, among {listing(catalogue.arrays)}."
        )
    if listed:
        frame, key = site_rows(sites.names, catalogue, listed)
        rows = Table(frame.drop(columns=key), listed, options.for_tables.for_places)
        own = table_sites(rows, None, options.covariates, stated, timed=False)
        sites.axes = own.axes
        sites.variables = own.variables | sites.variables
        sites.describing = [quantity for quantity in own.variables if quantity not in own.axes]
    if not sites.axes or (axes and len(sites.axes) < len(axes)):
        raise InputError(
            f"Where are the stations of {sites.origin}? Name their coordinates, as in --set "
            "coordinates=x,y, or a table with a row for each, as in --set coordinates=sites.csv."
        )
    if options.step and not sites.own_clocks:
        if not isinstance(sites.times, pd.DatetimeIndex):
            raise InputError(f"step needs dates, and {sites.origin} has none. Leave it out.")
        sites.average(common_steps(sites.times, pd.Timedelta(seconds=step_seconds(options.step))))
    if options.crs and parsed(options.crs).is_geographic:
        for at, units in enumerate((EAST, NORTH)[: len(sites.axes)]):
            axis = sites.axes[at]
            sites.axes[at] = (
                axis if axis.standard_units in (EAST, NORTH) else replace(axis, units=units)
            )
            sites.variables[sites.axes[at]] = sites.variables.pop(axis)
    if is_geographic(sites.axes[1::-1]):
        sites.axes[:2] = sites.axes[1::-1]
    return sites


def _covariates(
    sites: Sites, options: FilesOptions, steps: int
) -> tuple[tuple[Quantity, ...], tuple[Quantity, ...]]:
    """The static ones and the varying ones. Static ones that are stated replace those found."""
    stated: list[Quantity] = []
    for name in (name for name in options.covariates if name != "none"):
        members = [own for own in sites.variables if own.name.startswith(f"{name}_")]
        stated += [own] if (own := sites.named(name)) else members
        if not (own or members):
            there = listing(quantity.name for quantity in sites.variables)
            raise InputError(f"The covariate {name} is not among the numbers of the data: {there}.")
    if sites.readings in stated:
        raise InputError(f"{listing(options.covariates)} holds the field itself. Leave it out.")
    if len(stated) > _MOST_COVARIATES:
        raise InputError(
            f"There are {len(stated)} covariates, and the limit is {_MOST_COVARIATES}."
        )
    static = [
        own
        for own in stated
        if steps == 1 or HEIGHT.fullmatch(own.name) or len(standing(sites.variables[own]())) == 1
    ]
    varying = tuple(own for own in stated if own not in static)
    if not static and "none" not in options.covariates:
        found = (own for own in sites.describing if own != sites.readings)
        static = [own for own in found if _measures(own, sites.variables[own]())]
    return tuple(own for own in static if own not in sites.axes), varying


def _measures(quantity: Quantity, values: Array) -> bool:
    """A whole number with no units, such as that of a region or a year, is a label."""
    values = values[~np.isnan(values)]
    label = not (quantity.units or HEIGHT.fullmatch(quantity.name) or (values % 1).any())
    return len(np.unique(values)) > 1 and not label


def _clock(sites: Sites) -> tuple[Step, Array | None]:
    """Dates that keep to no step are taken as they come."""
    times = sites.times
    if not isinstance(times, pd.DatetimeIndex) or len(times) < 2:
        return Step(), None if times is None else times.to_numpy()
    given = on_step_calendar(times, Step(seconds=86_400)).to_numpy("M8[us]")
    step = usual_step(given, sites.snapshots)
    starts = step_starts(times, step)
    given = on_calendar(given, step)
    if starts.is_unique and np.abs(starts - given).max() <= SAME_TIME * length_of(step):
        return step, starts.to_numpy()
    return Step(), given


def _description(catalogue: Catalogue, layout: NetworkLayout, reports: Reports) -> str:
    steps = len(reports)
    covariates = layout.covariates
    when = "in one survey" if steps == 1 else f"at {steps:,} times"
    words = (
        f"Data from {catalogue.path.name}: {layout.channels[0].name} at "
        f"{reports.reporting.sum():,} stations {when}, placed by "
        f"{listing(axis.name for axis in covariates.axes)}"
    )
    if used := (*covariates.static, *covariates.varying):
        words += f", with the covariates {listing((own.name for own in used), 12)}"
    return f"{words}."
