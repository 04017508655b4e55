"""The places at which a network is asked for a band."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Mesh, Quantity
from uq_core.data.layout import Step
from uq_core.data.network import NetworkLayout, Places
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_files.networks.columns import check_positions, named
from uq_files.networks.logs import columns_in, completed, on_steps, station_numbers
from uq_files.networks.sites import Sites, stacked
from uq_readers import listing, match_names


def places_of(sites: Sites, layout: NetworkLayout, log: Observations) -> tuple[Geometry, Places]:
    """On a grid, a cell with no covariate is outside the domain. In a table, it is an error."""
    covariates = layout.covariates
    columns = columns_in(sites, layout)
    numbers = np.full(sites.count, -1)
    if sites.names:
        numbers = station_numbers(sites, np.full_like(columns, np.nan), layout)
        columns = completed(columns, numbers, layout)
    if len(columns) > 1:
        raise InputError(f"The places of {sites.origin} move. Give each position its own name.")
    varying = stacked(
        [_at_steps(sites, own, layout, log) for own in covariates.varying], sites.count
    )
    places = Places(columns, varying, numbers, sites.names)
    lacking = np.isnan(np.concatenate([columns[0], np.fmin.reduce(varying)], axis=1))
    for quantity, absent in zip((*layout.fixed, *covariates.varying), lacking.T, strict=True):
        if absent.all() and sites.named(quantity.name) is None:
            raise InputError(
                f"The run needs each place's {quantity.name}, but {sites.origin} has only "
                f"{listing(own.name for own in sites.variables)}. Add it, or give it that name."
            )
        if absent.all() or (absent.any() and sites.grid is None and quantity in layout.fixed):
            raise InputError(
                f"In {sites.origin}, {named(places, absent)} has no {quantity.name}, which the run "
                "needs. Give it one, or leave that place out."
            )
    check_positions(
        places, ~lacking[:, : columns.shape[2]].any(axis=1), covariates.axes, sites.origin
    )
    positions = columns[0, :, : len(covariates.axes)]
    return sites.grid or Mesh(covariates.axes, positions, names=sites.names), places


def typed_places(entries: Sequence[str], layout: NetworkLayout) -> pd.DataFrame:
    """Each entry is like `lon=11,lat=46,altitude=200` or `11,46,200`, or is a station's name."""
    names = [quantity.name for quantity in layout.fixed]
    stations = match_names(entries, (sensor.name for sensor in layout.inputs.channels))
    rows = []
    for entry in entries:
        if entry in stations:
            own = dict(zip(names, layout.columns[stations[entry]], strict=True))
        else:
            own = _typed(entry, names, layout.columns[0])
        rows.append({"name": entry} | own)
    return pd.DataFrame(rows)


def _typed(entry: str, names: list[str], example: Array) -> dict[str, float]:
    parts = [part.rpartition("=") for part in entry.split(",")]
    try:
        return {key.strip() or names[at]: float(text) for at, (key, _, text) in enumerate(parts)}
    except (ValueError, IndexError):
        like = ",".join(f"{name}={own:.6g}" for name, own in zip(names, example, strict=True))
        raise InputError(
            f"--at is '{entry}', but must be like {like}, a station's name, or one table or grid."
        ) from None


def _at_steps(sites: Sites, quantity: Quantity, layout: NetworkLayout, log: Observations) -> Array:
    """(the log's steps, places) of a varying covariate."""
    values = sites.values(quantity)
    if values is None:
        return np.full((1, sites.count), np.nan)
    asked = log.ticks if log.times is None else log.times
    if sites.times is None or asked is None or isinstance(sites.times, pd.RangeIndex):
        if len(values) != len(log):
            raise InputError(
                f"{sites.origin} has {quantity.name} at {len(values)} times, but the readings have "
                f"{len(log)}. Give both their times."
            )
        return values
    values = np.broadcast_to(values, (len(sites.times), sites.count))
    found = on_steps(values, sites.times, layout.inputs.step or Step())
    if found.index.get_indexer(pd.Index(asked)).max() < 0:
        raise InputError(
            f"{sites.origin} has {quantity.name} from {sites.times[0]} to {sites.times[-1]}, "
            "which is at no time of the readings. Give it for their times."
        )
    return found.reindex(asked).to_numpy()
