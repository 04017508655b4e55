"""The coordinates and static covariates of stations and places, as a run takes them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import NORTH, Quantity
from uq_core.data.network import Covariates, Places
from uq_core.errors import InputError
from uq_core.models import Frame
from uq_files.networks.projections import is_geographic, parsed, projected
from uq_files.networks.sites import Sites, standing
from uq_readers import listing

_NEARBY = 8


def positions_in(sites: Sites, covariates: Covariates) -> list[Array] | None:
    """The run's coordinates of the sites, in its projection. None if they have no coordinates."""
    axes = covariates.axes
    found = [sites.values(axis) for axis in axes]
    named = all(own is not None for own in found[:2])
    both = covariates.crs and sites.crs
    if named and not (both and not parsed(covariates.crs).equals(parsed(sites.crs), True)):
        return [standing(own) for own in found if own is not None]
    if len(sites.axes) < 2:
        return None
    ours = covariates.crs or is_geographic(axes)
    if not (ours and (sites.crs or is_geographic(sites.axes))):
        whose = (
            f"{sites.origin} names none"
            if ours
            else "the run has none: train it with --set crs=CODE"
        )
        raise InputError(
            f"{sites.origin} has the coordinates {listing(own.name for own in sites.axes)}, but "
            f"the run has {listing(own.name for own in axes)}. Give those. Turning one into the "
            f"other needs a projection, and {whose}."
        )
    given = np.broadcast_arrays(*(standing(sites.variables[own]()) for own in sites.axes[:2]))
    flat = projected(given, sites.axes, sites.crs, axes, covariates.crs)
    return [*flat, *(standing(own) for own in found[2:] if own is not None)]


def check_positions(places: Places, needed: Array, axes: Sequence[Quantity], origin: str) -> None:
    """`needed` marks the (steps, places) that must have a position."""
    for at, axis in enumerate(axes):
        values = places.columns[..., at]
        limit = 90 if axis.standard_units == NORTH else np.finfo(np.float32).max
        wrong = (~(np.abs(values) <= limit) & needed).any(axis=0)
        if wrong.any():
            raise InputError(
                f"In {origin}, {named(places, wrong)} has no {axis.name}, or one beyond {limit:g}. "
                "Give each its position."
            )


def named(places: Places, marks: Array | np.bool) -> str:
    """The first of the marked places, by name or by row."""
    first, *others = np.flatnonzero(marks)
    name = places.names[first] if places.names else f"place {first + 1}"
    return f"{name} (and {len(others):,} more)" if others else name


def with_gaps_filled(
    stations: Places,
    axes: Sequence[Quantity],
    static: Sequence[Quantity],
    reporting: Array,
    tell: Callable[[str], None],
) -> Places:
    """A station that lacks a static covariate takes that of those around it."""
    from scipy.spatial import KDTree

    columns = stations.columns.copy()
    placed = ~np.isnan(columns[..., : len(axes)]).any(axis=2)
    used = reporting if stations.moving else reporting.any(axis=0)
    for at, quantity in enumerate(static, len(axes)):
        known = placed & ~np.isnan(columns[..., at])
        if not (lacking := placed & used & ~known).any():
            continue
        if not known.any():
            raise InputError(
                f"No station has a value of {quantity.name}. Leave that covariate out."
            )
        frame = Frame.fit(columns[known][:, : len(axes)], axes)
        given, wanted = (frame.features(columns[own][:, : len(axes)]) for own in (known, lacking))
        distances, nearest = KDTree(given).query(wanted, range(1, 1 + min(_NEARBY, len(given))))
        weights = np.maximum(distances, 1e-9) ** -2
        columns[lacking, at] = np.average(columns[known, at][nearest], 1, weights)
        tell(
            f"The station {named(stations, lacking.any(axis=0))} has no {quantity.name}, and takes "
            "that of the stations around it."
        )
    return replace(stations, columns=columns)
