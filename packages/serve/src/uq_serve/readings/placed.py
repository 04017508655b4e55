"""Readings that bring their own place: those of a network's new or moving stations."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uq_core import InputError
from uq_core.data.layout import Layout
from uq_core.data.network import NetworkLayout
from uq_core.io import convert
from uq_readers import listing
from uq_serve.limits import MOST_PLACED_READINGS, MOST_PLACED_STATIONS
from uq_serve.messages.bodies import Row
from uq_serve.readings.store import Placed


def takes_places(layout: Layout) -> bool:
    """Only a network does, and only if it knows how its steps fall on the calendar."""
    step = layout.inputs.step
    return isinstance(layout, NetworkLayout) and step is not None and step.dated


def with_placed(placed: Placed, rows: Sequence[Row], layout: Layout, units: str) -> Placed:
    """A later reading replaces an earlier one of the same station and time, wherever that was."""
    if not (placed or any(row.places for row in rows)):
        return placed
    if not takes_places(layout):
        raise InputError("`places` is for a network that was trained on dates. Leave it out.")
    assert isinstance(layout, NetworkLayout)
    field = layout.channels[0]
    merged = dict(placed)
    for row in rows:
        _check(row, layout)
        time = int(np.datetime64(row.time, "us").astype(np.int64))
        for name, value in row.values.items():
            merged.pop((time, name), None)
            if name in row.places and value not in (None, layout.inputs.missing):
                merged[time, name] = (convert(value, units, field.units, name), *row.places[name])
    return merged


def placed_since(placed: Placed, time: np.datetime64) -> Placed:
    """Let go of the earlier ones, and refuse too many of the others."""
    start = time.astype("M8[us]").astype(np.int64)
    placed = {key: numbers for key, numbers in placed.items() if key[0] >= start}
    stations = len({name for _, name in placed})
    if stations > MOST_PLACED_STATIONS or len(placed) > MOST_PLACED_READINGS:
        raise InputError(
            f"That makes {len(placed):,} readings with `places`, from {stations:,} stations. The "
            f"limits are {MOST_PLACED_READINGS:,} and {MOST_PLACED_STATIONS:,}. Lower --keep, or "
            "train again with the new stations."
        )
    return placed


def long_table(own: pd.DataFrame, placed: Placed, layout: Layout) -> pd.DataFrame:
    """A row for each station and time, with its place, as `uq predict` takes them.

    Args:
        own: a column for each of the run's stations, read where the run knows it to stand.
    """
    assert isinstance(layout, NetworkLayout)
    times = np.repeat(own.index.to_numpy("M8[us]"), own.shape[1])
    stations = np.tile(np.arange(own.shape[1]), len(own))
    values = own.to_numpy().ravel()
    read = ~np.isnan(values) & ~np.isin(stations, layout.covariates.moving)
    further = np.array([time for time, _ in placed], "M8[us]")
    # A time with no reading at all still needs a row, or its step would not be answered.
    empty = ~np.isin(times, np.append(times[read], further)) & (stations == 0)
    kept = read | empty
    numbers = np.column_stack([np.where(read, values, np.nan), layout.columns[stations]])[kept]
    table = pd.DataFrame(
        np.vstack([numbers, list(placed.values())]),
        np.append(times[kept], further),
        [quantity.name for quantity in (*layout.channels, *layout.fixed)],
    )
    names = [*own.columns[stations[kept]], *(name for _, name in placed)]
    return table.assign(station=names).sort_index(kind="stable")


def _check(row: Row, layout: NetworkLayout) -> None:
    for name, place in row.places.items():
        if name not in row.values or not name.strip():
            raise InputError(f"`places` names '{name}', but must name a station in `values`.")
        if len(place) != len(layout.fixed):
            wanted = listing(quantity.name for quantity in layout.fixed)
            raise InputError(f"The place of {name} has {len(place)} numbers, but must be {wanted}.")
