"""A table of sites, which places a field's named points."""

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_files.axes.vocabulary import listing
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_files.sources.columns import place_columns
from uq_readers import match_names, numbers_of


def site_columns(
    names: tuple[str, ...] | None, catalogue: Catalogue, options: FilesOptions
) -> list[tuple[Quantity, Array]]:
    """Place named points by a table with a row for each."""
    origin = options.coordinates[0]
    table = catalogue.table(origin)
    keys = [column.astype(str).str.strip() for _, column in table.items()]
    known = {name.casefold() for name in names or ()}
    key = max(keys, key=lambda column: column.str.casefold().isin(known).sum())
    found = match_names(names or (), key)
    absent = sorted(set(names or ()) - set(found))
    places = place_columns(table)
    if not names or absent or not places:
        raise InputError(
            f"{origin} must have one row for each of the field's named points, with its name and "
            f"columns such as x and y, or lat and lon. It lacks: {listing(absent)}."
        )
    rows = table.iloc[[found[name] for name in names]]
    return [(axis, numbers_of(rows.iloc[:, at], axis.name)) for at, axis in places.items()]
