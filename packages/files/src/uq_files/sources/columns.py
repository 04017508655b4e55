"""Choosing the tables and the columns that hold the inputs."""

import re
from collections.abc import Iterable

import pandas as pd

from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_files.axes.vocabulary import listing, space_rank
from uq_files.options import FilesOptions, file_name
from uq_files.sources.catalogue import Catalogue
from uq_readers import column_names, column_quantities, find_columns, time_parts, widened

_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|index|#|record", re.IGNORECASE)
# These may also be readings, as NO is, so they must count as well.
_COUNTERS = re.compile(
    r"(?i)(rec(ord)?|row|scan|seq(uence)?|line|sample|node|point|cell)?[ _]?"
    r"(n|no\.?|nr\.?|num(ber)?|id|#|counter)?"
)


def position_of(table: pd.DataFrame, name: str) -> int | None:
    """Where the column of this name stands. An option that is not set names none."""
    return find_columns(table, [name]).get(name, (None,))[0] if name else None


def with_time_column(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Call the column that the user named as the time `time`, and keep its units."""
    for at, units in find_columns(table, [name] if name else []).values():
        return table.rename(columns={table.columns[at]: f"time [{units}]" if units else "time"})
    return table


def place_columns(table: pd.DataFrame) -> dict[int, Quantity]:
    """The columns of coordinates by position, x first. ParaView calls them Points:0 and so on."""
    found = {}
    for at, column in enumerate(column_quantities(table)):
        rank = space_rank(column.name)
        if rank is not None and rank not in found and table.dtypes.iloc[at].kind in "iuf":
            plain = "zyx"[rank] if column.name.lower().startswith("points") else column.name
            found[rank] = (at, Quantity(plain, column.units))
    return dict(found[rank] for rank in sorted(found, reverse=True))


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
    tables = {n: catalogue.table(n, options.sheet) for n in names if n != options.positions}
    if logs:
        tables = {name: widened(table, options.missing) for name, table in tables.items()}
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
    return {name: table for name, table in tables.items() if name in needed}


def reading_columns(
    origin: str, table: pd.DataFrame, reserved: Iterable[int | None]
) -> tuple[list[int], list[str]]:
    """The positions of the columns that hold readings, and a note on the others."""
    names = column_names(table)
    chosen = []
    skipped = []
    if isinstance(table.index, pd.DatetimeIndex):
        reserved = [*reserved, *time_parts(table).values()]
    for at in sorted(set(range(table.shape[1])) - set(reserved)):
        cells = table.iloc[:, at].dropna()
        numbers = pd.to_numeric(cells, errors="coerce").dropna()
        counter = _COUNTERS.fullmatch(names[at]) and _counts(numbers)
        # One stray word must be reported as such, and not hide its column.
        if 2 * len(numbers) > len(cells) and not (counter or _ROW_NUMBERS.fullmatch(names[at])):
            chosen.append(at)
        elif names[at]:
            skipped.append(names[at])
    if not chosen:
        raise InputError(f"{origin} has no column of readings among {listing(table.columns)}.")
    note = f"These columns of {file_name(origin)} are not readings, and were left out"
    return chosen, [f"{note}: {listing(skipped)}."] if skipped else []


def _counts(numbers: pd.Series) -> bool:
    return (numbers.astype(float).diff().abs() == 1).mean() > 0.8


def check_distinct(channels: Iterable[Quantity]) -> None:
    names = pd.Index([channel.name for channel in channels])
    for name in names[names.duplicated()]:
        raise InputError(f"Two inputs are named {name}. Rename or drop one.")
