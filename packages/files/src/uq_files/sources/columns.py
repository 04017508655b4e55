"""Choosing the tables and the columns that hold the inputs."""

from collections.abc import Iterable

import pandas as pd

from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_readers import column_names, find_columns, listing, setting, unread_times, widened


def position_of(table: pd.DataFrame, name: str) -> int | None:
    """Where the column of this name stands. An option that is not set names none."""
    return find_columns(table, [name]).get(name, (None,))[0] if name else None


def wanted_columns(catalogue: Catalogue, options: FilesOptions) -> list[str]:
    return [name for name in options.named_inputs if catalogue.find(name) is None]


def input_tables(
    catalogue: Catalogue, options: FilesOptions, logs: bool
) -> dict[str, pd.DataFrame]:
    """The tables that the user named, or the folder's own where a name is not that of an array.

    Where they are the `logs` of one record, each sensor of a long one gets its own column.
    """
    wanted = wanted_columns(catalogue, options)
    if options.group and catalogue.find(options.group) is None:
        wanted.append(options.group)
    names = options.tables or tuple(name for name in catalogue.tables if wanted)
    read = {name: catalogue.table(name) for name in names if name != options.positions}
    tables = {name: widened(table) if logs else table.frame for name, table in read.items()}
    needed = set(options.tables)
    for name in wanted:
        holders = [key for key, table in tables.items() if position_of(table, name) is not None]
        if len(holders) > 1 and name != options.group:
            raise InputError(f"{listing(holders)} each have {name}. Choose with --set table=FILE.")
        if not holders:
            columns = [name for table in tables.values() for name in column_names(table)]
            raise InputError(
                f"There is no array or column {name}. Arrays: {listing(catalogue.arrays)}. "
                f"Columns: {listing(columns)}."
            )
        needed.update(holders)
    catalogue.used |= {name: table for name, table in read.items() if name in needed}
    return {name: table for name, table in tables.items() if name in needed}


def check_times_read(origin: str, table: pd.DataFrame, otherwise: str) -> None:
    """Refuse an undated table that has a column like a time, which would become a sensor."""
    for at in unread_times(table):
        name = column_names(table)[at]
        raise InputError(
            f"In {origin}, {name} may be the time, but '{table.iloc[0, at]}' is no known date. If "
            f"it is, add {setting('time', [name])}, and for dates their format, as in --set "
            f"date_format=excel or --set date_format=%Y-%j. {otherwise}"
        )


def check_distinct(channels: Iterable[Quantity], what: str = "inputs") -> None:
    names = pd.Index([channel.name for channel in channels])
    for name in names[names.duplicated()]:
        raise InputError(f"Two {what} are named {name}. Rename or drop one.")
