"""A table of sites, which places a field's named points."""

import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_readers import (
    check_both_axes,
    listing,
    match_names,
    numbers_of,
    place_columns,
    plain_name,
    positions_of,
)


def site_rows(
    names: tuple[str, ...] | None, catalogue: Catalogue, origin: str
) -> tuple[pd.DataFrame, object]:
    """The row of each named point, and the label of the column that names it."""
    if not names:
        raise InputError(f"{origin} places points by their names, but the field's have none.")
    table = catalogue.places(origin)
    keys = [column.astype(str).str.strip() for _, column in table.items()]
    known = set(map(plain_name, names))
    key = max(keys, key=lambda column: len(known & set(map(plain_name, map(str, column)))))
    found = match_names(names, key)
    if absent := [name for name in names if name not in found]:
        raise InputError(f"{origin} must have a row for each station. It lacks {listing(absent)}.")
    return table.iloc[[found[name] for name in names]], key.name


def site_columns(
    names: tuple[str, ...] | None, catalogue: Catalogue, options: FilesOptions
) -> list[tuple[Quantity, Array]]:
    """Place named points by a table with a row for each."""
    origin, *stated = options.coordinates
    table, key = site_rows(names, catalogue, origin)
    free = [at for at in range(table.shape[1]) if table.columns[at] != key]
    places = place_columns(table, free, stated)
    if not stated:
        check_both_axes(places.values(), table, origin, f"{origin},")
    if not places or len(positions_of(table, stated)) < len(stated):
        raise InputError(
            f"Which columns of {origin} are the coordinates? It has {listing(table.columns)}. Name "
            f"them after the table, as in --set coordinates={origin},x,y."
        )
    return [(axis, numbers_of(table.iloc[:, at], axis.name)) for at, axis in places.items()]
