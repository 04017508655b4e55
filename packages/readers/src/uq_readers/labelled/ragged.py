"""Stations that each have their own times, as in chapter 9 of CF, on one axis of time."""

from functools import cache
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.io import units_of
from uq_readers.labelled.netcdf import on_demand, refused
from uq_readers.labelled.stations import geographic, label_texts, station_labels

MOST_VALUES = 2**28  # of one variable, which is gathered in memory
_MOST_REPORTS = 50_000_000
_OF_STATIONS = ("", "timeseries", "station", "stationtimeseries")
_NEAR = 0.1  # of a step: clocks that differ by less tell the same time
_LINKS = ("sample_dimension", "instance_dimension")


def on_one_clock(dataset: xr.Dataset, notes: list[str]) -> xr.Dataset:
    """Give every variable of the stations' reports the axes (time, station)."""
    layout = _layout(dataset)
    if layout is None:
        return _with_time_axis(dataset)
    along, station, link = layout
    try:
        if _feature(dataset).lower() not in _OF_STATIONS:
            raise InputError(
                f"the featureType {_feature(dataset)}, but only a timeSeries has points that stay "
                "in place. Save the values at fixed stations"
            )
        clock = _clock(dataset, along)
        if (count := dataset[clock].size) > _MOST_REPORTS:
            raise InputError(f"{count:,} reports, and the limit is {_MOST_REPORTS:,}. Save fewer")
        if station is None:
            listed, owners = _listed_stations(dataset, along[0])
            return _gathered(listed, clock, "station", owners, notes)
        owners = _owners(dataset, clock, station, link)
        gathered = _gathered(dataset, clock, station, owners, notes)
        return gathered.drop_vars([link] if link else [])
    except InputError as error:
        fault = str(error).rstrip(".")
        lost = {n: own for n, own in dataset.data_vars.items() if set(along) <= set(own.dims)}
        return dataset.assign({n: refused(n, own.variable, fault) for n, own in lost.items()})


def _with_time_axis(dataset: xr.Dataset) -> xr.Dataset:
    """The times that stations share may lie along an axis of another name, such as `obs`."""
    stations = {dataset[name].dims[0] for name in station_labels(dataset)}
    clocks = [n for n, own in _clocks(dataset).items() if own.ndim == 1 and _says_time(n, own)]
    if not stations or len(clocks) != 1 or clocks[0] in dataset.dims:
        return dataset
    (dim,) = dataset[clocks[0]].dims
    return dataset if dim in stations else dataset.swap_dims({dim: clocks[0]})


def _clocks(dataset: xr.Dataset) -> dict[Any, xr.Variable]:
    bounds = {str(own.attrs.get("bounds")) for own in dataset.variables.values()}
    return {
        name: own
        for name, own in dataset.variables.items()
        if name not in bounds
        and (own.dtype.kind == "M" or " since " in units_of(own) or _says_time(name, own))
    }


def _says_time(name: Any, variable: xr.Variable) -> bool:
    words = (name, variable.attrs.get("standard_name"))
    return "time" in (str(word).lower() for word in words) or variable.attrs.get("axis") == "T"


def _feature(dataset: xr.Dataset) -> str:
    return str(dataset.attrs.get("featureType", dataset.attrs.get("CF:featureType", ""))).strip()


def _layout(dataset: xr.Dataset) -> tuple[tuple[Any, ...], Any, Any] | None:
    """The axes of the reports, that of the stations, and the variable that links them."""
    feature = _feature(dataset)
    fixed = feature.lower() in _OF_STATIONS
    for name, own in dataset.variables.items():
        reports, sites = (str(own.attrs.get(key, "")).strip() for key in _LINKS)
        if own.ndim == 1 and reports in dataset.dims and (fixed or own.size > 1):
            return (reports,), own.dims[0], name
        if own.ndim == 1 and sites in dataset.dims and (fixed or dataset.sizes[sites] > 1):
            return own.dims, sites, name
    labels = [dataset.variables[name] for name in station_labels(dataset)]
    if not fixed or not (feature or any("cf_role" in own.attrs for own in labels)):
        return None
    stations = [own.dims[0] for own in labels] or [
        d for d in dataset.dims if geographic(dataset, d)
    ]
    clocks = _clocks(dataset)
    if not stations or any(own.dims == (name,) for name, own in clocks.items()):
        return None  # they share an axis of time already
    shapes = [own.dims for own in clocks.values()]
    for dims in shapes:
        if len(dims) == 2 and stations[0] in dims:
            return dims, stations[0], None
    if labels and set(shapes) == {(stations[0],)}:  # ERDDAP repeats the station in every row
        return shapes[0], None, None
    return None


def _clock(dataset: xr.Dataset, along: tuple[Any, ...]) -> Any:
    found = {n: own for n, own in _clocks(dataset).items() if set(own.dims) == set(along)}
    names = [n for n in found if n == "time"] or [n for n in found if _says_time(n, found[n])]
    names = names or list(found)
    if len(names) != 1 or found[names[0]].dtype.kind not in "iufM":
        raise InputError(
            f"reports along {', '.join(along)} that need one variable of times, and have "
            f"{', '.join(names) or 'none'}. Give one the standard_name 'time', with numbers in "
            "units such as 'hours since 2024-01-31'"
        )
    return names[0]


def _owners(dataset: xr.Dataset, clock: Any, station: Any, link: Any) -> Array:
    """The number of each report's station, or -1."""
    times = dataset.variables[clock]
    numbers = np.arange(dataset.sizes[station])
    if link is None:
        return xr.Variable(station, numbers).set_dims(dict(times.sizes)).values.ravel()
    values = dataset.variables[link].values.astype(np.float64)
    if _LINKS[0] in dataset[link].attrs:
        counts = np.nan_to_num(values)
        spare = times.size - counts.sum()
        # Room may be reserved at the end, but then it has no times.
        if (counts < 0).any() or spare < 0 or _timed(times[int(counts.sum()) :].values).any():
            raise InputError(
                f"counts in {link} that add up to {counts.sum():.0f}, for {times.size} reports. "
                "Write the file again, with the number of each station's reports"
            )
        return np.repeat([*numbers, -1], [*counts.astype(int), int(spare)])
    if (stray := ~np.isin(values, numbers) & ~np.isnan(values)).any():
        raise InputError(
            f"the index {values[stray][0]:g} in {link}, but its stations count from 0 to "
            f"{len(numbers) - 1}. Write the file again, counting from 0"
        )
    return np.nan_to_num(values, nan=-1).astype(int)


def _listed_stations(dataset: xr.Dataset, row: Any) -> tuple[xr.Dataset, Array]:
    """Each label at each position is a station."""
    label = station_labels(dataset)[0]
    keys = {name: dataset.variables[name].values for name in geographic(dataset, row)}
    table = pd.DataFrame({label: label_texts(dataset.variables[label])} | keys)
    owners = table.groupby(list(table), sort=False, dropna=False).ngroup().to_numpy()
    firsts = np.unique(owners, return_index=True)[1]
    own = {n: ("station", dataset[n].values[firsts], dataset[n].attrs) for n in table}
    return dataset.drop_vars(list(table)).assign_coords(own), owners


def _timed(times: Array) -> Array:
    """NetCDF leaves a huge number where nothing was written."""
    if times.dtype.kind == "M":
        return ~np.isnat(times)
    return (np.abs(times) < 1e30) & (times != -2147483647)


def _shared_times(times: Array, owners: Array, notes: list[str]) -> tuple[Array, Array]:
    """The distinct times and each report's number among them, allowing for clocks that differ."""
    ticks, rows, uses = np.unique(times, return_inverse=True, return_counts=True)
    order = np.lexsort((rows, owners))
    gaps = np.diff(times[order])[(np.diff(owners[order]) == 0) & (np.diff(rows[order]) > 0)]
    if not len(gaps):
        return ticks, rows
    # No station may report twice at what counts as one time.
    near = min(np.median(gaps) * _NEAR, gaps.min() * 0.5)
    begins = np.append(True, np.diff(ticks) > near)
    firsts = np.flatnonzero(begins)
    lasts = np.append(firsts[1:], len(ticks)) - 1
    if begins.all() or (ticks[lasts] - ticks[firsts] > near).any():
        return ticks, rows
    notes.append(f"Reports within {_NEAR:.0%} of a step of each other count as of one time.")
    total = np.cumsum(uses)
    middles = np.searchsorted(total, (total[firsts] - uses[firsts] + total[lasts]) / 2)
    return ticks[middles], (np.cumsum(begins) - 1)[rows]


def _gathered(
    dataset: xr.Dataset, clock: Any, station: Any, owners: Array, notes: list[str]
) -> xr.Dataset:
    stamps = dataset.variables[clock]
    times = stamps.values.ravel()
    timed = _timed(times)
    kept = np.flatnonzero(timed & (owners >= 0))
    if stamps.ndim == 1 and (lost := (timed != (owners >= 0)).sum()):
        notes.append(f"{lost} reports have no time or no station, and are left out.")
    ticks, rows = _shared_times(times[kept], owners[kept], notes)
    sizes = {clock: len(ticks), station: dataset.sizes[station]}
    cells = rows * sizes[station] + owners[kept]
    if 2 * len(kept) < prod(sizes.values()):
        notes.append(
            f"The stations report at {len(ticks):,} different times, and on average each at "
            f"{len(kept) / prod(sizes.values()):.0%} of them. The rest are gaps."
        )
    spread = {
        name: _spread(name, own, stamps.dims, sizes, kept, cells)
        for name, own in dataset.variables.items()
        if set(stamps.dims) <= set(own.dims)
        and own.dtype.kind in "biuf"
        and name not in (clock, stamps.attrs.get("bounds"), *stamps.dims)
    }
    coords = [name for name in spread if name in dataset.coords]
    dataset = dataset.drop_dims([dim for dim in stamps.dims if dim != station])
    axis = xr.Variable(clock, ticks, {"axis": "T"} | stamps.attrs, stamps.encoding)
    return dataset.assign_coords({clock: axis}).assign(spread).set_coords(coords)


def _spread(
    name: Any, own: xr.Variable, along: Any, sizes: dict[Any, int], kept: Array, cells: Array
) -> xr.Variable:
    """Put the reports that are `kept` into their `cells` of the table, when it is first read."""
    rest = {dim: size for dim, size in own.sizes.items() if dim not in along}
    shape = (*sizes.values(), *rest.values())
    dtype = np.result_type(np.float32, own.dtype)

    @cache
    def table() -> Array:
        reports = own.compute().transpose(*along, *rest).values.reshape(-1, prod(rest.values()))
        report, member = np.nonzero(~np.isnan(reports[kept]))
        values = reports[kept[report], member]
        result = np.full((shape[0] * shape[1], reports.shape[1]), np.nan, dtype)
        result[cells[report], member] = values
        if (differs := result[cells[report], member] != values).any():
            at = report[differs][0]
            raise InputError(
                f"{name} has two different values for one time at the station of index "
                f"{cells[at] % shape[1]}: see its report {kept[at]}. Keep one."
            )
        return result.reshape(shape)

    variable = on_demand([*sizes, *rest], shape, dtype, lambda at: table()[at].copy())
    variable.attrs = own.attrs
    variable.encoding = own.encoding
    if max(prod(shape), own.size) <= MOST_VALUES:
        return variable
    fault = (
        f"{shape[0]:,} different times at {shape[1]:,} stations, or {prod(shape):,} values, "
        f"and the limit is {MOST_VALUES:,}. Round the times to a common step, or save fewer"
    )
    return refused(name, variable, fault)
