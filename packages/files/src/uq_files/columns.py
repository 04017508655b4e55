"""Choosing the tables and the columns that hold the inputs."""

import re
from collections.abc import Iterable

import pandas as pd

from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_core.io import column_names, split_units
from uq_files.catalogue import Catalogue, listing
from uq_files.options import FilesOptions

_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|index|#", re.IGNORECASE)


def position_of(table: pd.DataFrame, name: str) -> int | None:
    names = column_names(table)
    if name in names:
        return names.index(name)
    return next((at for at, known in enumerate(names) if known.casefold() == name.casefold()), None)


def wanted_columns(catalogue: Catalogue, options: FilesOptions) -> list[str]:
    return [name for name in options.named_inputs if catalogue.find(name) is None]


def input_tables(catalogue: Catalogue, options: FilesOptions) -> dict[str, pd.DataFrame]:
    """The tables that the user named, or the folder's own where a name is not that of an array."""
    wanted = wanted_columns(catalogue, options)
    if options.group and catalogue.find(options.group) is None:
        wanted.append(options.group)
    names = options.tables or tuple(name for name in catalogue.tables if wanted)
    tables = {
        name: catalogue.table(name, options.sheet) for name in names if name != options.positions
    }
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
    return {
        key: table
        for key, table in tables.items()
        if options.tables or any(position_of(table, name) is not None for name in wanted)
    }


def choose_columns(
    origin: str,
    table: pd.DataFrame,
    reserved: Iterable[int | None],
    catalogue: Catalogue,
    options: FilesOptions,
) -> tuple[tuple[Quantity, ...], list[str]]:
    """The named columns, or all that hold numbers if the whole table is an input. Also notes."""
    quantities = [Quantity(*split_units(label)) for label in table.columns]
    named = [position_of(table, name) for name in wanted_columns(catalogue, options)]
    chosen = [at for at in named if at is not None]
    if chosen or (origin not in options.inputs and options.inputs):
        return tuple(quantities[at] for at in chosen), []
    skipped = []
    for at in sorted(set(range(table.shape[1])) - set(reserved)):
        cells = table.iloc[:, at].dropna()
        # One stray word must be reported as such, and not hide its column.
        numeric = 2 * pd.to_numeric(cells, errors="coerce").count() > len(cells)
        if numeric and not _ROW_NUMBERS.fullmatch(quantities[at].name):
            chosen.append(at)
        elif quantities[at].name:
            skipped.append(quantities[at].name)
    if not chosen:
        raise InputError(f"{origin} has no column of readings among {listing(table.columns)}.")
    note = f"These columns of {origin} are not readings, and were left out: {listing(skipped)}."
    return tuple(quantities[at] for at in chosen), [note] * bool(skipped)


def check_distinct(channels: Iterable[Quantity]) -> None:
    seen = set()
    for channel in channels:
        if channel.name in seen:
            raise InputError(f"Two inputs are named {channel.name}. Rename or drop one.")
        seen.add(channel.name)
